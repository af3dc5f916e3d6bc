#include "sim/training/dropped_activations.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace steptime::sim {

std::vector<bool> recomputed_operators(const models::Block& block, Recompute kind) {
  std::vector<bool> recomputed;
  int matmuls = 0;
  for (const models::Operator& op : block.operators) {
    const bool kept_per_op = op.role == models::Role::flash_attention || op.role == models::Role::exchange ||
                             (op.role == models::Role::linear && ++matmuls % 2 == 1);
    recomputed.push_back(kind == Recompute::full || (kind == Recompute::per_op && !kept_per_op) ||
                         (kind == Recompute::attention && op.role == models::Role::attention_scores));
  }
  return recomputed;
}

std::vector<const models::Operator*> replayed_in_order(const models::Block& block, Recompute kind, bool replays_all) {
  const std::vector<bool> recomputed = recomputed_operators(block, kind);
  std::set<models::ActivationId> saved;
  for (const models::Operator& op : block.operators) saved.insert(op.saved.begin(), op.saved.end());
  std::vector<const models::Operator*> replay;
  std::size_t needed = 0;
  for (int index = 0; index < length(block.operators); ++index) {
    if (!recomputed[index]) continue;
    const models::Operator& op = *replay.emplace_back(&block.operators[index]);
    // An operator without outputs works in place, and so may finish what the one before it began.
    const bool may_change_saved = op.outputs.empty() && needed > 0 && needed + 1 == replay.size();
    const auto is_saved = [&](models::ActivationId id) { return saved.contains(id); };
    if (replays_all || std::ranges::any_of(may_change_saved ? op.inputs : op.outputs, is_saved)) needed = replay.size();
  }
  replay.resize(needed);
  return replay;
}

std::vector<Replay> submodule_replays(const models::Block& block, const std::vector<models::Submodule>& chosen) {
  using enum models::Submodule;
  const std::vector<models::Operator>& operators = block.operators;
  const auto submodule_of = [&](int index) {
    const auto found = std::ranges::find_first_of(operators[index].scopes, chosen);
    return found != operators[index].scopes.end() ? std::optional(*found) : std::nullopt;
  };
  std::vector<Replay> replays;
  // For each activation, the operator before whose backward it is first read.
  std::map<models::ActivationId, int> read_at;
  for (int index = length(operators) - 1; index >= 0; --index) {
    const std::optional<models::Submodule> submodule = submodule_of(index);
    if (!submodule) {
      for (const models::ActivationId id : operators[index].saved) read_at.try_emplace(id, index);
      continue;
    }
    Replay& replay = replays.emplace_back(Replay{index, index, index});
    while (index > 0 && submodule_of(index - 1) == submodule) replay.first = --index;
    const auto own = std::span(operators).subspan(replay.first, replay.last - replay.first + 1);
    if (submodule == layernorm || submodule == moe_act || submodule == mla_up_proj) {
      for (const models::Operator& op : own) {
        for (const models::ActivationId id : op.outputs) replay.due = std::max(replay.due, read_at[id]);
      }
    }
    for (const models::Operator& op : own) {
      for (const models::ActivationId id : op.inputs) read_at[id] = std::max(read_at[id], replay.due);
    }
  }
  std::ranges::reverse(replays);
  return replays;
}

std::vector<models::ActivationId> kept_activations(const models::Graph& graph, const models::Block& block,
                                                   Recompute kind) {
  std::set<models::ActivationId> kept;
  for (const models::Operator& op : block.operators) {
    const std::vector<models::ActivationId>& ids = kind == Recompute::full ? op.inputs : op.saved;
    kept.insert(ids.begin(), ids.end());
  }
  for (const models::Operator& op : block.operators) {
    for (const models::ActivationId id : op.outputs) {
      if (kind == Recompute::full || graph.activations[id].is_weight_copy) kept.erase(id);
    }
  }
  return {kept.begin(), kept.end()};
}

std::vector<OffloadedLayer> offloaded_layers(const models::Graph& graph, double share,
                                             std::span<const Recompute> kinds) {
  std::vector<int> layers;
  for (int block = 0; block < length(graph.blocks); ++block) {
    if (graph.blocks[block].is_layer &&
        std::ranges::any_of(graph.blocks[block].operators, &models::Operator::has_backward))
      layers.push_back(block);
  }
  const Count all = length(layers);
  const Count count = std::min<Count>(std::llround(share * real(all)), all - 1);
  std::vector<OffloadedLayer> offloaded;
  for (Count index = 0; index < count; ++index) {
    const int block = layers[index];
    OffloadedLayer& layer =
        offloaded.emplace_back(OffloadedLayer{block, layers[std::max(index + 1, (index + 1) * all / count - 1)],
                                              kept_activations(graph, graph.blocks[block], kinds[block])});
    for (const models::ActivationId id : layer.saved) layer.size += graph.activations[id].size;
  }
  return offloaded;
}

}  // namespace steptime::sim
