#pragma once

#include <vector>

#include "sim/network/partition.hpp"
#include "sim/network/tuner.hpp"

namespace steptime::sim {

/// What the engine sees of the network.
class NetworkModel {
 public:
  struct Exit {
    int rank_class;
    int communicator;
    /// When the last member of the group entered. Until then the rank was waiting, not communicating.
    Duration all_entered;
    Duration time;
  };

  NetworkModel() = default;
  NetworkModel(const NetworkModel&) = delete;
  NetworkModel& operator=(const NetworkModel&) = delete;
  virtual ~NetworkModel() = default;

  virtual const Partition& classes() const = 0;
  /// Enters a collective at `time`, which is no earlier than what advance() last returned. If that settles when ranks
  /// leave, they are appended to `exits` at once. A rank is in one collective of a communicator at a time. Members that
  /// ask for different collectives never leave. `beside` has the plan's communicator, and any other in which the rank
  /// may be at the same time.
  virtual void enter(int rank_class, const CollectivePlan& plan, Duration time, CommunicatorMask beside,
                     std::vector<Exit>& exits) = 0;
  /// Runs until the first instant at which ranks leave collectives, or until `limit`, and returns that time.
  virtual Duration advance(Duration limit, std::vector<Exit>& exits) = 0;
};

}  // namespace steptime::sim
