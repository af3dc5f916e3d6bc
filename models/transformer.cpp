#include "models/transformer.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/unit_text.hpp"
#include "models/products.hpp"

namespace steptime {
namespace {

class TransformerBuilder {
 public:
  TransformerBuilder(const Transformer& model, const Workload& workload)
      : model_(model), builder_(workload), tokens_(workload.tokens()) {}

  Graph build() {
    builder_.begin_block("embedding", false);
    Activation hidden = embed();
    for (layer_ = 0; layer_ < model_.layers; ++layer_) {
      builder_.begin_block(fmt::format("layer {}", layer_), true);
      hidden = residual(hidden, "attention_norm", &TransformerBuilder::self_attention);
      hidden = residual(hidden, "feed_forward_norm",
                        model_.experts > 0 ? &TransformerBuilder::experts : &TransformerBuilder::feed_forward);
    }
    builder_.begin_block("head", false);
    head(hidden);
    return std::move(builder_.graph());
  }

 private:
  Module module(std::string_view role) const {
    const auto in_layer = [](const auto& entry) { return entry.second.find("{layer}") != std::string::npos; };
    const auto found = std::ranges::find(model_.modules, role, &ModuleNames::value_type::first);
    ensure(found != model_.modules.end(), "a family names every module that it uses");
    const Count position = found - model_.modules.begin();
    const Count layers_position = std::ranges::find_if(model_.modules, in_layer) - model_.modules.begin();
    return {fmt::format(fmt::runtime(found->second), fmt::arg("base", model_.head.base), fmt::arg("layer", layer_)),
            in_layer(*found) ? std::array{layers_position, layer_, position} : std::array<Count, 3>{position}};
  }

  Activation linear(const Activation& input, const Module& owner, Count inputs, Count outputs, bool bias) {
    const bool transposed = model_.transposed_weights && builder_.graph().blocks.back().is_layer;
    const Weights weights = declare_weights(
        builder_, owner, transposed ? std::vector{inputs, outputs} : std::vector{outputs, inputs}, bias ? outputs : 0);
    return product(builder_, input, weights, {input.elements / inputs, inputs, outputs});
  }

  Activation from_hidden(const Activation& input, std::string_view role, Count outputs, bool bias) {
    return linear(input, module(role), model_.hidden_size, outputs, bias);
  }

  Activation norm_if_present(const Activation& input, std::string_view role, Count width) {
    return model_.has(role) ? normalize(builder_, input, module(role), model_.norm, width) : input;
  }

  TensorId table(std::string_view role, Count rows) {
    return builder_.tensor(module(role), "weight", {rows, model_.hidden_size});
  }

  Activation embed() {
    token_table_ = table("token_embedding", model_.vocabulary);
    Activation hidden = embedding(builder_, token_table_, tokens_);
    if (model_.has("type_embedding")) {
      hidden = sum(builder_, hidden, embedding(builder_, table("type_embedding", model_.token_types), tokens_));
    }
    if (model_.has("position_embedding")) {
      const Count length = builder_.workload().sequence_length;
      hidden = sum(builder_, hidden, embedding(builder_, table("position_embedding", model_.positions), length));
    } else {
      // The rotary frequencies, and a copy of their first values.
      builder_.graph().float_buffers = size_of(NumberFormat::fp32) * divide_up(model_.attention.head_size, 2) * 2;
    }
    if (model_.index_buffers) builder_.graph().integer_buffers = Bytes(8) * model_.positions * 2;
    return dropout(builder_, norm_if_present(hidden, "embedding_norm", model_.hidden_size), model_.embedding_dropout);
  }

  Activation residual(const Activation& input, std::string_view norm_role,
                      Activation (TransformerBuilder::*branch)(const Activation&)) {
    const auto norm = [&](const Activation& hidden) { return norm_if_present(hidden, norm_role, model_.hidden_size); };
    const Activation change = (this->*branch)(model_.norm_after_residual ? input : norm(input));
    const Activation output = sum(builder_, input, dropout(builder_, change, model_.residual_dropout));
    return model_.norm_after_residual ? norm(output) : output;
  }

  Activation self_attention(const Activation& input) {
    AttentionShape shape = model_.attention;
    if (layer_ < model_.first_windowed_layer) shape.window = 0;
    const Count query_width = shape.heads * shape.head_size;
    const Count key_width = shape.key_value_heads * shape.head_size;
    const auto project = [&](std::string_view role, Count width) {
      return from_hidden(input, role, width, model_.query_key_value_bias);
    };

    std::vector<Activation> projections;
    if (model_.has("query_key_value")) {
      projections = {project("query_key_value", query_width + 2 * key_width)};
    } else {
      projections = {norm_if_present(project("query", query_width), "query_norm", shape.head_size),
                     norm_if_present(project("key", key_width), "key_norm", shape.head_size),
                     project("value", key_width)};
      if (!model_.has("position_embedding")) {
        for (const int index : {0, 1}) projections[index] = rotary_embedding(builder_, projections[index]);
      }
    }
    return linear(attention(builder_, projections, shape), module("attention_output"), query_width, model_.hidden_size,
                  model_.attention_output_bias);
  }

