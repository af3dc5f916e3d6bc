// What one micro-batch costs one rank in the embedding, in a layer and in the head.
//
// The costs come from the simulator's own passes, over a model that has one layer of each kind. The host and the GPU
// each keep a clock, and a collective takes the time that it would take alone.
#pragma once

#include "planning/search/collective_times.hpp"

namespace steptime::planning {

/// Times are in seconds, parameters in elements, and the rest in bytes.
struct BlockCost {
  // These two are lower bounds. They count a tensor group's collectives at their links' nameplate rate, and no others.
  double min_time = 0;
  double min_forward_time = 0;
  double time = 0;
  /// The time if another micro-batch computes beside the experts' dispatch and combine.
  double paired_time = 0;
  /// What forward leaves allocated for backward.
  double saved = 0;
  /// The most that either pass needs beyond `saved`.
  double transient = 0;
  // These two train. The second are those of experts that the mesh separates.
  double parameters = 0;
  double expert_parameters = 0;
  double frozen = 0;

  BlockCost operator+(const BlockCost& other) const;
  BlockCost operator*(double factor) const;
};

struct PassCosts {
  BlockCost embedding;
  BlockCost head;
  /// The mean over the layers.
  BlockCost layer;
  /// The least of each cost over the layers.
  BlockCost min_layer;
  int layers = 0;
  /// The bytes that a rank sends to the next pipeline stage.
  double message = 0;

  BlockCost total() const { return embedding + layer * layers + head; }
};

/// The costs hold for any scenario with the same model, cluster, Workload, recomputation and activation offload, and
/// the same tensor, context and expert degrees.
PassCosts cost_passes(const sim::Scenario& scenario, const CollectiveTimes& collectives);

}  // namespace steptime::planning
