// Megatron-LM's arguments, as a command line gives them or as its log dumps them. A key is an argument's name with
// underscores. Source: Megatron-Core 0.21.0, training/arguments.py and core/transformer/.
#include <fmt/ranges.h>

#include "core/plain_text.hpp"
#include "frameworks/importers.hpp"
#include "frameworks/key_table.hpp"
#include "frameworks/writers.hpp"

namespace steptime::frameworks {
namespace {

/// Returns the layers of each chunk in a layout such as "Et*3|(tt|)*29,m|L", where t is a layer and | ends a chunk.
std::vector<Count> layout_chunks(const Value& layout) {
  const std::string text = layout.spelling();
  std::string expanded;
  std::vector<std::size_t> groups;
  std::size_t last_item = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '(') {
      groups.push_back(expanded.size());
    } else if (text[at] == ')' && !groups.empty()) {
      last_item = groups.back();
      groups.pop_back();
    } else if (text[at] == '*') {
      const std::string digits = text.substr(at + 1, text.find_first_not_of("0123456789", at + 1) - at - 1);
      const std::string item = expanded.substr(last_item);
      const Count times = number_in<Count>(digits).value_or(0);
      if (times < 1 || times > max_layers || length(expanded) + times * length(item) > 4 * max_layers)
        layout.fail("repeats something too often, or not at all");
      for (Count again = 1; again < times; ++again) expanded += item;
      at += digits.size();
    } else if (std::string_view("EtLm|").find(text[at]) != std::string::npos) {
      last_item = expanded.size();
      expanded += text[at];
    } else if (text[at] != ',' && text[at] != ' ') {
      layout.fail_expecting(R"(a layout such as "Et*3|(tt|)*29L")");
    }
  }
  std::vector<Count> chunks(1);
  for (const char letter : expanded) {
    if (letter == '|') chunks.push_back(0);
    if (letter == 't') ++chunks.back();
  }
  return chunks;
}

void translate_megatron_pipeline(ForeignKeys& keys, Count layers, Translation& translation) {
  const Count stages = keys.count("pipeline_model_parallel_size", 1, 1);
  const std::optional<Value> layout = keys.find("pipeline_model_parallel_layout");
  const Count embedding = keys.is_on("account_for_embedding_in_pipeline_split") ? 1 : 0;
  const Count loss = keys.is_on("account_for_loss_in_pipeline_split") ? 1 : 0;
  const Count first = keys.count("decoder_first_pipeline_num_layers", 0);
  const Count last = keys.count("decoder_last_pipeline_num_layers", 0);
  const Count per_chunk = keys.count("num_layers_per_virtual_pipeline_stage", 0);
  const Count stated =
      keys.count("num_virtual_stages_per_pipeline_rank", keys.count("virtual_pipeline_model_parallel_size", 1, 1), 1);
  if (stages == 1 || stages > max_layers) return;
  const Count rounds = std::clamp<Count>(
      per_chunk > 0 && layers > 0 ? (layers + embedding + loss) / stages / per_chunk : stated, 1, max_layers / stages);
  std::vector<Count> chunks;
  if (layout) {
    chunks = layout_chunks(*layout);
    // A scenario keeps multi-token layers with the head, and has no empty chunk between the ends.
    const std::size_t before_last = chunks.size() - 2;
    if (chunks.size() > 2 && chunks[before_last] == 0 && chunks[before_last - 1] > 1) {
      --chunks[before_last - 1];
      ++chunks[before_last];
      keys.mark_not_modelled(*layout,
                             "its last chunk but one has no decoder layer; it takes one from the chunk before, "
                             "and any multi-token layer is timed with the head");
    }
  } else if (layers > 0 && embedding + loss + first + last > 0) {
    // The first and last counts are of a whole rank, which divides them among its chunks.
    const Count others = std::max<Count>(1, stages - (first > 0 ? 1 : 0) - (last > 0 ? 1 : 0));
    for (Count chunk = 0; chunk < stages * rounds; ++chunk) {
      const Count own = chunk % stages == 0 ? first : chunk % stages == stages - 1 ? last : 0;
      chunks.push_back((own > 0 ? own : (layers + embedding + loss - first - last) / others) / rounds);
    }
    chunks.front() -= embedding;
    chunks.back() -= loss;
  }
  translation.set("parallel.virtual_stages", chunks.empty() ? rounds : std::max<Count>(1, length(chunks) / stages));
  if (!chunks.empty()) translation.set("parallel.stage_layers", chunks);
}

