#pragma once

#include "sim/analysis/breakdown.hpp"
#include "sim/analysis/calibration_coverage.hpp"
#include "sim/analysis/lockstep.hpp"
#include "sim/analysis/memory.hpp"
#include "sim/engine/simulation.hpp"
#include "sim/scenario/scenario.hpp"
#include "sim/training/passes.hpp"

namespace steptime::sim {

/// More padding than this is worth a mention.
inline constexpr double notable_padding = 0.05;

/// A scenario's Programs and their memory, before anything is simulated.
struct BuiltJob {
  Job job;
  /// The parameters of the model itself, without adapters.
  Count parameters = 0;
  Count trainable_parameters = 0;
  /// The share that sharding's padding adds to the trainable parameters.
  double padding = 0;
  /// The share of a step for which even pipeline stages with free transfers would stand idle.
  double ideal_bubble = 0;
  Count global_batch = 0;
  /// The time of the useful FLOPs at the GPUs' peak rates, as the mean over ranks.
  Duration time_at_peak;
  /// The FLOPs of one step, as the mean over ranks.
  ModelFlops flops;
  /// The passes' kernels, summed over the Programs.
  KernelMix kernel_mix;
  /// The memory of the rank with the least room.
  MemoryReport memory;
  Rank fullest_rank = 0;
  /// Each Program's memory, until it is settled.
  std::vector<MemoryReport> program_memory;
};

/// One steady-state step of a scenario.
struct Prediction : BuiltJob {
  Simulation simulation;
  /// Where steps differ, this is the median step's time, and the rest describes that step.
  Duration step_time;
  double samples_per_second = 0;
  /// This is zero for a model that reads no sequences.
  double tokens_per_second = 0;
  /// Useful FLOPs over what the GPUs could have done at their peak rates. Recomputation and masked scores do not count.
  double mfu = 0;
  Breakdown breakdown;
  /// A job that hangs has no step time, and nothing that follows from one.
  std::optional<Deadlock> deadlock;
  std::vector<BufferMismatch> mismatches;
  Bytes largest_collective;
  CalibrationCoverage calibration;

  bool steps_differ() const { return simulation.steps.times.size() > 1; }
  Duration mean_step_time() const { return steps_differ() ? from_seconds(simulation.steps.tally.mean()) : step_time; }
};

/// Builds a job whose memory has only its allocated peak, and no verdict.
BuiltJob draft_job(const Scenario& scenario, const Workers& workers = Workers::alone());
/// Replays the allocator for a draft's fullest rank and for its last, and adds the time of any retries to their steps.
void settle_memory(const Scenario& scenario, BuiltJob& built);
/// Does both.
BuiltJob build_job(const Scenario& scenario, const Workers& workers = Workers::alone());
Prediction simulate_job(const Scenario& scenario, BuiltJob built, int max_links = 1,
                        const Workers& workers = Workers::alone());
Prediction predict(const Scenario& scenario, int max_links = 1, const Workers& workers = Workers::alone());

/// These two are for callers that have no way to show a hang. They throw InputError if the job hangs.
void refuse_hang(const Prediction& prediction);
Prediction predict_to_end(const Scenario& scenario);

struct IssuedCollective {
  std::string subject;
  Operation operation;
  Bytes size;
  int ranks;
  CollectivePlan plan;
  Span span;
};

/// Returns the rank's collectives in the order that it issues them.
std::vector<IssuedCollective> collectives_of_rank(const Prediction& prediction, Rank rank);

}  // namespace steptime::sim
