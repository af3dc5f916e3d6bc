#include "models/layers/layer.hpp"

#include "core/limits.hpp"
#include "models/families/family_config.hpp"
#include "models/layers/transformer_parts.hpp"

namespace steptime::models {
namespace {

std::vector<Mixer> read_mixers(FamilyConfig& source, Count hidden_size, Count layers) {
  std::vector<Mixer> mixers;
  if (const std::optional<LatentAttention> latent = read_latent_attention(source)) {
    mixers.assign(layers, *latent);
  } else {
    for (const SelfAttention& attention : read_self_attention(source, hidden_size, layers))
      mixers.emplace_back(attention);
  }
  return mixers;
}

}  // namespace

std::vector<Layer> read_layers(FamilyConfig& source, Count hidden_size) {
  const Count count = source.size("layers", max_layers);
  const Count width = source.size_or("intermediate_size", 4 * hidden_size);
  const std::vector<Mixer> mixers = read_mixers(source, hidden_size, count);
  const std::optional<Experts> experts = read_experts(source, width);
  // The first layers of a mixture-of-experts model may be dense, with a width of their own.
  const Count dense_layers = experts ? source.count_or("dense_layers", 0) : count;
  const DenseMlp mlp = read_dense_mlp(source, experts ? source.size_or("dense_size", 0) : width);

  std::vector<Layer> layers;
  layers.reserve(mixers.size());
  for (const Mixer& mixer : mixers)
    layers.push_back({mixer, std::ssize(layers) < dense_layers ? FeedForward(mlp) : FeedForward(experts.value())});
  return layers;
}

Activation add_layer(TransformerParts& parts, const Layer& layer, const Activation& input) {
  const Transformer& model = parts.model;
  const auto branch = [&](const auto& kinds, const Activation& source) {
    return std::visit([&](const auto& kind) { return add_branch(parts, kind, source); }, kinds);
  };
  const auto add = [&](const Activation& residual, const Activation& change) {
    return sum(parts.builder, residual, dropout(parts.builder, change, model.residual_dropout));
  };

  const auto norm_before = [&](const Activation& source, std::string_view role) {
    const GraphBuilder::Scope scope(parts.builder, Submodule::layernorm);
    return parts.norm_if_present(source, role);
  };

  if (model.norm_after_residual) {
    const Activation middle = parts.norm_if_present(add(input, branch(layer.mixer, input)), "attention_norm");
    return parts.norm_if_present(add(middle, branch(layer.feed_forward, middle)), "feed_forward_norm");
  }
  const Activation normalized = norm_before(input, "attention_norm");
  const Activation middle = add(input, parts.norm_if_present(branch(layer.mixer, normalized), "attention_output_norm"));
  const Activation source = model.has("feed_forward_norm") || !model.parallel_branches
                                ? norm_before(model.parallel_branches ? input : middle, "feed_forward_norm")
                                : normalized;
  return add(middle, parts.norm_if_present(branch(layer.feed_forward, source), "feed_forward_output_norm"));
}

}  // namespace steptime::models