void translate_megatron_experts(ForeignKeys& keys, Translation& translation) {
  if (!keys.is_on("num_experts")) {
    keys.mark_harmless(
        {"expert_model_parallel_size", "expert_tensor_parallel_size", "moe_token_dispatcher_type", "moe_grouped_gemm"});
    return;
  }
  translation.set("parallel.expert_tensor", keys.count("tensor_model_parallel_size", 1, 1));
  KeyTable("megatron", "experts").read(keys, translation);
  if (keys.is_any_on({"no_moe_grouped_gemm", "disable_moe_grouped_gemm"}))
    translation.set("training.experts", "sequential");
  if (keys.word("moe_flex_dispatcher_backend") == "hybridep" && keys.word("moe_token_dispatcher_type") == "flex")
    translation.set("parallel.expert_dispatch", "hybridep");
  if (!keys.is_on("moe_pad_expert_input_to_capacity") && keys.is_on("moe_expert_capacity_factor"))
    keys.mark_not_modelled(keys.find("moe_expert_capacity_factor").value(), "is taken to pad, and not only to drop");
  keys.mark_harmless({"moe_enable_deepep"});
}

void translate_megatron_update(ForeignKeys& keys, Translation& translation) {
  const std::string sharding = keys.word("data_parallel_sharding_strategy", "optim_grads_params");
  const bool is_fsdp = keys.is_any_on({"use_megatron_fsdp", "use_custom_fsdp", "use_torch_fsdp2"});
  const bool is_distributed = keys.is_on("use_distributed_optimizer");
  const bool overlaps = keys.is_on("overlap_grad_reduce");
  const bool overlaps_gather = keys.is_on("overlap_param_gather");
  translation.set("parallel.strategy", is_fsdp ? "fsdp" : is_distributed ? "zero1" : "ddp");
  if (const std::optional<Value> stated = keys.find("data_parallel_sharding_strategy");
      is_fsdp && sharding != "optim_grads_params")
    keys.mark_not_modelled(stated.value(), "is not modelled, and is taken as optim_grads_params");
  if (keys.is_on("use_torch_fsdp2"))
    keys.mark_not_modelled(keys.find("use_torch_fsdp2").value(), "is taken as Megatron's own FSDP");
  if (!is_fsdp) translation.set("parallel.overlap", overlaps);
  if (!is_fsdp && is_distributed && overlaps) translation.set("parallel.overlap_gather", overlaps_gather);
  if (const Count replicas = keys.count("num_distributed_optimizer_instances", 1); replicas > 1)
    translation.set("parallel.shard_group", fmt::format("1/{}", replicas));
  if (keys.is_on("optimizer_cpu_offload")) translation.set("parallel.offload", "optimizer");
  if (const auto share = keys.find("optimizer_offload_fraction"); share && share->number(0, 1) < 1)
    keys.mark_not_modelled(*share, "is not modelled; all of it is offloaded");

  const auto is_narrow = [&](std::string_view key) { return mentions(keys.find(key), "16"); };
  keys.mark_harmless({"use_precision_aware_optimizer", "exp_avg_dtype", "exp_avg_sq_dtype"});
  if (is_narrow("exp_avg_dtype") || is_narrow("exp_avg_sq_dtype")) {
    const Json preset = translation.get("training.optimizer");
    translation.set("training.optimizer",
                    {{"preset", preset.is_null() ? "adamw" : preset},
                     {"state_size", is_narrow("exp_avg_dtype") && is_narrow("exp_avg_sq_dtype") ? "2 B" : "3 B"}});
  }
  if (is_narrow("main_params_dtype")) keys.mark_not_modelled(keys.find("main_params_dtype").value());
}

void translate_megatron_numbers(ForeignKeys& keys, Translation& translation) {
  const bool is_bf16 = keys.is_on("bf16");
  const bool is_fp16 = keys.is_on("fp16");
  const bool is_fp8 = keys.is_any_on({"fp8", "fp8_format"});
  const bool is_fp4 = keys.is_any_on({"fp4", "fp4_format"});
  const bool is_mx = keys.word("fp8_recipe") == "mxfp8";
  const bool gathers = keys.is_any_on({"fp8_param_gather", "fp4_param_gather"});
  keys.mark_harmless({"fp4_recipe", "reuse_grad_buf_for_mxfp8_param_ag"});
  translation.set("training.precision.compute", is_fp4    ? "nvfp4"
                                                : is_fp8  ? (is_mx ? "mxfp8" : "fp8")
                                                : is_bf16 ? "bf16"
                                                : is_fp16 ? "fp16"
                                                          : "fp32");
  if (is_fp8 || is_fp4) translation.set("training.fp8_param_gather", gathers);
  const bool is_wide = keys.is_on("accumulate_allreduce_grads_in_fp32");
  // A dump states the outcome, which is fp32 under bf16 unless something asks for less.
  const bool is_narrow = keys.is_on("grad_reduce_in_bf16") || mentions(keys.find("main_grads_dtype"), "16") ||
                         keys.is_off("accumulate_allreduce_grads_in_fp32");
  if (is_bf16 && is_narrow && !is_wide) translation.set("training.precision.reduce", "bf16");
  if (is_fp16 && is_wide) translation.set("training.precision.reduce", "fp32");
}

