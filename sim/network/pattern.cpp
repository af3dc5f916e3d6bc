#include "sim/network/pattern.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace steptime::sim {
namespace {

using Hop = RoutedChannel::Hop;

/// Routes are needed twice. Up to this many are kept, and the rest are found again, which bounds the memory.
constexpr int max_kept_hops = 1'500'000;

void add(LinkLoad& total, const LinkLoad& part) {
  total.volume += part.volume;
  total.depths |= part.depths;
}

template <class Visit>
void for_each_load(const Pattern& pattern, int phase, Visit visit) {
  for (const FlowPattern& flow : pattern.flows) {
    if (flow.phase == phase) std::ranges::for_each(flow.loads, visit);
  }
}

void count_connections(const RoutedChannel& channel, Pattern& pattern) {
  for (const Hop& hop : channel.hops()) {
    const Connection& connection = hop.connection;
    if (connection.from < channel.channel().shape.ranks()) pattern.sent += connection.volume();
    if (connection.awaited_stage != no_stage)
      pattern.widest_forwarded = std::max(pattern.widest_forwarded, connection.width);
    pattern.sends += connection.steps;
    pattern.steps = std::max(pattern.steps, connection.steps);
    pattern.has_ring = pattern.has_ring || connection.lag > 0;
  }
}

}  // namespace

Duration Pattern::time_alone(const Encoding& encoding) const {
  std::vector<Duration> times(phases);
  for (const FlowPattern& flow : flows) times[flow.phase] = std::max(times[flow.phase], flow.pace.time(encoding));
  Duration total;
  for (const Duration time : times) total += time;
  return total;
}

FlowPattern PatternMaker::measure_loads(Hops hops, const RoutedChannel& channel) {
  FlowPattern flow{.phase = hops.front().connection.phase};
  for (const Hop& hop : hops) {
    flow.heaviest = std::max(flow.heaviest, hop.connection.volume());
    for (const topologies::LinkId link : channel.links(hop)) {
      if (totals_[link].volume == 0) flow.loads.push_back({link});
      add(totals_[link], {link, 1U << (hop.depth % 32), hop.connection.volume()});
    }
  }
  for (LinkLoad& load : flow.loads) add(load, std::exchange(totals_[load.link], {}));
  flow.loads.shrink_to_fit();
  return flow;
}

Pace PatternMaker::measure_pace(Hops hops, const RoutedChannel& channel, const Pattern& pattern,
                                Duration& fabric_time) const {
  const double chunk_picoseconds = real(reference_size.count()) / real(pattern.chunks) * real(picoseconds_per_second);
  std::vector<TimedHop> timed;
  timed.reserve(hops.size());
  double on_fabric = 0;
  for (const Hop& hop : hops) {
    double crowded = 0;
    double at_its_depth = 0;
    for (const topologies::LinkId link : channel.links(hop)) {
      const topologies::Cable& cable = topology_.cable(link);
      if (!cable.can_limit) continue;
      const double chunk_time = chunk_picoseconds / (real(cable.rate.count()) * pattern.shares[cable.plane]);
      const double link_time = chunk_time * real(totals_[link].volume);
      crowded = std::max(crowded, link_time);
      at_its_depth = std::max(
          {at_its_depth, chunk_time * real(hop.connection.volume()), link_time / std::popcount(totals_[link].depths)});
      if (cable.plane == topologies::Plane::fabric) on_fabric = std::max(on_fabric, link_time);
    }
    timed.push_back({.connection = &hop.connection,
                     .crowded = Duration(round_to_count(crowded)),
                     .at_its_depth = Duration(round_to_count(at_its_depth)),
                     .latency = Latency::of(hop, topology_, step_launch_)});
  }
  fabric_time = std::max(fabric_time, Duration(round_to_count(on_fabric)));
  return pace_of(timed, channel.channel().shape.peers());
}

Pattern PatternMaker::make(const Channels& channels, const PlaneShares& shares) {
  Pattern pattern{shares};
  std::vector<RoutedChannel> kept;
  std::vector<int> channel_of_flow;
  for (int index = 0; index < channels.count(); ++index) {
    RoutedChannel channel(topology_, channels.channel(index));
    pattern.chunks = Count{channel.channel().schedule.chunks} * channels.count();
    pattern.phases = channel.channel().schedule.phases;
    count_connections(channel, pattern);
    for (int phase = 0; phase < pattern.phases; ++phase) {
      if (channel.hops_in(phase).empty()) continue;
      pattern.flows.push_back(measure_loads(channel.hops_in(phase), channel));
      channel_of_flow.push_back(index);
    }
    const bool has_room = index == 0 || Count{index + 1} * length(channel.hops()) <= max_kept_hops;
    if (index == length(kept) && has_room) kept.push_back(std::move(channel));
  }

  // A flow's pace depends on the loads of every channel in its phase.
  for (int phase = 0; phase < pattern.phases; ++phase) {
    for_each_load(pattern, phase, [&](const LinkLoad& load) { add(totals_[load.link], load); });
    Duration fabric_time;
    for (int flow = 0; flow < length(pattern.flows); ++flow) {
      if (pattern.flows[flow].phase != phase) continue;
      const int index = channel_of_flow[flow];
      std::optional<RoutedChannel> again;
      const RoutedChannel& channel =
          index < length(kept) ? kept[index] : again.emplace(topology_, channels.channel(index));
      pattern.flows[flow].pace = measure_pace(channel.hops_in(phase), channel, pattern, fabric_time);
    }
    pattern.fabric_time += fabric_time;
    for_each_load(pattern, phase, [&](const LinkLoad& load) { totals_[load.link] = {}; });
  }
  return pattern;
}

}  // namespace steptime::sim
