#include "models/layers/self_attention.hpp"

#include <fmt/format.h>

#include "core/limits.hpp"
#include "models/families/family_config.hpp"
#include "models/layers/transformer_parts.hpp"
#include "models/operators/attention.hpp"

namespace steptime::models {
namespace {

AttentionShape read_attention_shape(FamilyConfig& source, Count hidden_size) {
  AttentionShape shape;
  shape.heads = source.size("heads", 100'000);
  shape.key_value_heads = source.size_or("key_value_heads", shape.heads);
  if (shape.heads % shape.key_value_heads != 0) {
    source.get("key_value_heads")
        .fail(
            fmt::format("{} key-value heads do not divide the {} attention heads", shape.key_value_heads, shape.heads));
  }
  shape.head_size = source.size_or("head_size", 0);
  if (shape.head_size == 0) {
    if (hidden_size % shape.heads != 0 && (!source.flag("rounds_head_size") || hidden_size < shape.heads)) {
      source.config().fail(
          fmt::format("{} attention heads do not divide the hidden size of {}", shape.heads, hidden_size));
    }
    shape.head_size = hidden_size / shape.heads;
  }
  shape.causal = source.flag("causal");
  shape.window = source.flag("windowed") ? source.size_or("window", 0) : 0;
  shape.is_chunked = source.flag("chunked");
  shape.dropout = source.has_dropout("attention_dropout");
  shape.fp32_softmax = source.flag("fp32_softmax");
  shape.caps_scores = source.find("score_cap").has_value();
  return shape;
}

/// Returns whether each layer has the sliding window. A config's own list overrules the family's pattern.
std::vector<bool> read_windowed_layers(FamilyConfig& source, Count layers) {
  const std::optional<Value> stated_first = source.find("first_windowed_layer");
  const Count first = stated_first ? stated_first->integer(0, max_layers) : 0;
  const Count period = source.size_or("full_attention_period", 0);
  const Count offset = source.flag("period_begins_full") ? 0 : 1;
  std::vector<bool> listed;
  if (const std::optional<Value> types = source.find("layer_types")) {
    for (const Value& type : types->elements())
      listed.push_back(
          type.choice(vocabulary<int>("layer type", "full_attention", "sliding_attention", "chunked_attention")) > 0);
  }
  std::vector<bool> windowed(layers);
  for (Count layer = 0; layer < layers; ++layer) {
    const bool is_full = period > 0 && (layer + offset) % period == 0;
    windowed[layer] = listed.empty() ? layer >= first && !is_full : listed[layer % std::ssize(listed)];
  }
  const std::optional<Value> full = source.find("full_attention_layers");
  for (const Value& number : full ? full->elements() : std::vector<Value>()) {
    if (const Count layer = number.integer(0, max_layers); layer < layers) windowed[layer] = false;
  }
  if (source.flag("last_layer_is_full")) windowed.back() = false;
  return windowed;
}

}  // namespace

std::vector<SelfAttention> read_self_attention(FamilyConfig& source, Count hidden_size, Count layers) {
  const SelfAttention common{.shape = read_attention_shape(source, hidden_size),
                             .rotary = source.flag("rotary"),
                             .query_key_value_bias = source.flag("query_key_value_bias"),
                             .output_bias = source.flag("attention_output_bias"),
                             .norms_across_heads = source.flag("norms_across_heads"),
                             .is_gated = source.flag("gated_attention")};
  SelfAttention full = common;
  full.shape.window = 0;
  full.shape.head_size = source.size_or("full_head_size", full.shape.head_size);
  full.reuses_keys = source.flag("full_layers_reuse_keys");
  const Count shared_heads = source.size_or("full_key_value_heads", full.shape.key_value_heads);
  if (full.reuses_keys) full.shape.key_value_heads = shared_heads;
  std::vector<SelfAttention> all;
  for (const bool is_windowed : read_windowed_layers(source, layers)) all.push_back(is_windowed ? common : full);
  // Some families leave out the rotary embedding in every few layers, or in those that a list marks with zero.
  const std::optional<Value> list = source.find("rotary_layers");
  const std::vector<Value> marks = list ? list->elements() : std::vector<Value>();
  const Count period = source.size_or("unrotated_period", 0);
  for (Count layer = 0; layer < layers; ++layer) {
    const bool ends_period = period > 0 && (layer + 1) % period == 0;
    if (layer < std::ssize(marks) ? marks[layer].integer(0, 1) == 0 : ends_period) all[layer].rotary = false;
  }
  return all;
}

Activation add_branch(TransformerParts& parts, const SelfAttention& layer, const Activation& input) {
  GraphBuilder& builder = parts.builder;
  AttentionShape shape = layer.shape;
  shape.heads = parts.share_of(shape.heads);
  // With more tensor-parallel ranks than key-value heads, each rank has a copy of one head.
  shape.key_value_heads = parts.share_of(shape.key_value_heads);
  const Count queries = shape.heads * shape.head_size;
  const Count keys = shape.key_value_heads * shape.head_size;

  const auto with_norm = [&](std::string_view role, Count width, std::string_view norm) {
    return UpProjection{
        .role = role, .width = width, .norm = norm, .norm_width = layer.norms_across_heads ? width : shape.head_size};
  };
  const bool is_packed = parts.model.has("query_key_value");
  std::vector<UpProjection> wanted =
      is_packed ? std::vector<UpProjection>{{"query_key_value", queries + 2 * keys}}
                : std::vector<UpProjection>{
                      with_norm("query", queries, "query_norm"), with_norm("key", keys, "key_norm"), {"value", keys}};
  if (layer.is_gated) wanted.front() = {"query", 2 * queries};
  if (layer.reuses_keys) wanted.pop_back();
  std::vector<Activation> projections = parts.project_up(input, wanted, layer.query_key_value_bias);
  if (layer.reuses_keys) projections.push_back(rearrange(builder, projections.back(), projections.back().elements));
  Activation gate;
  if (layer.is_gated) {
    std::tie(projections.front(), gate) = split(builder, projections.front(), projections.front().elements / 2);
    projections.front() = parts.norm_if_present(projections.front(), "query_norm", shape.head_size);
  }
  if (layer.rotary) {
    const std::vector<Count> widths = is_packed ? std::vector{queries + keys} : std::vector{queries, keys};
    for (int index = 0; index < length(widths); ++index)
      projections[index] = rotary_embedding(builder, projections[index], widths[index] * builder.tokens());
  }

  Activation attended = attention(builder, projections, shape);
  if (layer.is_gated) attended = gated(builder, gate, attended, Nonlinearity::relu);  // A sigmoid saves its output too.
  if (parts.model.has("attention_sinks"))
    builder.add({.parameters = {builder.tensor(parts.module("attention_sinks"), "", {shape.heads})}});
  return parts.linear(attended, parts.module("attention_output"), queries, parts.model.hidden_size, layer.output_bias,
                      ParallelMode::row);
}

}  // namespace steptime::models
