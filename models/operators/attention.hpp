// Scaled dot-product attention.
//
// Flash attention is one kernel, which saves no scores. Eager attention computes and stores all s^2 of them.
//
// Context parallelism is ring attention (Liu, Zaharia and Abbeel, arXiv 2310.01889): each of c ranks has 1/c of the
// queries, and passes keys and values on while it works on those at hand. Causal work is taken to be evenly shared.
// Under Ulysses (Jacobs and others, arXiv 2309.14509), all-to-alls give each rank whole sequences for 1/c of the heads.
#pragma once

#include "models/graph_builder.hpp"

namespace steptime::models {

/// `projections` are the queries, keys and values, or one activation that holds all three.
Activation attention(GraphBuilder& builder, std::vector<Activation> projections, const AttentionShape& shape);

}  // namespace steptime::models
