// How a group's ranks become the peers of a Schedule.
//
// A collective is split evenly over channels, each of which runs the Schedule with its own order of ranks. As in NCCL,
// a channel enters an NVLink domain at the GPU beside one of the group's NICs, visits all of the group's GPUs there,
// and leaves by the same NIC. There are enough channels to load every NIC, every ring of a mesh and both trees alike.
// Where partly filled racks would need too many for that, the poorest sets the count, and the others leave NICs unused.
#pragma once

#include <vector>

#include "sim/collectives/algorithms.hpp"
#include "sim/collectives/fabric_rings.hpp"
#include "sim/collectives/nvlink_domains.hpp"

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

  // The rest describe a channel piece by piece, at a cost that does not grow with the group.

  const NvlinkDomains& domains() const { return domains_; }
  Operation operation() const { return operation_; }
  Algorithm algorithm() const { return algorithm_; }
  /// Returns the channels in bundles. A bundle is one channel, unless the domains have different counts of NICs. Then
  /// it is those that are tied together by sharing NICs, and have the same tree and the same rings of their meshes.
  std::vector<std::vector<int>> bundles() const;
  /// Channels with the same variant have the same Shape.
  std::pair<bool, Peer> variant(int index) const;
  Shape shape(int index) const;
  /// Returns the endpoints of one of the Shape's domains, from head to tail, and then its switch's if that is used.
  std::vector<topologies::Endpoint> endpoints(int index, int domain) const;
  /// Channels that have the same way through a domain have the same endpoints there.
  std::pair<int, int> way(int index, int domain) const;
  /// Returns the NIC by which a channel enters and leaves a domain.
  topologies::DeviceId nic(int index, int domain) const;
  /// Returns a rank's endpoint on a channel that spreads over pairs.
  topologies::Endpoint own_endpoint(int index, Rank rank) const;

 private:
  struct Port {
    /// The position, in the NVLink domain, of the member that is nearest to the NIC.
    int member = 0;
    /// The NIC's number in that member's node.
    int nic = 0;
    Bandwidth nameplate{1};
  };

  /// The ways into one kind of NVLink domain, and round it.
  struct Ways {
    std::vector<Port> ports;
    std::vector<FabricRing> rings;
  };

  std::vector<Port> find_ports(std::span<const Rank> members) const;
  /// Returns the fewest channels that load each domain's NICs alike or, if those are too many, the fewest with which
  /// the busiest NIC has the least to do.
  int count_ports() const;
  const Port& port_of(int index, int domain) const;
  /// Returns the positions of a domain's members, in the order in which a channel visits them.
  FabricRing order_of(int index, int domain) const;

  const topologies::Topology& topology_;
  std::vector<Rank> members_;
  Algorithm algorithm_;
  Operation operation_;
  NvlinkDomains domains_;
  /// Indexed by the domains' kind.
  std::vector<Ways> ways_;
  /// The channels take this many ports in turn, going round again in a domain that has fewer.
  int ports_ = 1;
  /// The number of channels before it is doubled for the second tree.
  int layouts_ = 1;
  int bundled_layouts_ = 1;
  int count_ = 1;
};

}  // namespace steptime::sim
