#include "models/graph_slice.hpp"

#include <algorithm>

namespace steptime::models {
namespace {

/// Copies items of the whole graph into slices, under new numbers.
template <class Item>
class Renumbering {
 public:
  explicit Renumbering(const std::vector<Item>& items) : items_(items), is_used_(items.size()) {}

  void begin_slice() {
    numbers_.assign(items_.size(), unnumbered);
    shared_.clear();
  }

  void renumber(std::vector<int>& ids, std::vector<Item>& copies) {
    for (int& id : ids) {
      if (numbers_[id] == unnumbered) {
        numbers_[id] = length(copies);
        copies.push_back(items_[id]);
        if (is_used_[id]) shared_.push_back(&items_[id]);
        is_used_[id] = true;
      }
      id = numbers_[id];
    }
  }

  /// Returns the items of the current slice that an earlier slice has too.
  const std::vector<const Item*>& shared() const { return shared_; }

 private:
  static constexpr int unnumbered = -1;

  const std::vector<Item>& items_;
  std::vector<bool> is_used_;
  std::vector<int> numbers_;
  std::vector<const Item*> shared_;
};

}  // namespace

std::vector<GraphSlice> slice_graph(Graph graph, const std::vector<int>& block_counts) {
  Renumbering tensors(graph.tensors);
  Renumbering activations(graph.activations);
  std::vector<GraphSlice> slices;
  auto next_block = graph.blocks.begin();
  std::vector<bool> is_sent(graph.activations.size());
  for (const int count : block_counts) {
    GraphSlice& slice = slices.emplace_back(
        GraphSlice{{.attention_mask = graph.attention_mask, .has_stated_times = graph.has_stated_times}});
    Graph& part = slice.graph;
    tensors.begin_slice();
    activations.begin_slice();
    while (length(part.blocks) < count) {
      Block& block = part.blocks.emplace_back(std::move(*next_block++));
      for (Operator& op : block.operators) {
        tensors.renumber(op.parameters, part.tensors);
        for (auto* ids : {&op.inputs, &op.outputs, &op.saved, &op.held}) activations.renumber(*ids, part.activations);
      }
      for (BackwardCall& call : block.recorded_backward) {
        for (auto* ids : {&call.parameters, &call.gradients}) tensors.renumber(*ids, part.tensors);
        for (auto* ids : {&call.reads, &call.writes}) activations.renumber(*ids, part.activations);
      }
    }
    for (const Activation* input : activations.shared()) {
      slice.received += input->size;
      is_sent[input->id] = true;
    }
    for (Activation& each : part.activations) each.is_received = is_sent[each.id];
    slice.returns_gradients =
        activations.shared().empty() || std::ranges::any_of(activations.shared(), &Activation::needs_gradient);
    for (const Tensor* tied : tensors.shared()) slice.tied_elements += tied->is_frozen ? 0 : tied->elements();
  }
  for (GraphSlice& slice : slices) {
    ActivationId number = 0;
    for (Activation& each : slice.graph.activations) {
      each.is_sent = is_sent[each.id] && !each.is_received;
      each.id = number++;
    }
  }
  slices.front().graph.float_buffers = graph.float_buffers;
  slices.front().graph.integer_buffers = graph.integer_buffers;
  return slices;
}

}  // namespace steptime::models
