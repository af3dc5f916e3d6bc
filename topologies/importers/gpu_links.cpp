#include <algorithm>
#include <numeric>
#include <set>

#include "topologies/importers/importers.hpp"
#include "topologies/wiring.hpp"

namespace steptime::topologies {
namespace {

/// No GPU has more NVLinks than this. If a GPU's pairs add up to more, they count the same links, through a switch.
constexpr int max_ports = 18;

/// Returns whether the links form a DGX-1's cube-mesh, in any numbering, and perhaps with GPUs missing.
bool is_cube_mesh(const std::vector<std::vector<int>>& between) {
  const int gpus = length(between);
  if (gpus > cube_mesh_gpus) return false;
  std::vector<int> place(cube_mesh_gpus);
  std::iota(place.begin(), place.end(), 0);
  const auto matches = [&] {
    for (int first = 0; first < gpus; ++first) {
      for (int second = 0; second < first; ++second) {
        if (between[first][second] != cube_mesh_links(place[first], place[second])) return false;
      }
    }
    return true;
  };
  while (!matches()) {
    if (!std::next_permutation(place.begin(), place.end())) return false;
  }
  return true;
}

}  // namespace

void find_fabric(const GpuLinks& links, Findings& findings) {
  const int gpus = length(links.between);
  std::set<int> counts;
  for (int first = 0; first < gpus; ++first) {
    for (int second = 0; second < gpus; ++second) {
      if (first != second) counts.insert(links.between[first][second]);
    }
  }
  if (counts.empty()) return;

  Json& fabric = findings.cluster["fabric"];
  const int max = *counts.rbegin();
  const int min = *counts.begin();
  if (counts.size() > 1 && is_cube_mesh(links.between)) {
    fabric = {{"kind", "cube-mesh"}};
  } else if (min > 0) {
    const bool is_switched = links.through_switch || max * (gpus - 1) > max_ports;
    fabric = {{"kind", is_switched ? "nvswitch" : "mesh"}, {"links", is_switched ? min : min * (gpus - 1)}};
    if (min < max)
      findings.notes.emplace_back("some pairs of GPUs have fewer links than others, and all are given the fewest");
  } else {
    fabric = {{"kind", "pcie"}};
    if (links.gpus_per_pcie_switch > 1) fabric["gpus_per_switch"] = links.gpus_per_pcie_switch;
    if (max > 0)
      findings.notes.emplace_back(
          "NVLink joins only some pairs of GPUs, so a ring is limited by PCIe; it is read as PCIe");
  }
}

}  // namespace steptime::topologies
