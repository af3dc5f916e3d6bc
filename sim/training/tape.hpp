// One micro-batch's forward and backward passes as a list of kernels and of the buffers that they read and write.
//
// It follows autograd: backward visits the operators in reverse, reads what they saved, and sums the gradients of
// anything used twice. A recomputed activation is written again just before backward first needs one in its block, so
// its first copy dies with forward's last use. Nothing here frees memory; lifetimes follow from the reads.
// A captured model's backward is not derived: its recorded calls are listed as they are, with any replay among them.
// Where backward is split, the weight half comes after all of the input half, and so keeps what it reads until then.
// DPO's reference pass lies between forward and backward, as in TRL, and saves nothing.
// Under activation offload, the first n of L layers copy what they saved to the host. The copies are spread over the
// whole pass: the i-th must end by layer (i + 1) L / n, where its buffers are freed, and backward begins to copy them
// back there. Source: PyTorch 2.13's autograd and torch.utils.checkpoint, against whose peaks the tests check it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "models/graph.hpp"
#include "sim/engine/program.hpp"
#include "sim/training/training.hpp"

namespace steptime::sim {

/// One end of a copy of a layer's saved activations over PCIe. A pass awaits its copies in the order that it began
/// them.
struct ActivationCopy {
  enum class Kind { none, to_host, to_gpu, await };

  Kind kind = Kind::none;
  Bytes size;
};

struct Tape {
  struct Buffer {
    Category category;
    Bytes size;
  };

  struct Entry {
    Activity activity;
    int block;
    /// These are an operator's kernels, or a list in `own_kernels`.
    std::span<const models::Kernel> kernels;
    std::vector<int> reads;
    std::vector<int> writes;
    /// The parameters whose gradients are complete after this entry.
    std::vector<models::TensorId> gradients;
    /// The parameters that the entry's kernels read.
    std::span<const models::TensorId> parameters;
    bool is_weight_half = false;
    bool is_reference = false;
    ActivationCopy copy;
    /// These three are those of the operator that the entry runs or differentiates.
    models::Role role = models::Role::other;
    bool is_routed = false;
    bool continues = false;
  };

  std::vector<Buffer> buffers;
  std::vector<Entry> entries;
  /// The kernels that no operator has as they are: sums of gradients, and halves of a split backward.
  std::vector<std::unique_ptr<const std::vector<models::Kernel>>> own_kernels;
  /// What one micro-batch keeps on the host between its passes.
  Bytes offloaded;
  /// The model's outputs, if the training loop holds them through the update.
  Bytes kept_outputs;
  /// What one micro-batch receives from other stages, if that has permanent buffers.
  Bytes receive_buffers;
};

/// Returns each block's kind of recomputation. If only some layers are recomputed, they are spread evenly.
std::vector<Recompute> recompute_by_block(const models::Graph& graph, const Recomputation& recomputation);

/// `kinds[i]` is the recomputation of the graph's block i. Any further entries are ignored. The Tape keeps pointers
/// into the graph's operators.
Tape record_tape(const models::Graph& graph, const Training& training, std::span<const Recompute> kinds,
                 bool splits_backward = false);

}  // namespace steptime::sim
