// What one rank keeps of the parameters, their gradients and the optimizer's state.
//
// In mixed precision with Adam and a master copy, these are the 2 + 2 + 12 bytes per parameter of the ZeRO paper
// (arXiv 1910.02054), each divided by the shard group from its stage on. Without a master copy they are 4 + 4 + 8.
// A frozen parameter has neither gradient nor state. Under offload, the host keeps weights and gradients in the master
// format. A ModelState counts only the tensors that its Parallelism covers.
#pragma once

#include "models/graph.hpp"
#include "sim/engine/allocations.hpp"
#include "sim/training/parallelism.hpp"
#include "sim/training/training.hpp"

namespace steptime::sim {

struct ModelState {
  ModelState(const models::Graph& graph, const Parallelism& parallel, const Training& training);

  /// The format in which the parameters are stored.
  NumberFormat format;
  NumberFormat gradient_format;
  /// The number of parameters that this rank updates.
  Count owned;
  /// The elements of the largest tensor that trains, before any sharding.
  Count largest_tensor = 0;

  // The next five sizes are on the GPU.
  Bytes parameters;
  /// The weights of DPO's reference model, which are stored and sharded as the parameters are.
  Bytes reference;
  Bytes gradients;
  Bytes optimizer;
  /// The part of `optimizer` that is a copy of the weights.
  Bytes master_copy;
  Bytes on_host;

  Bytes total() const { return parameters + reference + gradients + optimizer; }
};

}  // namespace steptime::sim
