// What the builders of a transformer's layers, embedding and head share.
#pragma once

#include "models/operators/linear.hpp"
#include "models/transformer.hpp"

namespace steptime::models {

/// A column-parallel linear layer that reads the hidden state.
struct UpProjection {
  std::string_view role;
  /// The number of output features on this rank.
  Count width = 0;
  /// The role of the norm that follows, if the family has one. It normalises `norm_width` elements together.
  std::string_view norm;
  Count norm_width = 0;
};

class TransformerParts {
 public:
  /// Keeps references to both arguments.
  TransformerParts(const Transformer& described, GraphBuilder& recorder) : model(described), builder(recorder) {}

  Module module(std::string_view role) const;
  /// Returns a module that the family does not list, which is registered after all the listed ones.
  Module last_module(std::string name) const { return {std::move(name), {std::ssize(model.modules)}, true}; }

  /// Returns one rank's part of a width that tensor parallelism splits.
  Count share_of(Count width) const { return divide_up(width, builder.tensor_ranks()); }
  Weights weights(const Module& owner, Count inputs, Count outputs, bool bias);
  /// Adds a linear layer. `inputs` and `outputs` are the widths on this rank.
  Activation linear(const Activation& input, const Module& owner, Count inputs, Count outputs, bool bias,
                    ParallelMode mode = ParallelMode::none);
  /// Adds the result of the owner's LoRA adapter, if it has one, to `output`. Each of `experts` experts gets its own
  /// adapter, whose rank is `ranks` times the LoRA rank.
  Activation adapt(const Activation& input, const Activation& output, const Module& owner, Count inputs, Count outputs,
                   Count experts = 1, Count ranks = 1);
  /// Adds column-parallel layers that read one input. Each pays for its own all-reduce, unless the layers are joined
  /// into one matmul or the input is gathered once for all of them.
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
  /// This is added to the first number of each module's registration.
  Count registration_offset = 0;

 private:
  bool joins_projections() const;
  std::vector<Activation> project_up_jointly(const Activation& input, const std::vector<UpProjection>& layers,
                                             bool bias);
};

}  // namespace steptime::models
