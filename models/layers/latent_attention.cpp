#include "models/layers/latent_attention.hpp"

#include "models/families/family_config.hpp"
#include "models/layers/transformer_parts.hpp"
#include "models/operators/attention.hpp"

namespace steptime::models {

std::optional<LatentAttention> read_latent_attention(FamilyConfig& source) {
  if (!source.flag("latent_attention")) return std::nullopt;
  const Count heads = source.size("heads", 100'000);
  // Every head has keys and values of its own, whatever the config says of them.
  source.find("key_value_heads");
  const Count rotary_size = source.size("rotary_head_size");
  return LatentAttention{.shape = {.heads = heads,
                                   .key_value_heads = heads,
                                   .head_size = source.size("plain_head_size") + rotary_size,
                                   .own_value_size = source.size("value_head_size"),
                                   .dropout = source.has_dropout("attention_dropout"),
                                   .fp32_softmax = true},
                         .query_rank = source.size_or("query_rank", 0),
                         .key_value_rank = source.size("key_value_rank"),
                         .rotary_size = rotary_size,
                         .bias = source.flag("query_key_value_bias")};
}

Activation add_branch(TransformerParts& parts, const LatentAttention& layer, const Activation& input) {
  GraphBuilder& builder = parts.builder;
  const Count hidden = parts.model.hidden_size;
  AttentionShape shape = layer.shape;
  shape.key_value_heads = shape.heads = parts.share_of(shape.heads);
  const Count head_tokens = checked_product(builder.tokens(), shape.heads);
  const auto project_up = [&](const Activation& latent, std::string_view role, Count inputs, Count head_width) {
    return parts.linear(latent, parts.module(role), inputs, shape.heads * head_width, false, ParallelMode::column);
  };

  Activation query_latent = input;
  if (layer.query_rank > 0) {
    query_latent = parts.linear(input, parts.module("query_down"), hidden, layer.query_rank, layer.bias);
    query_latent = parts.norm_if_present(query_latent, "query_latent_norm", layer.query_rank);
  }
  const Count joint_width = layer.key_value_rank + layer.rotary_size;
  const Activation joint = parts.linear(input, parts.module("key_value_down"), hidden, joint_width, layer.bias);
  const auto [compressed, shared_keys] = split(builder, joint, joint.elements / joint_width * layer.key_value_rank);
  const Activation latent = parts.norm_if_present(compressed, "key_value_latent_norm", layer.key_value_rank);

  std::vector<Activation> operands;
  {
    const GraphBuilder::Scope scope(builder, Submodule::mla_up_proj);
    const Activation queries = layer.query_rank > 0
                                   ? project_up(query_latent, "query_up", layer.query_rank, shape.head_size)
                                   : project_up(input, "query", hidden, shape.head_size);
    const Count plain_size = shape.head_size - layer.rotary_size;
    const Activation expanded =
        project_up(latent, "key_value_up", layer.key_value_rank, plain_size + shape.value_size());
    const Activation rotated = rotary_embedding(builder, queries, head_tokens * layer.rotary_size);
    // Each head's keys are copied together from their two parts.
    const Activation keys = join(builder, {expanded, rotary_embedding(builder, shared_keys, shared_keys.elements)},
                                 head_tokens * shape.head_size);
    // Eager PyTorch joins the queries' parts with a copy too. Its values are a view, which keeps all of `expanded`.
    const bool is_fused = builder.workload().fused();
    operands = {is_fused ? rotated : rearrange(builder, rotated, rotated.elements), keys,
                is_fused ? rearrange(builder, expanded, head_tokens * shape.value_size()) : expanded};
  }
  return parts.linear(attention(builder, operands, shape), parts.module("attention_output"),
                      shape.heads * shape.value_size(), hidden, layer.bias, ParallelMode::row);
}

}  // namespace steptime::models