void translate_megatron_kernels(ForeignKeys& keys, bool is_dump, Translation& translation) {
  // A dump without the key is from before Transformer Engine.
  const bool is_local = keys.word("transformer_impl", is_dump ? "local" : "transformer_engine") == "local";
  const bool asks_for_flash = keys.is_on("use_flash_attn");
  const std::optional<Value> backend = keys.find("attention_backend");
  const bool is_third = keys.word("flash_attention_version") == "3";
  if (mentions(backend, "unfused") || mentions(backend, "local") || (is_local && !asks_for_flash)) {
    translation.set("training.attention", "eager");
  } else if (mentions(backend, "flash") || is_local) {
    translation.set("training.attention", is_third ? "flash-3" : "flash-2");
  } else if (mentions(backend, "fused")) {
    translation.set("training.attention", "cudnn");
  }
  // Megatron's native fusion keeps an fp32 copy of the logits, as its plain loss does.
  const bool is_in_place = keys.word("cross_entropy_fusion_impl") == "te";
  translation.set("training.loss", keys.is_on("cross_entropy_loss_fusion") && is_in_place ? "fused" : "unfused");
  keys.mark_harmless({"cuda_graph_scope", "cuda_graph_modules", "cuda_graph_warmup_steps"});
  if (keys.is_any_on({"cuda_graph_impl", "enable_cuda_graph", "external_cuda_graph"}))
    translation.set("training.cuda_graphs", true);
}

void translate_megatron_recomputation(ForeignKeys& keys, Count layers, Translation& translation) {
  const std::string granularity = keys.word("recompute_granularity");
  const std::string method = keys.word("recompute_method", keys.word("activations_checkpoint_method"));
  const std::optional<Value> count = keys.find_any({"recompute_num_layers", "checkpoint_num_layers"});
  const std::vector<Value> modules = listed(keys.find("recompute_modules"));
  if (const Count offloaded = keys.count("cpu_offloading_num_layers", 0); offloaded > 0 && layers > 0)
    translation.set("training.offload_activations", std::min(1.0, real(offloaded) / real(layers)));
  if (keys.is_on("recompute_activations") || granularity == "selective") {
    Json names = Json::array();
    for (const Value& module : modules) {
      if (std::ranges::count(models::submodules.names(), module.text()) > 0) {
        names.push_back(module.text());
      } else {
        keys.mark_not_modelled(module, module.text() + " is not modelled");
      }
    }
    if (modules.empty()) names.push_back("core_attn");
    const bool is_eager = translation.get("training.attention") == "eager";
    return translation.set("training.recompute",
                           is_eager && names == Json::array({"core_attn"}) ? Json("attention") : names);
  }
  if (!keys.is_on("checkpoint_activations") && granularity != "full" && !keys.is_on("activations_checkpoint_method"))
    return;
  translation.set("training.recompute", "full");
  const Count each = count ? count->count(1, max_layers) : 1;
  if (method != "block") {
    if (each > 1) keys.mark_not_modelled(*count, "is taken as 1, with a checkpoint at every layer");
    return;
  }
  // The block method recomputes that many layers of each chunk.
  const Json rounds = translation.get("parallel.virtual_stages");
  const Count recomputed =
      each * keys.count("pipeline_model_parallel_size", 1) * (rounds.is_null() ? 1 : rounds.get<Count>());
  if (recomputed < layers) translation.set("training.recompute", real(recomputed) / real(layers));
}

