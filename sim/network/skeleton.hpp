// A group's Schedules in two levels: the connections between NVLink domains, and the inside of one domain of each
// class.
//
// A connection between domains is a crossing, and each of its two ends is a gate. Domains are in one class if they are
// of one kind and have the same gates on every channel. By the rule in sim/collectives/schedule.hpp, their insides are
// then alike too. So a ring or a tree of any size is a few classes, and a list with a few entries for each domain.
#pragma once

#include <vector>

#include "sim/collectives/channels.hpp"
#include "sim/network/partition.hpp"

namespace steptime::sim {

/// Something in a pipeline that waits for one junction and feeds another.
struct Wait {
  int awaited = 0;
  int fed = 0;
};

/// The inside of one domain, in one phase.
struct DomainPhase {
  static constexpr int inner = -1;

  /// A connection inside the domain, or the part of a crossing that lies there.
  struct Hop {
    /// Its ends count from the domain's head, and the switch follows the tail. A gate's are both the gate's peer.
    Connection connection;
    int gate = inner;
    Wait wait;
    /// The hops of one turn send their first slices at the same time.
    int turn = 0;
  };

  /// What one entering gate leads to.
  struct Entry {
    int gate;
    /// The inner hops and leaving gates that wait for it, directly or not, in order.
    std::vector<int> reached;
  };

  /// In a pipeline, each hop comes after those that it waits for.
  std::vector<Hop> hops;
  int junctions = 1;
  std::vector<Entry> entries;
};

/// One phase of the Schedule that the channels of one variant share.
struct SkeletonPhase {
  /// A crossing, or a way through a domain from one gate to another.
  struct Leg {
    int from_domain;
    int from_gate;
    int to_domain;
    int to_gate;
    /// The most crossings in a chain that this one waits for.
    int depth = 0;

    bool crosses() const { return from_domain != to_domain; }
  };

  /// This is zero for a pipeline.
  int ring_steps = 0;
  /// Indexed by the class of domains.
  std::vector<DomainPhase> insides;
  /// In a pipeline, each leg comes after those that it waits for. A ring has only crossings.
  std::vector<Leg> legs;
};

struct Skeleton {
  struct Gate {
    /// The crossing, without its ends and its chunks.
    Connection connection;
    bool leaves;
    bool is_at_head;
  };

  int chunks = 1;
  std::vector<Gate> gates;
  std::vector<SkeletonPhase> phases;
};

struct Skeletons {
  /// The classes of the Shape's domains. An algorithm that spreads over pairs sees the whole group as one domain.
  Partition domains;
  std::vector<Skeleton> variants;
  std::vector<int> variant_of_channel;
};

/// Unless it `folds`, each domain is a class of its own. Throws InputError if a domain has too many connections.
Skeletons make_skeletons(const Channels& channels, bool folds);

/// Throws InputError if `count` connections of one channel are too many to list.
void check_connections(Count count, const Shape& shape);

}  // namespace steptime::sim
