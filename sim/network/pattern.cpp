#include "sim/network/pattern.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/numbering.hpp"
#include "sim/network/routing.hpp"

namespace steptime::sim {

Duration Pattern::time_alone(const Encoding& encoding) const {
  std::vector<Duration> times(phases);
  for (const FlowPattern& flow : flows) times[flow.phase] = std::max(times[flow.phase], flow.pace.time(encoding));
  Duration total;
  for (const Duration time : times) total += time;
  return total;
}

Pattern PatternMaker::make(const Channels& channels, const PlaneShares& shares,
                           std::span<const topologies::ChassisId> footprint) {
  const Router router{topology_, channels, step_launch_, loads_};
  const bool counts_pairs = folds_ && channels.algorithm()->schedule(channels.shape(0)).is_complete;
  auto [pattern, domains, link_loads] =
      counts_pairs ? route_all_pairs(router, shares) : route_skeletons(router, shares, folds_);

  std::unordered_map<topologies::ChassisId, ChassisLoad> on_chassis;
  for (LinkLoad load : link_loads) {
    const auto [chassis, number] = topology_.place_of(load.link);
    load.link = number;
    on_chassis[chassis].push_back(load);
  }
  Numbering<ChassisLoad> numbers;
  pattern.loads.resize(1 + numbers({}));
  for (const topologies::ChassisId chassis : footprint) {
    load_of_chassis_[chassis] = 0;
    const auto found = on_chassis.find(chassis);
    if (found == on_chassis.end()) continue;
    std::ranges::sort(found->second);
    load_of_chassis_[chassis] = numbers(found->second);
    if (numbers.count() > length(pattern.loads)) pattern.loads.push_back(std::move(found->second));
  }
  // The nodes of a domain have the loads of their counterparts in its class's representative.
  for (int domain = 0; domain < length(domains.class_of); ++domain) {
    const std::span<const Rank> members = channels.domains().members(domain);
    const std::span<const Rank> routed = channels.domains().members(domains.representatives[domains.class_of[domain]]);
    for (int member = 0; member < length(members); ++member)
      load_of_chassis_[topology_.device(members[member]).node] =
          load_of_chassis_[topology_.device(routed[member]).node];
  }
  for (const topologies::ChassisId chassis : footprint) pattern.load_of_chassis.push_back(load_of_chassis_[chassis]);
  return std::move(pattern);
}

}  // namespace steptime::sim
