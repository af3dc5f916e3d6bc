// Chooses how each collective runs, and keeps the Patterns of what it chose.
//
// `auto` takes the quickest algorithm and protocol among those that NCCL would consider. A collective's time is its
// Schedule's on the topology, plus what its kernel costs besides, with F the time of the fabric's busiest link:
//
//   overhead = launch + sqrt(drift * F) + last_step * F / steps       (the last term only for a ring)
//
// The second term is the spread of a random walk: channels do not finish together, and the last one counts.
//
// NCCL takes as many multiprocessors as it needs to fill the group's links, and holds them for as long as the
// collective lasts. So with B the bus bandwidth of a very large collective, compute beside it is slower by
//
//   slowdown = interference * B / memory bandwidth
// The candidates are those of NCCL 2.28, src/graph/tuning.cc. The terms are our own, and sim/presets/libraries/ gives
// their constants' sources.
#pragma once

#include <map>
#include <vector>

#include "sim/collectives/library.hpp"
#include "sim/network/footprints.hpp"
#include "sim/network/pattern.hpp"

namespace steptime::sim {

/// What collectives of any size have in common when they use the same links in the same way.
struct Method {
  int communicator = 0;
  Operation operation = Operation::all_reduce;
  Algorithm algorithm;

  auto operator<=>(const Method&) const = default;
};

struct CollectivePlan {
  Method method;
  Encoding encoding;
  /// The time that passes before the first byte leaves.
  Duration overhead;
  /// The collective's time on the communicator's first group, with no other traffic.
  Duration time_alone;
  /// The collective's time at the rate of a very large collective, and so without latency.
  Duration transfer_time;
  /// How much longer compute takes while it overlaps the collective, as a share.
  double slowdown = 0;
  /// The plan's number among those of its communicator.
  int number = 0;
};

class CollectiveTuner {
 public:
  /// Keeps references to its arguments.
  CollectiveTuner(const topologies::Topology& topology, const std::vector<Communicator>& communicators,
                  const CollectiveSettings& settings);

  const topologies::Topology& topology() const { return topology_; }
  const std::vector<Communicator>& communicators() const { return communicators_; }
  const CollectiveSettings& settings() const { return settings_; }
  int group_count(int communicator) const { return communicators_[communicator].group_count(); }

  /// Plans the collective, or returns its cached plan. All groups follow the choice that is quickest for the first
  /// group.
  const CollectivePlan& plan(const Collective& collective);
  const std::map<Collective, CollectivePlan>& plans() const { return plans_; }
  /// Returns the distinct Methods of the plans so far, sorted.
  std::vector<Method> methods() const;

  // The rest are for a communicator that has a plan.
  const Footprints& footprints(int communicator) const { return footprints_[communicator].value(); }
  Channels channels(const Method& method, int group) const;
  PlaneShares shares(const Method& method) const;
  /// Twins get the same Pattern.
  const Pattern& pattern(const Method& method, int group);

 private:
  std::vector<Algorithm> candidate_algorithms(const Collective& collective) const;
  std::vector<topologies::Protocol> candidate_protocols(const Method& method) const;
  void add_rates(const Collective& collective, CollectivePlan& plan);
  CollectivePlan weigh(const Collective& collective, const Method& method, topologies::Protocol protocol);

  const topologies::Topology& topology_;
  const std::vector<Communicator>& communicators_;
  const CollectiveSettings& settings_;
  FootprintMaker footprint_maker_;
  std::vector<std::optional<Footprints>> footprints_;
  std::vector<int> plan_counts_;
  PatternMaker maker_;
  std::map<Collective, CollectivePlan> plans_;
  /// By the number of the twins, and then by what they run.
  std::map<std::tuple<int, Operation, Algorithm, PlaneShares>, Pattern> patterns_;
};

}  // namespace steptime::sim
