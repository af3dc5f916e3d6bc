// Reads what sites already have into parts of a scenario's `cluster`. An importer states only what its file shows.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include "core/json.hpp"

namespace steptime::topologies {

struct Findings {
  Json cluster = Json::object();
  /// What was ambiguous, and how it was read.
  std::vector<std::string> notes;
};

// These three importers throw InputError, whose message lacks the file's name.
/// Reads the output of `nvidia-smi topo -m`.
Findings import_nvidia_smi(std::string_view text);
/// Reads an NCCL or RCCL topology file: a dump, or a cloud's hints.
Findings import_nccl_xml(std::string_view text);
/// Reads Slurm's topology.conf, which lists switches or blocks.
Findings import_slurm(std::string_view text);

/// How one node's GPUs are joined.
struct GpuLinks {
  /// The number of NVLinks or Infinity Fabric links between each pair of GPUs. Through a switch, every pair shows all
  /// of a GPU's links.
  std::vector<std::vector<int>> between;
  bool through_switch = false;
  int gpus_per_pcie_switch = 1;
};

void find_fabric(const GpuLinks& links, Findings& findings);

}  // namespace steptime::topologies