void write_megatron_layout(SettingsSheet& sheet) {
  const sim::Pipeline& pipeline = sheet.parallel.pipeline;
  Json& keys = sheet.keys;
  if (sheet.degree(models::Axis::tensor) > 1) KeyTable("megatron", "tensor").write(sheet.leaves, keys);
  // Megatron overlaps tensor parallelism only if it also splits the sequence.
  if (!keys.contains("sequence_parallel")) keys.erase("tp_comm_overlap");
  if (sheet.degree(models::Axis::context) > 1) KeyTable("megatron", "context").write(sheet.leaves, keys);
  if (!sheet.has_even_chunks()) {
    std::vector<std::string> chunks;
    chunks.reserve(pipeline.layers.size());
    for (const int layers : pipeline.layers) chunks.push_back(layers > 0 ? fmt::format("t*{}", layers) : "");
    keys["pipeline_model_parallel_layout"] =
        fmt::format("E{}{}L", fmt::join(chunks, "|"), std::string(sheet.workload.multi_token_layers, 'm'));
  } else if (pipeline.virtual_stages > 1) {
    keys["num_virtual_stages_per_pipeline_rank"] = pipeline.virtual_stages;
  }
  if (sheet.scenario.model.experts() == nullptr) return;
  KeyTable("megatron", "experts").write(sheet.leaves, keys);
  const models::ExpertWork& work = sheet.workload.experts;
  if (work.forwards()) keys["moe_flex_dispatcher_backend"] = models::dispatches.name(work.dispatch);
  if (work.capacity_factor) keys["moe_pad_expert_input_to_capacity"] = true;
  if (work.is_sequential) keys["no_moe_grouped_gemm"] = true;
}

void write_megatron_update(SettingsSheet& sheet) {
  const sim::Parallelism& parallel = sheet.parallel;
  Json& keys = sheet.keys;
  const bool is_fsdp = parallel.framework.sharding == sim::Sharding::parameters;
  if (parallel.framework.sharding != sim::Sharding::none) {
    keys["use_distributed_optimizer"] = true;
    if (sheet.replicas() > 1) keys["num_distributed_optimizer_instances"] = sheet.replicas();
    if (parallel.options.offload == sim::Offload::optimizer)
      keys.update({{"optimizer_cpu_offload", true}, {"use_precision_aware_optimizer", true}});
    if (sheet.training.optimizer.state_size == Bytes(2))
      keys.update({{"use_precision_aware_optimizer", true}, {"exp_avg_dtype", "bf16"}, {"exp_avg_sq_dtype", "bf16"}});
  }
  if (is_fsdp)
    keys.update({{"use_megatron_fsdp", true},
                 {"data_parallel_sharding_strategy", "optim_grads_params"},
                 {"ckpt_format", "fsdp_dtensor"}});
  keys["overlap_grad_reduce"] = parallel.options.overlap;
  keys["overlap_param_gather"] = parallel.options.overlap_gather;
  // Megatron's FSDP needs several connections. Before Blackwell, tensor and context parallelism need exactly one.
  if (sheet.degree(models::Axis::tensor) * sheet.degree(models::Axis::context) > 1 && !is_fsdp &&
      sheet.scenario.platform.cluster.gpu().generation != "blackwell")
    sheet.environment.emplace_back("CUDA_DEVICE_MAX_CONNECTIONS=1");
}

void write_megatron_numbers(SettingsSheet& sheet) {
  const models::Workload& workload = sheet.workload;
  const NumberFormat format = workload.block_matmul_format;
  Json& keys = sheet.keys;
  if (workload.compute != NumberFormat::fp32) keys[std::string(number_formats.name(workload.compute))] = true;
  if (format == NumberFormat::fp8) keys["fp8_format"] = "hybrid";
  if (format == NumberFormat::mxfp8) keys.update({{"fp8_format", "e4m3"}, {"fp8_recipe", "mxfp8"}});
  if (format == NumberFormat::nvfp4) keys.update({{"fp4_format", "e2m1"}, {"fp4_recipe", "nvfp4"}});
  if (sheet.training.gathers_scaled_weights)
    keys[format == NumberFormat::nvfp4 ? "fp4_param_gather" : "fp8_param_gather"] = true;
  if (sheet.training.gathers_scaled_weights && format == NumberFormat::mxfp8)
    keys["reuse_grad_buf_for_mxfp8_param_ag"] = true;
  keys["grad_reduce_in_bf16"] = workload.compute == NumberFormat::bf16 && sheet.training.reduce == NumberFormat::bf16;
  keys["accumulate_allreduce_grads_in_fp32"] =
      workload.compute == NumberFormat::fp16 && sheet.training.reduce == NumberFormat::fp32;
}

