#include <fmt/format.h>

#include "sim/scenario/importers/importers.hpp"
#include "sim/scenario/importers/translation.hpp"

namespace steptime {
namespace {

void translate_machines(ForeignKeys& keys, Translation& translation) {
  const std::optional<Value> processes = keys.find("num_processes");
  const std::optional<Value> machines = keys.find("num_machines");
  const Count nodes = machines ? machines->count(1, most_ranks) : 1;
  translation.set("cluster.nodes", nodes);
  if (!processes || processes->json() == -1) return;
  const Count ranks = processes->count(1, most_ranks);
  if (ranks % nodes != 0)
    processes->fail(fmt::format("counts all machines' GPUs, and does not divide among {}", counted(nodes, "machine")));
  translation.set("cluster.gpus_per_node", ranks / nodes);
}

void translate_deepspeed_plugin(ForeignKeys keys, Translation& translation) {
  translation.set("parallel.framework", "deepspeed");
  keys.copy_count("gradient_accumulation_steps", "training.accumulation");
  if (keys.find("gradient_clipping")) translation.set("training.clip_gradients", keys.is_on("gradient_clipping"));
  const std::optional<Value> stated_stage = keys.find("zero_stage");
  if (const std::optional<Value> file = keys.find("deepspeed_config_file")) {
    translation.references.push_back(*file);
    if (!stated_stage) return keys.note_the_rest();
  }
  const Count stage = stated_stage ? stated_stage->count(0, 3) : 2;
  translation.set("parallel.strategy", stage == 0 ? "ddp" : fmt::format("zero{}", stage));
  const bool optimizer = keys.is_on("offload_optimizer_device") && stage > 0;
  const bool parameters = keys.is_on("offload_param_device") && stage == 3;
  if (optimizer || parameters) translation.set("parallel.offload", parameters ? "all" : "optimizer");
  for (const char* key : {"offload_optimizer_device", "offload_param_device"}) {
    if (const std::optional<Value> device = keys.find(key); device && device->spelling() == "nvme")
      keys.leave_out(*device, "NVMe is not modelled, and is taken as the host's memory");
  }
  keys.note_the_rest();
}

void translate_megatron(ForeignKeys keys, Translation& translation) {
  translation.set("parallel.framework", "megatron");
  translation.set("parallel.strategy", keys.is_on("use_distributed_optimizer") ? "zero1" : "ddp");
  keys.copy_count("tp_degree", "parallel.tensor", 2);
  keys.copy_count("pp_degree", "parallel.pipeline", 2);
  keys.copy_count("num_micro_batches", "training.accumulation");
  if (keys.is_on("sequence_parallelism")) translation.set("parallel.sequence_parallel", true);
  if (keys.is_on("recompute_activations")) translation.set("training.recompute", "attention");
  if (keys.is_on("gradient_clipping")) translation.set("training.clip_gradients", true);
  keys.note_the_rest();
}

void translate_mesh(ForeignKeys keys, Translation& translation) {
  keys.copy_count("tp_size", "parallel.tensor", 2);
  keys.copy_count("cp_size", "parallel.context", 2);
  translate_replicas(keys, translation);
  keys.note_the_rest();
}

}  // namespace

void translate_replicas(ForeignKeys& keys, Translation& translation) {
  const std::optional<Value> shards = keys.find("dp_shard_size");
  const std::optional<Value> replicas = keys.find("dp_replicate_size");
  if (!shards || !replicas || replicas->count(1, most_ranks) == 1 || shards->json() == -1) return;
  const Json context = translation.get("parallel.context");
  translation.set("parallel.shard_group",
                  checked_product(shards->count(1, most_ranks), context.is_null() ? 1 : context.get<Count>()));
}

void translate_fsdp(ForeignKeys& keys, Count usual_version, Translation& translation) {
  const std::optional<Value> version = keys.find("version");
  const bool is_first = (version ? version->count(1, 2) : usual_version) == 1;
  translation.set("parallel.framework", is_first ? "fsdp1" : "pytorch");
  translation.set("parallel.strategy", "fsdp");
  const std::optional<Value> reshard = keys.find("reshard_after_forward");
  const std::optional<Value> older = keys.find("sharding_strategy");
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
  if (keys.is_on("offload_params")) translation.set("parallel.offload", "all");
  if (keys.is_on("activation_checkpointing")) translation.set("training.recompute", "full");
  if (const std::optional<Value> rule = keys.find("auto_wrap_policy");
      rule && !same_name(rule->spelling(), "TRANSFORMER_BASED_WRAP"))
    keys.leave_out(*rule, "is not modelled; each layer is taken as one unit");
  if (const std::optional<Value> rule = keys.find("backward_prefetch");
      rule && same_name(rule->spelling(), "NO_PREFETCH"))
    translation.set("parallel.prefetch", 0);
  keys.note_the_rest();
}

void translate_accelerate(const Value& config, Translation& translation) {
  ForeignKeys keys(config, translation);
  translate_machines(keys, translation);
  if (const std::optional<Value> precision = keys.find("mixed_precision"))
    translation.set("training.precision.compute",
                    keys.is_on("mixed_precision") ? number_formats.name(precision->choice(number_formats)) : "fp32");
  if (keys.inside("dynamo_config", "dynamo_").is_on("backend") || keys.is_on("dynamo_backend"))
    translation.set("training.kernels", "compiled");

  const std::optional<Value> type = keys.find("distributed_type");
  const auto is = [&](std::string_view name) { return type && same_name(type->spelling(), name); };
  if (is("DEEPSPEED")) {
    translate_deepspeed_plugin(keys.inside("deepspeed_config"), translation);
  } else if (is("FSDP")) {
    ForeignKeys fsdp = keys.inside("fsdp_config", "fsdp_");
    translate_fsdp(fsdp, 1, translation);
  } else if (is("MEGATRON_LM")) {
    translate_megatron(keys.inside("megatron_lm_config", "megatron_lm_"), translation);
  } else if (keys.is_on("distributed_type") && !is("MULTI_GPU")) {
    keys.leave_out(*type, "is not modelled, and is taken as DDP on GPUs");
  }
  translate_mesh(keys.inside("parallelism_config", "parallelism_config_"), translation);
  keys.note_the_rest();
}

}  // namespace steptime
