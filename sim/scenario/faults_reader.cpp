#include <fmt/format.h>

#include "sim/scenario/readers.hpp"
#include "topologies/cluster_reader.hpp"

namespace steptime {
namespace {

enum class Fault { slow_rank, slow_link, skip_collective, swap_collectives, wrong_size, out_of_batches };
constexpr auto faults = vocabulary<Fault>("fault", "slow_rank", "slow_link", "skip_collective", "swap_collectives",
                                          "wrong_size", "out_of_batches");

Rank read_rank(Section& fault, const Platform& platform) {
  return static_cast<Rank>(fault.require("rank", "0").integer(0, platform.cluster.ranks() - 1));
}

double read_slowdown(Section& fault) { return fault.require("slowdown", "2").number(1, 1e6); }

void read_slow_rank(Section& fault, Platform& platform) {
  fault.allow_only({"kind", "rank", "slowdown"});
  platform.slow_ranks.try_emplace(read_rank(fault, platform), 1).first->second *= read_slowdown(fault);
}

void read_misstep(Section& fault, Misstep::Kind kind, Platform& platform) {
  Names keys{"kind", "rank"};
  if (kind != Misstep::Kind::leave) keys.emplace_back("index");
  if (kind == Misstep::Kind::resize) keys.emplace_back("size");
  fault.allow_only(keys);
  Misstep& misstep = platform.missteps[read_rank(fault, platform)].emplace_back(Misstep{kind});
  if (kind == Misstep::Kind::leave) return;
  const Value index = fault.require("index", "3");
  misstep.index = static_cast<int>(index.integer(0, Count{1} << 30));
  misstep.origin = index.path() + ": ";
  if (kind == Misstep::Kind::resize) misstep.size = fault.require("size", R"("1 MiB")").positive<Bytes>();
}

void read_slow_link(Section& fault, Cluster& cluster) {
  fault.allow_only({"kind", "node", "nic", "slowdown"});
  if (!cluster.spans_fabrics()) fault.fail("slow_link slows a node's NICs, and this cluster uses no network");
  const double slowdown = read_slowdown(fault);
  for (const int node : read_node_choice(fault.require("node", "0"), cluster)) {
    std::vector<Nic>& nics = cluster.nodes[node].nics;
    if (const std::optional<Value> one = fault.find("nic")) {
      nics[one->integer(0, length(nics) - 1)].slowdown *= slowdown;
    } else {
      for (Nic& nic : nics) nic.slowdown *= slowdown;
    }
  }
}

void read_fault(Section& fault, Platform& platform) {
  switch (fault.require("kind", R"("slow_rank")").choice(faults)) {
    case Fault::slow_rank:
      return read_slow_rank(fault, platform);
    case Fault::slow_link:
      return read_slow_link(fault, platform.cluster);
    case Fault::skip_collective:
      return read_misstep(fault, Misstep::Kind::skip, platform);
    case Fault::swap_collectives:
      return read_misstep(fault, Misstep::Kind::swap, platform);
    case Fault::wrong_size:
      return read_misstep(fault, Misstep::Kind::resize, platform);
    case Fault::out_of_batches:
      return read_misstep(fault, Misstep::Kind::leave, platform);
  }
}

}  // namespace

void read_faults(Section& scenario, Platform& platform) {
  const std::optional<Value> list = scenario.find("faults");
  if (!list) return;
  for (const Value& entry : list->elements()) {
    Section fault({entry});
    read_fault(fault, platform);
  }
}

}  // namespace steptime
