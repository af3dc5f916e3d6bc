// One forward, one backward (Narayanan and others, arXiv 2104.04473).
//
// After some forward passes to fill the pipeline, a stage alternates one forward with one backward. Stage s of p runs
// p - s - 1 ahead. Interleaved, it has v chunks of the model and takes the micro-batches through them in rounds of g,
// which is p where that divides them; it then runs 2 (p - s - 1) + (v - 1) g ahead. With even stages and free
// transfers, the bubble is (p - 1) / v micro-batches, and (v - 1) / v more for each that there is fewer than p.

#include <algorithm>

#include "sim/training/pipeline_schedule.hpp"

namespace steptime::sim {

PipelineSchedule make_1f1b(const PipelineShape& shape) {
  const auto [stages, own_chunks, micro_batches] = shape;
  const Count rounds = std::max(1, micro_batches / stages);
  // Every stage takes its own chunks in this order in forward, and in the mirrored order in backward.
  std::vector<std::pair<int, int>> passes;
  for (Count round = 0; round < rounds; ++round) {
    for (int own = 0; own < own_chunks; ++own) {
      for (Count index = micro_batches * round / rounds; index < micro_batches * (round + 1) / rounds; ++index)
        passes.emplace_back(own, static_cast<int>(index));
    }
  }

  PipelineSchedule schedule;
  for (int chunk = 0; chunk < stages * own_chunks; ++chunk) schedule.stage_of_chunk.push_back(chunk % stages);
  for (int stage = 0; stage < stages; ++stage) {
    const Count later_stages = stages - stage - 1;
    const Count warmup =
        own_chunks == 1 ? later_stages : 2 * later_stages + (own_chunks - 1) * divide_up(micro_batches, rounds);
    std::vector<Action>& actions = schedule.actions.emplace_back();
    actions.reserve(2 * passes.size());
    for (Count started = 0, finished = 0; finished < std::ssize(passes); ++finished) {
      for (; started < std::min<Count>(std::ssize(passes), finished + warmup + 1); ++started)
        actions.push_back({Action::Kind::forward, passes[started].first * stages + stage, passes[started].second});
      const auto [own, micro_batch] = passes[finished];
      actions.push_back({Action::Kind::backward, (own_chunks - 1 - own) * stages + stage, micro_batch});
    }
  }
  return schedule;
}

}  // namespace steptime::sim
