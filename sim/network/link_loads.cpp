#include "sim/network/link_loads.hpp"

#include <algorithm>

namespace steptime::sim {

void LinkLoads::begin_phase(Count chunks, const PlaneShares& shares) {
  chunks_ = chunks;
  shares_ = shares;
  for (const Total& total : totals_) slots_[total.link] = unused;
  totals_.clear();
  loads_.clear();
}

void LinkLoads::add(std::span<const topologies::LinkId> links, int flow, Count volume, int turn) {
  for (const topologies::LinkId link : links) {
    int& slot = slots_[link];
    if (slot == unused) {
      slot = length(totals_);
      totals_.push_back({link, unused, turn});
    }
    Total& total = totals_[slot];
    if (total.last_load == unused || loads_[total.last_load].flow != flow) {
      total.last_load = length(loads_);
      loads_.push_back({link, flow});
    }
    loads_[total.last_load].volume += volume;
    total.volume += volume;
    if (turn == total.first_turn) continue;
    if (turn >= length(total.other_turns)) total.other_turns.resize(2 * static_cast<std::size_t>(turn) + 1);
    total.turns += total.other_turns[turn] ? 0 : 1;
    total.other_turns[turn] = true;
  }
}

void LinkLoads::end_phase() {
  const double chunk_picoseconds = real(reference_size.count()) / real(chunks_) * real(picoseconds_per_second);
  for (Total& total : totals_) {
    const topologies::Cable& cable = topology_.cable(total.link);
    if (cable.can_limit) total.chunk_time = chunk_picoseconds / (real(cable.rate.count()) * shares_[cable.plane]);
  }
}

TimedHop LinkLoads::time(std::span<const topologies::LinkId> links, Count volume) const {
  double crowded = 0;
  double in_its_turn = 0;
  for (const topologies::LinkId link : links) {
    const Total& total = totals_[slots_[link]];
    if (total.chunk_time == 0) continue;
    const double link_time = total.chunk_time * real(total.volume);
    crowded = std::max(crowded, link_time);
    in_its_turn = std::max({in_its_turn, total.chunk_time * real(volume), link_time / total.turns});
  }
  if (crowded == 0) return {};
  return {Duration(round_to_count(crowded)), {Duration(round_to_count(in_its_turn))}};
}

Duration LinkLoads::fabric_time() const {
  double longest = 0;
  for (const Total& total : totals_) {
    if (topology_.cable(total.link).plane == topologies::Plane::fabric)
      longest = std::max(longest, total.chunk_time * real(total.volume));
  }
  return Duration(round_to_count(longest));
}

}  // namespace steptime::sim