  Activation feed_forward(const Activation& input) {
    const auto widen = [&](std::string_view role) {
      return from_hidden(input, role, model_.intermediate_size, model_.feed_forward_bias);
    };
    Activation wide;
    if (model_.has("gate")) {
      const Activation gate = widen("gate");
      wide = gated(builder_, gate, widen("up"), model_.nonlinearity);
    } else {
      wide = nonlinearity(builder_, widen("up"), model_.nonlinearity);
    }
    return linear(wide, module("down"), model_.intermediate_size, model_.hidden_size, model_.feed_forward_bias);
  }

  /// Every expert is on every rank, and tokens spread evenly over them.
  Activation experts(const Activation& input) {
    const Count hidden = model_.hidden_size;
    const Count width = model_.intermediate_size;
    const Count rows = checked_product(tokens_, model_.experts_per_token);
    const Activation routing = from_hidden(input, "router", model_.experts, false);
    const Activation dispatched = rearrange(builder_, input, checked_product(rows, hidden));

    const Weights first{builder_.tensor(module("experts_gate_up"), "", {model_.experts, 2 * width, hidden})};
    const Activation both = product(builder_, dispatched, first, {rows, hidden, 2 * width});
    const Activation gate = rearrange(builder_, both, both.elements / 2);
    const Activation wide = gated(builder_, gate, rearrange(builder_, both, both.elements / 2), model_.nonlinearity);
    const Weights second{builder_.tensor(module("experts_down"), "", {model_.experts, hidden, width})};
    const Activation results = product(builder_, wide, second, {rows, width, hidden});

    const Activation output = builder_.like(input);
    const Kernel weighted_sum = streaming(results.size * 3 + output.size, 2);
    builder_.add({{results.id, routing.id}, {output.id}, {results.id, routing.id}, {}, {weighted_sum}, {weighted_sum}});
    return output;
  }

  void head(const Activation& input) {
    const Head& head = model_.head;
    const Count width = model_.hidden_size;
    if (model_.spare_parameters > 0) {
      builder_.add({.parameters = {builder_.tensor(last_module("spare"), "", {model_.spare_parameters})}});
    }
    const Activation hidden = norm_if_present(input, "final_norm", width);
    Activation features = hidden;
    if (head.pooler) {
      const Activation first_tokens = rearrange(builder_, hidden, builder_.workload().samples * width);
      features = nonlinearity(builder_, from_hidden(first_tokens, "pooler", width, true), Nonlinearity::one_kernel);
    }
    if (head.vocabulary) cross_entropy(builder_, token_logits(hidden));
    if (!head.classifier.empty()) {
      cross_entropy(builder_, linear(features, last_module(head.classifier), width, head.labels, head.classifier_bias));
    }
  }

  Activation token_logits(Activation hidden) {
    const Count width = model_.hidden_size;
    if (model_.has("head_transform")) {
      hidden = nonlinearity(builder_, from_hidden(hidden, "head_transform", width, true), model_.nonlinearity);
      hidden = norm_if_present(hidden, "head_norm", width);
    }
    Weights weights{model_.tied_embeddings ? token_table_ : table("head_output", model_.vocabulary)};
    if (model_.has("head_bias")) {
      weights.bias = builder_.tensor(module("head_bias"), "", {model_.vocabulary});
      // Untying gives the output layer a bias of its own, and leaves the shared one in the model, unused.
      if (!model_.tied_embeddings) {
        builder_.add({.parameters = {*weights.bias}});
        weights.bias = builder_.tensor(module("head_output"), "bias", {model_.vocabulary});
      }
    }
    return product(builder_, hidden, weights, {tokens_, width, model_.vocabulary});
  }

  Module last_module(std::string name) const { return {std::move(name), {std::ssize(model_.modules)}}; }

  const Transformer& model_;
  GraphBuilder builder_;
  Count tokens_;
  Count layer_ = 0;
  TensorId token_table_ = 0;
};

}  // namespace

bool Transformer::has(std::string_view role) const {
  return std::ranges::find(modules, role, &ModuleNames::value_type::first) != modules.end();
}

Graph build_graph(const Transformer& transformer, const Workload& workload) {
  return TransformerBuilder(transformer, workload).build();
}

std::string describe(const Transformer& transformer) {
  const AttentionShape& attention = transformer.attention;
  return fmt::format(
      "{}, hidden {}, {}{}, feed-forward {}{}, vocabulary {}", counted(transformer.layers, "layer"),
      transformer.hidden_size, counted(attention.heads, "head"),
      attention.key_value_heads == attention.heads ? "" : fmt::format(" ({} key-value)", attention.key_value_heads),
      transformer.intermediate_size,
      transformer.experts == 0 ? ""
                               : fmt::format(" x {} of {} experts", transformer.experts_per_token, transformer.experts),
      transformer.vocabulary);
}

}  // namespace steptime
