// How a framework distributes a step. Frameworks are presets of this type, and one builder follows them all.
#pragma once

#include <optional>
#include <string>

#include "core/spelling.hpp"
#include "core/units.hpp"

namespace steptime {

enum class Strategy { ddp, zero1, zero2, zero3, fsdp };
inline constexpr auto strategies = vocabulary<Strategy>("strategy", "ddp", "zero1", "zero2", "zero3", "fsdp");

/// What is split over the shard group. Each includes those before it (Rajbhandari and others, arXiv 1910.02054).
enum class Sharding { none, optimizer, gradients, parameters };
inline constexpr auto shardings = vocabulary<Sharding>("sharding", "none", "optimizer", "gradients", "parameters");

/// How weights in the master format reach operators that compute in another.
enum class Casting {
  autocast,    ///< Each operator casts them as it runs.
  on_gather,   ///< They are cast as they are gathered.
  master_copy  ///< Weights and gradients are kept in the compute format, and the optimizer has a copy of its own.
};
inline constexpr auto castings = vocabulary<Casting>("casting", "autocast", "on-gather", "master-copy");

/// Which tensors are gathered, and reduced, together.
enum class Wrapping {
  layers,  ///< Each repeated layer, and a root of all that remains.
  blocks   ///< Each layer, the embedding and the head.
};
inline constexpr auto wrappings = vocabulary<Wrapping>("wrapping", "layers", "blocks");

/// How a size comes to divide by the shard group.
enum class Padding {
  rows,  ///< Each tensor's first dimension is rounded up.
  flat   ///< The tensors are joined, and rounded up once.
};
inline constexpr auto paddings = vocabulary<Padding>("padding", "rows", "flat");

enum class GradientSync { every, last, shard };
inline constexpr auto gradient_syncs = vocabulary<GradientSync>("gradient sync", "every", "last", "shard");

/// What a caching allocator holds beyond the allocated peak, as shares of its two parts.
struct AllocatorSlack {
  double of_state = 0;
  double of_transient = 0;
};

struct Policy {
  Strategy strategy = Strategy::ddp;
  std::string framework;

  Sharding sharding = Sharding::none;
  Casting casting = Casting::autocast;
  Wrapping wrapping = Wrapping::layers;
  Padding padding = Padding::flat;
  /// Collectives work on buffers of their own, which costs copies and memory.
  bool staged = false;
  /// Running statistics and the like are broadcast before each forward pass that follows a reduction.
  bool broadcast_buffers = false;
  AllocatorSlack slack;

  /// One without sharding.
  int shard_group = 1;
  bool overlap = true;
  GradientSync gradient_sync = GradientSync::every;

  // Where parameters stay whole, gradients are reduced in buckets.
  Bytes bucket_size;
  Bytes first_bucket_size;

  // Where they are sharded, they are gathered and reduced by unit.
  /// The ranks over which a layer is split between forward and backward; one keeps it whole.
  int reshard_group = 1;
  bool reshard_root = false;
  bool reshard_after_backward = true;
  int prefetch = 1;
};

}  // namespace steptime
