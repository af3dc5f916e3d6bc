#pragma once

#include <optional>
#include <string>

#include "models/workload.hpp"

namespace steptime::sim {

struct Optimizer {
  std::string name;
  /// Values kept for each parameter, such as Adam's two moments.
  int states = 0;
  /// Their size, where it is not that of the master format.
  std::optional<Bytes> state_size;
  /// Their size for an embedding table, where that differs.
  std::optional<Bytes> embedding_state_size;
  /// How often an update reads or writes something the size of the parameters.
  double passes = 0;
  /// Parameter-sized buffers that live during the update.
  int temporaries = 0;

  bool updates() const { return passes > 0; }
};

enum class Recompute { none, attention, per_op, full };
inline constexpr auto recomputes = vocabulary<Recompute>("recompute", "none", "attention", "per-op", "full");

struct Recomputation {
  Recompute kind = Recompute::none;
  /// Of the layers.
  double fraction = 1;
  /// As a reentrant checkpoint does. Otherwise the replay stops at the last activation that backward reads.
  bool replays_whole_layers = false;
};

struct Training {
  models::Workload workload;
  Count accumulation = 1;
  /// False for models that do not read sequences.
  bool counts_tokens = true;
  NumberFormat master = NumberFormat::fp32;
  NumberFormat reduce = NumberFormat::fp32;
  Optimizer optimizer;
  Recomputation recomputation;
  bool clip_gradients = false;
};

}  // namespace steptime::sim
