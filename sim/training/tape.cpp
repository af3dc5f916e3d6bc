#include "sim/training/tape.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "models/graph_builder.hpp"
#include "sim/training/dropped_activations.hpp"

namespace steptime::sim {
namespace {

constexpr int nothing = -1;

class Recorder {
 public:
  Recorder(const models::Graph& graph, const Training& training, bool splits_backward)
      : graph_(graph),
        training_(training),
        splits_backward_(splits_backward),
        value_(graph.activations.size(), nothing),
        gradient_(graph.activations.size(), nothing),
        uses_left_(graph.tensors.size()),
        partial_gradient_(graph.tensors.size(), nothing) {}

  Tape record(std::span<const Recompute> kinds) {
    offloaded_ = offloaded_layers(graph_, training_.offloaded_layers, kinds);
    tape_.entries.reserve(3 * graph_.activations.size());
    Tape::Entry forward_returns = begin_forward();
    for (block_ = 0; block_ < length(graph_.blocks); ++block_) {
      for (const models::Operator& op : graph_.blocks[block_].operators) {
        run(op, Activity::forward);
        for (const models::TensorId tensor : op.parameters) ++uses_left_[tensor];
      }
      offload_after_block();
    }
    forward_returns.block = --block_;
    for (const models::Activation& activation : graph_.activations) {
      if (activation.outlives_forward_use) forward_returns.reads.push_back(value_[activation.id]);
      if ((activation.is_output && training_.keeps_outputs) ||
          ((activation.is_output || activation.is_sent) && training_.keeps_stage_tensors))
        held_.push_back(value_[activation.id]);
    }
    tape_.entries.push_back(std::move(forward_returns));
    if (training_.runs_reference) run_reference();

    for (; block_ >= 0; --block_) {
      reload_before_block();
      differentiate(graph_.blocks[block_], kinds[block_]);
      if (kinds[block_] == Recompute::full) hold_checkpoint(graph_.blocks[block_]);
    }
    if (!held_.empty()) tape_.entries.push_back({.activity = Activity::backward, .block = 0, .reads = held_});
    for (Tape::Entry& entry : weight_half_) {
      entry.is_weight_half = true;
      tape_.entries.push_back(std::move(entry));
    }
    return std::move(tape_);
  }

 private:
  /// Allocates the mask, and the previous pass's outputs if they are kept. Returns the entry that is done with them.
  Tape::Entry begin_forward() {
    for (const models::Activation& activation : graph_.activations) {
      if (activation.is_output && training_.keeps_outputs) tape_.kept_outputs += activation.size;
      if (training_.keeps_stage_tensors &&
          (activation.is_received || (activation.is_sent && activation.needs_gradient)))
        tape_.receive_buffers += activation.size;
    }
    Tape::Entry& entry = tape_.entries.emplace_back(Tape::Entry{Activity::forward, 0});
    write(entry, Category::logits, tape_.kept_outputs);
    mask_ = write(entry, Category::activations, graph_.attention_mask);
    return {.activity = Activity::forward, .reads = entry.writes};
  }

  /// A disabled adapter has no kernels, but keeps its place among the uses of parameters.
  void run_reference() {
    std::vector<int> policy = std::exchange(value_, std::vector(value_.size(), nothing));
    for (block_ = 0; block_ < length(graph_.blocks); ++block_) {
      for (const models::Operator& op : graph_.blocks[block_].operators) {
        run(op, Activity::forward);
        tape_.entries.back().is_reference = true;
        if (op.is_adapter) tape_.entries.back().kernels = {};
      }
    }
    --block_;
    value_ = std::move(policy);
  }

  void hold_checkpoint(const models::Block& block) {
    if (graph_.attention_mask > Bytes()) held_.push_back(mask_);
    if (!training_.recomputation.retains_inputs) return;
    for (const models::ActivationId id : kept_activations(graph_, block, Recompute::full)) {
      if (gradient_[id] != nothing) held_.insert(held_.end(), {value_[id], gradient_[id]});
    }
  }

