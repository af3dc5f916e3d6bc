// How a step is distributed: the mesh of ranks, the framework's mechanisms, and the options that the user gave it.
// Frameworks are presets, and one builder follows them all.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "core/errors.hpp"
#include "core/number_format.hpp"
#include "models/graph.hpp"
#include "sim/collectives/collective.hpp"
#include "sim/training/pipeline_schedule.hpp"

namespace steptime::sim {

enum class Strategy { ddp, zero1, zero2, zero3, fsdp };
inline constexpr auto strategies = vocabulary<Strategy>("strategy", "ddp", "zero1", "zero2", "zero3", "fsdp");

/// What is split over the shard group. Each level includes the levels before it (Rajbhandari and others, arXiv
/// 1910.02054).
enum class Sharding { none, optimizer, gradients, parameters };
inline constexpr auto shardings = vocabulary<Sharding>("sharding", "none", "optimizer", "gradients", "parameters");

/// How weights in the master format reach operators that compute in another.
enum class Casting {
  autocast,    ///< Each operator casts the weights as it runs.
  on_gather,   ///< The weights are cast as they are gathered.
  master_copy  ///< Weights and gradients are kept in the compute format, and the optimizer has a copy of its own.
};
inline constexpr auto castings = vocabulary<Casting>("casting", "autocast", "on-gather", "master-copy");

/// Which sharded parameters are gathered together.
enum class Wrapping {
  layers,   ///< Each repeated layer is an FSDP unit, and the rest is the root. A unit is reduced together too.
  blocks,   ///< Each layer, the embedding and the head are FSDP units of their own.
  modules,  ///< Each operator's parameters are gathered, plus any prefetch. Gradients go in buckets.
  model     ///< The whole model is one FSDP unit.
};
inline constexpr auto wrappings = vocabulary<Wrapping>("wrapping", "layers", "blocks", "modules", "model");

/// How a size is padded so that it divides by the size of the shard group.
enum class Padding {
  rows,  ///< Each tensor's first dimension is rounded up.
  flat   ///< The tensors are joined, and rounded up once.
};
inline constexpr auto paddings = vocabulary<Padding>("padding", "rows", "flat");

/// What gradients pass through on their way to a collective.
enum class Staging {
  none,      ///< There is no buffer, and the framework makes no other copies either.
  in_place,  ///< Gradients are summed straight into a permanent buffer in the reduce format.
  mirror,    ///< Gradients are copied to a permanent second buffer that holds them all.
  packed,    ///< Each FSDP unit's gradients are packed into a new buffer.
  reused     ///< Gradients use a buffer of one bucket's size, held during backward, or always if they are kept.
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

/// What lives in the host's memory. Offloading the optimizer also moves the update and any sharded gradients.
enum class Offload { none, optimizer, all };
inline constexpr auto offloads = vocabulary<Offload>("offload", "none", "optimizer", "all");

/// With neither a size nor a count, one bucket holds everything.
struct BucketRule {
  std::optional<Bytes> size;
  std::optional<Bytes> first_size;
  std::optional<Count> elements;
  /// If true, a bucket closes once it has reached its cap. If false, it closes before a tensor would overflow it.
  bool overshoot = true;

  std::optional<Bytes> cap(NumberFormat format) const { return elements ? size_of(format) * *elements : size; }
};

/// Limits on gathering by module, in elements.
struct Fetching {
  Count prefetch = 0;
  Count max_live = 0;
  /// A tensor that is needed again within this many elements stays gathered.
  Count reuse_distance = 0;
  /// Tensors up to this size always stay gathered.
  Count persistent = 0;
};

PipelineSchedule make_1f1b(const PipelineShape& shape);

struct Pipeline {
  Plugin<ScheduleMaker> schedule{"1f1b", make_1f1b};
  /// The model chunks on each stage.
  int virtual_stages = 1;
  /// The layers of each chunk, in the model's order. It is empty without a pipeline.
  std::vector<int> layers;

