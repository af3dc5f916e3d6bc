#include <algorithm>

#include "sim/network/routing.hpp"
#include "sim/network/skeleton.hpp"

namespace steptime::sim {
namespace {

/// One phase on one channel.
class ChannelRouter {
 public:
  ChannelRouter(const Router& router, const Skeletons& skeletons, int phase, int channel)
      : router_(router),
        domains_(skeletons.domains),
        gates_(skeletons.variants[skeletons.variant_of_channel[channel]].gates),
        phase_(skeletons.variants[skeletons.variant_of_channel[channel]].phases[phase]),
        channel_(channel) {
    for (const int domain : domains_.representatives) endpoints_.push_back(router.channels.endpoints(channel, domain));
    for (int domain = 0; domain < length(domains_.class_of) && !phase_.legs.empty(); ++domain)
      nics_.push_back(router.channels.nic(channel, domain));
  }

  bool is_empty() const {
    return std::ranges::all_of(phase_.insides, [](const DomainPhase& inside) { return inside.hops.empty(); });
  }

  /// Adds the loads of the pattern's last flow, and counts its connections.
  void load(Pattern& pattern) {
    const int flow = length(pattern.flows) - 1;
    for (int index = 0; index < domains_.count(); ++index) {
      const bool has_switch = router_.channels.algorithm()->spread == Spread::heads;
      const Peer ranks = length(endpoints_[index]) - (has_switch ? 1 : 0);
      for (const DomainPhase::Hop& hop : phase_.insides[index].hops) {
        const Connection& connection = hop.connection;
        router_.loads.add(route(index, hop).links, flow, connection.volume(), hop.turn);
        if (enters(hop)) continue;
        if (connection.from < ranks) pattern.sent += connection.volume() * domains_.sizes[index];
        if (connection.awaited_stage != no_stage)
          pattern.widest_forwarded = std::max(pattern.widest_forwarded, connection.width);
        pattern.sends += Count{connection.steps} * domains_.sizes[index];
        pattern.steps = std::max(pattern.steps, connection.steps);
        pattern.flows.back().heaviest = std::max(pattern.flows.back().heaviest, connection.volume());
      }
    }
    pattern.has_ring = pattern.has_ring || phase_.ring_steps > 0;
    for (const SkeletonPhase::Leg& leg : phase_.legs) {
      if (leg.crosses() && !route(leg).links.empty()) router_.loads.add(route_.links, flow, volume_of(leg), leg.depth);
    }
  }

  /// `chains` is working space.
  Pace measure_pace(std::vector<Chain>& chains) {
    PaceMeter meter(phase_.ring_steps);
    const bool is_pipeline = phase_.ring_steps == 0;
    Chain longest;
    std::vector<TimedDomain> timed;
    timed.reserve(domains_.count());
    for (int index = 0; index < domains_.count(); ++index) {
      timed.push_back(time_inside(index, meter));
      longest.raise_to(timed.back().longest, {});
    }

    // The chains that reach each gate of each domain.
    const int gates = length(gates_);
    chains.clear();
    for (int domain = 0; domain < length(nics_) && is_pipeline; ++domain) {
      const std::vector<Chain>& own = timed[domains_.class_of[domain]].from_start;
      chains.insert(chains.end(), own.begin(), own.end());
    }
    route_.plane = topologies::Plane::network;
    route_.clear();
    const Latency software = nics_.empty() ? Latency() : Latency::of(route_, router_.topology, router_.step_launch);
    for (const SkeletonPhase::Leg& leg : phase_.legs) {
      const TimedDomain& from = timed[domains_.class_of[leg.from_domain]];
      const TimedDomain& to = timed[domains_.class_of[leg.to_domain]];
      const int awaited = leg.from_domain * gates + leg.from_gate;
      const int fed = leg.to_domain * gates + leg.to_gate;
      if (!leg.crosses()) {
        chains[fed].raise_to(chains[awaited], from.between[leg.from_gate * gates + leg.to_gate]);
        continue;
      }
      TimedHop hop{.own = {.latency = software}};
      hop.extend(from.gates[leg.from_gate]);
      if (!route(leg).links.empty()) hop.extend(time_part(volume_of(leg)));
      hop.extend(to.gates[leg.to_gate]);
      meter.add(hop);
      if (!is_pipeline) continue;
      chains[fed].raise_to(chains[awaited], hop.own);
      longest.raise_to(chains[fed], to.to_end[leg.to_gate]);
    }
    return meter.pace(longest);
  }

 private:
  /// One domain's times, indexed by gate. The chains leave out the gates' own parts of their crossings.
  struct TimedDomain {
    std::vector<TimedHop> gates;
    /// The longest chain that stays inside.
    Chain longest;
    /// The longest chains to a leaving gate, from an entering gate to any end, and from one gate to another.
    std::vector<Chain> from_start;
    std::vector<Chain> to_end;
    std::vector<Chain> between;
  };

