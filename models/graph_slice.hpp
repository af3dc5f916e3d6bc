// The part of a model that one pipeline stage runs.
#pragma once

#include "models/graph.hpp"

namespace steptime::models {

struct GraphSlice {
  /// The slice's blocks, with only the tensors and activations that they use.
  Graph graph;
  /// The size of the activations that the slice reads from earlier slices.
  Bytes received;
  /// The trainable elements of the tensors that an earlier slice has too.
  Count tied_elements = 0;
  /// Whether backward sends gradients to the previous slice. It is false if nothing in an earlier slice trains.
  bool returns_gradients = true;
};

/// Splits a graph into slices with `block_counts` blocks each. The first slice keeps the graph's buffers.
std::vector<GraphSlice> slice_graph(Graph graph, const std::vector<int>& block_counts);

}  // namespace steptime::models
