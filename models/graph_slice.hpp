// The part of a model that one pipeline stage runs.
#pragma once

#include "models/graph.hpp"

namespace steptime::models {

struct GraphSlice {
  /// With only the tensors and activations that its blocks use.
  Graph graph;
  /// What it reads of earlier blocks' results.
  Bytes received;
  /// The trainable elements of the tensors that an earlier slice has too.
  Count tied_elements = 0;
  /// False if nothing in an earlier slice trains.
  bool returns_gradients = true;
};

/// Cuts a graph into slices of these many blocks. The first keeps the graph's buffers.
std::vector<GraphSlice> slice_graph(Graph graph, const std::vector<int>& block_counts);

}  // namespace steptime::models
