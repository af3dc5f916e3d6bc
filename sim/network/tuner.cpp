#include "sim/network/tuner.hpp"

#include <cmath>
#include <set>

namespace steptime::sim {
namespace {

constexpr int max_slices = 4096;
constexpr Bytes very_large = gibibytes(64);

}  // namespace

CollectiveTuner::CollectiveTuner(const topologies::Topology& topology, const std::vector<Communicator>& communicators,
                                 const CollectiveSettings& settings)
    : topology_(topology),
      communicators_(communicators),
      settings_(settings),
      footprint_maker_(topology, settings.folding),
      footprints_(communicators.size()),
      plan_counts_(communicators.size()),
      maker_(topology, settings.costs.step_launch, settings.folding) {}

std::vector<Algorithm> CollectiveTuner::candidate_algorithms(const Collective& collective) const {
  const int nvlink_domains = footprints(collective.communicator).nvlink_domains;
  std::vector<Algorithm> wanted{settings_.algorithm.value_or(ring_algorithm())};
  if (!settings_.algorithm) {
    wanted.push_back(tree_algorithm());
    const bool has_use_for_switch = communicators_[collective.communicator].size() > 2 * nvlink_domains;
    if (topology_.cluster().fabric.multicast_efficiency > 0 && has_use_for_switch) wanted.push_back(nvls_algorithm());
  }
  // The algorithms stay in order, since the first wins a tie.
  std::vector<Algorithm> able;
  for (const Algorithm algorithm : wanted) {
    const Algorithm nearest = nearest_able(algorithm, collective.operation, nvlink_domains);
    if (std::ranges::find(able, nearest) == able.end()) able.push_back(nearest);
  }
  return able;
}

std::vector<topologies::Protocol> CollectiveTuner::candidate_protocols(const Method& method) const {
  if (method.algorithm->multicasts) return {topologies::Protocol::simple};
  if (settings_.protocol) return {*settings_.protocol};
  const topologies::Cluster& cluster = topology_.cluster();
  const int nvlink_domains = footprints(method.communicator).nvlink_domains;
  const bool allows_ll128 =
      method.algorithm != direct_algorithm() &&
      (communicators_[method.communicator].size() == nvlink_domains || cluster.fabric.medium.allows_ll128) &&
      (nvlink_domains == 1 || cluster.network->medium.allows_ll128);
  if (allows_ll128) return {topologies::Protocol::simple, topologies::Protocol::ll128, topologies::Protocol::ll};
  return {topologies::Protocol::simple, topologies::Protocol::ll};
}

CollectivePlan CollectiveTuner::weigh(const Collective& collective, const Method& method,
                                      topologies::Protocol protocol) {
  const LibraryCosts& costs = settings_.costs;
  const ProtocolCosts& own = costs.protocols[protocol];
  const Pattern& first_group = pattern(method, 0);
  const Bytes size = collective.size;
  CollectivePlan plan{method,
                      {.protocol = protocol,
                       .wire_size = size.scaled(1 / own.payload),
                       .slices = 1,
                       .growth_share = size / (size + costs.growth_size)}};
  if (costs.slices_rings || method.algorithm != ring_algorithm() || !first_group.has_ring) {
    const Bytes widest_step = size.scaled(first_group.widest_forwarded / real(first_group.chunks));
    plan.encoding.slices =
        static_cast<int>(std::clamp<Count>(divide_up(widest_step.count(), own.slice.count()), 1, max_slices));
  }

  const Duration on_fabric = first_group.fabric_time.scaled(plan.encoding.wire_size / reference_size);
  plan.overhead = own.launch + from_seconds(std::sqrt(seconds(topology_.cluster().fabric.drift) * seconds(on_fabric)));
  if (method.algorithm->multicasts) plan.overhead += costs.multicast_launch;
  if (first_group.has_ring) plan.overhead += on_fabric.scaled(costs.last_step / first_group.steps);
  plan.time_alone = plan.overhead + first_group.time_alone(plan.encoding);
  return plan;
}

void CollectiveTuner::add_rates(const Collective& collective, CollectivePlan& plan) {
  const Method& method = plan.method;
  const Duration time = pattern(method, 0).time_alone({topologies::Protocol::simple, very_large, max_slices});
  if (time == Duration()) return;
  plan.transfer_time = time.scaled(collective.size / very_large);
  const Bytes on_bus = very_large.scaled(bus_factor(method.operation, communicators_[method.communicator].size()));
  plan.slowdown =
      std::min(1.0, settings_.costs.interference * ((on_bus / topology_.cluster().gpu().memory_bandwidth) / time));
}

const CollectivePlan& CollectiveTuner::plan(const Collective& collective) {
  if (const auto known = plans_.find(collective); known != plans_.end()) return known->second;
  std::optional<Footprints>& footprints = footprints_[collective.communicator];
  if (!footprints) footprints = footprint_maker_.make(communicators_[collective.communicator]);
  std::optional<CollectivePlan> best;
  Collective performed = collective;
  if (collective.operation == Operation::reduce_scatter && !settings_.costs.has_reduce_scatter)
    performed.operation = Operation::all_reduce;
  for (const Algorithm algorithm : candidate_algorithms(performed)) {
    const Method method{collective.communicator, performed.operation, algorithm};
    for (const topologies::Protocol protocol : candidate_protocols(method)) {
      // Asking for a protocol rules out the algorithms that lack it, unless one of those is asked for too.
      if (!settings_.algorithm && protocol != settings_.protocol.value_or(protocol)) continue;
      const CollectivePlan plan = weigh(collective, method, protocol);
      if (!best || plan.time_alone < best->time_alone) best = plan;
    }
  }
  add_rates(collective, best.value());
  if (const std::optional<OwnKernels>& kernels = communicators_[collective.communicator].own_kernels) {
    const Duration delay = std::max(Duration(), collective.size / kernels->rate - best->transfer_time);
    for (Duration* time : {&best->overhead, &best->time_alone, &best->transfer_time}) *time += delay;
    best->slowdown = kernels->compute_share;
  }
  best->number = plan_counts_[collective.communicator]++;
  return plans_.emplace(collective, *best).first->second;
}

std::vector<Method> CollectiveTuner::methods() const {
  std::set<Method> methods;
  for (const auto& [collective, plan] : plans_) methods.insert(plan.method);
  return {methods.begin(), methods.end()};
}

Channels CollectiveTuner::channels(const Method& method, int group) const {
  return {topology_, communicators_[method.communicator].members(group), method.algorithm, method.operation};
}

PlaneShares CollectiveTuner::shares(const Method& method) const {
  const Algorithm algorithm = method.algorithm;
  const topologies::Cluster& cluster = topology_.cluster();
  PlaneShares shares;
  if (algorithm->multicasts)
    shares[topologies::Plane::fabric] =
        std::min(1.0, cluster.fabric.multicast_efficiency / cluster.fabric.medium.efficiency);
  if (algorithm == direct_algorithm() && !communicators_[method.communicator].own_kernels)
    shares[topologies::Plane::fabric] = settings_.costs.direct_efficiency;
  if (algorithm->climbs_trees) {
    shares[topologies::Plane::fabric] *= settings_.costs.tree_efficiency;
    if (cluster.network && !settings_.on_hosts) shares[topologies::Plane::network] = cluster.network->tree_efficiency;
    if (footprints(method.communicator).nvlink_domains > 2)
      shares[topologies::Plane::network] *= cluster.network->incast_efficiency;
  }
  return shares;
}

const Pattern& CollectiveTuner::pattern(const Method& method, int group) {
  // A ring's reduce-scatter and all-gather differ only in what happens to the data, and one walk serves both.
  Method alike = method;
  if (method.algorithm == ring_algorithm() && method.operation == Operation::reduce_scatter)
    alike.operation = Operation::all_gather;
  const Footprints& own = footprints(method.communicator);
  const std::tuple key(own.twins[group], alike.operation, alike.algorithm, shares(alike));
  if (const auto known = patterns_.find(key); known != patterns_.end()) return known->second;
  return patterns_.emplace(key, maker_.make(channels(alike, group), shares(alike), own.of(group))).first->second;
}

}  // namespace steptime::sim
