// A model, cut for a pipeline. The first chunk has the embedding besides its layers, and the last has the head.
#pragma once

#include "models/graph_slice.hpp"
#include "sim/training/model_state.hpp"
#include "sim/training/tape.hpp"

namespace steptime {

/// Consecutive blocks, which a framework wraps as if they were a whole model.
struct Chunk {
  GraphSlice slice;
  Tape tape;
  ModelState state;
};

/// In the model's order. Without a pipeline there is one.
std::vector<Chunk> cut_into_chunks(Graph graph, const Policy& policy, const Training& training);

}  // namespace steptime
