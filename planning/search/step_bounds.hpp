// What one micro-batch's passes say of a whole step, without building or simulating it.
//
// With p stages and m micro-batches, a step takes at least m times a mean stage, and at least m times the last stage
// plus one trip through the others, without its backward pass if the schedule can put weight gradients off. A
// tensor-parallel group's collectives count at their links' nameplate rate, and all other communication is free. The
// first stage holds at least its weights, its optimizer's state and the saved activations of as many micro-batches as
// its schedule has in flight.
#pragma once

#include <vector>

#include "sim/scenario/scenario.hpp"

namespace steptime::planning {

/// How the ranks and the batch are divided, once the tensor-parallel degree is fixed.
struct Arrangement {
  int stages = 1;
  /// The data x context ranks, and how many of them share one copy of the sharded state.
  int data_parallel_ranks = 1;
  int shard_group = 1;
  double micro_batches = 1;
};

class StepBounds {
 public:
  /// The bounds hold for any scenario with the same model, cluster, Workload and recomputation as `scenario`.
  StepBounds(const sim::Scenario& scenario, bool has_even_stages);

  int layers() const { return length(layers_); }
  Bytes min_memory(const sim::Scenario& scenario, const Arrangement& arrangement) const;
  Duration min_time(const Arrangement& arrangement) const;
  /// Returns a guess at the step time, which only decides what is simulated first.
  Duration likely_time(const sim::Scenario& scenario, const Arrangement& arrangement) const;

 private:
  /// What some blocks cost for one micro-batch. Times are in seconds, `saved` and `frozen` in bytes, and `parameters`
  /// in elements.
  struct Cost {
    double time = 0;
    double forward_time = 0;
    double likely_time = 0;
    double saved = 0;
    double parameters = 0;
    double frozen = 0;

    Cost operator+(const Cost& other) const {
      return {.time = time + other.time,
              .forward_time = forward_time + other.forward_time,
              .likely_time = likely_time + other.likely_time,
              .saved = saved + other.saved,
              .parameters = parameters + other.parameters,
              .frozen = frozen + other.frozen};
    }
  };

  struct ScheduleFacts {
    int in_flight = 1;
    bool splits_backward = false;
  };

  const ScheduleFacts& schedule_facts(const Arrangement& arrangement) const;
  /// Returns lower bounds on the costs of the first stage and of the last.
  std::pair<Cost, Cost> ends(int stages) const;

  sim::Pipeline pipeline_;
  int min_virtual_stages_;
  /// A cache of schedule_facts(), by the count of stages.
  mutable std::map<int, ScheduleFacts> played_;
  std::vector<Cost> layers_;
  Cost embedding_;
  Cost head_;
  Cost total_;
  /// If false, the scenario says how the layers are split, and only means over the stages are known.
  bool has_even_stages_;
  bool is_noisy_;
};

}  // namespace steptime::planning
