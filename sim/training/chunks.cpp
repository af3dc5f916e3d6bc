#include "sim/training/chunks.hpp"

namespace steptime {
namespace {

std::vector<int> block_counts(const Graph& graph, const Policy& policy) {
  if (policy.chunks() == 1) return {length(graph.blocks)};
  std::vector<int> counts = policy.pipeline.layers;
  counts.front() += graph.blocks.front().is_layer ? 0 : 1;
  counts.back() += graph.blocks.back().is_layer ? 0 : 1;
  return counts;
}

}  // namespace

std::vector<Chunk> cut_into_chunks(Graph graph, const Policy& policy, const Training& training) {
  const std::vector<Recompute> kinds = recompute_by_block(graph, training.recomputation);
  const std::vector<int> counts = block_counts(graph, policy);
  std::vector<Chunk> chunks;
  std::span<const Recompute> rest = kinds;
  for (GraphSlice& slice : slice_graph(std::move(graph), counts)) {
    Tape tape = record_tape(slice.graph, training, rest);
    rest = rest.subspan(slice.graph.blocks.size());
    const ModelState state(slice.graph, policy, training);
    chunks.push_back({std::move(slice), std::move(tape), state});
  }
  return chunks;
}

}  // namespace steptime
