// Every configuration that a search's terms allow.
//
// Tensor groups stay inside one fabric, and split the sequence too. A context group leaves each rank 2,048 tokens of a
// sequence, or 512 if there are more GPUs than samples. A pipeline has up to 16 stages, or any count that divides the
// layers. A shard group fills whole nodes, or divides one. A layout recomputes or offloads more only while it is short
// of memory.
//
// Kernels, the loss, overlaps and dispatch are tuned and not enumerated: each of a framework's `tunings` is kept where
// it makes one micro-batch's passes quicker.
#pragma once

#include <memory>

#include "core/parallel.hpp"
#include "planning/search/step_estimate.hpp"

namespace steptime::planning {

struct Configuration {
  /// Each number stands for one choice, such as the tensor degree. The estimates of configurations that share most
  /// choices are likely to be off in the same way.
  using Choices = std::array<int, 14>;

  /// Returns the assignments that turn SearchTerms::settings into this configuration.
  std::vector<std::string> changes() const;

  StepEstimate estimate;
  Choices choices{};
  std::shared_ptr<const std::vector<std::string>> pass_changes;
  const Approach* approach = nullptr;
  const PipelineChoice* pipeline = nullptr;
  /// The ranks of the shard group, or zero without sharding.
  int shard_ranks = 0;
  bool offloads = false;
  bool expands_segments = false;
};

/// Its configurations point into the terms, and into `pipelines`.
struct SearchSpace {
  std::vector<Configuration> open;
  /// The lower bounds on step time, in seconds, of the configurations that look too slow to keep in `open`.
  std::vector<float> set_aside;
  /// The number of configurations that are left out because they cannot fit in memory.
  Count too_large = 0;
  /// The min memory that any of the too large configurations needs.
  std::optional<Bytes> min_memory;
  /// The number of choices that are left out because they cannot be run, and why the first of them cannot.
  Count refused = 0;
  std::string first_refusal;
  std::shared_ptr<const PipelineChoices> pipelines;
};

/// Returns the memory that the roomiest GPU has for tensors and NCCL's buffers.
Bytes room_of(const topologies::Cluster& cluster);
/// Returns the factor by which a configuration's promise falls if it is expected to need this share of the room.
inline double doubt_of_fitting(double share) { return 1 + 2 * std::max(0.0, share - 0.98); }

/// With `keeps_all`, no configuration is left out for its memory or set aside.
SearchSpace map_space(const SearchTerms& terms, bool keeps_all, const Workers& workers);

inline void keep_min(std::optional<Bytes>& min, std::optional<Bytes> other) {
  if (other && (!min || *other < *min)) min = other;
}

}  // namespace steptime::planning