  bool enters(const DomainPhase::Hop& hop) const { return hop.gate != DomainPhase::inner && !gates_[hop.gate].leaves; }
  Count volume_of(const SkeletonPhase::Leg& leg) const { return gates_[leg.from_gate].connection.volume(); }

  const topologies::Route& route(int domain_class, const DomainPhase::Hop& hop) {
    const std::vector<topologies::Endpoint>& ends = endpoints_[domain_class];
    route_.clear();
    if (hop.gate == DomainPhase::inner) {
      router_.topology.find_route(ends[hop.connection.from], ends[hop.connection.to], route_, channel_);
    } else if (enters(hop)) {
      router_.topology.append_way_in(ends[hop.connection.to], route_);
    } else {
      router_.topology.append_way_out(ends[hop.connection.from], route_);
    }
    return route_;
  }

  const topologies::Route& route(const SkeletonPhase::Leg& crossing) {
    route_.clear();
    router_.topology.append_uplinks(nics_[crossing.from_domain], nics_[crossing.to_domain], route_, channel_);
    return route_;
  }

  /// Times the part of a connection that was last routed, with only its cables' latency.
  TimedHop time_part(Count volume) const {
    TimedHop part = router_.loads.time(route_.links, volume);
    part.own.latency.fixed = route_.latency;
    return part;
  }

  TimedDomain time_inside(int domain_class, PaceMeter& meter) {
    const DomainPhase& inside = phase_.insides[domain_class];
    const std::size_t gates = gates_.size();
    TimedDomain timed{std::vector<TimedHop>(gates)};
    std::vector<Chain> own(inside.hops.size());
    for (int index = 0; index < length(inside.hops); ++index) {
      const DomainPhase::Hop& hop = inside.hops[index];
      route(domain_class, hop);
      TimedHop part = time_part(hop.connection.volume());
      if (hop.gate != DomainPhase::inner) {
        timed.gates[hop.gate] = part;
        continue;
      }
      part.own.latency = Latency::of(route_, router_.topology, router_.step_launch);
      meter.add(part, domains_.sizes[domain_class]);
      own[index] = part.own;
    }
    if (phase_.ring_steps > 0) return timed;

    std::vector<Chain> at_junction(inside.junctions);
    const auto follow = [&](int index, Chain& longest) {
      const auto [awaited, fed] = inside.hops[index].wait;
      at_junction[fed].raise_to(at_junction[awaited], own[index]);
      longest.raise_to(at_junction[fed], {});
    };
    const auto at_gates = std::span(at_junction).last(gates);
    for (int index = 0; index < length(inside.hops); ++index) follow(index, timed.longest);
    timed.from_start.assign(at_gates.begin(), at_gates.end());
    timed.to_end.resize(gates);
    timed.between.resize(gates * gates);
    for (const DomainPhase::Entry& entry : inside.entries) {
      std::ranges::fill(at_junction, Chain());
      for (const int index : entry.reached) follow(index, timed.to_end[entry.gate]);
      std::ranges::copy(at_gates, &timed.between[entry.gate * gates]);
    }
    return timed;
  }

  const Router& router_;
  const Partition& domains_;
  const std::vector<Skeleton::Gate>& gates_;
  const SkeletonPhase& phase_;
  int channel_;
  /// Those of each class's representative.
  std::vector<std::vector<topologies::Endpoint>> endpoints_;
  /// Each domain's, if anything crosses between them.
  std::vector<topologies::DeviceId> nics_;
  topologies::Route route_;
};

}  // namespace

RoutedFlows route_skeletons(const Router& router, const PlaneShares& shares, bool folds) {
  const Channels& channels = router.channels;
  const Skeletons skeletons = make_skeletons(channels, folds);
  RoutedFlows routed{
      {.shares = shares,
       .chunks = Count{skeletons.variants.front().chunks} * channels.count(),
       .phases = length(skeletons.variants.front().phases)},
      channels.algorithm()->spread == Spread::pairs ? singletons(channels.domains().count()) : skeletons.domains};
  Pattern& pattern = routed.pattern;
  std::vector<Chain> chains;
  for (int phase = 0; phase < pattern.phases; ++phase) {
    // A flow's pace depends on the loads of every channel in its phase.
    std::vector<std::pair<int, ChannelRouter>> loaded;
    router.loads.begin_phase(pattern.chunks, shares);
    for (const std::vector<int>& bundle : channels.bundles()) {
      const int flow = length(pattern.flows);
      for (const int channel : bundle) {
        ChannelRouter own(router, skeletons, phase, channel);
        if (own.is_empty()) continue;
        pattern.flows.resize(flow + 1, {.phase = phase});
        loaded.emplace_back(flow, std::move(own)).second.load(pattern);
      }
    }
    router.loads.end_phase();
    for (auto& [flow, own] : loaded) pattern.flows[flow].pace.raise_to(own.measure_pace(chains));
    pattern.fabric_time += router.loads.fabric_time();
    routed.loads.insert(routed.loads.end(), router.loads.loads().begin(), router.loads.loads().end());
  }
  return routed;
}

}  // namespace steptime::sim
