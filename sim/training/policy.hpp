// How a framework distributes a step. Frameworks are presets of this type, and one builder follows them all.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "core/number_format.hpp"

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

/// Which sharded parameters are gathered together.
enum class Wrapping {
  layers,   ///< Each repeated layer, and a root of all that remains. They are reduced together too.
  blocks,   ///< The same, for each layer, the embedding and the head.
  modules,  ///< Those of each operator, and whatever is prefetched. Gradients go in buckets.
  model     ///< All of them, as one unit.
};
inline constexpr auto wrappings = vocabulary<Wrapping>("wrapping", "layers", "blocks", "modules", "model");

/// How a size comes to divide by the shard group.
enum class Padding {
  rows,  ///< Each tensor's first dimension is rounded up.
  flat   ///< The tensors are joined, and rounded up once.
};
inline constexpr auto paddings = vocabulary<Padding>("padding", "rows", "flat");

/// What gradients pass through on their way to a collective.
enum class Staging {
  none,      ///< Nothing, and the framework makes no other copies either.
  in_place,  ///< They are summed straight into a permanent buffer in the reduce format.
  mirror,    ///< A permanent second copy of them all.
  packed,    ///< A new buffer for each unit.
  reused     ///< A buffer of one bucket's size, held during backward, or always if gradients are kept.
};
inline constexpr auto stagings = vocabulary<Staging>("staging", "none", "in-place", "mirror", "packed", "reused");

enum class Summation {
  scatter,    ///< A reduce-scatter in the shard group, and an all-reduce of the shard across replicas.
  all_reduce  ///< One all-reduce over all ranks, of which each keeps its slice.
};
inline constexpr auto summations = vocabulary<Summation>("summation", "scatter", "all-reduce");

/// What a shard group all-reduces to find the gradients' norm.
enum class NormSharing { none, scalar, per_tensor };
inline constexpr auto norm_sharings = vocabulary<NormSharing>("sharing of the norm", "none", "scalar", "per-tensor");

enum class GradientSync { every, last, shard };
inline constexpr auto gradient_syncs = vocabulary<GradientSync>("gradient sync", "every", "last", "shard");

/// What lives in the host's memory. The optimizer takes the update and the sharded gradients with it.
enum class Offload { none, optimizer, all };
inline constexpr auto offloads = vocabulary<Offload>("offload", "none", "optimizer", "all");

/// With neither a size nor a count, one bucket holds everything.
struct Buckets {
  std::optional<Bytes> size;
  std::optional<Bytes> first_size;
  std::optional<Count> elements;
  /// A bucket closes once it has reached its cap, and otherwise before a tensor would overflow it.
  bool overshoot = true;

  std::optional<Bytes> cap(NumberFormat format) const { return elements ? size_of(format) * *elements : size; }
};

/// Limits on gathering by module, in elements.
struct Fetching {
  Count prefetch = 0;
  Count most_live = 0;
  /// A tensor that is needed again within this many stays whole.
  Count reuse_distance = 0;
  /// Tensors up to this size are always whole.
  Count persistent = 0;
};

struct Pipeline {
  int stages = 1;
  int virtual_stages = 1;
  /// By chunk, where there are several. Chunk k is on stage k mod `stages`.
  std::vector<int> layers;

  int chunks() const { return stages * virtual_stages; }
};

/// What a caching allocator holds beyond the allocated peak, as shares of its two parts.
struct AllocatorSlack {
  double of_state = 0;
  double of_transient = 0;
};

/// What a `shard_group` of "node" means.
constexpr int holders_in_node(int gpus, int tensor, int holders) { return std::clamp(gpus / tensor, 1, holders); }

struct Policy {
  Strategy strategy = Strategy::ddp;
  std::string framework;
  /// The ranks that read different samples.
  int data_ranks = 1;
  /// Those that hold the same part of the model: data times context.
  int holders = 1;
  Pipeline pipeline;

  /// The names of its two mechanisms.
  std::string parameter_supply;
  std::string gradient_reduction;
  Sharding sharding = Sharding::none;
  Casting casting = Casting::autocast;
  Wrapping wrapping = Wrapping::layers;
  Padding padding = Padding::flat;
  Staging staging = Staging::none;
  Summation summation = Summation::scatter;
  NormSharing norm_sharing = NormSharing::scalar;
  /// A gather fills a buffer of its own, which compute must unpack.
  bool unpacks_gathers = false;
  /// A unit is one tensor, which has a whole gradient if any part of it trains.
  bool flattens_units = false;
  /// Otherwise gradients are freed after each update, and allocated again during backward.
  bool keeps_gradients = false;
  /// Each later micro-batch fills a second shard of gradients, which is added to the first when its backward ends.
  bool accumulates_apart = false;
  /// Running statistics and the like are broadcast before each forward pass that follows a reduction.
  bool broadcast_buffers = false;
  /// The most elements that are updated at once.
  std::optional<Count> update_slice;
  AllocatorSlack slack;

  /// One without sharding.
  int shard_group = 1;
  Offload offload = Offload::none;
  bool overlap = true;
  /// Updated parameters are gathered during the next forward pass, and not straight after the update.
  bool overlap_gather = false;
  GradientSync gradient_sync = GradientSync::every;
  Buckets buckets;

  /// The ranks over which a layer is split between forward and backward, unless it is kept whole.
  std::optional<int> reshard_group;
  bool reshard_root = false;
  bool reshard_after_backward = true;
  int prefetch = 1;
  bool backward_prefetch = true;
  Fetching fetching;

  /// Otherwise gradients are reduced in buckets.
  bool has_units() const { return sharding == Sharding::parameters && wrapping != Wrapping::modules; }
  bool offloads_gradients() const { return offload != Offload::none && sharding >= Sharding::gradients; }
  bool makes_copies() const { return staging != Staging::none; }
};

}  // namespace steptime
