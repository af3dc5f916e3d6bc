#include <fmt/format.h>

#include "sim/scenario/readers.hpp"
#include "topologies/cluster_reader.hpp"

namespace steptime {
namespace {

enum class Fault { slow_rank, slow_link };
constexpr auto faults = vocabulary<Fault>("fault", "slow_rank", "slow_link");

double read_slowdown(Section& fault) { return fault.require("slowdown", "2").number(1, 1e6); }

void read_slow_rank(Section& fault, Platform& platform) {
  fault.allow_only({"kind", "rank", "slowdown"});
  const auto rank = static_cast<Rank>(fault.require("rank", "0").integer(0, platform.cluster.ranks() - 1));
  platform.slow_ranks.try_emplace(rank, 1).first->second *= read_slowdown(fault);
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

}  // namespace

void read_faults(Section& scenario, Platform& platform) {
  const std::optional<Value> list = scenario.find("faults");
  if (!list) return;
  for (const Value& entry : list->elements()) {
    Section fault({entry});
    if (fault.require("kind", R"("slow_rank")").choice(faults) == Fault::slow_rank) {
      read_slow_rank(fault, platform);
    } else {
      read_slow_link(fault, platform.cluster);
    }
  }
}

}  // namespace steptime
