// The contents of a graph file, once they are read and checked.
#pragma once

#include <map>

#include "models/captured/captured_model.hpp"

namespace steptime::models {

/// A size that depends on the micro-batch and the length.
struct Polynomial {
  struct Term {
    double factor = 0;
    int batch_power = 0;
    int length_power = 0;
  };

  std::vector<Term> terms;

  Count at(const Workload& workload) const;
};

struct CapturedKernel {
  enum class Kind { pointwise, strided, norm, norm_backward, matmul, convolution, attention, host_wait };
  enum class Extent { rows, inner, columns };

  Kind kind = Kind::pointwise;
  bool is_fp32 = false;
  bool is_causal = false;
  bool is_backward = false;
  int launches = 1;
  /// The sliding window of attention, in tokens, or zero for none.
  Count window = 0;
  /// The count of experts in a grouped matmul, or zero. They share out the extent that is `divided`.
  Count experts = 0;
  Extent divided = Extent::rows;
  /// The kernel's traffic and extents, under their names in the file.
  std::map<std::string_view, Polynomial> sizes;
  /// What a kernel of backward allocates for itself. That of attention follows from its shape.
  Polynomial workspace;
};

/// Buffers and parameters have numbers within the call's Body. The buffers that the Body allocates come first.
struct CapturedCall {
  std::vector<int> kernels;
  std::vector<int> reads;
  std::vector<Polynomial> allocates;
  std::vector<int> holds;
  std::vector<int> parameters;
  std::vector<int> gradients;
  bool recomputes = false;
};

/// The calls that equal blocks share.
struct CapturedBody {
  std::vector<CapturedCall> forward;
  std::vector<CapturedCall> backward;
  /// The buffers that end as parameters' gradients.
  std::vector<int> gradient_buffers;
  int own_buffers = 0;
};

struct CapturedBlock {
  std::string name;
  bool is_repeated = false;
  int body = 0;
  /// What the Body's numbers stand for: the model's tensors, and the buffers that other blocks allocate.
  std::vector<TensorId> parameters;
  std::vector<ActivationId> borrows;
};

struct Recording {
  CapturedRange range;
  std::vector<CapturedKernel> kernels;
  std::vector<CapturedBody> bodies;
  std::vector<CapturedBlock> blocks;
  std::vector<ActivationId> outputs;
};

struct GraphFile {
  std::string name;
  std::vector<std::string> not_modelled;
  std::vector<Tensor> tensors;
  Bytes float_buffers;
  Bytes integer_buffers;
  bool has_lengths = false;
  std::vector<Recording> recordings;
};

}  // namespace steptime::models
