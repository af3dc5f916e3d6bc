// Which tensors travel together.
#pragma once

#include <string>
#include <vector>

#include "models/graph.hpp"
#include "sim/training/passes.hpp"
#include "sim/training/policy.hpp"

namespace steptime {

/// A gather unit, or a gradient bucket.
struct Bundle {
  std::string name;
  std::vector<TensorId> tensors;
  /// Of its gradients, with padding, so it divides by the shard group.
  Count elements = 0;
  // Only a unit has these: it is needed from the one block to the other.
  int first_block = 0;
  int last_block = 0;
  bool is_layer = false;
};

Count padded_elements(const Graph& graph, const std::vector<TensorId>& tensors, const Policy& policy);

/// With padding. A tensor that has no format of its own is in `format`.
Bytes padded_size(const Graph& graph, const std::vector<TensorId>& tensors, const Policy& policy, NumberFormat format);
std::vector<TensorId> trainable_among(const Graph& graph, std::vector<TensorId> tensors);

/// The units or the buckets, whichever the Policy has. A collective of one has the bundle's name as its subject.
std::vector<Bundle> make_bundles(const Graph& graph, const Passes& passes, const Policy& policy,
                                 NumberFormat gradients);
/// In the order that forward enters them.
std::vector<Bundle> gather_units(const Graph& graph, const Policy& policy);

/// Whole tensors, in the order that backward finishes them.
std::vector<Bundle> gradient_buckets(const Graph& graph, const Passes& passes, const Policy& policy,
                                     NumberFormat format);

}  // namespace steptime
