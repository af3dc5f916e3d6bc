#pragma once

#include <span>
#include <vector>

#include "sim/collectives/algorithms.hpp"
#include "sim/collectives/channels.hpp"

namespace steptime {

/// A Schedule's connections on one channel, each with its route.
class RoutedChannel {
 public:
  struct Hop {
    Connection connection;
    Duration cable_latency;
    Plane plane;
    int first_link;
    int link_count;
  };

  RoutedChannel(const Topology& topology, Algorithm algorithm, Channel channel);

  const Channel& channel() const { return channel_; }
  const Schedule& schedule() const { return schedule_; }
  const std::vector<Hop>& hops() const { return hops_; }
  std::span<const LinkId> links(const Hop& hop) const {
    return std::span(links_).subspan(hop.first_link, hop.link_count);
  }
  Duration latency(const Hop& hop, Protocol protocol) const {
    return hop.cable_latency + topology_.handover(hop.plane)[protocol];
  }

 private:
  const Topology& topology_;
  Channel channel_;
  Schedule schedule_;
  std::vector<Hop> hops_;
  std::vector<LinkId> links_;
};

}  // namespace steptime
