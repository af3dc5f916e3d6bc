#include "models/layers/experts.hpp"

#include "models/families/family_config.hpp"
#include "models/layers/transformer_parts.hpp"

namespace steptime::models {
namespace {

class ExpertsBuilder {
 public:
  ExpertsBuilder(TransformerParts& parts, const Experts& experts)
      : parts_(parts), model_(parts.model), builder_(parts.builder), experts_(experts) {}

  Activation build(const Activation& input) { return with_shared_expert(input, routed_experts(input)); }

 private:
  Weights expert_weights(std::string_view role, Count inputs, Count outputs) {
    Module module = parts_.module(role);
    if (!experts_.bias) return {builder_.tensor(module, "", {experts_.count, outputs, inputs})};
    const TensorId matrix = builder_.tensor(module, "", {experts_.count, inputs, outputs});
    module.name += "_bias";
    return {matrix, builder_.tensor(module, "", {experts_.count, outputs})};
  }

  Activation expert_matmul(const Activation& input, const Weights& weights, std::string_view role,
                           const MatmulShape& shape, Count experts) {
    const Activation output = matmul(builder_, input, weights, shape);
    // PEFT's all-linear covers routers and experts only where their weights are stored as a linear layer's are.
    if (const std::optional<Lora>& lora = builder_.workload().fine_tuning.lora;
        !lora || (experts_.bias && lora->targets.empty()))
      return output;
    // PEFT gives the joined gate and up projections twice the LoRA rank, one share for each.
    return parts_.adapt(input, output, parts_.module(role), shape.inner, shape.columns, experts,
                        role == "experts_gate_up" ? 2 : 1);
  }

  Activation with_shared_expert(const Activation& input, const Activation& routed) {
    if (experts_.shared_width == 0) return routed;
    const Count width = parts_.share_of(experts_.shared_width);
    const std::vector<Activation> both =
        parts_.project_up(input, {{"shared_gate", width}, {"shared_up", width}}, false);
    Activation shared =
        parts_.linear(gated(builder_, both.front(), both.back(), model_.nonlinearity), parts_.module("shared_down"),
                      width, model_.hidden_size, false, ParallelMode::row);
    if (model_.has("shared_weight"))
      shared = gated(builder_, parts_.linear(input, parts_.module("shared_weight"), model_.hidden_size, 1, false),
                     shared, Nonlinearity::one_kernel);
    return sum(builder_, routed, shared);
  }

  Activation activate(const Activation& both) {
    const GraphBuilder::Scope scope(builder_, Submodule::moe_act);
    return parts_.gated_halves(both);
  }

  Activation routed_experts(const Activation& own_tokens) {
    const Activation input = open_region(builder_, own_tokens);
    const Count hidden = model_.hidden_size;
    const Count width = parts_.share_of(experts_.width);
    const Count rows = checked_product(builder_.tokens(), experts_.per_token);
    const Weights router = parts_.weights(parts_.module("router"), hidden, experts_.count, experts_.bias);
    const Activation routing = expert_matmul(input, router, "router", {builder_.tokens(), hidden, experts_.count}, 1);
    const Activation dispatched = rearrange(builder_, input, checked_product(rows, hidden));
    const auto of_experts = [&](const Activation& source, std::string_view role, Count inputs, Count outputs) {
      return expert_matmul(source, expert_weights(role, inputs, outputs), role, {rows, inputs, outputs},
                           experts_.count);
    };
    const Activation wide = activate(of_experts(dispatched, "experts_gate_up", hidden, 2 * width));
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
  const Experts& experts_;
};

}  // namespace

std::optional<Experts> read_experts(FamilyConfig& source, Count width) {
  const Count count = source.size_or("experts", 0);
  if (count == 0) return std::nullopt;
  return Experts{.count = count,
                 .per_token = source.size("experts_per_token", count),
                 .width = width,
                 .shared_width = source.count_or("shared_expert_size", width * source.count_or("shared_experts", 0)),
                 .bias = source.flag("expert_bias")};
}

Activation add_branch(TransformerParts& parts, const Experts& experts, const Activation& input) {
  const GraphBuilder::Scope scope(parts.builder, Submodule::moe);
  return ExpertsBuilder(parts, experts).build(input);
}

}  // namespace steptime::models
