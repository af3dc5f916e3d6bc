#include <algorithm>
#include <map>

#include "sim/network/routing.hpp"
#include "sim/network/skeleton.hpp"

namespace steptime::sim {
namespace {

/// One phase inside the representative of a class of domains, for all the channels of a flow that go the same way.
class RoutedDomain {
 public:
  /// The domain's times. The chains leave out the gates' own parts of their crossings.
  struct Times {
    /// The hops that are no gates.
    std::vector<TimedHop> inner;
    /// The longest chain that stays inside.
    Chain longest;
    // The rest are indexed by gate.
    std::vector<TimedHop> gates;
    /// The longest chains to a leaving gate, from an entering gate to any end, and from one gate to another.
    std::vector<Chain> from_start;
    std::vector<Chain> to_end;
    std::vector<Chain> between;
  };

  RoutedDomain(const Router& router, const Skeleton& skeleton, const DomainPhase& inside, int channel, int domain)
      : skeleton_(skeleton), inside_(inside) {
    const std::vector<topologies::Endpoint> ends = router.channels.endpoints(channel, domain);
    ranks_ = length(ends) - (router.channels.algorithm()->spread == Spread::heads ? 1 : 0);
    topologies::Route route;
    latencies_.reserve(inside.hops.size());
    for (const DomainPhase::Hop& hop : inside.hops) {
      route.clear();
      if (hop.gate == DomainPhase::inner) {
        router.topology.find_route(ends[hop.connection.from], ends[hop.connection.to], route, channel);
        latencies_.push_back(Latency::of(route, router.topology, router.step_launch));
      } else {
        if (enters(hop)) router.topology.append_way_in(ends[hop.connection.to], route);
        if (!enters(hop)) router.topology.append_way_out(ends[hop.connection.from], route);
        latencies_.push_back({.fixed = route.latency});
      }
      links_.insert(links_.end(), route.links.begin(), route.links.end());
      link_starts_.push_back(length(links_));
    }
  }

  void add_channel() { ++channels_; }

  /// Adds the loads of the pattern's last flow, and counts the connections of `copies` such domains.
  void load(LinkLoads& loads, Count copies, Pattern& pattern) const {
    for (int index = 0; index < length(inside_.hops); ++index) {
      const DomainPhase::Hop& hop = inside_.hops[index];
      const Connection& connection = hop.connection;
      loads.add(links_of(index), length(pattern.flows) - 1, connection.volume() * channels_, hop.turn);
      if (enters(hop)) continue;
      if (connection.from < ranks_) pattern.sent += connection.volume() * channels_ * copies;
      if (connection.awaited_stage != no_stage)
        pattern.widest_forwarded = std::max(pattern.widest_forwarded, connection.width);
      pattern.sends += connection.steps * channels_ * copies;
      pattern.steps = std::max(pattern.steps, connection.steps);
      pattern.flows.back().heaviest = std::max(pattern.flows.back().heaviest, connection.volume());
    }
  }

  void time(const LinkLoads& loads, bool is_pipeline) {
    const std::size_t gates = skeleton_.gates.size();
    times_.gates.resize(gates);
    std::vector<Chain> own(inside_.hops.size());
    for (int index = 0; index < length(inside_.hops); ++index) {
      const DomainPhase::Hop& hop = inside_.hops[index];
      TimedHop timed = loads.time(links_of(index), hop.connection.volume());
      timed.own.latency = latencies_[index];
      if (hop.gate == DomainPhase::inner) {
        own[index] = times_.inner.emplace_back(timed).own;
      } else {
        times_.gates[hop.gate] = timed;
      }
    }
    if (!is_pipeline) return;

    std::vector<Chain> at_junction(inside_.junctions);
    const auto follow = [&](int index, Chain& longest) {
      const auto [awaited, fed] = inside_.hops[index].wait;
      at_junction[fed].raise_to(at_junction[awaited], own[index]);
      longest.raise_to(at_junction[fed], {});
    };
    const auto at_gates = std::span(at_junction).last(gates);
    for (int index = 0; index < length(inside_.hops); ++index) follow(index, times_.longest);
    times_.from_start.assign(at_gates.begin(), at_gates.end());
    times_.to_end.resize(gates);
    times_.between.resize(gates * gates);
    for (const DomainPhase::Entry& entry : inside_.entries) {
      std::ranges::fill(at_junction, Chain());
      for (const int index : entry.reached) follow(index, times_.to_end[entry.gate]);
      std::ranges::copy(at_gates, &times_.between[entry.gate * gates]);
    }
  }