  /// Returns a buffer for what arrives from outside the graph: an input, or the gradient of an output.
  int arrive(Tape::Entry& entry, models::ActivationId id) {
    const models::Activation& activation = graph_.activations[id];
    const bool has_buffer = training_.keeps_stage_tensors && (activation.is_received || activation.is_sent);
    return has_buffer ? write(entry, Category::activations, {}) : write_like(entry, id);
  }

  std::span<const models::Kernel> own(std::vector<models::Kernel> kernels) {
    return *tape_.own_kernels.emplace_back(std::make_unique<const std::vector<models::Kernel>>(std::move(kernels)));
  }

  int write(Tape::Entry& entry, Category category, Bytes size) {
    tape_.buffers.push_back({category, size});
    return entry.writes.emplace_back(length(tape_.buffers) - 1);
  }

  int write_like(Tape::Entry& entry, models::ActivationId id) {
    const models::Activation& activation = graph_.activations[id];
    const Category category = activation.is_weight_gradient ? Category::gradients
                              : activation.is_logits        ? Category::logits
                                                            : Category::activations;
    return write(entry, category, activation.size);
  }

  void read(Tape::Entry& entry, const std::vector<models::ActivationId>& activations) {
    entry.reads.reserve(entry.reads.size() + activations.size());
    for (const models::ActivationId id : activations) {
      // What no operator wrote is the model's input.
      if (value_[id] == nothing) value_[id] = arrive(entry, id);
      entry.reads.push_back(value_[id]);
    }
  }

  void run(const models::Operator& op, Activity activity) { run(op, activity, op.held); }

  void run(const models::Operator& op, Activity activity, const std::vector<models::ActivationId>& held) {
    Tape::Entry entry{.activity = activity,
                      .block = block_,
                      .kernels = op.forward,
                      .parameters = op.parameters,
                      .role = op.role,
                      .is_routed = op.is_routed,
                      .continues = op.continues};
    entry.writes.reserve(op.outputs.size());
    read(entry, op.inputs);
    read(entry, held);
    for (const models::ActivationId id : op.outputs) value_[id] = write_like(entry, id);
    tape_.entries.push_back(std::move(entry));
  }

  Tape::Entry& add_copy(Activity activity, ActivationCopy::Kind kind, const OffloadedLayer& layer) {
    const Bytes size = training_.workload.typical_size(layer.size);
    return tape_.entries.emplace_back(Tape::Entry{.activity = activity, .block = block_, .copy = {kind, size}});
  }

  void offload_after_block() {
    for (const OffloadedLayer& layer : offloaded_) {
      if (layer.due == block_) read(add_copy(Activity::forward, ActivationCopy::Kind::await, layer), layer.saved);
      if (layer.block != block_) continue;
      add_copy(Activity::forward, ActivationCopy::Kind::to_host, layer);
      tape_.offloaded += layer.size;
    }
  }

  void reload_before_block() {
    for (auto layer = offloaded_.rbegin(); layer != offloaded_.rend(); ++layer) {
      if (layer->block == block_) read(add_copy(Activity::backward, ActivationCopy::Kind::await, *layer), layer->saved);
      if (layer->due != block_) continue;
      Tape::Entry& entry = add_copy(Activity::backward, ActivationCopy::Kind::to_gpu, *layer);
      for (const models::ActivationId id : layer->saved) value_[id] = write_like(entry, id);
    }
  }

