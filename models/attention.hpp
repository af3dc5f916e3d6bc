// Scaled dot-product attention.
//
// With b samples, h heads of width d and p visible query-key pairs a sample, forward is 4bhdp FLOPs. For s tokens,
// p is s^2, or s^2/2 if causal, or sw - w^2/2 with a window of w.
//
// Flash attention skips masked pairs, saves no scores and computes them again in backward, which is 2.5 times forward
// (Dao 2023, arXiv 2307.08691). Eager attention computes and stores all s^2 scores.
//
// Context parallelism is ring attention (Liu, Zaharia and Abbeel, arXiv 2310.01889): each of c ranks has 1/c of the
// queries, and passes keys and values on while it works on those at hand. Causal work is taken to be evenly shared.
#pragma once

#include "models/graph_builder.hpp"

namespace steptime {

struct AttentionShape {
  Count heads = 1;
  Count key_value_heads = 1;
  Count head_size = 1;
  bool causal = true;
  /// The tokens that each one sees; zero for all.
  Count window = 0;
  bool dropout = false;
  /// Eager softmax runs in fp32, even without autocast.
  bool fp32_softmax = false;
};

/// `projections` are the queries, keys and values, or one activation that holds all three.
Activation attention(GraphBuilder& builder, const std::vector<Activation>& projections, const AttentionShape& shape);

}  // namespace steptime
