// The keys of a scenario's `training`.
#pragma once

#include "models/keys.hpp"
#include "models/transformer.hpp"
#include "sim/catalogs.hpp"
#include "sim/training/training.hpp"

namespace steptime::sim {

inline constexpr Count max_samples = 1'000'000'000;
inline constexpr Count max_micro_batches = 1'000'000;

inline constexpr auto stored_formats = vocabulary<NumberFormat>("precision for stored numbers", "fp32", "bf16", "fp16");
inline constexpr auto lora_bases = vocabulary<int>("base", "bf16", "fp16", "int8", "nf4");
inline constexpr auto name_patterns =
    custom("A [pattern](scenarios.md#training), or a list of them",
           R"({"type": ["array", "string"], "items": {"type": "string", "description": "One pattern."}})");

inline constexpr auto expert_kernels = vocabulary<bool>("kind of experts", "grouped", "sequential");

inline Names with_first(std::string_view first, Names rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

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
  Key<int> tensor_temporaries{this, "tensor_temporaries", integers(0, 16), from_preset,
                              "The buffers of one tensor's size that live during an update that loops over tensors."};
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
  Key<bool> checkpoints_around_units{this, "checkpoints_around_units", flags(), Depends{"True; false under Trainer"},
                                     "Under `fsdp1`, whether reentrant checkpoints lie around frozen FSDP units, which "
                                     "[doubles what they keep](memory.md#frameworks)."};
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
                             Depends{"Language models need it"}, "The tokens per sample, at most."};
  Key<Count> mean_sequence_length{
      this, "mean_sequence_length", large_integers(1, max_samples), Depends{"`sequence_length`"},
      "The mean tokens per sample, where [samples vary](fine-tuning.md#lengths-and-packing). It sets the time, and "
      "`sequence_length` still sets the peak memory."};
  Key<bool> packing{this, "packing", flags(), false,
                    "Whether samples are joined into full sequences, which the batch sizes then count."};
  Key<bool> mask_packed_samples{this, "mask_packed_samples", flags(), true,
                                "Under `packing`, whether attention stays inside each sample."};
  Key<bool> pad_to_length{this, "pad_to_length", flags(), false,
                          "Without `packing`, whether every sample is padded to `sequence_length`, and costs as much."};
  Key<models::Objective> objective{
      this, "objective", one_of(models::objectives), "language-model",
      "Under `dpo` and `reward`, a sample is [a pair of sequences](fine-tuning.md#dpo-and-reward-models)."};
  Key<bool> reference_model{this, "reference_model", flags(), true,
                            "Under `dpo`, whether a reference model runs in each step. False suits precomputed "
                            "log-probabilities, ORPO and SimPO."};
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
      "The share of the layers whose saved activations [go to the host](memory.md#recomputation-and-offload)."};
  Key<Value> attention{this, "attention", named("", [] { return with_first("flash", models::attentions.names()); }),
                       "flash", "The attention kernel. `flash` is [what the software picks](scenarios.md#training)."};
  Key<models::Fusion> kernels{this, "kernels", one_of(models::fusions), Depends{"`unfused`, or the software's"},
                              "`unfused` is plain PyTorch modules, and `fused` has fused norms and activations."};
  Key<models::Loss> loss{
      this, "loss", one_of(models::losses),
      Depends{"`unfused`, or `compiled` with such kernels; `fused` under `megatron` and `ideal`"},
      "How the cross-entropy runs, which decides [what it keeps](memory.md#the-loss) of the logits."};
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
  Key<AllocatorKind> allocator{
      this, "allocator", one_of(allocator_kinds), Depends{"`default`, or the software's"},
      "`expandable` is PyTorch's [allocator](memory.md#reserved-memory) with `expandable_segments:True`."};
  Key<bool> keeps_outputs{this, "keeps_outputs", flags(), false,
                          "Whether the loop holds the model's outputs until the next forward pass returns, as `outputs "
                          "= model(...)` does."};
  Key<bool> use_cache{
      this, "use_cache", flags(), false,
      "Transformers' option of that name: forward fills a key-value cache. Full recomputation turns it off."};
  Key<bool> fp8_param_gather{this, "fp8_param_gather", flags(),
                             Depends{"True, as in Megatron-Bridge's recipes; false under `ddp`"},
                             "Megatron's option of that name: the weights' 8-bit copies take the place of the 16-bit "
                             "ones. It changes only memory."};
  Key<bool> clip_gradients{this, "clip_gradients", flags(), Depends{"False; true under `deepspeed`"},
                           "Whether gradients are clipped by their norm."};
  Key<bool> fp32_embeddings{
      this, "fp32_embeddings", flags(),
      Depends{"False; under `axolotl`, true unless a FlashAttention version or a `chunked` loss is named"},
      "Under DDP with 16-bit `master` weights, whether the embedding and the head are in fp32, with their gradients "
      "and moments. Activations are still taken as 16 bits."};
  Key<bool> allow_tf32{
      this, "allow_tf32", flags(), Depends{"False; true under `axolotl`"},
      "Whether the matmuls that autocast leaves in fp32, such as [experts'](experts.md#kernels), use TF32."};
  LoraKeys lora{this};
  Key<Value> trainable{this, "trainable", name_patterns, no_default, "The only tensors that train, besides adapters."};
  Key<Value> frozen{this, "frozen", name_patterns, no_default, "The tensors that do not train."};
};

const TrainingKeys& training_keys();

}  // namespace steptime::sim
