// What follows the last backward pass: clipping, and the optimizer.
//
// Clipping is one pass over the gradients for their norm and two to scale them; between those, ranks that hold
// different gradients sum their squares. An optimizer with a master copy first widens the gradients to its format, and
// afterwards narrows the weights. In fp16 it also undoes the loss scale. An offloaded optimizer makes
// the same passes through the host's memory while the GPU waits, and then sends the new weights back.
// Each pass takes its bytes over the memory's bandwidth. sim/presets/optimizers gives each optimizer's own passes.
#pragma once

#include "sim/training/chunk_context.hpp"

namespace steptime::sim {

// The subjects of clipping's tasks.
inline constexpr std::string_view norm_subject = "gradient norm";
inline constexpr std::string_view clipping_subject = "clipping";

/// `owned` is the count of parameters that this rank updates, in `tensors` tensors.
void write_update(const StageContext& stage, const ModelState& formats, Count owned, int tensors);

/// Writes Muon's Newton-Schulz iterations for the matrices of a graph's layers. Each iteration on an m x n matrix, with
/// m <= n, is 4 m^2 n + 2 m^3 FLOPs in 16 bits. The ranks of a shard group divide the matrices among themselves.
void write_orthogonalization(const StageContext& stage, const models::Graph& graph);

}  // namespace steptime::sim