  void differentiate(const models::Block& block, Recompute kind) {
    const std::vector<models::Operator>& operators = block.operators;
    if (std::ranges::none_of(operators, &models::Operator::has_backward)) return;
    if (!block.recorded_backward.empty()) return follow_recording(block, kind);
    if (kind == Recompute::submodules) return differentiate_by_submodule(block);
    if (kind == Recompute::none) {
      for (auto op = operators.rbegin(); op != operators.rend(); ++op) {
        if (op->has_backward) differentiate(*op);
      }
      return;
    }
    const std::vector<bool> recomputed = recomputed_operators(block, kind);
    std::set<models::ActivationId> needed;
    for (const models::Operator& op : operators) needed.insert(op.saved.begin(), op.saved.end());

    const bool replays_all = kind == Recompute::full && training_.recomputation.replays_whole_layers;
    if (replays_all) needed.insert(operators.back().outputs.begin(), operators.back().outputs.end());

    std::vector<const models::Operator*> replay;
    std::set<models::ActivationId> dropped;
    for (int index = length(operators) - 1; index >= 0; --index) {
      const models::Operator& op = operators[index];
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

  void follow_recording(const models::Block& block, Recompute kind) {
    const bool replays_all = kind == Recompute::full && training_.recomputation.replays_whole_layers;
    std::vector<const models::Operator*> replay = replayed_in_order(block, kind, replays_all);
    std::set<models::ActivationId> dropped;
    for (const models::Operator* op : replay) dropped.insert(op->outputs.begin(), op->outputs.end());
    const auto is_dropped = [&](models::ActivationId id) { return dropped.contains(id); };
    const bool is_checkpointed = !replay.empty();

    for (const models::BackwardCall& call : block.recorded_backward) {
      if (replays_all || std::ranges::any_of(call.reads, is_dropped)) {
        for (const models::Operator* op : std::exchange(replay, {})) {
          std::vector<models::ActivationId> held;
          std::ranges::copy_if(op->held, std::back_inserter(held), is_dropped);
          run(*op, Activity::recompute, held);
        }
      }
      Tape::Entry entry{.activity = call.is_replay ? Activity::recompute : Activity::backward,
                        .block = block_,
                        .kernels = call.kernels,
                        .parameters = call.parameters,
                        .continues = call.continues};
      read(entry, call.reads);
      for (const models::ActivationId id : call.writes) value_[id] = write_like(entry, id);
      if (call.workspace > Bytes()) write(entry, Category::workspaces, call.workspace);
      tape_.entries.push_back(std::move(entry));
      // The call's own buffer for a gradient is freed before the framework's is allocated.
      if (!call.gradients.empty())
        tape_.entries.push_back({.activity = Activity::backward, .block = block_, .gradients = call.gradients});
    }
    if (!is_checkpointed) return;
    Tape::Entry end{.activity = Activity::backward, .block = block_};
    read(end, kept_activations(graph_, block, Recompute::full));
    tape_.entries.push_back(std::move(end));
  }

  void differentiate_by_submodule(const models::Block& block) {
    const std::vector<Replay> replays = submodule_replays(block, training_.recomputation.submodules);
    for (int index = length(block.operators) - 1; index >= 0; --index) {
      for (const auto [first, last, due] : replays) {
        for (int again = first; due == index && again <= last; ++again)
          run(block.operators[again], Activity::recompute);
      }
      if (block.operators[index].has_backward) differentiate(block.operators[index]);
    }
  }

  /// An operator's own entry, and the sums of gradients that follow it.
  struct Entries {
    Tape::Entry own;
    std::vector<Tape::Entry> sums;

    void move_to(std::vector<Tape::Entry>& list) {
      list.push_back(std::move(own));
      std::ranges::move(sums, std::back_inserter(list));
    }
  };

  /// Adds the buffer `part` to the buffer `total`.
  void accumulate(int& total, int part, Entries& entries) {
    if (total == nothing) {
      total = part;
      return;
    }
    // A permanent receive buffer has no size on the tape.
    const Tape::Buffer buffer{tape_.buffers[part].category,
                              std::max(tape_.buffers[part].size, tape_.buffers[total].size)};
    const Bytes size =
        buffer.category == Category::gradients ? buffer.size : training_.workload.typical_size(buffer.size);
    entries.sums.push_back({.activity = Activity::backward,
                            .block = block_,
                            .kernels = own({models::Elementwise{size * 3}}),
                            .reads = {total, part}});
    total = write(entries.sums.back(), buffer.category, buffer.size);
  }

  void add_weight_gradient(models::TensorId tensor, Entries& entries) {
    const Bytes size = size_of(training_.workload.weights) * graph_.tensors[tensor].elements();
    int& partial = partial_gradient_[tensor];
    if (--uses_left_[tensor] > 0) {
      accumulate(partial, write(entries.own, Category::gradients, size), entries);
    } else if (partial == nothing) {
      entries.own.gradients.push_back(tensor);
    } else {
      entries.sums.push_back({.activity = Activity::backward,
                              .block = block_,
                              .kernels = own({models::Elementwise{size * 3}}),
                              .reads = {partial, write(entries.own, Category::gradients, size)},
                              .gradients = {tensor}});
    }
  }

  /// Moves to `weight` the kernels of `input` that no earlier layer waits for.
  void put_off_weight_kernels(const models::Operator& op, Tape::Entry& input, Tape::Entry& weight) {
    // An embedding, or the cast of a weight, has no gradient to pass on.
    const bool serves_only_weights = op.inputs.empty() && !graph_.has_stated_times;
    models::BackwardHalves halves =
        serves_only_weights ? models::BackwardHalves{.weight = op.backward} : models::split_backward(op.backward);
    input.kernels = own(std::move(halves.input));
    weight.kernels = own(std::move(halves.weight));
    if (!weight.kernels.empty()) weight.reads = input.reads;
    if (serves_only_weights) input.reads.clear();
  }

  void differentiate(const models::Operator& op) {
    Entries main{{.activity = Activity::backward,
                  .block = block_,
                  .kernels = op.backward,
                  .parameters = op.parameters,
                  .role = op.role,
                  .is_routed = op.is_routed}};
    main.own.reads.reserve(op.outputs.size() + op.saved.size());
    int incoming = nothing;
    Bytes incoming_size;
    for (const models::ActivationId id : op.outputs) {
      if (!graph_.activations[id].needs_gradient) continue;
      incoming = main.own.reads.emplace_back(gradient_[id] != nothing ? gradient_[id] : arrive(main.own, id));
      incoming_size = graph_.activations[id].size;
    }
    read(main.own, op.saved);

    Entries put_off{{.activity = Activity::backward, .block = block_}};
    if (splits_backward_) put_off_weight_kernels(op, main.own, put_off.own);
    Entries& for_weights = splits_backward_ ? put_off : main;
    for (const models::ActivationId id : op.inputs) {
      const models::Activation& input = graph_.activations[id];
      if (!input.needs_gradient) continue;
      const bool passes_through =
          (op.backward.empty() || op.passes_gradient) && incoming != nothing && incoming_size == input.size;
      Entries& entries = input.is_weight_copy ? for_weights : main;
      accumulate(gradient_[id],
                 op.overwrites_inputs ? value_[id]
                 : passes_through     ? incoming
                                      : write_like(entries.own, id),
                 entries);
    }
    if (op.backward_workspace > Bytes()) write(main.own, Category::workspaces, op.backward_workspace);
    for (const models::TensorId tensor : op.parameters) {
      if (!graph_.tensors[tensor].is_frozen) add_weight_gradient(tensor, for_weights);
    }
    main.move_to(tape_.entries);
    if (splits_backward_) put_off.move_to(weight_half_);
  }

  const models::Graph& graph_;
  const Training& training_;
  bool splits_backward_;
  Tape tape_;
  /// The entries that are put off until the input half has ended.
  std::vector<Tape::Entry> weight_half_;
  std::vector<OffloadedLayer> offloaded_;
  int block_ = 0;
  int mask_ = nothing;
  /// The buffers that something besides autograd holds until backward ends.
  std::vector<int> held_;
  // The buffers that hold each activation and its gradient.
  std::vector<int> value_;
  std::vector<int> gradient_;
  // These two are indexed by tensor. A tied weight's gradient is complete only after its last use.
  std::vector<int> uses_left_;
  std::vector<int> partial_gradient_;
};

}  // namespace

std::vector<Recompute> recompute_by_block(const models::Graph& graph, const Recomputation& recomputation) {
  const Count layers = std::ranges::count_if(graph.blocks, &models::Block::is_layer);
  const Count chosen = std::llround(recomputation.fraction * real(layers));
  std::vector<Recompute> kinds;
  Count layer = 0;
  for (const models::Block& block : graph.blocks) {
    const bool is_chosen =
        block.is_layer && divide_up((layer + 1) * chosen, layers) > divide_up(layer * chosen, layers);
    kinds.push_back(is_chosen ? recomputation.kind : Recompute::none);
    layer += block.is_layer ? 1 : 0;
  }
  return kinds;
}

Tape record_tape(const models::Graph& graph, const Training& training, std::span<const Recompute> kinds,
                 bool splits_backward) {
  return Recorder(graph, training, splits_backward).record(kinds);
}

}  // namespace steptime::sim
