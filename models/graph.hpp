// A model's forward pass on one micro-batch, as autograd would record it: operators, what they read, write and save
// for backward, and the work of their kernels. Where the workload splits the model, it is one rank's share. It says
// nothing of any GPU or cluster.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "models/kernels/kernel.hpp"

namespace steptime::models {

using TensorId = int;
using ActivationId = int;

/// A parameter.
struct Tensor {
  std::string name;
  std::vector<Count> shape;
  /// Sorting by this gives the order of named_parameters(), which differs from the order of use.
  std::array<Count, 3> registration{};

  bool is_frozen = false;
  bool is_embedding = false;
  /// For each element, where it keeps a format of its own whatever the framework does.
  std::optional<double> fixed_bytes;
  /// An fp32 tensor among 16-bit ones has two: it is stored, reduced and updated as twice as many of their elements.
  int slots_per_element = 1;

  Count elements() const;
  Count slots() const { return elements() * slots_per_element; }
  /// Of `count` elements, which may include padding.
  Bytes size_in(NumberFormat format, Count count) const {
    return fixed_bytes ? Bytes(count).scaled(*fixed_bytes) : size_of(format) * count;
  }
};

struct Activation {
  ActivationId id = 0;
  Count elements = 0;
  NumberFormat format = NumberFormat::fp32;
  Bytes size;
  bool needs_gradient = true;
  bool is_logits = false;
  /// It is autocast's copy of a weight, so its gradient is a weight gradient.
  bool is_weight_copy = false;
  /// Something besides autograd holds it until forward returns: autocast's cache, or the model's output.
  bool outlives_forward_use = false;
};

/// What recomputation needs to know of an operator.
enum class Role { other, linear, flash_attention, attention_scores };

struct Operator {
  std::vector<ActivationId> inputs;
  std::vector<ActivationId> outputs;
  std::vector<ActivationId> saved;
  /// In the order that backward finishes their gradients.
  std::vector<TensorId> parameters;
  std::vector<Kernel> forward;
  std::vector<Kernel> backward;
  Role role = Role::other;
  /// False if nothing that trains lies at or below it.
  bool has_backward = true;
};

struct Block {
  std::string name;
  /// One of the repeated layers, which frameworks wrap and recompute; the embedding and the head are not.
  bool is_layer = false;
  std::vector<Operator> operators;
};

struct Graph {
  std::vector<Tensor> tensors;
  std::vector<Activation> activations;
  std::vector<Block> blocks;
  /// State that is not trained, such as running statistics.
  Bytes float_buffers;
  Bytes integer_buffers;
  /// The times were given by the user, and so already hold whatever copies the framework makes.
  bool has_stated_times = false;

  Count parameters() const;
  Count trainable_parameters() const;
  std::vector<Tensor> registered_tensors() const;
};

}  // namespace steptime::models
