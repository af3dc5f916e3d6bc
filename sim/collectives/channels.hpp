// How a group's ranks become the peers of a Schedule.
//
// A collective is split evenly over channels, each of which runs the Schedule with its own order of ranks. As in NCCL,
// a channel enters an NVLink domain at the GPU beside one of the group's NICs, visits all of the group's GPUs there,
// and leaves by the same NIC. There are enough channels to load every NIC, every ring of a mesh and both trees alike.
#pragma once

#include <memory>
#include <vector>

#include "sim/collectives/algorithms.hpp"
#include "sim/collectives/fabric_rings.hpp"
#include "topologies/topology.hpp"

namespace steptime::sim {

/// A contiguous range of a buffer's elements.
struct Range {
  Count first = 0;
  Count size = 0;

  /// Splits the range into `parts` parts that differ in size by at most one, and returns part `index`.
  Range part(Count index, Count parts) const {
    const Count start = size * index / parts;
    return {first + start, size * (index + 1) / parts - start};
  }
};

struct Channel {
  int index = 0;
  /// How many channels the collective has.
  int count = 1;
  /// Each peer's position among the group's members. Switches have no entry.
  std::vector<int> members;
  /// Each peer's endpoint. Switches have an entry only if the algorithm uses them.
  std::vector<topologies::Endpoint> endpoints;
  Shape shape;
  Schedule schedule;

  /// Returns where this channel's `chunk` lies in a whole buffer of `elements`.
  Range range_of(int chunk, Count elements) const;
};

class Channels {
 public:
  /// The first of `members` is the root. Keeps a reference to `topology`.
  Channels(const topologies::Topology& topology, std::vector<Rank> members, Algorithm algorithm, Operation operation);

  int count() const { return count_; }
  Channel channel(int index) const;

 private:
  struct Port {
    topologies::DeviceId nic = 0;
    /// The position, in the NVLink domain, of the member that is nearest to the NIC.
    int member = 0;
  };

  struct NvlinkDomain {
    std::vector<Rank> members;
    /// The position of each of `members` in the whole group.
    std::vector<int> places;
    std::vector<Port> ports;
    std::shared_ptr<const std::vector<FabricRing>> rings;
  };

  void find_domains();
  void find_ports(NvlinkDomain& nvlink_domain) const;
  void order_by_domain(Channel& channel) const;
  void order_by_rank(Channel& channel) const;

  const topologies::Topology& topology_;
  std::vector<Rank> members_;
  Algorithm algorithm_;
  Operation operation_;
  std::vector<NvlinkDomain> nvlink_domains_;
  /// The number of channels before it is doubled for the second tree.
  int layouts_ = 1;
  int count_ = 1;
};

/// Returns how many NVLink domains a group spans.
int count_nvlink_domains(const topologies::Topology& topology, const std::vector<Rank>& members);

}  // namespace steptime::sim
