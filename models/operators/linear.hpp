// Operators that multiply by a weight.
//
// An (m x k) by (k x n) matmul is 2mkn FLOPs and moves its three matrices once. Backward is two such matmuls, one for
// the input's gradient and one for the weight's. Forward saves its input. Under autocast each matmul casts its own
// input, and saves that copy and a cast of the weight. In 8 or 4 bits, Transformer Engine saves its scaled copy of the
// input. Autocast does not cover grouped matmuls, so Transformers 5 runs them in the format of their weights.
// Source: PyTorch 2.13, against whose FlopCounterMode and memory tracker the tests check it.
#pragma once

#include "models/operators/tensor_parallel.hpp"

namespace steptime::models {

enum class LinearKind { matmul, convolution, grouped };

struct Weights {
  TensorId matrix = 0;
  std::optional<TensorId> bias;
};

struct Projection {
  Weights weights;
  Count columns = 0;
};

/// Declares a weight of `shape`, and a bias of `biases` elements unless that is zero.
Weights declare_weights(GraphBuilder& builder, const Module& module, const std::vector<Count>& shape, Count biases);

/// Adds a linear layer, or a convolution seen as one if `kind` says so. `shape` is this rank's share.
Activation matmul(GraphBuilder& builder, const Activation& input, const Weights& weights, const MatmulShape& shape,
                  ParallelMode mode = ParallelMode::none, LinearKind kind = LinearKind::matmul);

/// Adds linear layers that read the same input, as one matmul.
std::vector<Activation> joint_matmul(GraphBuilder& builder, const Activation& input,
                                     const std::vector<Projection>& projections, Count rows, Count inner,
                                     ParallelMode mode, LinearKind kind = LinearKind::matmul);

/// Adds the linear layers of `experts` experts, which share the rows of `shape` evenly. MFU counts `useful_rows`.
Activation grouped_matmul(GraphBuilder& builder, const Activation& input, const Weights& weights,
                          const MatmulShape& shape, Count experts, Count useful_rows);

/// Looks up `rows` rows of a table. Backward fills a dense gradient as large as the table.
Activation embedding(GraphBuilder& builder, TensorId table, Count rows);

}  // namespace steptime::models
