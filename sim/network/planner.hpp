// Chooses how each collective runs, and keeps the Patterns of what it chose.
#pragma once

#include <map>
#include <vector>

#include "sim/collectives/library.hpp"
#include "sim/network/pattern.hpp"

namespace steptime {

/// What collectives of any size have in common when they use the same links in the same way.
struct Method {
  int communicator = 0;
  Operation operation = Operation::all_reduce;
  Algorithm algorithm = Algorithm::ring;

  auto operator<=>(const Method&) const = default;
};

struct Plan {
  Method method;
  Protocol protocol = Protocol::simple;
  int slices = 1;
  Duration launch;
  /// The size with the protocol's flags.
  Bytes wire_size;
  /// Launch included, on rank 0's group, with no other traffic.
  Duration time_alone;
};

class Planner {
 public:
  /// Keeps references to its arguments.
  Planner(const Topology& topology, const std::vector<Communicator>& communicators, const CollectiveSettings& settings);

  const Topology& topology() const { return topology_; }
  const std::vector<Communicator>& communicators() const { return communicators_; }
  int group_count(int communicator) const { return ranks_ / communicators_[communicator].size; }

  /// All groups follow the choice that is quickest for the first.
  const Plan& plan(const Collective& collective);
  const std::map<Collective, Plan>& plans() const { return plans_; }
  /// Those of the plans so far, in order.
  std::vector<Method> methods() const;
  const Pattern& pattern(const Method& method, int group);

 private:
  const Topology& topology_;
  const std::vector<Communicator>& communicators_;
  const CollectiveSettings& settings_;
  int ranks_;
  PatternMaker maker_;
  std::map<Collective, Plan> plans_;
  std::map<std::pair<Method, int>, Pattern> patterns_;
};

}  // namespace steptime
