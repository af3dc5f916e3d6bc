// What the builders of a transformer's layers and of its two ends share.
#pragma once

#include "models/operators/linear.hpp"
#include "models/transformer.hpp"

namespace steptime {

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
                    Cut cut = Cut::none);
  /// Adds the owner's adapter to its output, if it has one. Each of `experts` gets one of its own, of `ranks` times the
  /// rank.
  Activation adapt(const Activation& input, const Activation& output, const Module& owner, Count inputs, Count outputs,
                   Count experts = 1, Count ranks = 1);
  Activation norm_if_present(const Activation& input, std::string_view role, Count width);
  Activation norm_if_present(const Activation& input, std::string_view role) {
    return norm_if_present(input, role, model.hidden_size);
  }

  const Transformer& model;
  GraphBuilder& builder;
  /// The one that is being built.
  Count layer = 0;
};

/// Adds attention and the feed-forward network to the open block.
Activation transformer_layer(TransformerParts& parts, const Activation& input);

}  // namespace steptime
