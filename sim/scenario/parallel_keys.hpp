// The keys of a scenario's `parallel`.
#pragma once

#include "models/keys.hpp"
#include "models/workload.hpp"
#include "sim/catalogs.hpp"
#include "sim/training/parallelism.hpp"

namespace steptime::sim {

inline constexpr int max_degree = 1 << 30;
inline constexpr Count max_elements = 1'000'000'000'000'000;

struct HostCostKeys : KeyGroup {
  explicit HostCostKeys(KeyGroup* owner)
      : KeyGroup(owner, "host_costs",
                 "The time that the framework's own code takes on [the host](models.md#the-host).") {}

  Key<Duration> operation{this, "operation", time_spans(), from_preset, "Each operator in each pass."};
  Key<Duration> router{this, "router", time_spans(), from_preset, "A router in each pass."};
  Key<Duration> routed_operation{this, "routed_operation", time_spans(), from_preset,
                                 "Each operator from dispatch to combine, in each pass."};
  Key<Duration> expert{this, "expert", time_spans(), from_preset,
                       "Each local expert of a grouped matmul, and twice that in fp8 or fp4."};
  Key<Duration> forward_module{this, "forward_module", time_spans(), from_preset,
                               "Each module with parameters, in forward."};
  Key<Duration> backward_module{this, "backward_module", time_spans(), from_preset,
                                "Each such module in backward, and in recomputation."};
  Key<Duration> split_module{this, "split_module", time_spans(), from_preset,
                             "Each such module in each pass, under tensor parallelism that is not compiled."};
  Key<Duration> unit{this, "unit", time_spans(), from_preset, "Each pass through an FSDP unit."};
  Key<Duration> unit_tensor{this, "unit_tensor", time_spans(), from_preset, "Each tensor of that unit."};
  Key<Duration> gradient{this, "gradient", time_spans(), from_preset, "Each trainable tensor, in each backward pass."};
  Key<Duration> updated_tensor{this, "updated_tensor", time_spans(), from_preset,
                               "Each trainable tensor, in the update."};
};

struct ParallelKeys : KeyGroup {
  ParallelKeys() : KeyGroup(nullptr, "parallel", "How the work is divided among the ranks.") {}

