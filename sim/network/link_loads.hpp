// What one phase of one collective puts on each link, over all of its channels.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "sim/network/pace.hpp"

namespace steptime::sim {

/// The share of a ring's rate that an algorithm reaches on each plane.
struct PlaneShares {
  std::array<double, topologies::plane_count> shares{1, 1, 1};

  double& operator[](topologies::Plane plane) { return shares[static_cast<std::size_t>(plane)]; }
  double operator[](topologies::Plane plane) const { return shares[static_cast<std::size_t>(plane)]; }
  auto operator<=>(const PlaneShares&) const = default;
};

/// The chunks that one flow sends over one link.
struct LinkLoad {
  int link = 0;
  int flow = 0;
  Count volume = 0;

  auto operator<=>(const LinkLoad&) const = default;
};

class LinkLoads {
 public:
  explicit LinkLoads(const topologies::Topology& topology)
      : topology_(topology), slots_(topology.link_count(), unused) {}

  /// Forgets the phase before. The collective has `chunks` in all.
  void begin_phase(Count chunks, const PlaneShares& shares);
  /// One flow's loads must all be added before the next one's.
  void add(std::span<const topologies::LinkId> links, int flow, Count volume, int turn = 0);
  void end_phase();

  // The rest are for after end_phase().

  const std::vector<LinkLoad>& loads() const { return loads_; }
  /// Times a connection of `volume` chunks along links that it has loaded. The result has no latency.
  TimedHop time(std::span<const topologies::LinkId> links, Count volume) const;
  /// Returns the time of the busiest link inside a fabric.
  Duration fabric_time() const;

 private:
  static constexpr int unused = -1;

  struct Total {
    topologies::LinkId link;
    /// The link's latest entry in `loads_`.
    int last_load;
    int first_turn;
    /// Which other turns use the link, and how many turns do in all.
    std::vector<bool> other_turns;
    int turns = 1;
    Count volume = 0;
    /// The picoseconds of one chunk, which are zero if the link cannot limit.
    double chunk_time = 0;
  };

  const topologies::Topology& topology_;
  Count chunks_ = 1;
  PlaneShares shares_;
  /// Each link's index in `totals_`. Only those in use are reset, so a small group costs little in a large cluster.
  std::vector<int> slots_;
  std::vector<Total> totals_;
  std::vector<LinkLoad> loads_;
};

}  // namespace steptime::sim
