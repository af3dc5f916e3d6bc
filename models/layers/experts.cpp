#include "models/layers/experts.hpp"

#include <span>

#include "models/families/family_config.hpp"
#include "models/layers/transformer_parts.hpp"

namespace steptime::models {
namespace {

constexpr Count max_groups = 1024;

class ExpertsBuilder {
 public:
  ExpertsBuilder(TransformerParts& parts, const Experts& experts)
      : parts_(parts), model_(parts.model), builder_(parts.builder), experts_(experts) {}

  Activation build(const Activation& input) {
    return with_shared_expert(input,
                              parts_.norm_if_present(routed_experts(parts_.norm_if_present(input, "routed_input_norm")),
                                                     "routed_output_norm"));
  }

 private:
  bool is_gated() const { return model_.has("experts_gate_up"); }
  Count own_experts() const { return experts_.routing.experts / builder_.mesh().size(Axis::expert); }

  Weights expert_weights(std::string_view role, Count inputs, Count outputs) {
    Module module = parts_.module(role);
    const auto declare = [&](const std::vector<Count>& shape) {
      const TensorId id = builder_.tensor(module, "", shape);
      builder_.graph().tensors[id].is_separate_expert = builder_.mesh().separates_experts();
      return id;
    };
    const TensorId matrix =
        experts_.is_transposed ? declare({own_experts(), inputs, outputs}) : declare({own_experts(), outputs, inputs});
    if (!experts_.bias) return {matrix};
    module.name += "_bias";
    return {matrix, declare({own_experts(), outputs})};
  }

  Activation adapt(const Activation& input, const Activation& output, std::string_view role, const MatmulShape& shape,
                   Count experts) {
    // PEFT's all-linear covers routers and experts only where their weights are stored as a linear layer's are.
    if (const std::optional<Lora>& lora = builder_.workload().fine_tuning.lora;
        !lora || (experts_.is_transposed && lora->targets.empty()))
      return output;
    // PEFT gives the joined gate and up projections twice the LoRA rank, one share for each.
    return parts_.adapt(input, output, parts_.module(role), shape.inner, shape.columns, experts,
                        role == "experts_gate_up" ? 2 : 1);
  }

  /// Returns each token's scores, of which the largest choose its experts.
  Activation route(const Activation& input) {
    const MatmulShape shape{input.elements / model_.hidden_size, model_.hidden_size, experts_.routing.experts};
    const Weights router = parts_.weights(parts_.module("router"), shape.inner, shape.columns, experts_.bias);
    const Activation logits = adapt(input, matmul(builder_, input, router, shape), "router", shape, 1);
    const Activation scores = builder_.like(logits);
    // These are a softmax or a sigmoid, the top k, and the scaling of the chosen scores.
    const Kernel kernel =
        Elementwise{size_of(NumberFormat::fp32) * logits.elements * 4, builder_.workload().fused() ? 2 : 6};
    Operator op{.inputs = {logits.id},
                .outputs = {scores.id},
                .saved = {scores.id},
                .forward = {kernel},
                .backward = {kernel},
                .role = Role::router};
    for (const auto& [role, size] :
         {std::pair{"router_input_scales", shape.inner}, {"router_output_scales", shape.columns}}) {
      if (model_.has(role)) op.parameters.push_back(builder_.tensor(parts_.module(role), "", {size}));
    }
    builder_.add(std::move(op));
    return scores;
  }

  Activation with_shared_expert(const Activation& input, const Activation& routed) {
    if (experts_.shared_width == 0) return routed;
    const Count width = parts_.share_of(experts_.shared_width);
    Activation wide;
    if (model_.has("shared_gate")) {
      const std::vector<Activation> both =
          parts_.project_up(input, {{"shared_gate", width}, {"shared_up", width}}, false);
      wide = gated(builder_, both.front(), both.back(), model_.nonlinearity);
    } else {
      wide =
          nonlinearity(builder_, parts_.project_up(input, {{"shared_up", width}}, false).front(), model_.nonlinearity);
    }
    Activation shared =
        parts_.linear(wide, parts_.module("shared_down"), width, model_.hidden_size, false, ParallelMode::row);
    shared = parts_.norm_if_present(shared, "shared_output_norm");
    if (model_.has("shared_weight"))
      shared = gated(builder_, parts_.linear(input, parts_.module("shared_weight"), model_.hidden_size, 1, false),
                     shared, Nonlinearity::one_kernel);
    return sum(builder_, routed, shared);
  }

  Activation activate(const Activation& wide) {
    const GraphBuilder::Scope scope(builder_, Submodule::moe_act);
    return is_gated() ? parts_.gated_halves(wide) : nonlinearity(builder_, wide, model_.nonlinearity);
  }

  Activation routed_experts(const Activation& own_tokens) {
    // Experts that are split as the dense weights are lie in a tensor-parallel region, like a dense MLP.
    const bool is_in_region = !builder_.mesh().separates_experts();
    const Activation input = is_in_region ? open_region(builder_, own_tokens) : own_tokens;
    const Count hidden = model_.hidden_size;
    const Count width = divide_up(experts_.width, builder_.mesh().size(Axis::expert_tensor));
    const Activation scores = route(input);
    const std::size_t first_routed = builder_.graph().blocks.back().operators.size();
    Dispatcher dispatcher(builder_, experts_.routing, input, hidden);
    const auto of_experts = [&](const Activation& source, std::string_view role, Count inputs, Count outputs) {
      const MatmulShape shape{dispatcher.rows(), inputs, outputs};
      const Activation output = grouped_matmul(builder_, source, expert_weights(role, inputs, outputs), shape,
                                               own_experts(), dispatcher.useful_rows());
      return adapt(source, output, role, shape, own_experts());
    };
    const Activation wide = activate(of_experts(dispatcher.dispatch(), is_gated() ? "experts_gate_up" : "experts_up",
                                                hidden, is_gated() ? 2 * width : width));
    const Activation output = dispatcher.combine(of_experts(wide, "experts_down", width, hidden), scores);
    for (Operator& op : std::span(builder_.graph().blocks.back().operators).subspan(first_routed))
      op.is_routed = !builder_.workload().experts.capacity_factor;
    return is_in_region ? close_region(builder_, output) : output;
  }

  TransformerParts& parts_;
  const Transformer& model_;
  GraphBuilder& builder_;
  const Experts& experts_;
};

}  // namespace

std::optional<Experts> read_experts(FamilyConfig& source, Count width) {
  const Count count = source.size_or("experts", 0);
  if (count == 0) return std::nullopt;
  Routing routing{count, source.size("experts_per_token", count)};
  // A limit on groups that cannot hold a token's experts is one that the model does not use.
  const Count groups = source.size_or("expert_groups", 1);
  const Count chosen = source.size_or("groups_per_token", groups);
  if (count % groups == 0 && chosen < groups && groups <= max_groups &&
      chosen * (count / groups) >= routing.per_token) {
    routing.groups = groups;
    routing.groups_per_token = chosen;
  }
  return Experts{.routing = routing,
                 .width = width,
                 .shared_width = source.count_or("shared_expert_size", width * source.count_or("shared_experts", 0)),
                 .bias = source.flag("expert_bias"),
                 .is_transposed = source.flag("expert_bias") || source.flag("transposed_experts")};
}

Activation add_branch(TransformerParts& parts, const Experts& experts, const Activation& input) {
  const GraphBuilder::Scope scope(parts.builder, Submodule::moe);
  return ExpertsBuilder(parts, experts).build(input);
}

}  // namespace steptime::models