  /// A lone stage alternates forward and backward, whatever schedule is named. Throws InputError for a shape that the
  /// schedule cannot take.
  PipelineSchedule make_schedule(const PipelineShape& shape) const try {
    return shape.stages > 1 ? schedule.function(shape) : make_1f1b(shape);
  } catch (const InputError& error) {
    throw InputError(std::string("parallel.schedule: ") + error.what());
  }
};

/// What a framework's own code costs the host, beyond PyTorch's time for each operator and kernel.
struct HostCosts {
  // These are for each operator in each pass: any, a router, and one between dispatch and combine.
  Duration operation;
  Duration router;
  Duration routed_operation;
  /// For each local expert of a grouped matmul, and again if the matmul's operands are scaled.
  Duration expert;
  // These are for each use of a module with parameters: in forward, in backward or recomputation, and in any pass under
  // tensor parallelism that is not compiled.
  Duration forward_module;
  Duration backward_module;
  Duration split_module;
  // These are for each pass through an FSDP unit, and for each of its tensors.
  Duration unit;
  Duration unit_tensor;
  // These are for each trainable tensor, in each backward pass and in the update.
  Duration gradient;
  Duration updated_tensor;
};

/// The ranks that a `shard_group` of "node" stands for.
constexpr int data_parallel_ranks_in_node(int gpus, int tensor, int data_parallel_ranks) {
  return std::clamp(gpus / tensor, 1, data_parallel_ranks);
}

/// The mechanisms with which a framework runs one strategy. They come from its preset.
struct Framework {
  std::string name;
  /// The file in parameter_supplies/ that has parameters ready when operators need them.
  std::string parameter_supply;
  /// The file in gradient_reductions/ that sums gradients over the ranks.
  std::string gradient_reduction;
  Sharding sharding = Sharding::none;
  Casting casting = Casting::autocast;
  Wrapping wrapping = Wrapping::layers;
  Staging staging = Staging::none;
  Summation summation = Summation::scatter;
  NormSharing norm_sharing = NormSharing::scalar;
  /// An all-gather fills a buffer of its own, which compute must unpack.
  bool unpacks_gathers = false;
  /// An FSDP unit is one flat tensor, which has a whole gradient if any part of it trains.
  bool flattens_units = false;
  /// The parameters, and any gradients that are kept, are views into one buffer.
  bool flat_parameters = false;
  /// The optimizer sees one flat copy of the rank's parameters, and is given their gradients as one flat copy.
  bool flat_optimizer = false;
  /// Each of LoRA's matrices is an FSDP unit of its own.
  bool wraps_adapters_apart = false;
  /// Gradients stay allocated between steps. Otherwise each update frees them, and backward allocates them again.
  bool keeps_gradients = false;
  /// Each later micro-batch fills a second shard of gradients, which is added to the first when its backward ends.
  bool accumulates_apart = false;
  /// Buffers such as running statistics are broadcast before each forward pass that follows a reduction.
  bool broadcast_buffers = false;
  HostCosts host_costs;

  bool makes_copies() const { return staging != Staging::none; }
};

/// What the user chose for data parallelism, under the scenario's `parallel`.
struct DataParallelOptions {
  Padding padding = Padding::flat;
  Offload offload = Offload::none;
  /// Data-parallel collectives run beside compute.
  bool overlap = true;
  /// Updated parameters are gathered during the next forward pass, and not straight after the update.
  bool overlap_gather = false;
  GradientSync gradient_sync = GradientSync::every;
  BucketRule buckets;
  /// Whether a layer is split over the mesh's reshard axis between forward and backward. If false, it stays gathered.
  bool reshard_after_forward = false;
  bool reshard_root = false;
  bool reshard_after_backward = true;
  /// The number of FSDP units that are gathered ahead.
  int prefetch = 1;
  bool backward_prefetch = true;
  Fetching fetching;
  /// The optimizer updates at most this many elements at once.
  std::optional<Count> update_slice;
};

struct Parallelism {
  Strategy strategy = Strategy::ddp;
  models::Mesh mesh;
  Pipeline pipeline;
  Framework framework;
  DataParallelOptions options;
  /// One micro-batch's dispatch and combine run beside another's compute.
  bool expert_overlap = false;
  /// The limits of the dispatch's own kernels, if it does not use NCCL's.
  std::optional<OwnKernels> dispatch_kernels;
  /// This is the view of the experts that the mesh separates, and not the job's own Parallelism.
  bool is_of_experts = false;

  /// Returns the Parallelism of each set of weights that has data-parallel groups of its own: this one, and then that
  /// of the experts if the mesh separates them. In the experts' mesh, the tensor axis stands for all the ranks that
  /// hold different parts of a layer's experts.
  std::vector<Parallelism> layouts() const;
  bool covers(const models::Tensor& tensor) const { return tensor.is_separate_expert == is_of_experts; }
  int stages() const { return mesh.size(models::Axis::pipeline); }
  int chunks() const { return stages() * pipeline.virtual_stages; }
  /// The number of ranks that share one copy of the sharded state. It is 1 without sharding.
  int shard_ranks() const { return mesh.size(models::Axis::shard); }
  /// The ranks over which a layer is split between forward and backward, unless it is kept whole.
  std::optional<int> reshard_ranks() const {
    return options.reshard_after_forward ? std::optional(mesh.size(models::Axis::reshard)) : std::nullopt;
  }
  /// Whether parameters are gathered and reduced in FSDP units. Otherwise gradients are reduced in buckets.
  bool has_units() const {
    return framework.sharding == Sharding::parameters && framework.wrapping != Wrapping::modules;
  }
  bool offloads_gradients() const {
    return options.offload != Offload::none && framework.sharding >= Sharding::gradients;
  }
};

}  // namespace steptime::sim