  Key<Strategy> strategy{this, "strategy", one_of(strategies), Depends{"`ddp`, or the software's"},
                         "The kind of data parallelism."};
  Key<Value> framework{
      this, "framework", named("frameworks", [] { return framework_catalog().names(); }),
      Depends{"`pytorch`; for ZeRO, `deepspeed`"},
      "Whose [behaviour](models.md#frameworks) to follow, and whose defaults. `ideal` is the ZeRO paper's."};
  Key<int> tensor{this, "tensor", integers(1, max_degree), 1, "The [tensor-parallel](parallelism.md) degree."};
  Key<int> pipeline{this, "pipeline", integers(1, max_degree), 1, "The pipeline's stages."};
  Key<int> context{this, "context", integers(1, max_degree), 1, "The context-parallel degree."};
  Key<models::ContextExchange> context_exchange{
      this, "context_exchange", one_of(models::context_exchanges), "ring",
      "Under context parallelism, `ring` is ring attention, and `all-to-all` is Ulysses."};
  Key<int> expert{this, "expert", integers(1, max_degree), 1,
                  "The [expert-parallel](experts.md) degree. It takes no more GPUs."};
  Key<int> expert_tensor{this, "expert_tensor", integers(1, max_degree), Depends{"1; `tensor` if `expert` is 1"},
                         "The ranks that split each expert."};
  Key<models::Dispatch> expert_dispatch{this, "expert_dispatch", one_of(models::dispatches), "all-to-all",
                                        "How tokens reach their experts."};
  Key<bool> expert_overlap{this, "expert_overlap", flags(), false,
                           "Whether one micro-batch's dispatch and combine run beside another's compute."};
  Key<bool> sequence_parallel{this, "sequence_parallel", flags(), Depends{"False, or the software's"},
                              "Under tensor parallelism, whether norms are split along the sequence."};
  Key<bool> tensor_overlap{this, "tensor_overlap", flags(), false,
                           "Whether a tensor-parallel group's collectives overlap its matmuls."};
  Key<Value> schedule{this, "schedule", named("", [] { return names_of(pipeline_schedules()); }), "1f1b",
                      "The [order](parallelism.md#pipeline) of a pipeline's passes."};
  Key<int> virtual_stages{this, "virtual_stages", integers(1, max_layers), Depends{"1; 2 under `dualpipe`"},
                          "The chunks of the model on each stage. With several, the schedule is interleaved."};
  Key<Value> stage_layers{
      this, "stage_layers",
      custom("A list of counts",
             R"({"type": "array", "items": {"type": "integer", "minimum": 0, "description": "One chunk's layers."}})"),
      Depends{"An even share"}, "The layers of each chunk, in the model's order."};
  Key<int> first_stage_layers{this, "first_stage_layers", integers(0, max_layers), Depends{"An even share"},
                              "The layers of the first chunk."};
  Key<int> last_stage_layers{this, "last_stage_layers", integers(0, max_layers), Depends{"An even share"},
                             "The layers of the last chunk."};
  Key<Value> shard_group{this, "shard_group",
                         custom("A count of ranks, `node` for those of one node, or a share such as `1/4`",
                                R"({"type": ["integer", "string"], "minimum": 1, "pattern": "^(node|1/[0-9]+)$"})"),
                         Depends{"Data x context"},
                         "The ranks that share one copy of the sharded state. Fewer than all gives HSDP."};
  Key<Value> deepspeed_config{
      this, "deepspeed_config", or_path(custom("A path, or the file's content", R"({"type": ["string", "object"]})")),
      no_default, "A [DeepSpeed file](importing.md), whose settings lie beneath the scenario's."};
  Key<Offload> offload{this, "offload", one_of(offloads), "none",
                       "What lives in the host's memory. `all` needs sharded parameters."};
  Key<Padding> padding{
      this, "padding", one_of(paddings), Depends{"`rows` under FSDP2, and otherwise `flat`"},
      "`rows` pads each tensor's first dimension to the shard group, and `flat` pads each FSDP unit or bucket once."};
  Key<bool> overlap{this, "overlap", flags(), Depends{"True; false under `megatron`, and `deepspeed` below stage 3"},
                    "Whether the data-parallel collectives overlap compute."};
  Key<bool> overlap_gather{
      this, "overlap_gather", flags(), true,
      "Under `megatron` with `overlap`, whether updated parameters are gathered during the next forward pass."};
  Key<GradientSync> gradient_sync{this, "gradient_sync", one_of(gradient_syncs),
                                  Depends{"`every`; `last` under `megatron`, in a `pytorch` pipeline, and for DDP and "
                                          "ZeRO 1 under `deepspeed` and `ideal`"},
                                  "Which micro-batches reduce their gradients. `shard` reduce-scatters on each, and "
                                  "all-reduces across replicas on the last."};
  Key<bool> gradient_as_bucket_view{
      this, "gradient_as_bucket_view", flags(), false,
      "DDP's option of that name: gradients live in the buckets, and have no second copy."};
  Key<Bytes> bucket_size{this, "bucket_size", byte_sizes(), Depends{"The framework's"},
                         "The size of a gradient bucket."};
  Key<Count> bucket_elements{this, "bucket_elements", counts(1, max_elements), Depends{"The framework's"},
                             "The size of a gradient bucket in elements, as DeepSpeed's `reduce_bucket_size`."};
  Key<Bytes> first_bucket_size{this, "first_bucket_size", byte_sizes(),
                               Depends{"1 MiB under `pytorch`, unless the others' size is given"},
                               "The size of the first gradient bucket."};
  Key<Value> reshard_after_forward{
      this, "reshard_after_forward",
      custom("True, false, a count of ranks, or `node`",
             R"({"type": ["boolean", "integer", "string"], "minimum": 1, "pattern": "^node$"})"),
      Depends{"True"},
      "Whether a layer is sharded again after forward, or over how many ranks, as by `zero_hpz_partition_size`."};
  Key<bool> reshard_root{this, "reshard_root", flags(), Depends{"False; under `ideal`, as the layers"},
                         "Whether FSDP reshards the embedding and the head after forward."};
  Key<bool> reshard_after_backward{
      this, "reshard_after_backward", flags(),
      Depends{"True; false in a `pytorch` pipeline, and where `fsdp1` neither reshards nor syncs"},
      "False keeps FSDP's parameters whole between micro-batches."};
  Key<bool> wrap_layers{this, "wrap_layers", flags(), true,
                        "False makes the whole model one FSDP unit, as FSDP does without a wrapping policy."};
  Key<int> prefetch{this, "prefetch", integers(0, max_layers), Depends{"1"}, "The FSDP units that are gathered ahead."};
  Key<bool> backward_prefetch{this, "backward_prefetch", flags(), true, "Whether FSDP gathers ahead in backward too."};
  Key<Count> prefetch_elements{this, "prefetch_elements", counts(0, max_elements), Depends{"5e7"},
                               "DeepSpeed's `stage3_prefetch_bucket_size`."};
  Key<Count> live_elements{this, "live_elements", counts(0, max_elements), Depends{"1e9"},
                           "DeepSpeed's `stage3_max_live_parameters`."};
  Key<Count> reuse_elements{this, "reuse_elements", counts(0, max_elements), Depends{"1e9"},
                            "DeepSpeed's `stage3_max_reuse_distance`."};
  Key<Count> persistent_elements{this, "persistent_elements", counts(0, max_elements), Depends{"1e5"},
                                 "DeepSpeed's `stage3_param_persistence_threshold`."};
  Key<Count> update_elements{this, "update_elements", counts(1, max_elements), Depends{"1e9"},
                             "DeepSpeed's `sub_group_size`, under stage 3."};
  HostCostKeys host_costs{this};
};

const ParallelKeys& parallel_keys();

}  // namespace steptime::sim
