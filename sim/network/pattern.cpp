#include "sim/network/pattern.hpp"

#include <algorithm>
#include <utility>

namespace steptime {
namespace {

using Hop = RoutedChannel::Hop;

std::vector<const Hop*> hops_in_phase(const RoutedChannel& channel, int phase) {
  std::vector<const Hop*> hops;
  for (const Hop& hop : channel.hops()) {
    if (hop.connection.phase == phase) hops.push_back(&hop);
  }
  return hops;
}

}  // namespace

Duration Pattern::time_alone(Bytes wire_size, Protocol protocol, int slices) const {
  std::vector<Duration> times(phases);
  for (const FlowPattern& flow : flows) {
    times[flow.phase] = std::max(times[flow.phase], flow.pace.time(wire_size, protocol, slices));
  }
  Duration total;
  for (const Duration time : times) total += time;
  return total;
}

int Pattern::slices_for(Bytes size, Bytes largest_slice) const {
  const bool is_pipeline =
      std::ranges::any_of(flows, [](const FlowPattern& flow) { return flow.pace.fill > Duration(); });
  if (!is_pipeline) return 1;
  return static_cast<int>(std::clamp<Count>(divide_up(size.count() / chunks, largest_slice.count()), 1, 1 << 16));
}

FlowPattern PatternMaker::measure_loads(std::span<const Hop* const> hops, const RoutedChannel& channel) {
  FlowPattern flow{.phase = hops.front()->connection.phase};
  for (const Hop* hop : hops) {
    flow.heaviest = std::max(flow.heaviest, hop->connection.volume());
    for (const LinkId link : channel.links(*hop)) {
      if (volumes_[link] == 0) flow.loads.push_back({link, 0});
      volumes_[link] += hop->connection.volume();
    }
  }
  for (LinkLoad& load : flow.loads) load.volume = std::exchange(volumes_[load.link], 0);
  flow.loads.shrink_to_fit();
  return flow;
}

Pace PatternMaker::measure_pace(std::span<const Hop* const> hops, const RoutedChannel& channel, Count chunks) const {
  const double chunk_picoseconds = real(reference_size.count()) / real(chunks) * real(picoseconds_per_second);
  std::vector<TimedHop> timed;
  timed.reserve(hops.size());
  for (const Hop* hop : hops) {
    double crowded = 0;
    double uncrowded = 0;
    for (const LinkId link : channel.links(*hop)) {
      const Cable& cable = topology_.cable(link);
      if (!cable.can_limit) continue;
      const double chunk_time = chunk_picoseconds / real(cable.rate.count());
      crowded = std::max(crowded, chunk_time * real(volumes_[link]));
      uncrowded = std::max(uncrowded, chunk_time * real(hop->connection.volume()));
    }
    timed.push_back({hop, Duration(round_to_count(crowded)), Duration(round_to_count(uncrowded))});
  }
  return pace_of(channel, timed);
}

Pattern PatternMaker::make(const Channels& channels, Algorithm algorithm, Operation operation) {
  // A flow's pace depends on every channel's loads. Routing twice is cheaper than keeping all the routes.
  const auto route = [&](int index) {
    return RoutedChannel(topology_, algorithm, channels.channel(index, operation, 1));
  };
  Pattern pattern{.channels = channels.count()};
  std::vector<int> channel_of_flow;
  for (int index = 0; index < pattern.channels; ++index) {
    const RoutedChannel channel = route(index);
    pattern.chunks = Count{channel.schedule().chunks} * pattern.channels;
    pattern.phases = channel.schedule().phases;
    for (const Hop& hop : channel.hops()) {
      if (hop.connection.from < channel.channel().shape.ranks()) pattern.sent += hop.connection.volume();
    }
    for (int phase = 0; phase < pattern.phases; ++phase) {
      const std::vector<const Hop*> hops = hops_in_phase(channel, phase);
      if (hops.empty()) continue;
      pattern.flows.push_back(measure_loads(hops, channel));
      channel_of_flow.push_back(index);
    }
  }

  for (int phase = 0; phase < pattern.phases; ++phase) {
    const auto add_loads = [&](Count sign) {
      for (const FlowPattern& flow : pattern.flows) {
        if (flow.phase != phase) continue;
        for (const LinkLoad& load : flow.loads) volumes_[load.link] += sign * load.volume;
      }
    };
    add_loads(1);
    for (int index = 0; index < length(pattern.flows); ++index) {
      if (pattern.flows[index].phase != phase) continue;
      const RoutedChannel channel = route(channel_of_flow[index]);
      pattern.flows[index].pace = measure_pace(hops_in_phase(channel, phase), channel, pattern.chunks);
    }
    add_loads(-1);
  }
  return pattern;
}

}  // namespace steptime
