#include "sim/network/pace.hpp"

#include <algorithm>

namespace steptime::sim {

Duration Pace::time(const Encoding& encoding) const {
  const double scale = encoding.wire_size / reference_size;
  return std::max(busiest.scaled(scale) + last_hop.total(encoding),
                  steady.scaled(scale) + fill.scaled(scale / encoding.slices) + chain.total(encoding));
}

void Pace::raise_to(const Pace& other) {
  busiest = std::max(busiest, other.busiest);
  const Duration unsliced = std::max(steady + fill, other.steady + other.fill);
  steady = std::max(steady, other.steady);
  fill = unsliced - steady;
  last_hop.raise_to(other.last_hop);
  chain.raise_to(other.chain);
}

void PaceMeter::add(const TimedHop& hop, Count copies) {
  if (hop.crowded > busiest_) {
    busiest_ = hop.crowded;
    last_hop_ = {};
  }
  if (hop.crowded == busiest_) last_hop_.raise_to(hop.own.latency);
  if (ring_steps_ == 0) return;
  if (hops_ == 0) {
    quickest_transfer_ = hop.crowded;
    quickest_ = hop.own.latency;
  }
  hops_ += copies;
  lap_transfer_ += WideCount{hop.crowded.count()} * copies;
  quickest_transfer_ = std::min(quickest_transfer_, hop.crowded);
  lap_.merge(hop.own.latency, [&](Duration lap, Duration one) { return lap + one * copies; });
  quickest_.merge(hop.own.latency, [](Duration left, Duration right) { return std::min(left, right); });
}

Pace PaceMeter::pace(const Chain& longest) const {
  if (ring_steps_ == 0)
    return {busiest_, busiest_, std::max(Duration(), longest.transfer - busiest_), last_hop_, longest.latency};

  // A ring's longest chain is whole laps, less the quickest hops where it stops short.
  const Count laps = divide_up(ring_steps_, hops_);
  const Count missed = laps * hops_ - ring_steps_;
  Latency chain = lap_;
  chain.merge(quickest_, [&](Duration all, Duration one) { return all * laps - one * missed; });
  const Duration steady = busiest_ / ring_steps_;
  const WideCount transfer = lap_transfer_ * laps - WideCount{quickest_transfer_.count()} * missed;
  return {busiest_, steady, Duration(static_cast<Count>(transfer / ring_steps_)) - steady, last_hop_, chain};
}

}  // namespace steptime::sim
