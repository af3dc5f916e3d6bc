#include "sim/network/planner.hpp"

#include <set>

namespace steptime {

Planner::Planner(const Topology& topology, const std::vector<Communicator>& communicators,
                 const CollectiveSettings& settings)
    : topology_(topology),
      communicators_(communicators),
      settings_(settings),
      ranks_(topology.cluster().ranks()),
      maker_(topology) {}

const Plan& Planner::plan(const Collective& collective) {
  if (const auto known = plans_.find(collective); known != plans_.end()) return known->second;
  std::optional<Plan> best;
  const Method method{collective.communicator, collective.operation, settings_.algorithm.value_or(Algorithm::ring)};
  const Pattern& first_group = pattern(method, 0);
  for (const Protocol protocol : all_protocols) {
    if (protocol != settings_.protocol.value_or(protocol)) continue;
    const ProtocolCosts& costs = settings_.costs[protocol];
    Plan plan{method, protocol, first_group.slices_for(collective.size, costs.largest_slice), costs.launch,
              collective.size.scaled(1 / costs.payload)};
    plan.time_alone = plan.launch + first_group.time_alone(plan.wire_size, protocol, plan.slices);
    if (!best || plan.time_alone <= best->time_alone) best = plan;
  }
  return plans_.emplace(collective, best.value()).first->second;
}

std::vector<Method> Planner::methods() const {
  std::set<Method> methods;
  for (const auto& [collective, plan] : plans_) methods.insert(plan.method);
  return {methods.begin(), methods.end()};
}

const Pattern& Planner::pattern(const Method& method, int group) {
  if (const auto known = patterns_.find({method, group}); known != patterns_.end()) return known->second;
  const Channels channels(topology_, communicators_[method.communicator].members(group));
  return patterns_.emplace(std::pair(method, group), maker_.make(channels, method.algorithm, method.operation))
      .first->second;
}

}  // namespace steptime
