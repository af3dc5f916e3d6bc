#pragma once

#include <array>
#include <span>
#include <vector>

#include "sim/collectives/channels.hpp"

namespace steptime::sim {

/// The share of a ring's rate that an algorithm reaches on each plane.
struct PlaneShares {
  std::array<double, topologies::plane_count> shares{1, 1, 1};

  double& operator[](topologies::Plane plane) { return shares[static_cast<std::size_t>(plane)]; }
  double operator[](topologies::Plane plane) const { return shares[static_cast<std::size_t>(plane)]; }
};

/// Numbers the junction at which the connections of one stage arrive at one peer. Junction 0 stands for no_stage, and
/// nothing arrives there.
constexpr int junction_of(Peer peer, int stage) { return stage == no_stage ? 0 : 1 + peer * max_stages + stage; }

/// A Schedule's connections on one channel, each with its route.
class RoutedChannel {
 public:
  struct Hop {
    Connection connection;
    Duration cable_latency;
    topologies::Plane plane;
    int first_link;
    int link_count;
    /// In a pipeline, the length of the longest chain of connections that this hop waits for.
    int depth = 0;
  };

  /// Throws InputError if there are too many connections.
  RoutedChannel(const topologies::Topology& topology, Channel channel);

  const Channel& channel() const { return channel_; }
  /// Returns the hops in the order of their phases. In a pipeline, each hop comes after the hops that it waits for.
  std::span<const Hop> hops() const { return hops_; }
  std::span<const Hop> hops_in(int phase) const;
  std::span<const topologies::LinkId> links(const Hop& hop) const {
    return std::span(links_).subspan(hop.first_link, hop.link_count);
  }

 private:
  void order_pipeline(std::span<Hop> hops) const;

  Channel channel_;
  std::vector<Hop> hops_;
  std::vector<topologies::LinkId> links_;
};

}  // namespace steptime::sim
