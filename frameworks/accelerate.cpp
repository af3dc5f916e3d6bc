#include <fmt/format.h>

#include "frameworks/importers.hpp"
#include "frameworks/translation.hpp"

namespace steptime::frameworks {
namespace {

void translate_machines(ForeignKeys& keys, Translation& translation) {
  const std::optional<Value> processes = keys.find("num_processes");
  const std::optional<Value> machines = keys.find("num_machines");
  const Count nodes = machines ? machines->count(1, max_ranks) : 1;
  translation.set("cluster.nodes", nodes);
  if (!processes || processes->json() == -1) {
    if (const std::optional<Value> ids = keys.find("gpu_ids"); ids && ids->spelling() != "all")
      translation.set("cluster.gpus_per_node",
                      ids->is_list() ? length(ids->elements()) : std::ranges::count(ids->spelling(), ',') + 1);
    return;
  }
  const Count ranks = processes->count(1, max_ranks);
  if (ranks % nodes != 0)
    processes->fail(fmt::format("counts all machines' GPUs, and does not divide among {}", counted(nodes, "machine")));
  translation.set("cluster.gpus_per_node", ranks / nodes);
}

void translate_deepspeed_plugin(ForeignKeys& keys, Translation& translation) {
  translation.set("parallel.framework", "deepspeed");
  keys.copy_count("gradient_accumulation_steps", "training.accumulation");
  if (keys.find("gradient_clipping")) translation.set("training.clip_gradients", keys.is_on("gradient_clipping"));
  const std::optional<Value> stated_stage = keys.find("zero_stage");
  if (const std::optional<Value> file = keys.find("deepspeed_config_file")) {
    translation.references.push_back(*file);
    if (!stated_stage) return;
  }
  const Count stage = stated_stage ? stated_stage->count(0, 3) : 2;
  translation.set("parallel.strategy", stage == 0 ? "ddp" : fmt::format("zero{}", stage));
  const bool optimizer = keys.is_on("offload_optimizer_device") && stage > 0;
  const bool parameters = keys.is_on("offload_param_device") && stage == 3;
  set_deepspeed_offload(keys, optimizer, parameters ? keys.find("offload_param_device") : std::nullopt, translation);
  for (const char* key : {"offload_optimizer_device", "offload_param_device"}) {
    if (const std::optional<Value> device = keys.find(key); device && device->spelling() == "nvme")
      keys.mark_not_modelled(*device, "NVMe is not modelled, and is taken as the host's memory");
  }
}

void translate_megatron(ForeignKeys& keys, Translation& translation) {
  translation.set("software", "megatron");
  translation.set("parallel.framework", "megatron");
  translation.set("parallel.strategy", keys.is_on("use_distributed_optimizer") ? "zero1" : "ddp");
  keys.copy_count("tp_degree", "parallel.tensor", 2);
  keys.copy_count("pp_degree", "parallel.pipeline", 2);
  keys.copy_count("num_micro_batches", "training.accumulation");
  if (keys.is_on("sequence_parallelism")) translation.set("parallel.sequence_parallel", true);
  if (keys.is_on("recompute_activations")) translation.set("training.recompute", "attention");
  if (keys.is_off("gradient_clipping")) translation.set("training.clip_gradients", false);
}

void translate_mesh(ForeignKeys& keys, Translation& translation) {
  keys.copy_count("tp_size", "parallel.tensor", 2);
  keys.copy_count("cp_size", "parallel.context", 2);
  translate_ulysses(keys, "sp_size", translation);
  translate_replicas(keys, translation);
}

void translate_arithmetic(ForeignKeys& keys, const Value& config, bool is_compiled, Translation& translation) {
  const std::optional<Value> precision = keys.find("mixed_precision");
  if (keys.is_on("mixed_precision")) {
    translation.set("training.precision.compute", number_formats.name(precision.value().choice(number_formats)));
  } else if (is_compiled) {
    // Accelerate turns TF32 on beside a dynamo backend, and otherwise leaves it off.
    translation.set("training.precision.compute", "tf32");
  } else {
    translation.fp32_by_default = config.message("turns no mixed_precision on");
  }
}

void translate_fsdp_savings(ForeignKeys& keys, Translation& translation) {
  if (keys.is_on("offload_params")) translation.set("parallel.offload", "all");
  if (keys.is_on("activation_checkpointing")) translation.set("training.recompute", "full");
}

}  // namespace

void translate_ulysses(ForeignKeys& keys, std::string_view key, Translation& translation) {
  const std::optional<Value> degree = keys.find(key);
  if (!degree || degree->count(0, max_ranks) < 2) return;
  keys.copy_count(key, "parallel.context");
  translation.set("parallel.context_exchange", "all-to-all");
}

void translate_replicas(ForeignKeys& keys, Translation& translation) {
  const auto degree = [&](std::string_view key) { return keys.find(key) ? keys.find(key)->integer(-1, max_ranks) : 1; };
  const Count shards = degree("dp_shard_size");
  const Count replicas = degree("dp_replicate_size");
  const Json context = translation.get("parallel.context");
  if (translation.get("parallel.framework") == "deepspeed" || translation.get("parallel.strategy").is_null()) {
    if (shards > 1) keys.mark_not_modelled(keys.find("dp_shard_size").value(), "needs an fsdp_config in the same file");
    return;
  }
  // Whichever of the two degrees is not given takes the remaining GPUs.
  if (shards > 1) {
    translation.set("parallel.shard_group", checked_product(shards, context.is_null() ? 1 : context.get<Count>()));
  } else if (replicas > 1) {
    translation.set("parallel.shard_group", fmt::format("1/{}", replicas));
  }
}

void translate_fsdp(ForeignKeys& keys, FsdpDefaults defaults, Translation& translation) {
  const std::optional<Value> version = keys.find("version");
  const bool is_first = (version ? version->count(1, 2) : defaults.version) == 1;
  translation.set("parallel.framework", is_first ? "fsdp1" : "pytorch");
  translation.set("parallel.strategy", "fsdp");
  const std::optional<Value> reshard = keys.find("reshard_after_forward");
  std::optional<Value> older = keys.find("sharding_strategy");
  if (older && !is_first) {
    if (!same_name(older->spelling(), "FULL_SHARD"))
      keys.mark_not_modelled(*older, "is FSDP1's; under FSDP2, Accelerate ignores it and Axolotl refuses it");
    older.reset();
  }
  if (const std::optional<Value> value = older ? older : reshard; value && value->is_boolean()) {
    if (!value->boolean()) translation.set("parallel.reshard_after_forward", false);
  } else if (value) {
    enum Kind { full, gradients, none, hybrid, hybrid_gradients };
    const auto kinds = vocabulary<Kind>("sharding strategy", "FULL_SHARD", "SHARD_GRAD_OP", "NO_SHARD", "HYBRID_SHARD",
                                        "HYBRID_SHARD_ZERO2");
    const Kind kind = value->is_number() ? static_cast<Kind>(value->integer(1, 5) - 1) : value->choice(kinds);
    if (kind == gradients || kind == hybrid_gradients) translation.set("parallel.strategy", "zero2");
    if (kind == none) translation.set("parallel.shard_group", 1);
    if (kind >= hybrid) translation.set("parallel.shard_group", "node");
  }
  translate_fsdp_savings(keys, translation);
  keys.expect_on({"limit_all_gathers", "cpu_offload_pin_memory"});

  const std::optional<Value> wrapping = keys.find("auto_wrap_policy");
  if (wrapping ? same_name(wrapping->spelling(), "NO_WRAP") : !defaults.wraps_layers) {
    translation.set("parallel.wrap_layers", false);
    translation.notes.emplace_back("FSDP has no fsdp_auto_wrap_policy, so it gathers the whole model as one unit");
  } else if (wrapping && !same_name(wrapping->spelling(), "TRANSFORMER_BASED_WRAP")) {
    keys.mark_not_modelled(*wrapping, "is not modelled; each layer is taken as one unit");
  }
  keys.mark_harmless({"min_num_params"});

  // FSDP2 always prefetches. FSDP1's BACKWARD_POST gathers only after the gradients are done, which hides nothing.
  const auto gathers_early = [&](std::string_view key) {
    return keys.find(key) && same_name(keys.find(key)->spelling(), "BACKWARD_PRE");
  };
  if (std::ranges::count_if(Names{"backward_prefetch", "backward_prefetch_policy"}, gathers_early) == 0 && is_first)
    translation.set("parallel.backward_prefetch", false);
}

void translate_accelerate(const Value& config, const Translation* axolotl, Translation& translation) {
  ForeignKeys keys(config, translation);
  const std::optional<Value> type = keys.find("distributed_type");
  const auto is = [&](std::string_view name) { return type && same_name(type->spelling(), name); };
  if (keys.is_off("distributed_type")) {
    // `accelerate launch` starts one process, whatever these two keys say.
    keys.mark_harmless({"num_processes", "num_machines"});
    translation.set("cluster", {{"nodes", 1}, {"gpus_per_node", 1}});
  } else {
    translate_machines(keys, translation);
  }
  const bool is_compiled = keys.inside("dynamo_config", "dynamo_").is_on("backend") || keys.is_on("dynamo_backend");
  if (is_compiled) translation.set("training.kernels", "compiled");
  if (axolotl != nullptr) {
    // Axolotl sets the precision itself.
    keys.mark_harmless({"mixed_precision"});
  } else {
    translate_arithmetic(keys, config, is_compiled, translation);
  }

  if (is("DEEPSPEED")) {
    translate_deepspeed_plugin(keys.inside("deepspeed_config"), translation);
  } else if (is("FSDP") && axolotl != nullptr && !axolotl->get("parallel.strategy").is_null()) {
    // Both files' FSDP settings reach Accelerate through the environment, where Axolotl never turns off the launcher's
    // offload or checkpointing.
    ForeignKeys launchers(keys.find("fsdp_config"), translation, "fsdp_");
    translate_fsdp_savings(launchers, translation);
    translation.notes.push_back(config.message(
        "Axolotl's own fsdp_config is taken in place of this file's, but for its offload and checkpointing"));
  } else if (is("FSDP")) {
    // Axolotl's Trainer has no FSDP settings of its own here, so Accelerate casts the weights to fp32 as usual.
    if (axolotl != nullptr) translation.set("training.precision.master", "fp32");
    translate_fsdp(keys.inside("fsdp_config", "fsdp_"), {.version = 1, .wraps_layers = false}, translation);
  } else if (is("MEGATRON_LM")) {
    translate_megatron(keys.inside("megatron_lm_config", "megatron_lm_"), translation);
  } else if (keys.is_on("distributed_type") && !is("MULTI_GPU")) {
    keys.mark_not_modelled(*type, "is not modelled, and is taken as DDP on GPUs");
  }
  if (axolotl == nullptr && translation.get("software").is_null()) {
    translation.set("software", "transformers");
    translation.notes.push_back(config.message("is taken to launch Transformers' Trainer, whose defaults apply"));
  }
  translate_mesh(keys.inside("parallelism_config", "parallelism_config_"), translation);
  keys.classify_unread_keys("accelerate");
}

}  // namespace steptime::frameworks