void write_megatron_kernels(SettingsSheet& sheet) {
  const models::Workload& workload = sheet.workload;
  const sim::Recomputation& recomputation = sheet.training.recomputation;
  Json& keys = sheet.keys;
  if (workload.loss == models::Loss::fused)
    keys.update({{"cross_entropy_loss_fusion", true}, {"cross_entropy_fusion_impl", "te"}});
  if (sheet.leaves.value("training.attention", "flash") != "flash") {
    keys["attention_backend"] = workload.attention == models::Attention::eager   ? "unfused"
                                : workload.attention == models::Attention::cudnn ? "fused"
                                                                                 : "flash";
    if (keys["attention_backend"] == "flash")
      keys["flash_attention_version"] = workload.attention == models::Attention::flash_3 ? 3 : 2;
  }
  if (workload.cuda_graphs) keys.update({{"cuda_graph_impl", "transformer_engine"}, {"te_rng_tracker", true}});
  // Megatron refuses to start without this, since NCCL cannot register expandable segments in a graph.
  if (workload.cuda_graphs && sheet.training.allocator == sim::AllocatorKind::expandable)
    sheet.environment.emplace_back("NCCL_GRAPH_REGISTER=0");
  // A graph of the whole layer cannot hold experts whose loads vary.
  if (workload.cuda_graphs && sheet.scenario.model.experts() != nullptr)
    keys["cuda_graph_modules"] = std::ranges::count(recomputation.submodules, models::Submodule::moe) > 0
                                     ? Json::array({"attn"})
                                     : Json::array({"attn", "moe_router", "moe_preprocess"});
  if (sheet.training.offloaded_layers > 0)
    keys["cpu_offloading_num_layers"] =
        round_to_count(sheet.training.offloaded_layers * sheet.scenario.model.layer_count());
  const Json kind = sheet.leaves.at("training.recompute");
  if (kind == "attention" || kind.is_array()) keys["recompute_granularity"] = "selective";
  if (kind.is_array()) keys["recompute_modules"] = kind;
  if (recomputation.kind != sim::Recompute::full || sheet.recomputed_layers() == 0) return;
  keys.update(
      {{"recompute_granularity", "full"},
       {"recompute_method", kind == "full" ? "uniform" : "block"},
       {"recompute_num_layers", kind == "full" ? 1 : divide_up(sheet.recomputed_layers(), sheet.parallel.chunks())}});
}

}  // namespace

void translate_megatron(const Value& config, bool is_dump, Translation& translation) {
  ForeignKeys keys(config, translation);
  translation.set("parallel.framework", "megatron");
  Count layers = translate_megatron_model(keys, config, translation);
  if (const std::optional<models::Model> model = layers == 0 ? translation.model() : std::nullopt)
    layers = model->layer_count();
  KeyTable("megatron").read(keys, translation);
  if (!keys.find("train_iters")) keys.copy_count("train_samples", "job.samples");
  keys.mark_harmless({"train_samples", "world_size", "sequence_parallel", "tp_comm_overlap", "cp_comm_type"});
  for (const std::string axis : {"tensor", "context"}) {
    if (!translation.get("parallel." + axis).is_null()) KeyTable("megatron", axis.c_str()).read(keys, translation);
  }
  if (keys.is_on("mtp_num_layers")) keys.copy_count("mtp_num_layers", "training.multi_token_layers");
  translate_megatron_pipeline(keys, layers, translation);
  translate_megatron_experts(keys, translation);
  translate_megatron_update(keys, translation);
  translate_megatron_numbers(keys, translation);
  translate_megatron_kernels(keys, is_dump, translation);
  translate_megatron_recomputation(keys, layers, translation);
  keys.classify_unread_keys("megatron", is_dump);
}

void write_megatron(SettingsSheet& sheet) {
  write_megatron_model(sheet);
  Json& keys = sheet.keys;
  KeyTable("megatron").write(sheet.leaves, keys);
  if (!sheet.parallel.options.overlap) keys.erase("ddp_bucket_size");
  if (sheet.workload.multi_token_layers > 0) keys["mtp_num_layers"] = sheet.workload.multi_token_layers;
  write_megatron_layout(sheet);
  write_megatron_update(sheet);
  write_megatron_numbers(sheet);
  write_megatron_kernels(sheet);
  keys.emplace("train_iters", 50);
  keys.update({{"lr", 0.0001},
               {"mock_data", true},
               {"tokenizer_type", "NullTokenizer"},
               {"eval_iters", 0},
               {"eval_interval", 1000},
               {"log_interval", 10}});
  sheet.instructions = {
      "Run this in Megatron-LM's folder. It trains on mock data; put your data, tokenizer and learning rate in their "
      "place."};
}

}  // namespace steptime::frameworks
