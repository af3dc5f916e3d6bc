#include <fmt/format.h>

#include "frameworks/importers.hpp"
#include "frameworks/key_table.hpp"
#include "frameworks/writers.hpp"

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

void translate_megatron_plugin(ForeignKeys& keys, Translation& translation) {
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
  KeyTable("accelerate", "mesh").read(keys, translation);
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
  if (keys.is_any_on({"offload_params", "cpu_offload"})) translation.set("parallel.offload", "all");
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

void translate_accelerate(const Value& config, const Translation* launched, Translation& translation) {
  const bool is_axolotl = launched != nullptr && launched->get("software") == "axolotl";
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
  if (is_axolotl) {
    // Axolotl sets the precision itself.
    keys.mark_harmless({"mixed_precision"});
  } else {
    translate_arithmetic(keys, config, is_compiled, translation);
  }

  if (is("DEEPSPEED")) {
    translate_deepspeed_plugin(keys.inside("deepspeed_config"), translation);
  } else if (is("FSDP") && launched != nullptr && !launched->get("parallel.strategy").is_null()) {
    // Both files' FSDP settings reach Accelerate through the environment, where Trainer never turns off the launcher's
    // offload or checkpointing.
    ForeignKeys launchers(keys.find("fsdp_config"), translation, "fsdp_");
    translate_fsdp_savings(launchers, translation);
    translation.notes.push_back(
        config.message("the training config's own fsdp_config is taken in place of this file's, but for its offload "
                       "and checkpointing"));
  } else if (is("FSDP")) {
    // Axolotl's Trainer has no FSDP settings of its own here, so Accelerate casts the weights to fp32 as usual.
    if (is_axolotl) translation.set("training.precision.master", "fp32");
    translate_fsdp(keys.inside("fsdp_config", "fsdp_"), {.version = 1, .wraps_layers = false}, translation);
  } else if (is("MEGATRON_LM")) {
    translate_megatron_plugin(keys.inside("megatron_lm_config", "megatron_lm_"), translation);
  } else if (keys.is_on("distributed_type") && !is("MULTI_GPU")) {
    keys.mark_not_modelled(*type, "is not modelled, and is taken as DDP on GPUs");
  }
  if (launched == nullptr && translation.get("software").is_null()) {
    translation.set("software", "transformers");
    translation.notes.push_back(config.message("is taken to launch Transformers' Trainer, whose defaults apply"));
  }
  translate_mesh(keys.inside("parallelism_config", "parallelism_config_"), translation);
  keys.classify_unread_keys("accelerate");
}

Json fsdp_config(const SettingsSheet& sheet) {
  const bool is_first = sheet.parallel.framework.name == "fsdp1";
  const bool reshards = sheet.parallel.reshard_ranks().has_value();
  const bool is_hybrid =
      sheet.replicas() > 1 && sheet.parallel.shard_ranks() == sheet.scenario.platform.cluster.nodes.front().gpus;
  const char* strategy =
      is_hybrid ? (reshards ? "HYBRID_SHARD" : "HYBRID_SHARD_ZERO2") : (reshards ? "FULL_SHARD" : "SHARD_GRAD_OP");
  Json config{{"fsdp_version", is_first ? 1 : 2},
              {"fsdp_auto_wrap_policy",
               sheet.parallel.framework.wrapping == sim::Wrapping::model ? "NO_WRAP" : "TRANSFORMER_BASED_WRAP"},
              {"fsdp_reshard_after_forward", is_first ? Json(strategy) : Json(reshards)}};
  if (is_first)
    config["fsdp_backward_prefetch"] = sheet.parallel.options.backward_prefetch ? "BACKWARD_PRE" : "NO_PREFETCH";
  if (sheet.parallel.options.offload == sim::Offload::all) config["fsdp_offload_params"] = true;
  return config;
}

void write_accelerate(SettingsSheet& sheet) {
  const topologies::Cluster& cluster = sheet.scenario.platform.cluster;
  const sim::Parallelism& parallel = sheet.parallel;
  const bool is_deepspeed = parallel.framework.name == "deepspeed";
  const bool is_fsdp = !is_deepspeed && parallel.framework.sharding == sim::Sharding::parameters;
  const NumberFormat compute = sheet.workload.compute;
  Json& keys = sheet.keys = {{"compute_environment", "LOCAL_MACHINE"},
                             {"distributed_type", is_deepspeed          ? "DEEPSPEED"
                                                  : is_fsdp             ? "FSDP"
                                                  : cluster.ranks() > 1 ? "MULTI_GPU"
                                                                        : "NO"},
                             {"num_machines", cluster.nodes.size()},
                             {"num_processes", cluster.ranks()},
                             {"mixed_precision", compute == NumberFormat::fp32 ? "no" : number_formats.name(compute)}};
  if (sheet.workload.fusion == models::Fusion::compiled) keys["dynamo_config"]["dynamo_backend"] = "INDUCTOR";
  if (is_deepspeed) {
    keys["deepspeed_config"] = {
        {"zero_stage", static_cast<int>(parallel.framework.sharding)},
        {"gradient_accumulation_steps", sheet.training.accumulation},
        {"gradient_clipping", sheet.training.clip_gradients ? 1.0 : 0.0},
        {"offload_optimizer_device", parallel.options.offload != sim::Offload::none ? "cpu" : "none"},
        {"offload_param_device", parallel.options.offload == sim::Offload::all ? "cpu" : "none"}};
  }
  if (is_fsdp) keys["fsdp_config"] = fsdp_config(sheet);
  // Accelerate builds a device mesh only for FSDP2.
  if (const int context = sheet.degree(models::Axis::context); is_fsdp && parallel.framework.name != "fsdp1" &&
                                                               parallel.shard_ranks() % context == 0 &&
                                                               parallel.shard_ranks() / context < cluster.ranks()) {
    Json mesh{{"parallelism_config_dp_replicate_size", sheet.replicas()},
              {"parallelism_config_dp_shard_size", parallel.shard_ranks() / context}};
    KeyTable("accelerate", "mesh").write(sheet.leaves, mesh);
    keys["parallelism_config"] = std::move(mesh);
  }
  sheet.instructions.emplace_back("Launch: accelerate launch --config_file FILE YOUR_SCRIPT");
  if (cluster.nodes.size() > 1)
    sheet.instructions.emplace_back("On each node, add --machine_rank, --main_process_ip and --main_process_port.");
}

}  // namespace steptime::frameworks
