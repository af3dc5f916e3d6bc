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

/// A parameter tensor of the model.
struct Tensor {
  std::string name;
  std::vector<Count> shape;
  /// Sorting by this gives the order of named_parameters(), which differs from the order of use.
  std::array<Count, 3> registration{};

  bool is_frozen = false;
  bool is_embedding = false;
  bool is_in_layer = false;
  /// The tensor holds experts that the Mesh separates, so that it has data-parallel groups of its own.
  bool is_separate_expert = false;
  /// The bytes per element, if the tensor keeps a format of its own whatever the framework does.
  std::optional<double> fixed_bytes;
  /// An fp32 tensor among 16-bit ones has 2 slots: it is stored, reduced and updated as twice as many 16-bit elements.
  int slots_per_element = 1;

  Count elements() const;
  Count slots() const { return elements() * slots_per_element; }
  /// Returns the size of `count` elements of this tensor. The count may include padding.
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
  /// The activation is autocast's copy of a weight, so its gradient is a weight gradient.
  bool is_weight_copy = false;
  /// A recorded backward pass computes a weight's gradient into this buffer.
  bool is_weight_gradient = false;
  /// Something besides autograd holds the activation until forward returns: autocast's cache, or the model's output.
  bool outlives_forward_use = false;
  /// The model returns the activation.
  bool is_output = false;
  // The activation comes from an earlier slice of a pipeline, or goes to a later one.
  bool is_received = false;
  bool is_sent = false;
};

/// What recomputation and the host's costs need to know of an operator.
enum class Role { other, linear, flash_attention, attention_scores, exchange, router };

/// The parts of a layer that Megatron can recompute alone, under its names for them.
enum class Submodule { core_attn, mla_up_proj, layernorm, mlp, moe, moe_act };
inline constexpr auto submodules =
    vocabulary<Submodule>("module", "core_attn", "mla_up_proj", "layernorm", "mlp", "moe", "moe_act");

struct Operator {
  std::vector<ActivationId> inputs;
  std::vector<ActivationId> outputs;
  std::vector<ActivationId> saved;
  /// What the operator does not read, but its caller holds until it has run.
  std::vector<ActivationId> held;
  /// The operator's parameters, in the order that backward finishes their gradients.
  std::vector<TensorId> parameters;
  std::vector<Kernel> forward;
  std::vector<Kernel> backward;
  Role role = Role::other;
  /// The submodules that the operator is in, from the outermost.
  std::vector<Submodule> scopes;
  /// This is false if neither the operator nor anything that feeds it has a parameter that trains.
  bool has_backward = true;
  /// The operator's shapes depend on where tokens were routed, so no CUDA graph can hold it.
  bool is_routed = false;
  /// The operator belongs to a LoRA adapter, and does not run while adapters are disabled.
  bool is_adapter = false;
  /// Backward hands its gradient, as it is, to each input of the same size. An operator without kernels does so too.
  bool passes_gradient = false;
  /// Backward writes each input's gradient over that input.
  bool overwrites_inputs = false;
  /// The memory that backward's kernels allocate for themselves.
  Bytes backward_workspace;
  /// To the host, the operator is part of the one before, and adds only its launches.
  bool continues = false;
};

/// One call of a backward pass that was recorded, and not derived from the forward operators.
struct BackwardCall {
  std::vector<ActivationId> reads;
  std::vector<ActivationId> writes;
  std::vector<TensorId> parameters;
  /// The parameters whose gradients are complete after the call.
  std::vector<TensorId> gradients;
  std::vector<Kernel> kernels;
  Bytes workspace;
  /// The call belongs to a forward pass that the model's own checkpoint runs again.
  bool is_replay = false;
  /// This means what it does in an Operator.
  bool continues = false;
};

struct Block {
  std::string name;
  /// The block is one of the repeated layers, which frameworks wrap and recompute. The embedding and the head are not.
  bool is_layer = false;
  std::vector<Operator> operators;
  /// The block is part of a vision tower, or predicts a further token. A pipeline keeps it with the embedding or the
  /// head, and does not count it among the layers that it divides.
  bool is_extra = false;
  /// If the block has these calls, they are its backward pass, and its operators have no backward kernels.
  std::vector<BackwardCall> recorded_backward;

  bool is_main_layer() const { return is_layer && !is_extra; }
};

struct Graph {
  std::vector<Tensor> tensors;
  std::vector<Activation> activations;
  std::vector<Block> blocks;
  /// State that is not trained, such as running statistics.
  Bytes float_buffers;
  Bytes integer_buffers;
  /// The mask that all layers of eager attention add to their scores.
  Bytes attention_mask;
  /// The times were given by the user, and so already hold whatever copies the framework makes.
  bool has_stated_times = false;

  Count parameters() const;
  Count trainable_parameters() const;
  std::vector<Tensor> registered_tensors() const;
};

}  // namespace steptime::models
