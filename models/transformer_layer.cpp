// One layer: y = x + attention(norm(x)), then y + feed_forward(norm(y)). A family may put the norms after the sums, or
// feed both branches from x. Tensor parallelism cuts the first product of each branch by columns and the second by rows
// (models/operators/tensor_parallel.hpp).
//
// A mixture of experts sends each of t tokens to k experts, which makes products of tk rows. Tokens are taken to spread
// evenly, and every rank has its share of every expert, so there is no all-to-all.
#include "models/transformer_parts.hpp"

namespace steptime {
namespace {

class LayerBuilder {
 public:
  explicit LayerBuilder(TransformerParts& parts)
      : parts_(parts), model_(parts.model), builder_(parts.builder), workload_(parts.builder.workload()) {}

  Activation build(const Activation& input) {
    if (model_.norm_after_residual) {
      const Activation middle = parts_.norm_if_present(add(input, self_attention(input)), "attention_norm");
      return parts_.norm_if_present(add(middle, feed_forward(middle)), "feed_forward_norm");
    }
    const Activation normalized = parts_.norm_if_present(input, "attention_norm");
    const Activation middle = add(input, parts_.norm_if_present(self_attention(normalized), "attention_output_norm"));
    const Activation source =
        model_.has("feed_forward_norm") || !model_.parallel_branches
            ? parts_.norm_if_present(model_.parallel_branches ? input : middle, "feed_forward_norm")
            : normalized;
    return add(middle, parts_.norm_if_present(feed_forward(source), "feed_forward_output_norm"));
  }

 private:
  struct Widening {
    std::string_view role;
    Count width;
    /// Applied to the result, if the family has it.
    std::string_view norm;
  };

  Activation add(const Activation& residual, const Activation& change) {
    return sum(builder_, residual, dropout(builder_, change, model_.residual_dropout));
  }

  /// Megatron and fused stacks join the projections of one input. So in effect does a gather that is overlapped with
  /// them, or before which their input is scaled to fp8 once for all.
  bool joins_projections() const {
    const TensorParallel& tensor_parallel = workload_.tensor_parallel;
    return workload_.fusion == Fusion::fused ||
           (builder_.tensor_ranks() > 1 && tensor_parallel.asynchronous_backward) || tensor_parallel.overlap ||
           (tensor_parallel.sequence_parallel && workload_.block_products == NumberFormat::fp8);
  }

  Activation normalize_heads(const Activation& input, std::string_view role, Count width) {
    return parts_.norm_if_present(input, role, model_.norms_across_heads ? width : model_.attention.head_size);
  }

  /// Linear layers on one input. Unless they are joined or it is gathered for all, each pays for its own all-reduce.
  std::vector<Activation> widen(const Activation& input, const std::vector<Widening>& parts, bool bias) {
    if (joins_projections()) return widen_jointly(input, parts, bias);
    const TensorParallel& tensor_parallel = workload_.tensor_parallel;
    const Activation source = tensor_parallel.sequence_parallel ? open_region(builder_, input) : input;
    const Cut cut = tensor_parallel.sequence_parallel ? Cut::none : Cut::columns;
    std::vector<Activation> results;
    results.reserve(parts.size());
    for (const auto& [role, width, norm] : parts) {
      const Activation wide = parts_.linear(source, parts_.module(role), model_.hidden_size, width, bias, cut);
      results.push_back(normalize_heads(wide, norm, width));
    }
    return results;
  }

  std::vector<Activation> widen_jointly(const Activation& input, const std::vector<Widening>& parts, bool bias) {
    std::vector<Projection> projections;
    projections.reserve(parts.size());
    for (const auto& [role, width, norm] : parts)
      projections.push_back({parts_.weights(parts_.module(role), model_.hidden_size, width, bias), width});
    std::vector<Activation> results =
        joint_product(builder_, input, projections, builder_.tokens(), model_.hidden_size, Cut::columns);
    for (int index = 0; index < length(parts); ++index) {
      const auto& [role, width, norm] = parts[index];
      results[index] = normalize_heads(
          parts_.adapt(input, results[index], parts_.module(role), model_.hidden_size, width), norm, width);
    }
    return results;
  }

  AttentionShape own_attention() const {
    AttentionShape shape = model_.attention;
    const Count period = model_.full_attention_period;
    const std::vector<bool>& listed = model_.windowed_layers;
    const bool sees_all =
        listed.empty() ? parts_.layer < model_.first_windowed_layer || (period > 0 && (parts_.layer + 1) % period == 0)
                       : !listed[parts_.layer % std::ssize(listed)];
    if (sees_all) shape.window = 0;
    shape.heads = parts_.share_of(shape.heads);
    // With more ranks than key-value heads, each rank has a copy of one.
    shape.key_value_heads = parts_.share_of(shape.key_value_heads);
    return shape;
  }

