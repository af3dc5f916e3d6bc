// Which tensors travel together.
#pragma once

#include <string>
#include <vector>

#include "models/graph.hpp"
#include "sim/training/parallelism.hpp"
#include "sim/training/passes.hpp"

namespace steptime::sim {

/// A gather unit, or a gradient bucket.
struct Bucket {
  std::string name;
  std::vector<models::TensorId> tensors;
  /// Of its gradients, with padding, so it divides by the shard group.
  Count elements = 0;
  // Only a unit has these: it is needed from the one block to the other.
  int first_block = 0;
  int last_block = 0;
  bool is_layer = false;
};

Count padded_elements(const models::Graph& graph, const std::vector<models::TensorId>& tensors,
                      const Parallelism& parallel);

/// With padding. A tensor that has no format of its own is in `format`.
Bytes padded_size(const models::Graph& graph, const std::vector<models::TensorId>& tensors, const Parallelism& parallel,
                  NumberFormat format);
std::vector<models::TensorId> trainable_among(const models::Graph& graph, std::vector<models::TensorId> tensors);

/// The units or the buckets, whichever the Parallelism has. A collective of one has the bucket's name as its subject.
std::vector<Bucket> make_buckets(const models::Graph& graph, const Passes& passes, const Parallelism& parallel,
                                 NumberFormat gradients);
/// In the order that forward enters them.
std::vector<Bucket> gather_units(const models::Graph& graph, const Parallelism& parallel);

/// Whole tensors, in the order that backward finishes them.
std::vector<Bucket> gradient_buckets(const models::Graph& graph, const Passes& passes, const Parallelism& parallel,
                                     NumberFormat format);

}  // namespace steptime::sim
