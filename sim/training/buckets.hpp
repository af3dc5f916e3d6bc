// Which tensors travel together.
#pragma once

#include <string>
#include <vector>

#include "models/graph.hpp"
#include "sim/training/parallelism.hpp"
#include "sim/training/passes.hpp"

namespace steptime::sim {

/// An FSDP unit, or a gradient bucket.
struct Bucket {
  std::string name;
  std::vector<models::TensorId> tensors;
  /// The number of gradient elements, padded so that it divides by the size of the shard group.
  Count elements = 0;
  // Only an FSDP unit sets these. Its parameters are needed from `first_block` to `last_block`.
  int first_block = 0;
  int last_block = 0;
  bool is_layer = false;
};

Count padded_elements(const models::Graph& graph, const std::vector<models::TensorId>& tensors,
                      const Parallelism& parallel);

/// Returns the tensors' size with padding. A tensor that has no format of its own is in `format`.
Bytes padded_size(const models::Graph& graph, const std::vector<models::TensorId>& tensors, const Parallelism& parallel,
                  NumberFormat format);
std::vector<models::TensorId> trainable_among(const models::Graph& graph, std::vector<models::TensorId> tensors);

/// Returns the FSDP units or the gradient buckets, whichever the Parallelism uses. A bucket's name is the subject of
/// its collectives.
std::vector<Bucket> make_buckets(const models::Graph& graph, const Passes& passes, const Parallelism& parallel,
                                 NumberFormat gradients);
/// Returns the FSDP units, in the order that forward enters them.
std::vector<Bucket> gather_units(const models::Graph& graph, const Parallelism& parallel);

/// Packs whole tensors into buckets, in the order that backward finishes their gradients.
std::vector<Bucket> gradient_buckets(const models::Graph& graph, const Passes& passes, const Parallelism& parallel,
                                     NumberFormat format);

}  // namespace steptime::sim
