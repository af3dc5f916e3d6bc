// The keys of a scenario, except those of `model` and `cluster`. core/keys.hpp says what follows from a declaration.
#pragma once

#include "models/keys.hpp"
#include "models/transformer.hpp"
#include "sim/catalogs.hpp"
#include "sim/collectives/library.hpp"
#include "sim/training/parallelism.hpp"
#include "sim/training/training.hpp"
#include "topologies/keys.hpp"

namespace steptime::sim {

inline constexpr int max_degree = 1 << 30;
inline constexpr Count max_elements = 1'000'000'000'000'000;
inline constexpr Count max_samples = 1'000'000'000;
inline constexpr Count max_micro_batches = 1'000'000;
inline constexpr Count max_data = 1'000'000'000'000'000'000;

inline constexpr auto stored_formats = vocabulary<NumberFormat>("precision for stored numbers", "fp32", "bf16", "fp16");
inline constexpr auto lora_bases = vocabulary<int>("base", "bf16", "fp16", "int8", "nf4");
inline constexpr auto pause_times = vocabulary<int>("time of a pause", "anywhere", "start");
inline constexpr auto name_patterns =
    custom("A [pattern](scenarios.md#training), or a list of them",
           R"({"type": ["array", "string"], "items": {"type": "string", "description": "One pattern."}})");

inline constexpr auto expert_kernels = vocabulary<bool>("kind of experts", "grouped", "sequential");

inline Names with_first(std::string_view first, Names rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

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

struct PrecisionKeys : KeyGroup {
  explicit PrecisionKeys(KeyGroup* owner)
      : KeyGroup(owner, "precision", "The [number formats](scenarios.md#training).", Form::object, "compute") {}

  Key<NumberFormat> compute{this, "compute", one_of(number_formats), Depends{"`bf16`, or `fp16` on GPUs without it"},
                            "The format of the arithmetic."};
  Key<NumberFormat> master{this, "master", one_of(stored_formats), Depends{"`fp32`, or the software's"},
                           "The format of the weights and moments that the optimizer keeps."};
  Key<NumberFormat> reduce{
      this, "reduce", one_of(stored_formats),
      Depends{"`master` under PyTorch's DDP, `fp32` for bf16 under Megatron, and otherwise `compute`"},
      "The format in which gradients are summed."};
};

struct OptimizerKeys : KeyGroup {
  explicit OptimizerKeys(KeyGroup* owner) : KeyGroup(owner, "optimizer", "The optimizer.", Form::object, "preset") {}

  Key<Value> preset{this, "preset", named("optimizers", [] { return optimizer_catalog().names(); }),
                    Depends{"The software's"}, "The optimizer's name. `adamw` is fused, and `sgd` has momentum."};
  Key<int> states{this, "states", integers(0, 16), from_preset,
                  "The values that are kept per parameter, such as Adam's two moments."};
  Key<Bytes> state_size{this, "state_size", byte_sizes(), Depends{"That of `master`"}, "The size of each such value."};
  Key<Bytes> embedding_state_size{this, "embedding_state_size", byte_sizes(), Depends{"`state_size`"},
                                  "The size of each for an embedding table."};
  Key<double> passes{this, "passes", numbers(0, 1000), from_preset,
                     "The parameter-sized reads and writes of an update."};
  Key<int> newton_schulz_steps{this, "newton_schulz_steps", integers(0, 100), from_preset,
                               "The iterations that orthogonalize each of the layers' matrices, as in Muon."};
  Key<int> temporaries{this, "temporaries", integers(0, 16), from_preset,
                       "The parameter-sized buffers that live during an update."};
};

struct LoraKeys : KeyGroup {
  explicit LoraKeys(KeyGroup* owner) : KeyGroup(owner, "lora", "Low-rank adapters on a frozen base.") {}

  Key<int> rank{this, "rank", integers(1, 65'536), Required{"16"}, "The adapters' inner dimension."};
  Key<Value> targets{this, "targets", name_patterns, Depends{"PEFT's `all-linear`, which includes routers and experts"},
                     "The modules that get an adapter. `linear` is every `nn.Linear` but the head, which leaves out "
                     "routers and experts."};
  Key<int> base{this, "base", one_of(lora_bases), "bf16",
                "How the frozen weights are stored. `bf16` and `fp16` both mean the compute format."};
  Key<Value> modules_to_save{this, "modules_to_save", name_patterns, no_default,
                             "The modules of which a copy trains, as in PEFT."};
  Key<bool> quantize_experts{
      this, "quantize_experts", flags(), false,
      "Whether `int8` or `nf4` covers experts. bitsandbytes leaves them in 16 bits under Transformers 5."};
  Key<bool> wrapped_apart{this, "wrapped_apart", flags(), true,
                          "Under `fsdp1`, whether adapters are FSDP units of their own, as PEFT's policy makes them."};
  Key<double> dropout{this, "dropout", numbers(0, 1), 0.0,
                      "PEFT's `lora_dropout`. Any rate above 0 costs the same time and memory."};
  Key<bool> upcast{this, "upcast", flags(), false,
                   "Whether unquantized weights are cast to fp32, as by `prepare_model_for_kbit_training`."};
};

struct TrainingKeys : KeyGroup {
  TrainingKeys() : KeyGroup(nullptr, "training", "The batch, the numbers and the kernels.") {}

  Key<Count> micro_batch{this, "micro_batch", large_integers(1, max_samples), Depends{"1, or what the next two imply"},
                         "The samples per data-parallel rank in one pass."};
  Key<Count> accumulation{this, "accumulation", large_integers(1, max_micro_batches), 1, "The micro-batches per step."};
  Key<Count> global_batch{this, "global_batch", counts(1, max_samples* max_micro_batches), no_default,
                          "The samples per step, in place of `accumulation`."};
  Key<Count> sequence_length{this, "sequence_length", large_integers(1, max_samples),
                             Depends{"Language models need it"}, "The tokens per sample."};
  Key<Count> image_size{this, "image_size", large_integers(1, 100'000),
                        Depends{"The config's, or 224; a vision tower that takes any size needs it"},
                        "The pixels of an image's side."};
  Key<Count> images_per_sample{this, "images_per_sample", large_integers(0, 100'000),
                               Depends{"None, which is listed as not modelled"},
                               "The images that a [vision tower](models.md#vision-towers) reads for each sample."};
  Key<Count> multi_token_layers{this, "multi_token_layers", large_integers(0, models::max_multi_token_layers),
                                Depends{"0; under `megatron`, the config's `num_nextn_predict_layers`"},
                                "The extra layers that each predict one further token."};
  PrecisionKeys precision{this};
  OptimizerKeys optimizer{this};
  Key<Value> recompute{
      this, "recompute",
      custom(
          "`none`, `attention`, `per-op`, `full`, a fraction of the layers, or a list of Megatron's modules",
          R"({"anyOf": [{"enum": ["none", "attention", "per-op", "full", null], "description": "A kind."}, {"type": "number", "minimum": 0, "maximum": 1, "description": "A fraction of the layers."}, {"type": "array", "items": {"enum": ["core_attn", "mla_up_proj", "layernorm", "mlp", "moe", "moe_act"], "description": "A module."}, "description": "Megatron's modules."}]})"),
      "none",
      "Activation checkpointing. `attention` recomputes eager attention's scores, and `per-op` keeps attention and "
      "every other matmul. The modules are `core_attn`, `mla_up_proj`, `layernorm`, `mlp`, `moe` and `moe_act`."};
  Key<double> offload_activations{
      this, "offload_activations", numbers(0, 1), 0.0,
      "The share of the layers whose saved activations [go to the host](models.md#memory)."};
  Key<Value> attention{this, "attention", named("", [] { return with_first("flash", models::attentions.names()); }),
                       "flash", "The attention kernel. `flash` is [what the software picks](scenarios.md#training)."};
  Key<models::Fusion> kernels{this, "kernels", one_of(models::fusions), Depends{"`unfused`, or the software's"},
                              "`unfused` is plain PyTorch modules, and `fused` has fused norms and activations."};
  Key<models::Loss> loss{
      this, "loss", one_of(models::losses), Depends{"`unfused`; `fused` under `megatron` and `ideal`"},
      "`unfused` makes fp32 copies of the logits, `fused` makes one, and `chunked` is Liger or Cut Cross Entropy."};
  Key<Value> routing{
      this, "routing",
      custom(
          "`balanced`, `learned`, or a number from 1",
          R"({"anyOf": [{"enum": ["balanced", "learned", null], "description": "A kind."}, {"type": "number", "minimum": 1, "description": "The fullest rank's load over the mean."}]})"),
      "learned",
      "How evenly tokens [spread](experts.md#routing) over the expert ranks. A number is the fullest rank's load over "
      "the mean."};
  Key<double> capacity_factor{this, "capacity_factor", numbers(0.01, 100), no_default,
                              "Each expert drops or pads its tokens to this many times an even share."};
  Key<Value> experts{this, "experts", named("", [] { return expert_kernels.names(); }), "grouped",
                     "`sequential` is a loop over the experts, in place of grouped matmuls."};
  Key<bool> cuda_graphs{this, "cuda_graphs", flags(), false,
                        "Whether the passes' kernels are captured in CUDA graphs, and so cost the host nothing."};
  Key<bool> clip_gradients{this, "clip_gradients", flags(), Depends{"False; true under `deepspeed`"},
                           "Whether gradients are clipped by their norm."};
  Key<bool> fp32_embeddings{
      this, "fp32_embeddings", flags(),
      Depends{"False; under `axolotl`, true unless a FlashAttention version or a `chunked` loss is named"},
      "Under DDP with 16-bit `master` weights, whether the embedding and the head are in fp32, with their gradients "
      "and moments. Activations are still taken as 16 bits."};
  LoraKeys lora{this};
  Key<Value> trainable{this, "trainable", name_patterns, no_default, "The only tensors that train, besides adapters."};
  Key<Value> frozen{this, "frozen", name_patterns, no_default, "The tensors that do not train."};
};

struct ProtocolKeys : KeyGroup {
  ProtocolKeys(KeyGroup* owner, std::string_view protocol)
      : KeyGroup(owner, protocol, "The costs of one of NCCL's protocols.") {}

  Key<Duration> launch{this, "launch", time_spans(), from_preset,
                       "The time from the call until the first byte leaves."};
  Key<double> payload{this, "payload", fractions(), from_preset, "The share of a link's rate that is payload."};
  Key<Bytes> slice{this, "slice", above_zero(byte_sizes()), from_preset,
                   "The largest piece that is sent on before the rest has arrived."};
};

struct CostKeys : KeyGroup {
  explicit CostKeys(KeyGroup* owner) : KeyGroup(owner, "costs", "The library's [constants](network.md#costs).") {}

  ProtocolKeys ll{this, "ll"};
  ProtocolKeys ll128{this, "ll128"};
  ProtocolKeys simple{this, "simple"};
  Key<bool> slices_rings{this, "slices_rings", flags(), from_preset, "False makes a ring send each step whole."};
  Key<Duration> step_launch{this, "step_launch", time_spans(), from_preset, "What each send adds."};
  Key<double> last_step{this, "last_step", numbers(0, 10), from_preset,
                        "The share of a step that a ring's last store takes."};
  Key<Bytes> growth_size{this, "growth_size", above_zero(byte_sizes()), from_preset,
                         "The size of collective that pays half of the handovers' growth."};
  Key<double> tree_efficiency{this, "tree_efficiency", fractions(), from_preset,
                              "A tree's share of a ring's rate on the fabric."};
  Key<double> direct_efficiency{
      this, "direct_efficiency", fractions(), from_preset,
      "The share of a ring's rate on the fabric that an all-to-all or a send/receive reaches."};
  Key<Duration> multicast_launch{this, "multicast_launch", time_spans(), from_preset, "What NVLS adds to the launch."};
  Key<double> interference{this, "interference", numbers(0, 100), from_preset,
                           "How much collectives slow the compute beside them."};
};

struct CollectiveKeys : KeyGroup {
  CollectiveKeys() : KeyGroup(nullptr, "collectives", "How collectives are simulated.") {}

  Key<Value> library{this, "library", named("libraries", [] { return library_catalog().names(); }),
                     Depends{"`nccl`; `ideal` on an ideal network"},
                     "Whose costs apply. `schedule` (over NCCL), `mpi` and `threads` run steptime's own algorithms. "
                     "All but `nccl` and `ideal` are rough until calibrated, and default to `ring` and `simple`."};
  Key<Value> algorithm{this, "algorithm", named("", [] { return with_first("auto", algorithms.names()); }), "auto",
                       "The [algorithm](network.md#algorithms). `auto` takes the quickest of NCCL's."};
  Key<Value> protocol{this, "protocol", named("", [] { return with_first("auto", topologies::protocols.names()); }),
                      "auto", "NCCL's protocol."};
  Key<Fidelity> fidelity{this, "fidelity", one_of(fidelities), "flow", "`message` simulates every send."};
  Key<bool> folding{this, "folding", flags(), true,
                    "Whether ranks that behave alike are simulated once. It changes no result."};
  CostKeys costs{this};
};

struct FaultCase : KeyGroup {
  using KeyGroup::KeyGroup;

  Key<std::string> kind{this, "kind", any_text(), Required{R"("slow_rank")"}, "The kind of fault."};
};

struct SlowRankKeys : FaultCase {
  using FaultCase::FaultCase;

  Key<int> rank{this, "rank", integers(0, max_ranks), Required{"0"}, "The rank, from 0."};
  Key<double> slowdown{this, "slowdown", numbers(1, 1e6), Required{"2"}, "How many times as long the kernels take."};
};

struct SlowLinkKeys : FaultCase {
  using FaultCase::FaultCase;

  Key<Value> node{this, "node", topologies::node_choices, Required{"0"}, "The node whose NICs are slow."};
  Key<int> nic{this, "nic", integers(0, topologies::max_devices_per_node), Depends{"All of them"},
               "The one NIC that is slow."};
  Key<double> slowdown{this, "slowdown", numbers(1, 1e6), Required{"2"}, "The NIC's rate is divided by this."};
};

struct RandomFactorKeys : FaultCase {
  using FaultCase::FaultCase;

  Key<int> rank{this, "rank", integers(0, max_ranks), Depends{"Every rank"}, "The one rank that has the fault."};
  Key<double> sigma{this, "sigma", numbers(0, 2), Required{"0.05"},
                    "The standard deviation of the factor's logarithm."};
};

struct PauseKeys : FaultCase {
  using FaultCase::FaultCase;

  Key<int> rank{this, "rank", integers(0, max_ranks), Depends{"Every rank"}, "The one rank that has the fault."};
  Key<Duration> duration{this, "duration", time_spans(), Required{R"("200 ms")"}, "The length of a pause."};
  Key<double> probability{this, "probability", numbers(0, 1), 1.0, "The chance of a pause, per rank and step."};
  Key<int> when{this, "when", one_of(pause_times), "anywhere",
                "`anywhere` is as for garbage collection, and `start` as for loading data."};
};

struct RankFaultKeys : FaultCase {
  using FaultCase::FaultCase;

  Key<int> rank{this, "rank", integers(0, max_ranks), Required{"0"}, "The rank, from 0."};
};

struct CallFaultKeys : RankFaultKeys {
  using RankFaultKeys::RankFaultKeys;

  Key<int> index{this, "index", integers(0, 1 << 30), Required{"3"},
                 "The collective, among the rank's own and from 0, as `--collectives` lists rank 0's."};
};

struct WrongSizeKeys : CallFaultKeys {
  using CallFaultKeys::CallFaultKeys;

  Key<Bytes> size{this, "size", above_zero(byte_sizes()), Required{R"("1 MiB")"}, "The size that the rank gives."};
};

struct FaultKeys : KeyGroup {
  FaultKeys() : KeyGroup(nullptr, "faults", "What is [wrong with the job](failures.md).", Form::cases) {}

  SlowRankKeys slow_rank{this, "slow_rank", "One rank's kernels are slow."};
  SlowLinkKeys slow_link{this, "slow_link", "A node's NICs are slow."};
  RandomFactorKeys jitter{this, "jitter", "Each compute task takes a log-normal factor of mean 1."};
  RandomFactorKeys uneven_sequences{this, "uneven_sequences",
                                    "A rank's whole step takes one log-normal factor of mean 1."};
  PauseKeys pause{this, "pause", "The host stops."};
  CallFaultKeys skip_collective{this, "skip_collective", "A rank leaves a collective out."};
  CallFaultKeys swap_collectives{this, "swap_collectives",
                                 "A rank issues a collective and the same group's next in each other's place."};
  WrongSizeKeys wrong_size{this, "wrong_size", "A rank gives a collective another size."};
  RankFaultKeys out_of_batches{this, "out_of_batches", "A rank has left the training loop, and issues nothing."};
};

struct JobKeys : KeyGroup {
  JobKeys() : KeyGroup(nullptr, "job", "The [whole run](failures.md#time-to-train).") {}

  Key<Count> tokens{this, "tokens", counts(1, max_data), no_default, "The amount of data, such as \"500B\"."};
  Key<Count> samples{this, "samples", counts(1, max_data), no_default, "The amount of data, in place of `tokens`."};
  Key<Count> critical_batch{this, "critical_batch", counts(1, max_data),
                            Depends{"An estimate, which does not lengthen the run"}, "The critical batch, in samples."};
  Key<Period> deadline{this, "deadline", above_zero(time_spans<Period>()), no_default,
                       "The time that the whole run may take."};
  Key<double> price_per_gpu_hour{this, "price_per_gpu_hour", numbers(0, 1e9), no_default, "A price in any currency."};
  Key<Period> node_mtbf{this, "node_mtbf", above_zero(time_spans<Period>()), Depends{"Nothing fails"},
                        "One node's mean time between failures."};
  Key<Period> checkpoint_time{this, "checkpoint_time", time_spans<Period>(), "0 s",
                              "The time for which a checkpoint blocks training."};
  Key<Period> checkpoint_interval{this, "checkpoint_interval", above_zero(time_spans<Period>()), Depends{"The best"},
                                  "The work between two checkpoints."};
  Key<Period> restart_time{this, "restart_time", time_spans<Period>(), "0 s",
                           "The time to notice a failure and start again."};
};

/// The top of a scenario. The objects above are its members too.
struct ScenarioKeys : KeyGroup {
  ScenarioKeys();

  Key<Value> software{this, "software", named("software", [] { return software_catalog().names(); }),
                      Depends{"`pytorch`, or `megatron` under that framework"},
                      "The [program that trains](scenarios.md#software), whose defaults apply."};
  Key<Value> not_modelled{
      this, "not_modelled",
      custom("A phrase, or a list of them",
             R"({"type": ["array", "string"], "items": {"type": "string", "description": "One phrase."}})"),
      no_default, "What the real job does that the prediction [leaves out](scenarios.md#not_modelled)."};
  Key<std::string> description{this, "description", any_text(), no_default, "A note for people."};
  Key<int> steps{this, "steps", integers(1, 100'000), Depends{"As many as the spread needs"},
                 "The steps to simulate under random faults."};
  Key<Value> calibration{this, "calibration", or_path(any_text<Value>()), no_default,
                         "The path of a [calibration](calibration.md)."};
  Key<Value> version{this, "version", custom("1", R"({"enum": [1, null]})"), 1, "The version of this format."};
  Key<Value> schema{this, "$schema", or_path(any_text<Value>()), no_default,
                    "The path of the JSON Schema, for editors."};
};

const ParallelKeys& parallel_keys();
const TrainingKeys& training_keys();
const CollectiveKeys& collective_keys();
const FaultKeys& fault_keys();
const JobKeys& job_keys();
const ScenarioKeys& scenario_keys();

}  // namespace steptime::sim
