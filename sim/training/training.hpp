#pragma once

#include <optional>
#include <string>

#include "models/graph.hpp"
#include "models/workload.hpp"
#include "sim/engine/allocations.hpp"

namespace steptime::sim {

struct Optimizer {
  std::string name;
  /// The number of values that are kept per parameter, such as Adam's two moments.
  int states = 0;
  /// The size of each such value, if it is not that of the master format.
  std::optional<Bytes> state_size;
  /// The size of each such value for an embedding table, if that differs.
  std::optional<Bytes> embedding_state_size;
  /// How often an update reads or writes something the size of the parameters.
  double passes = 0;
  /// The number of parameter-sized buffers that live during the update.
  int temporaries = 0;
  /// The number of buffers of one tensor's size that live during an update that loops over the tensors.
  int tensor_temporaries = 0;
  /// The iterations that orthogonalize the update of each of the layers' matrices.
  int newton_schulz_steps = 0;

  bool updates() const { return passes > 0; }
};

enum class Recompute { none, attention, per_op, full, submodules };
/// The kinds that have a name. A scenario gives the last kind as a list.
inline constexpr auto recomputes = vocabulary<Recompute>("recompute", "none", "attention", "per-op", "full");

struct Recomputation {
  Recompute kind = Recompute::none;
  /// The fraction of the layers that are recomputed.
  double fraction = 1;
  /// Whether the whole layer is replayed, as by a reentrant checkpoint. If false, the replay stops at the last
  /// activation that backward reads.
  bool replays_whole_layers = false;
  std::vector<models::Submodule> submodules;
  /// Whether each recomputed layer's input, and its gradient, live until backward ends.
  bool retains_inputs = false;

  /// Returns the kind's name, or the submodules' names with `separator` between them.
  std::string text(std::string_view separator) const {
    if (kind != Recompute::submodules) return std::string(recomputes.name(kind));
    std::string names;
    for (const models::Submodule each : submodules)
      names.append(names.empty() ? "" : separator).append(models::submodules.name(each));
    return names;
  }
};

struct Training {
  models::Workload workload;
  Count accumulation = 1;
  /// Whether throughput counts tokens. It is false for models that do not read sequences.
  bool counts_tokens = true;
  NumberFormat master = NumberFormat::fp32;
  NumberFormat reduce = NumberFormat::fp32;
  Optimizer optimizer;
  Recomputation recomputation;
  /// The share of each chunk's layers whose saved activations go to the host.
  double offloaded_layers = 0;
  bool clip_gradients = false;
  AllocatorKind allocator = AllocatorKind::standard;
  /// The model's outputs live until the next forward pass returns.
  bool keeps_outputs = false;
  /// A pipeline stage has permanent receive buffers for every micro-batch, and holds its outputs until their backward.
  bool keeps_stage_tensors = false;
  /// Transformer Engine's scaled copies of the weights take the place of the 16-bit ones.
  bool gathers_scaled_weights = false;
  /// DPO's reference model runs forward on each micro-batch, without gradients.
  bool runs_reference = false;

  /// Under LoRA the reference is the model itself, with its adapters disabled.
  bool has_reference_copy() const { return runs_reference && !workload.fine_tuning.lora; }
};

}  // namespace steptime::sim
