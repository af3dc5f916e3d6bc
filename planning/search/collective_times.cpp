#include "planning/search/collective_times.hpp"

#include <algorithm>
#include <cmath>

#include "sim/network/tuner.hpp"

namespace steptime::planning {

Transfer CollectiveCurve::at(double bytes) const {
  if (bytes == 0) return {};
  std::size_t above = 1;
  while (above + 1 < sizes.size() && sizes.at(above) < bytes) ++above;
  const double time = std::lerp(times.at(above - 1), times.at(above),
                                (bytes - sizes.at(above - 1)) / (sizes.at(above) - sizes.at(above - 1)));
  return {time, time * slowdown};
}

const CollectiveCurve& CollectiveTimes::curve(Operation operation, GroupShape group) const {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = curves_.try_emplace({operation, group});
  CollectiveCurve& curve = entry->second;
  if (!is_new || group.ranks == 1) return curve;
  std::vector<Rank> members(group.ranks);
  for (int index = 0; index < group.ranks; ++index) members[index] = index * group.stride;
  const std::vector<sim::Communicator> communicators{{"group", group.ranks, std::move(members)}};
  sim::CollectiveTuner tuner(topology_, communicators, platform_.collectives);
  // The groups that interleave with this one run at the same time, and may have to share its NICs.
  const topologies::Cluster& cluster = platform_.cluster;
  const int node = cluster.nodes.front().gpus;
  const bool crosses = cluster.network && (group.ranks - 1) * group.stride >= node * cluster.fabric.nodes_per_domain;
  const double sharing =
      crosses ? std::max(1.0, real(std::min(group.stride, node)) / cluster.network->nics_per_node) : 1;
  for (std::size_t index = 0; index < curve.times.size(); ++index) {
    const sim::CollectivePlan& plan = tuner.plan({0, operation, Bytes(round_to_count(curve.sizes.at(index)))});
    curve.times.at(index) = seconds(plan.time_alone) + (sharing - 1) * seconds(plan.transfer_time);
    curve.slowdown = plan.slowdown;
  }
  return curve;
}

}  // namespace steptime::planning
