#include "sim/training/buckets.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

namespace steptime::sim {

Count padded_elements(const models::Graph& graph, const std::vector<models::TensorId>& tensors,
                      const Parallelism& parallel) {
  Count total = 0;
  for (const models::TensorId id : tensors) {
    const models::Tensor& tensor = graph.tensors[id];
    const Count rows = tensor.shape.front();
    const Count padded_rows = parallel.options.padding == Padding::rows ? round_up(rows, parallel.shard_ranks()) : rows;
    total = checked_sum(total, checked_product(tensor.slots() / rows, padded_rows));
  }
  return round_up(total, parallel.shard_ranks());
}

Bytes padded_size(const models::Graph& graph, const std::vector<models::TensorId>& tensors, const Parallelism& parallel,
                  NumberFormat format) {
  std::map<std::optional<double>, std::vector<models::TensorId>> by_format;
  for (const models::TensorId id : tensors) by_format[graph.tensors[id].fixed_bytes].push_back(id);
  Bytes total;
  for (const auto& [bytes, alike] : by_format)
    total += graph.tensors[alike.front()].size_in(format, padded_elements(graph, alike, parallel));
  return total;
}

std::vector<models::TensorId> trainable_among(const models::Graph& graph, std::vector<models::TensorId> tensors) {
  std::erase_if(tensors, [&](models::TensorId id) { return graph.tensors[id].is_frozen; });
  return tensors;
}

std::vector<Bucket> gather_units(const models::Graph& graph, const Parallelism& parallel) {
  std::vector<Bucket> units{{.name = "root", .last_block = length(graph.blocks) - 1}};
  std::vector<std::optional<int>> unit_of(graph.tensors.size());
  for (int index = 0; index < length(graph.blocks); ++index) {
    const models::Block& block = graph.blocks[index];
    const bool has_own_unit = parallel.framework.wrapping == Wrapping::blocks ||
                              (block.is_layer && parallel.framework.wrapping == Wrapping::layers);
    if (has_own_unit)
      units.push_back({.name = block.name, .first_block = index, .last_block = index, .is_layer = block.is_layer});
    for (const models::Operator& op : block.operators) {
      for (const models::TensorId tensor : op.parameters) {
        if (!parallel.covers(graph.tensors[tensor])) continue;
        if (!unit_of[tensor]) {
          unit_of[tensor] = has_own_unit ? length(units) - 1 : 0;
          units[*unit_of[tensor]].tensors.push_back(tensor);
        }
        units[*unit_of[tensor]].last_block = std::max(units[*unit_of[tensor]].last_block, index);
      }
    }
  }
  // The experts keep their empty units, so that they are prefetched in step with the dense weights.
  if (!parallel.is_of_experts) std::erase_if(units, [](const Bucket& unit) { return unit.tensors.empty(); });
  for (Bucket& unit : units) {
    const std::vector<models::TensorId> trainable = trainable_among(graph, unit.tensors);
    unit.elements = padded_elements(
        graph, parallel.framework.flattens_units && !trainable.empty() ? unit.tensors : trainable, parallel);
  }
  return units;
}

std::vector<Bucket> gradient_buckets(const models::Graph& graph, const Passes& passes, const Parallelism& parallel,
                                     NumberFormat format) {
  std::vector<Bucket> buckets;
  const BucketRule& rule = parallel.options.buckets;
  std::optional<Bytes> room;
  for (const models::TensorId tensor : order_of_gradients(passes)) {
    if (!parallel.covers(graph.tensors[tensor])) continue;
    const Bytes size = size_of(format) * graph.tensors[tensor].slots();
    if (buckets.empty() || (room && *room < (rule.overshoot ? Bytes(1) : size))) {
      room = buckets.empty() && rule.first_size ? rule.first_size : rule.cap(format);
      buckets.push_back({fmt::format("bucket {}", buckets.size())});
    }
    buckets.back().tensors.push_back(tensor);
    if (room) *room -= size;
  }
  for (Bucket& bucket : buckets) bucket.elements = padded_elements(graph, bucket.tensors, parallel);
  return buckets;
}

std::vector<Bucket> make_buckets(const models::Graph& graph, const Passes& passes, const Parallelism& parallel,
                                 NumberFormat gradients) {
  std::vector<Bucket> buckets =
      parallel.has_units() ? gather_units(graph, parallel) : gradient_buckets(graph, passes, parallel, gradients);
  for (Bucket& bucket : buckets) bucket.name += parallel.is_of_experts ? " experts" : "";
  return buckets;
}

}  // namespace steptime::sim
