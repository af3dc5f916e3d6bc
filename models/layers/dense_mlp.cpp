#include "models/layers/dense_mlp.hpp"

#include "models/families/family_config.hpp"
#include "models/layers/transformer_parts.hpp"

namespace steptime::models {

DenseMlp read_dense_mlp(FamilyConfig& source, Count width) { return {width, source.flag("feed_forward_bias")}; }

Activation add_branch(TransformerParts& parts, const DenseMlp& mlp, const Activation& input) {
  const GraphBuilder::Scope scope(parts.builder, Submodule::mlp);
  const Count width = parts.share_of(mlp.width);
  const bool bias = mlp.bias;
  Activation wide;
  if (parts.model.has("gate")) {
    const std::vector<Activation> both = parts.project_up(input, {{"gate", width}, {"up", width}}, bias);
    wide = gated(parts.builder, both.front(), both.back(), parts.model.nonlinearity);
  } else if (parts.model.has("gate_up")) {
    wide = parts.gated_halves(parts.project_up(input, {{"gate_up", 2 * width}}, bias).front());
  } else {
    wide =
        nonlinearity(parts.builder, parts.project_up(input, {{"up", width}}, bias).front(), parts.model.nonlinearity);
  }
  return parts.linear(wide, parts.module("down"), width, parts.model.hidden_size, bias, ParallelMode::row);
}

}  // namespace steptime::models
