// How a group's ranks become the peers of a Schedule.
//
// A collective is split evenly over channels, each of which runs the Schedule with its own order of ranks. As in NCCL,
// a channel enters an island at the GPU beside one of the group's NICs, visits all of the group's GPUs there, and
// leaves by the same NIC. There are enough channels to load every NIC, and every ring of a mesh, alike.
#pragma once

#include <memory>
#include <vector>

#include "sim/collectives/fabric_rings.hpp"
#include "sim/collectives/schedule.hpp"
#include "topologies/topology.hpp"

namespace steptime {

struct Channel {
  /// By peer.
  std::vector<Endpoint> endpoints;
  Shape shape;
};

class Channels {
 public:
  /// The first member is the root.
  Channels(const Topology& topology, const std::vector<Rank>& members);

  int count() const { return count_; }
  Channel channel(int index, Operation operation, int slices) const;

 private:
  struct Port {
    DeviceId nic;
    /// The position of the member that is nearest to it.
    int member;
  };

  struct Island {
    std::vector<Rank> members;
    std::vector<Port> ports;
    std::shared_ptr<const std::vector<FabricRing>> rings;
  };

  Rank root_;
  std::vector<Island> islands_;
  int count_ = 1;
};

}  // namespace steptime
