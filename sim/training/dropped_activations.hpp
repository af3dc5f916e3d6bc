// Which of a block's activations leave the GPU after forward, under recomputation or offload, and when they return.
#pragma once

#include <span>
#include <vector>

#include "models/graph.hpp"
#include "sim/training/training.hpp"

namespace steptime::sim {

/// Returns, for each operator, whether its outputs are dropped after forward.
std::vector<bool> recomputed_operators(const models::Block& block, Recompute kind);

/// Returns the operators that a checkpoint runs again in a block whose backward was recorded. Unless it replays all,
/// it stops once it has made all that backward reads.
std::vector<const models::Operator*> replayed_in_order(const models::Block& block, Recompute kind, bool replays_all);

/// Consecutive operators of a block, which run again just before backward reaches the operator `due`.
struct Replay {
  int first;
  int last;
  int due;
};

/// Megatron checkpoints some submodules, and runs each again when backward reaches it. Of the others it drops the
/// outputs, and makes them again for their first reader. Source: Megatron-Core 0.21.0, tensor_parallel/random.py.
std::vector<Replay> submodule_replays(const models::Block& block, const std::vector<models::Submodule>& chosen);

/// A layer whose saved activations are on the host from the end of the block `due` until backward returns to that
/// block.
struct OffloadedLayer {
  int block;
  int due;
  std::vector<models::ActivationId> saved;
  Bytes size;
};

/// Returns the activations that a block keeps for backward. Under full recomputation, those are its inputs.
std::vector<models::ActivationId> kept_activations(const models::Graph& graph, const models::Block& block,
                                                   Recompute kind);

/// The last layer is never offloaded, since backward needs it at once.
std::vector<OffloadedLayer> offloaded_layers(const models::Graph& graph, double share,
                                             std::span<const Recompute> kinds);

}  // namespace steptime::sim
