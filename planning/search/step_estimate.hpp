// What one micro-batch's passes say of a whole step, without building or simulating it.
//
// The bounds are certain. With m micro-batches, a step takes at least m times any stage, and m times the last stage
// plus one trip through the layers before it, without the way back if the schedule can put weight gradients off. A
// stage holds at least its weights, its optimizer's state and the saved activations that its schedule has in flight.
//
// The likely figures only decide what is simulated first:
//
//   time = m * the slowest stage + bubble * the longest chunk * virtual stages + exposed reduction + update
#pragma once

#include "planning/search/pass_costs.hpp"
#include "planning/search/pipeline_choices.hpp"

namespace steptime::planning {

struct StepEstimate {
  Duration min_time;
  Duration likely_time;
  Bytes min_memory;
  Bytes likely_memory;
};

/// How the ranks are divided, beyond what the passes know.
struct Arrangement {
  /// The passes' mesh, which has the tensor, context and expert degrees and no pipeline.
  const models::Mesh* mesh = nullptr;
  int stages = 1;
  /// The copies of the sharded state. Without sharding, every data-parallel rank is one.
  int replicas = 1;
};

/// What a strategy keeps and sends for each parameter, in one arrangement of the ranks.
class StepEstimator {
 public:
  /// `strategy` is a scenario on any layout that has the strategy, its options and the training's number formats.
  /// Keeps references to it and to what `collectives` holds.
  StepEstimator(const sim::Scenario& strategy, const Arrangement& arrangement, const CollectiveTimes& collectives);

  StepEstimate estimate(const PassCosts& costs, const PipelineChoice& pipeline, Count micro_batches) const;

 private:
  /// The bytes that a rank keeps for one of its parameters, and the seconds that it spends on it.
  struct Rates {
    double resident = 0;
    double state = 0;
    Transfer each_micro_batch;
    Transfer each_step;
    double copies = 0;
    double update = 0;
  };

  Rates rates_of(GroupShape copies, int replicas, const CollectiveTimes& collectives) const;
  void add_memory(const PassCosts& costs, const PipelineChoice& pipeline, const StageLoad& load, Count micro_batches,
                  StepEstimate& step) const;
  double likely_seconds(const PassCosts& costs, const PipelineChoice& pipeline, const StageLoad& load,
                        double micro_batches) const;

  const sim::Scenario& strategy_;
  Rates dense_;
  Rates experts_;
  /// The share of its frozen weights that a rank keeps, and the time that it takes to gather a byte of them.
  double frozen_share_ = 1;
  Transfer frozen_gather_;
  const CollectiveCurve& send_;
  /// What NCCL is likely to take outside the allocator, in bytes.
  double buffers_ = 0;
};

}  // namespace steptime::planning
