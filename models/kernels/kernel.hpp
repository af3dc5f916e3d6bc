// The kernels that operators launch, by kind and shape. They say nothing of any GPU.
//
//   (m x k) by (k x n)   2mkn FLOPs
//   attention            4bhdp FLOPs forward, with b samples, h heads, p visible query-key pairs per sample, and d the
//                        mean width of a key and a value. For s tokens, p is s^2, or s^2/2 if causal, or sw - w^2/2
//                        with a window of w
//
// Flash attention skips masked pairs, and computes the scores again in backward, which is 2.5 times forward (Dao 2023,
// arXiv 2307.08691).
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/number_format.hpp"
#include "core/operation.hpp"
#include "models/mesh.hpp"

namespace steptime::models {

/// Tensor cores load rows of 16 bytes.
inline constexpr Count aligned_elements = 8;

/// A (rows x inner) matrix times an (inner x columns) one.
struct MatmulShape {
  Count rows = 0;
  Count inner = 0;
  Count columns = 0;

  double flops() const { return 2 * real(rows) * real(inner) * real(columns); }
  auto operator<=>(const MatmulShape&) const = default;
};

std::string to_text(const MatmulShape& shape);

struct Matmul {
  /// What the matmul computes, which also fixes which of its operands are transposed.
  enum class Output { forward, input_gradient, weight_gradient };

  MatmulShape shape;
  NumberFormat format = NumberFormat::fp32;
  /// The bytes that the matmul reads and writes.
  Bytes traffic;
  Output output = Output::forward;
  /// The number of independent matmuls of this shape, as in torch.bmm.
  Count batches = 1;
  /// The FLOPs that MFU leaves out: attention scores that a mask discards, and experts' rows beyond an even share.
  double masked_flops = 0;
  /// The matmul is split into `total_pieces` equal kernels, of which this object stands for `pieces`.
  int pieces = 1;
  int total_pieces = 1;
  /// If each of the `batches` is an expert, this is the size of all their weights.
  Bytes expert_weights;
  /// Each of the `batches` is an operator of its own, with its own kernel.
  bool is_sequential = false;
};

/// A convolution, with the work of the matmul that its unfolded input would make.
struct Convolution {
  Matmul unfolded;
};

enum class Attention { flash_1, flash_2, flash_3, cudnn, eager };
inline constexpr auto attentions =
    vocabulary<Attention>("attention", "flash-1", "flash-2", "flash-3", "cudnn", "eager");

struct AttentionShape {
  Count heads = 1;
  Count key_value_heads = 1;
  /// The width of a head's queries and keys, and of its values unless `own_value_size` gives another.
  Count head_size = 1;
  std::optional<Count> own_value_size;
  bool causal = true;
  /// The sliding window in tokens, or zero for none.
  Count window = 0;
  /// The window does not slide: the sequence is cut into chunks of that size, and a token sees only its own.
  bool is_chunked = false;
  bool dropout = false;
  /// Eager softmax runs in fp32, even without autocast.
  bool fp32_softmax = false;
  /// Eager attention passes its scores through a tanh.
  bool caps_scores = false;

  Count value_size() const { return own_value_size.value_or(head_size); }
  /// The query-key pairs of one head and one sample that the mask lets through.
  double visible_pairs(Count sequence_length) const;

  bool operator==(const AttentionShape&) const = default;
};

/// Fused attention over one rank's queries and one rank's keys, where `context_ranks` share each sequence evenly.
struct FlashAttention {
  Attention implementation = Attention::flash_2;
  NumberFormat format = NumberFormat::bf16;
  AttentionShape shape;
  Count samples = 1;
  Count sequence_length = 1;
  int context_ranks = 1;
  /// The bytes that the kernel reads and writes.
  Bytes traffic;
  bool is_backward = false;
  /// The queries of one sample, if they are not as many as its `sequence_length` keys, as in cross-attention.
  std::optional<Count> own_queries;

  /// Returns the max number of keys that one query attends to in this kernel.
  Count keys() const;
  /// Backward sums the queries' gradient in fp32, and makes the keys' and values' for every head before it sums groups.
  Bytes workspace() const;
};

/// One kernel that is bound by memory bandwidth, or several in a row.
struct Elementwise {
  /// PyTorch vectorises a pointwise kernel only if its operands are contiguous, unbroadcast and of one format, and the
  /// others are `strided`. Norms reduce over rows, and PyTorch's own backward reduces over the columns too.
  enum class Kind { pointwise, strided, norm, pytorch_norm_backward };

  /// The bytes that all the launches together read and write.
  Bytes traffic;
  int launches = 1;
  Kind kind = Kind::pointwise;
};

/// Work whose time the user gave.
struct StatedKernel {
  Duration time;
};

/// The host waits for the kernel before, since it needs the result to size what follows.
struct HostWait {};

/// A collective of tensor, context or expert parallelism, which an operator issues among its kernels.
struct CollectiveCall {
  Axes axes = Axis::tensor;
  Operation operation = Operation::all_reduce;
  /// The size of the whole buffer, as nccl-tests counts it.
  Bytes size;
  /// The next kernel or collective runs beside this collective, and only the one after that waits.
  bool beside_next = false;
  /// The collective dispatches or combines experts' tokens, so a paired micro-batch may compute beside it.
  bool is_exchange = false;
};

using Kernel = std::variant<Elementwise, Matmul, Convolution, FlashAttention, StatedKernel, CollectiveCall, HostWait>;

/// What a kernel asks of the GPU. It is all zero for a stated kernel, a collective and a wait.
struct KernelWork {
  double flops = 0;
  /// The FLOPs that MFU counts, which leave out masked scores and those that flash attention computes again.
  double useful_flops = 0;
  /// The FLOPs of the scores that a causal mask hides, which torchtitan counts as useful.
  double hidden_flops = 0;
  NumberFormat format = NumberFormat::fp32;
  Bytes traffic;
  int launches = 0;
};

KernelWork work_of(const Kernel& kernel);

/// An operator's backward kernels, divided between the input's gradient and the weights'.
struct BackwardHalves {
  std::vector<Kernel> input;
  std::vector<Kernel> weight;
};

/// Only the matmuls for weight gradients go in the weight half. A stated time is split evenly.
BackwardHalves split_backward(const std::vector<Kernel>& kernels);

}  // namespace steptime::models
