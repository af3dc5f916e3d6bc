#include "models/layers/layer.hpp"

#include <fmt/format.h>

#include "core/limits.hpp"
#include "models/families/family_config.hpp"
#include "models/layers/transformer_parts.hpp"

namespace steptime::models {
namespace {

/// The kinds of branch, under the names that Transformers gives them, and then two older names.
enum class Branch { attention, scan, experts, mlp, old_attention, old_scan };
constexpr auto branches =
    vocabulary<Branch>("layer type", "full_attention", "linear_attention", "moe", "mlp", "attention", "mamba");

Branch read_branch(const Value& name) {
  const Branch branch = name.choice(branches);
  return branch == Branch::old_attention ? Branch::attention : branch == Branch::old_scan ? Branch::scan : branch;
}

/// Returns the one branch of each layer, in a family whose layers have only one. Otherwise it returns none.
std::vector<Branch> read_lone_branches(FamilyConfig& source) {
  std::vector<Branch> kinds;
  const std::optional<Value> pattern = source.find("branch_pattern");
  const std::optional<Value> list = source.find("branch_types");
  if (pattern && !(list && source.config().stated("layers_block_type"))) {
    for (const char letter : pattern->text()) {
      const std::size_t kind = std::string_view("*ME-").find(letter);
      if (kind == std::string_view::npos) pattern->fail_expecting("a letter for each layer: M, E, * or -");
      kinds.push_back(static_cast<Branch>(kind));
    }
  } else if (list) {
    for (const Value& name : list->elements()) kinds.push_back(read_branch(name));
  } else {
    return kinds;
  }
  if (kinds.empty() || std::ssize(kinds) > max_layers)
    source.config().fail(fmt::format("expected from 1 to {} layers", max_layers));
  return kinds;
}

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

/// Returns whether each layer of a hybrid scans. A config's own list overrules the period of full attention.
std::vector<bool> read_scanning_layers(FamilyConfig& source, Count layers) {
  const std::optional<Value> list = source.find("mixer_types");
  const std::vector<Value> names = list ? list->elements() : std::vector<Value>();
  const Count period = source.size_or("attention_period", 1);
  std::vector<bool> scans(layers);
  for (Count layer = 0; layer < layers; ++layer)
    scans[layer] =
        names.empty() ? (layer + 1) % period != 0 : read_branch(names[layer % std::ssize(names)]) == Branch::scan;
  return scans;
}

/// Returns whether each layer has experts: those that the config lists, or every few after the first dense ones.
std::vector<bool> read_sparse_layers(FamilyConfig& source, Count layers) {
  const Count dense_layers = source.count_or("dense_layers", 0);
  const Count period = source.size_or("sparse_period", 1);
  const std::optional<Value> list = source.find("sparse_layers");
  std::vector<bool> sparse(layers);
  for (Count layer = dense_layers; !list && layer < layers; ++layer) sparse[layer] = (layer + 1) % period == 0;
  for (const Value& number : list ? list->elements() : std::vector<Value>()) {
    if (const Count layer = number.integer(0, max_layers); layer < layers) sparse[layer] = true;
  }
  return sparse;
}

}  // namespace

std::vector<Layer> read_layers(FamilyConfig& source, Count hidden_size) {
  const std::vector<Branch> lone = read_lone_branches(source);
  const Count count = lone.empty() ? source.size("layers", max_layers) : std::ssize(lone);
  const Count width = source.size_or("intermediate_size", 4 * hidden_size);
  const std::vector<Mixer> mixers = read_mixers(source, hidden_size, count);
  const std::optional<LinearAttention> scan = read_linear_attention(source);
  const std::vector<bool> scans = read_scanning_layers(source, count);
  const std::optional<Experts> experts = read_experts(source, width);
  const std::vector<bool> sparse = experts ? read_sparse_layers(source, count) : std::vector<bool>(count);
  // The dense layers of a mixture-of-experts model have a width of their own.
  const DenseMlp mlp = read_dense_mlp(source, source.size_or("dense_size", width));

  std::vector<Layer> layers(count);
  for (Count index = 0; index < count; ++index) {
    Layer& layer = layers[index];
    if (lone.empty() || lone[index] == Branch::attention || lone[index] == Branch::scan) {
      const bool is_scan = scan && (lone.empty() ? scans[index] : lone[index] == Branch::scan);
      layer.mixer = is_scan ? Mixer(*scan) : mixers[index];
    }
    if (lone.empty() || !layer.mixer) {
      const bool is_sparse = experts && (lone.empty() ? sparse[index] : lone[index] == Branch::experts);
      layer.feed_forward = is_sparse ? FeedForward(*experts) : FeedForward(mlp);
    }
  }
  layers.front().skips_first_norm = source.flag("first_layer_skips_norm");
  return layers;
}

Activation add_layer(TransformerParts& parts, const Layer& layer, const Activation& input) {
  const Transformer& model = parts.model;
  const auto branch = [&](const auto& kinds, const Activation& source) {
    return std::visit([&](const auto& kind) { return add_branch(parts, kind, source); }, kinds.value());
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
  const Activation normalized = layer.mixer && !layer.skips_first_norm ? norm_before(input, "attention_norm") : input;
  const Activation middle =
      layer.mixer ? add(input, parts.norm_if_present(branch(layer.mixer, normalized), "attention_output_norm")) : input;
  if (!layer.feed_forward) return middle;
  const Activation source = model.has("feed_forward_norm") || !model.parallel_branches
                                ? norm_before(model.parallel_branches ? input : middle, "feed_forward_norm")
                                : normalized;
  return add(middle, parts.norm_if_present(branch(layer.feed_forward, source), "feed_forward_output_norm"));
}

}  // namespace steptime::models
