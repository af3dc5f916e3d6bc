// Trains the small network for real. Each rank is a thread that executes the step builder's Program, task by task, and
// its collectives are the simulator's Schedules on the `threads` transport.
#pragma once

#include <optional>

#include "apps/lessons/small_network.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::lessons {

/// What a scenario does not say of a training run.
struct Recipe {
  int steps = 1;
  double learning_rate = 0.01;
  /// For the first weights and the order of the examples.
  Seed seed = 0;
  int examples = 4096;
  /// Otherwise every epoch has the first one's order, as when set_epoch is forgotten.
  bool reshuffles = true;
  /// Where the scenario clips.
  double max_norm = 1;
  /// Each rank clips its own gradient too, before the first reduction. That needs a scenario without overlap.
  bool clips_before_sum = false;
  /// Stop once the loss on unseen examples is this low.
  std::optional<double> target_loss;
};

struct TrainingRecord {
  /// Of updates. Nothing if the target was missed.
  std::optional<int> steps;
  /// What the first update used.
  FloatVector first_gradient;
  FloatVector weights;
  /// On unseen examples, at the end.
  double loss = 0;
  /// Whether all ranks had the same bits in every layer that they ran.
  bool replicas_agree = true;
};

/// The network that the scenario's explicit layers stand for. Throws InputError if they stand for none.
NetworkShape shape_of(const sim::Scenario& scenario);
/// The order in which an epoch reads the examples. Ranks and micro-batches take turns from it.
std::vector<int> order_of_epoch(const Recipe& recipe, Count epoch);
/// Throws InputError unless the scenario is plain data parallelism under the framework `ideal`, in fp32.
TrainingRecord train(const sim::Scenario& scenario, const Recipe& recipe);

/// The largest difference between two elements, over the largest element.
double relative_difference(const FloatVector& left, const FloatVector& right);
double degrees_between(const FloatVector& left, const FloatVector& right);

}  // namespace steptime::lessons