  const Times& times() const { return times_; }

 private:
  bool enters(const DomainPhase::Hop& hop) const {
    return hop.gate != DomainPhase::inner && !skeleton_.gates[hop.gate].leaves;
  }
  std::span<const topologies::LinkId> links_of(int hop) const {
    return std::span(links_).subspan(link_starts_[hop], link_starts_[hop + 1] - link_starts_[hop]);
  }

  const Skeleton& skeleton_;
  const DomainPhase& inside_;
  Peer ranks_ = 0;
  Count channels_ = 0;
  /// The hops' routes one after another, and where each begins.
  std::vector<topologies::LinkId> links_;
  std::vector<int> link_starts_{0};
  /// A gate has only its cables' latency.
  std::vector<Latency> latencies_;
  Times times_;
};

/// One phase on one bundle of channels.
class RoutedFlow {
 public:
  RoutedFlow(const Router& router, const Skeletons& skeletons, int phase, const std::vector<int>& bundle)
      : router_(router), classes_(skeletons.domains) {
    for (const int index : bundle) {
      const int variant = skeletons.variant_of_channel[index];
      const Skeleton& skeleton = skeletons.variants[variant];
      const SkeletonPhase& own = skeleton.phases[phase];
      if (std::ranges::all_of(own.insides, [](const DomainPhase& inside) { return inside.hops.empty(); })) continue;
      is_ring_ = own.ring_steps > 0;
      RoutedChannel& channel = channels_.emplace_back(RoutedChannel{index, &skeleton, &own});
      for (int number = 0; number < classes_.count(); ++number) {
        const int domain = classes_.representatives[number];
        const auto [entry, is_new] = domains_.try_emplace({number, variant, router.channels.way(index, domain)}, router,
                                                          skeleton, own.insides[number], index, domain);
        entry->second.add_channel();
        channel.domains.push_back(&entry->second);
      }
      for (int domain = 0; domain < length(classes_.class_of) && !own.legs.empty(); ++domain)
        channel.nics.push_back(router.channels.nic(index, domain));
    }
  }

  bool is_empty() const { return channels_.empty(); }

  /// Adds the loads of the pattern's last flow, and counts its connections.
  void load(Pattern& pattern) {
    pattern.has_ring = pattern.has_ring || is_ring_;
    for (const auto& [key, domain] : domains_) domain.load(router_.loads, classes_.sizes[std::get<0>(key)], pattern);
    for (const RoutedChannel& channel : channels_) {
      for (const SkeletonPhase::Leg& leg : channel.phase->legs) {
        if (leg.crosses() && climbs(channel, leg))
          router_.loads.add(uplinks_.links, length(pattern.flows) - 1, channel.volume_of(leg), leg.depth);
      }
    }
  }

  /// `chains` is working space.
  Pace measure_pace(std::vector<Chain>& chains) {
    for (auto& [key, domain] : domains_) domain.time(router_.loads, !is_ring_);
    Pace pace;
    for (const RoutedChannel& channel : channels_) pace.raise_to(pace_of(channel, chains));
    return pace;
  }

 private:
  struct RoutedChannel {
    int index;
    const Skeleton* skeleton;
    const SkeletonPhase* phase;
    /// Indexed by class.
    std::vector<const RoutedDomain*> domains;
    /// Each domain's, if anything crosses between them.
    std::vector<topologies::DeviceId> nics;

    Count volume_of(const SkeletonPhase::Leg& leg) const { return skeleton->gates[leg.from_gate].connection.volume(); }
  };

  /// Finds a crossing's uplinks, and returns whether it has any.
  bool climbs(const RoutedChannel& channel, const SkeletonPhase::Leg& crossing) {
    uplinks_.clear();
    router_.topology.append_uplinks(channel.nics[crossing.from_domain], channel.nics[crossing.to_domain], uplinks_,
                                    channel.index);
    return !uplinks_.links.empty();
  }

