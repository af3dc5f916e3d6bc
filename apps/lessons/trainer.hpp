// Trains the small network for real. Each rank is a thread that executes the step builder's Program, task by task, and
// its collectives are the simulator's Schedules on the `threads` transport.
#pragma once

#include <optional>

#include "apps/lessons/small_network.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::lessons {

/// The settings of a training run that a scenario does not cover.
struct Recipe {
  int steps = 1;
  double learning_rate = 0.01;
  /// The seed for the initial weights and the order of the examples.
  Seed seed = 0;
  int examples = 4096;
  /// If false, every epoch has the first epoch's order, as when set_epoch is forgotten.
  bool reshuffles = true;
  /// The max gradient norm, which applies if the scenario clips gradients.
  double max_norm = 1;
  /// If true, each rank also clips its own gradient before the first reduction. That needs a scenario without overlap.
  bool clips_before_sum = false;
  /// Stop once the loss on unseen examples is this low.
  std::optional<double> target_loss;
};

struct TrainingRecord {
  /// The number of updates made, or nullopt if the target loss was missed.
  std::optional<int> steps;
  /// The gradient that the first update used.
  FloatVector first_gradient;
  FloatVector weights;
  /// The final loss on unseen examples.
  double loss = 0;
  /// Whether all ranks had the same bits in every layer that they ran.
  bool replicas_agree = true;
};

/// Returns the shape of the network that the scenario's explicit layers describe. Throws InputError if they describe no
/// network that can be trained here.
NetworkShape shape_of(const sim::Scenario& scenario);
/// Returns the order in which an epoch reads the examples. Ranks and micro-batches take turns drawing from it.
std::vector<int> order_of_epoch(const Recipe& recipe, Count epoch);
/// Throws InputError unless the scenario is plain data parallelism under the framework `ideal`, in fp32.
TrainingRecord train(const sim::Scenario& scenario, const Recipe& recipe);

/// Returns the max absolute difference between matching elements, divided by the max absolute element of `left`.
double relative_difference(const FloatVector& left, const FloatVector& right);
double degrees_between(const FloatVector& left, const FloatVector& right);

}  // namespace steptime::lessons
