// What the builders of a transformer's layers and of its two ends share.
#pragma once

#include "models/operators/linear.hpp"
#include "models/transformer.hpp"

namespace steptime::models {

/// A column-parallel linear layer that reads the hidden state.
struct UpProjection {
  std::string_view role;
  /// The outputs on this rank.
  Count width = 0;
  /// The role of a norm that follows if the family has it, and the elements that it normalises together.
  std::string_view norm;
  Count norm_width = 0;
};

class TransformerParts {
 public:
  /// Keeps references to both.
  TransformerParts(const Transformer& described, GraphBuilder& recorder) : model(described), builder(recorder) {}

  Module module(std::string_view role) const;
  /// A module that the family does not list, registered after all of those.
  Module last_module(std::string name) const { return {std::move(name), {std::ssize(model.modules)}, true}; }

  /// One rank's part of a width that tensor parallelism cuts.
  Count share_of(Count width) const { return divide_up(width, builder.tensor_ranks()); }
  Weights weights(const Module& owner, Count inputs, Count outputs, bool bias);
  /// Widths are this rank's.
  Activation linear(const Activation& input, const Module& owner, Count inputs, Count outputs, bool bias,
                    ParallelMode mode = ParallelMode::none);
  /// Adds the owner's adapter to its output, if it has one. Each of `experts` gets one of its own, of `ranks` times the
  /// rank.
  Activation adapt(const Activation& input, const Activation& output, const Module& owner, Count inputs, Count outputs,
                   Count experts = 1, Count ranks = 1);
  /// Adds linear layers on one input. Unless they are joined or it is gathered for all, each pays its own all-reduce.
  std::vector<Activation> project_up(const Activation& input, const std::vector<UpProjection>& layers, bool bias);
  /// Gates the second half of an activation by its first.
  Activation gated_halves(const Activation& both);
  Activation norm_if_present(const Activation& input, std::string_view role, Count width);
  Activation norm_if_present(const Activation& input, std::string_view role) {
    return norm_if_present(input, role, model.hidden_size);
  }

  const Transformer& model;
  GraphBuilder& builder;
  /// The number of the layer that is being built.
  Count layer = 0;

 private:
  bool joins_projections() const;
  std::vector<Activation> project_up_jointly(const Activation& input, const std::vector<UpProjection>& layers,
                                             bool bias);
};

}  // namespace steptime::models