  /// `chains` becomes those that reach each gate of each domain.
  Pace pace_of(const RoutedChannel& channel, std::vector<Chain>& chains) {
    PaceMeter meter(channel.phase->ring_steps);
    Chain longest;
    for (int number = 0; number < classes_.count(); ++number) {
      const RoutedDomain::Times& times = channel.domains[number]->times();
      for (const TimedHop& hop : times.inner) meter.add(hop, classes_.sizes[number]);
      longest.raise_to(times.longest, {});
    }
    if (channel.nics.empty()) return meter.pace(longest);

    const auto times_of = [&](int domain) -> auto& { return channel.domains[classes_.class_of[domain]]->times(); };
    chains.clear();
    for (int domain = 0; domain < length(channel.nics); ++domain)
      chains.insert(chains.end(), times_of(domain).from_start.begin(), times_of(domain).from_start.end());
    const int gates = length(channel.skeleton->gates);
    const Latency software = Latency::of({.plane = topologies::Plane::network}, router_.topology, router_.step_launch);
    for (const SkeletonPhase::Leg& leg : channel.phase->legs) {
      const RoutedDomain::Times& from = times_of(leg.from_domain);
      const RoutedDomain::Times& to = times_of(leg.to_domain);
      const int awaited = leg.from_domain * gates + leg.from_gate;
      const int fed = leg.to_domain * gates + leg.to_gate;
      if (!leg.crosses()) {
        chains[fed].raise_to(chains[awaited], from.between[leg.from_gate * gates + leg.to_gate]);
        continue;
      }
      TimedHop hop{.own = {.latency = software}};
      hop.extend(from.gates[leg.from_gate]);
      hop.extend(to.gates[leg.to_gate]);
      if (climbs(channel, leg)) {
        hop.extend(router_.loads.time(uplinks_.links, channel.volume_of(leg)));
        hop.own.latency.fixed += uplinks_.latency;
      }
      meter.add(hop);
      if (is_ring_) continue;
      chains[fed].raise_to(chains[awaited], hop.own);
      longest.raise_to(chains[fed], to.to_end[leg.to_gate]);
    }
    return meter.pace(longest);
  }

  const Router& router_;
  const Partition& classes_;
  bool is_ring_ = false;
  /// By class, variant and way.
  std::map<std::tuple<int, int, std::pair<int, int>>, RoutedDomain> domains_;
  std::vector<RoutedChannel> channels_;
  topologies::Route uplinks_;
};

}  // namespace

RoutedPattern route_skeletons(const Router& router, const PlaneShares& shares, bool folds) {
  const Channels& channels = router.channels;
  const Skeletons skeletons = make_skeletons(channels, folds);
  RoutedPattern routed{
      {.shares = shares,
       .chunks = Count{skeletons.variants.front().chunks} * channels.count(),
       .phases = length(skeletons.variants.front().phases)},
      channels.algorithm()->spread == Spread::pairs ? singletons(channels.domains().count()) : skeletons.domains};
  Pattern& pattern = routed.pattern;
  const std::vector<std::vector<int>> bundles = channels.bundles();
  std::vector<Chain> chains;
  for (int phase = 0; phase < pattern.phases; ++phase) {
    // A flow's pace depends on the loads of every channel in its phase.
    int number = length(pattern.flows);
    std::vector<RoutedFlow> flows;
    flows.reserve(bundles.size());
    router.loads.begin_phase(pattern.chunks, shares);
    for (const std::vector<int>& bundle : bundles) {
      RoutedFlow flow(router, skeletons, phase, bundle);
      if (flow.is_empty()) continue;
      pattern.flows.push_back({.phase = phase});
      flows.emplace_back(std::move(flow)).load(pattern);
    }
    router.loads.end_phase();
    for (RoutedFlow& flow : flows) pattern.flows[number++].pace = flow.measure_pace(chains);
    pattern.fabric_time += router.loads.fabric_time();
    routed.loads.insert(routed.loads.end(), router.loads.loads().begin(), router.loads.loads().end());
  }
  return routed;
}

}  // namespace steptime::sim
