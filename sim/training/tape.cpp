#include "sim/training/tape.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "models/graph_builder.hpp"

namespace steptime {
namespace {

constexpr int nothing = -1;

/// By operator, whether its outputs are dropped after forward.
std::vector<bool> recomputed_operators(const Block& block, Recompute kind) {
  std::vector<bool> recomputed;
  int products = 0;
  for (const Operator& op : block.operators) {
    const bool kept_per_op = op.role == Role::flash_attention || (op.role == Role::linear && ++products % 2 == 1);
    recomputed.push_back(kind == Recompute::full || (kind == Recompute::per_op && !kept_per_op) ||
                         (kind == Recompute::attention && op.role == Role::attention_scores));
  }
  return recomputed;
}

class Recorder {
 public:
  Recorder(const Graph& graph, const Training& training)
      : graph_(graph),
        training_(training),
        value_(graph.activations.size(), nothing),
        gradient_(graph.activations.size(), nothing),
        uses_left_(graph.tensors.size()),
        partial_gradient_(graph.tensors.size(), nothing) {}

  Tape record(std::span<const Recompute> kinds) {
    tape_.entries.reserve(3 * graph_.activations.size());
    for (block_ = 0; block_ < length(graph_.blocks); ++block_) {
      for (const Operator& op : graph_.blocks[block_].operators) {
        run(op, Activity::forward);
        for (const TensorId tensor : op.parameters) ++uses_left_[tensor];
      }
    }
    Tape::Entry forward_returns{Activity::forward, --block_};
    for (const Activation& activation : graph_.activations) {
      if (activation.outlives_forward_use) forward_returns.reads.push_back(value_[activation.id]);
    }
    tape_.entries.push_back(std::move(forward_returns));

    for (; block_ >= 0; --block_) differentiate(graph_.blocks[block_], kinds[block_]);
    return std::move(tape_);
  }

 private:
  int write(Tape::Entry& entry, Category category, Bytes size) {
    tape_.buffers.push_back({category, size});
    return entry.writes.emplace_back(length(tape_.buffers) - 1);
  }

  int write_like(Tape::Entry& entry, ActivationId id) {
    const Activation& activation = graph_.activations[id];
    return write(entry, activation.is_logits ? Category::logits : Category::activations, activation.size);
  }

  void read(Tape::Entry& entry, const std::vector<ActivationId>& activations) {
    for (const ActivationId id : activations) {
      // What no operator wrote is the model's input.
      if (value_[id] == nothing) value_[id] = write_like(entry, id);
      entry.reads.push_back(value_[id]);
    }
  }

  void run(const Operator& op, Activity activity) {
    Tape::Entry entry{.activity = activity, .block = block_, .kernels = op.forward, .parameters = op.parameters};
    read(entry, op.inputs);
    for (const ActivationId id : op.outputs) value_[id] = write_like(entry, id);
    tape_.entries.push_back(std::move(entry));
  }

  void differentiate(const Block& block, Recompute kind) {
    const std::vector<Operator>& operators = block.operators;
    if (std::ranges::none_of(operators, &Operator::has_backward)) return;
    const std::vector<bool> recomputed = recomputed_operators(block, kind);
    std::set<ActivationId> needed;
    for (const Operator& op : operators) needed.insert(op.saved.begin(), op.saved.end());

    const bool replays_all = kind == Recompute::full && training_.recomputation.replays_whole_layers;
    if (replays_all) needed.insert(operators.back().outputs.begin(), operators.back().outputs.end());

    std::vector<const Operator*> replay;
    std::set<ActivationId> dropped;
    for (int index = length(operators) - 1; index >= 0; --index) {
      const Operator& op = operators[index];
      if (!recomputed[index] || std::ranges::none_of(op.outputs, [&](int id) { return needed.contains(id); })) continue;
      replay.push_back(&op);
      needed.insert(op.inputs.begin(), op.inputs.end());
      dropped.insert(op.outputs.begin(), op.outputs.end());
    }

    for (auto op = operators.rbegin(); op != operators.rend(); ++op) {
      if (replays_all || std::ranges::any_of(op->saved, [&](int id) { return dropped.contains(id); })) {
        for (; !replay.empty(); replay.pop_back()) run(*replay.back(), Activity::recompute);
      }
      if (op->has_backward) differentiate(*op);
    }
  }

  /// Adds `part` to `total`, as a later entry.
  void accumulate(int& total, int part, std::vector<Tape::Entry>& later) {
    if (total == nothing) {
      total = part;
      return;
    }
    const Tape::Buffer buffer = tape_.buffers[part];
    later.push_back({Activity::backward, block_, {Elementwise{buffer.size * 3}}, {total, part}});
    total = write(later.back(), buffer.category, buffer.size);
  }

  void differentiate(const Operator& op) {
    Tape::Entry entry{
        .activity = Activity::backward, .block = block_, .kernels = op.backward, .parameters = op.parameters};
    std::vector<Tape::Entry> later;
    int incoming = nothing;
    for (const ActivationId id : op.outputs) {
      if (!graph_.activations[id].needs_gradient) continue;
      incoming = entry.reads.emplace_back(gradient_[id] != nothing ? gradient_[id] : write_like(entry, id));
    }
    read(entry, op.saved);
    for (const ActivationId id : op.inputs) {
      if (!graph_.activations[id].needs_gradient) continue;
      const bool passes_through =
          op.backward.empty() && incoming != nothing && tape_.buffers[incoming].size == graph_.activations[id].size;
      accumulate(gradient_[id], passes_through ? incoming : write_like(entry, id), later);
    }

    for (const TensorId tensor : op.parameters) {
      if (graph_.tensors[tensor].is_frozen) continue;
      const Bytes size = size_of(training_.workload.weights) * graph_.tensors[tensor].elements();
      int& partial = partial_gradient_[tensor];
      if (--uses_left_[tensor] > 0) {
        accumulate(partial, write(entry, Category::gradients, size), later);
      } else if (partial == nothing) {
        entry.gradients.push_back(tensor);
      } else {
        later.push_back({.activity = Activity::backward,
                         .block = block_,
                         .kernels = {Elementwise{size * 3}},
                         .reads = {partial, write(entry, Category::gradients, size)},
                         .gradients = {tensor}});
      }
    }
    tape_.entries.push_back(std::move(entry));
    std::ranges::move(later, std::back_inserter(tape_.entries));
  }

  const Graph& graph_;
  const Training& training_;
  Tape tape_;
  int block_ = 0;
  // By activation: the buffers that hold it and its gradient.
  std::vector<int> value_;
  std::vector<int> gradient_;
  // By tensor: a tied weight's gradient is complete only after its last use.
  std::vector<int> uses_left_;
  std::vector<int> partial_gradient_;
};

}  // namespace

std::vector<Recompute> recompute_by_block(const Graph& graph, const Recomputation& recomputation) {
  const Count layers = std::ranges::count_if(graph.blocks, &Block::is_layer);
  const Count chosen = std::llround(recomputation.fraction * real(layers));
  std::vector<Recompute> kinds;
  Count layer = 0;
  for (const Block& block : graph.blocks) {
    const bool is_chosen =
        block.is_layer && divide_up((layer + 1) * chosen, layers) > divide_up(layer * chosen, layers);
    kinds.push_back(is_chosen ? recomputation.kind : Recompute::none);
    layer += block.is_layer ? 1 : 0;
  }
  return kinds;
}

Tape record_tape(const Graph& graph, const Training& training, std::span<const Recompute> kinds) {
  return Recorder(graph, training).record(kinds);
}

}  // namespace steptime
