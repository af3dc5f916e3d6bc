#include "sim/training/pipeline_order.hpp"

#include <algorithm>

namespace steptime {

std::vector<Pass> order_of_passes(const Policy& policy, int stage, Count micro_batches) {
  const int chunks = policy.pipeline.virtual_stages;
  const Count rounds = std::max<Count>(1, micro_batches / policy.stages());
  std::vector<Pass> forward;
  for (Count round = 0; round < rounds; ++round) {
    for (int chunk = 0; chunk < chunks; ++chunk) {
      for (Count index = micro_batches * round / rounds; index < micro_batches * (round + 1) / rounds; ++index)
        forward.push_back({Direction::forward, chunk, index == 0, index == micro_batches - 1});
    }
  }

  const Count later_stages = policy.stages() - stage - 1;
  const Count ahead = chunks == 1 ? later_stages : 2 * later_stages + (chunks - 1) * divide_up(micro_batches, rounds);
  std::vector<Pass> order;
  Count started = 0;
  for (Count finished = 0; finished < std::ssize(forward); ++finished) {
    while (started < std::min<Count>(std::ssize(forward), finished + ahead + 1)) order.push_back(forward[started++]);
    Pass& backward = order.emplace_back(forward[finished]);
    backward.direction = Direction::backward;
    backward.chunk = chunks - 1 - backward.chunk;
  }
  return order;
}

}  // namespace steptime