  Activation self_attention(const Activation& input) {
    const AttentionShape shape = own_attention();
    const Count queries = shape.heads * shape.head_size;
    const Count keys = shape.key_value_heads * shape.head_size;
    const bool is_packed = model_.has("query_key_value");
    std::vector<Activation> projections = widen(
        input,
        is_packed ? std::vector<Widening>{{"query_key_value", queries + 2 * keys}}
                  : std::vector<Widening>{{"query", queries, "query_norm"}, {"key", keys, "key_norm"}, {"value", keys}},
        model_.query_key_value_bias);
    if (model_.rotary) {
      const std::vector<Count> widths = is_packed ? std::vector{queries + keys} : std::vector{queries, keys};
      for (int index = 0; index < length(widths); ++index)
        projections[index] = rotary_embedding(builder_, projections[index], widths[index] * builder_.tokens());
    }
    const Activation attended = attention(builder_, projections, shape);
    if (model_.has("attention_sinks"))
      builder_.add({.parameters = {builder_.tensor(parts_.module("attention_sinks"), "", {shape.heads})}});
    return parts_.linear(attended, parts_.module("attention_output"), queries, model_.hidden_size,
                         model_.attention_output_bias, Cut::rows);
  }

  Activation feed_forward(const Activation& input) {
    if (model_.experts > 0 && parts_.layer >= model_.dense_layers) return with_shared_expert(input, experts(input));
    const Count width = parts_.share_of(model_.experts > 0 ? model_.dense_size : model_.intermediate_size);
    const bool bias = model_.feed_forward_bias;
    Activation wide;
    if (model_.has("gate")) {
      const std::vector<Activation> both = widen(input, {{"gate", width}, {"up", width}}, bias);
      wide = gated(builder_, both.front(), both.back(), model_.nonlinearity);
    } else if (model_.has("gate_up")) {
      wide = gated_halves(widen(input, {{"gate_up", 2 * width}}, bias).front());
    } else {
      wide = nonlinearity(builder_, widen(input, {{"up", width}}, bias).front(), model_.nonlinearity);
    }
    return parts_.linear(wide, parts_.module("down"), width, model_.hidden_size, bias, Cut::rows);
  }

  Activation gated_halves(const Activation& both) {
    const auto [gate, up] = halves(builder_, both);
    return gated(builder_, gate, up, model_.nonlinearity);
  }

  Weights expert_weights(std::string_view role, Count inputs, Count outputs) {
    Module module = parts_.module(role);
    if (!model_.expert_bias) return {builder_.tensor(module, "", {model_.experts, outputs, inputs})};
    const TensorId matrix = builder_.tensor(module, "", {model_.experts, inputs, outputs});
    module.name += "_bias";
    return {matrix, builder_.tensor(module, "", {model_.experts, outputs})};
  }

  Activation mixture_product(const Activation& input, const Weights& weights, std::string_view role,
                             const ProductShape& shape, Count experts) {
    const Activation output = product(builder_, input, weights, shape);
    // PEFT counts these among the linear layers only where they are stored as those are.
    if (const std::optional<Lora>& lora = workload_.tuning.lora; !lora || (model_.expert_bias && lora->targets.empty()))
      return output;
    // It gives the two joined projections a rank each.
    return parts_.adapt(input, output, parts_.module(role), shape.inner, shape.columns, experts,
                        role == "experts_gate_up" ? 2 : 1);
  }

  Activation with_shared_expert(const Activation& input, const Activation& routed) {
    if (model_.shared_expert_size == 0) return routed;
    const Count width = parts_.share_of(model_.shared_expert_size);
    const std::vector<Activation> both = widen(input, {{"shared_gate", width}, {"shared_up", width}}, false);
    Activation shared = parts_.linear(gated(builder_, both.front(), both.back(), model_.nonlinearity),
                                      parts_.module("shared_down"), width, model_.hidden_size, false, Cut::rows);
    if (model_.has("shared_weight"))
      shared = gated(builder_, parts_.linear(input, parts_.module("shared_weight"), model_.hidden_size, 1, false),
                     shared, Nonlinearity::one_kernel);
    return sum(builder_, routed, shared);
  }

  Activation experts(const Activation& own_tokens) {
    const Activation input = open_region(builder_, own_tokens);
    const Count hidden = model_.hidden_size;
    const Count width = parts_.share_of(model_.intermediate_size);
    const Count rows = checked_product(builder_.tokens(), model_.experts_per_token);
    const Weights router = parts_.weights(parts_.module("router"), hidden, model_.experts, model_.expert_bias);
    const Activation routing = mixture_product(input, router, "router", {builder_.tokens(), hidden, model_.experts}, 1);
    const Activation dispatched = rearrange(builder_, input, checked_product(rows, hidden));
    const auto of_experts = [&](const Activation& source, std::string_view role, Count inputs, Count outputs) {
      return mixture_product(source, expert_weights(role, inputs, outputs), role, {rows, inputs, outputs},
                             model_.experts);
    };
    const Activation wide = gated_halves(of_experts(dispatched, "experts_gate_up", hidden, 2 * width));
    const Activation results = of_experts(wide, "experts_down", width, hidden);

    const Activation output = builder_.like(input);
    const Kernel weighted_sum = Elementwise{results.size * 3 + output.size, 2};
    builder_.add({.inputs = {results.id, routing.id},
                  .outputs = {output.id},
                  .saved = {results.id, routing.id},
                  .forward = {weighted_sum},
                  .backward = {weighted_sum}});
    return close_region(builder_, output);
  }

  TransformerParts& parts_;
  const Transformer& model_;
  GraphBuilder& builder_;
  const Workload& workload_;
};

}  // namespace

Activation transformer_layer(TransformerParts& parts, const Activation& input) {
  return LayerBuilder(parts).build(input);
}

}  // namespace steptime
