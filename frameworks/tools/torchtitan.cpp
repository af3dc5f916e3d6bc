// torchtitan has had TOML files with overrides on the command line (up to 0.2), and Python recipes (0.4). Both are read
// as dotted keys. The `software` preset follows 0.4, so a TOML file states where 0.2 differs.
// Sources: torchtitan 0.2.0, config/job_config.py; 0.4.0, config/, trainer.py and distributed/pipeline_parallel.py.
#include <fmt/ranges.h>

#include "core/plain_text.hpp"
#include "frameworks/importers.hpp"
#include "frameworks/key_table.hpp"
#include "frameworks/words.hpp"
#include "frameworks/writers.hpp"
#include "models/families/hub.hpp"

namespace steptime::frameworks {
namespace {

constexpr const char* micro_batch_tokens = "training.num_tokens_per_microbatch_per_dp_rank";
constexpr const char* step_tokens = "training.num_tokens_per_train_step";
constexpr const char* recipe_parts = "parallelism.pipeline_parallel_module_fqns_per_model_part";
constexpr const char* toml_parts = "parallelism.module_fqns_per_model_part";
/// This is no key of torchtitan's. It holds the class that a recipe's transform gives attention under context
/// parallelism.
constexpr const char* context_attention = "model.context_attention";
constexpr std::string_view stock_recipes = "torchtitan_recipes.models.";

Json titan_preset(const char* part) { return tool_catalog().load("torchtitan").json()[part]; }

/// A recipe's name is its model's family and flavor, such as llama3_8b.
void translate_titan_model(ForeignKeys& keys, const Value& config, Translation& translation) {
  const std::string recipe = keys.word("config");
  const std::string flavor = keys.word("model.flavor");
  const std::string name = flavor.empty() ? recipe : fmt::format("{} {}", keys.word("model.name", "llama3"), flavor);
  keys.mark_harmless({"model.name"});
  const Json known = titan_preset("models");
  for (const auto& entry : known.items()) {
    if (same_name(entry.key(), name) || same_name(fmt::format("{}", fmt::join(words_of(entry.key()), "_")), name))
      return translation.set("model", entry.value());
  }
  translation.notes.push_back(config.message(fmt::format(R"(no preset is known for the model "{}")", excerpt(name))));
}

/// Shares the layers as torchtitan does: the embedding and the head each count as some layers, and the first chunks
/// take the remainder.
std::vector<Count> titan_stage_layers(ForeignKeys& keys, Count layers, Count stages, bool is_looped) {
  const Count first = keys.count("parallelism.pipeline_parallel_first_stage_less_layers", 1);
  const Count last = keys.count("parallelism.pipeline_parallel_last_stage_less_layers", 1);
  const Count weight = layers + first + last;
  const Count per_chunk = keys.count("parallelism.pipeline_parallel_layers_per_stage", 0);
  const Count chunks =
      std::min(max_layers, per_chunk > 0 ? divide_up(weight, per_chunk) : stages * (is_looped ? 2 : 1));
  std::vector<Count> shares(chunks, weight / chunks);
  for (Count chunk = 0; chunk < weight % chunks; ++chunk) ++shares[chunk];
  shares.front() -= first;
  shares.back() -= last;
  return shares;
}

void translate_titan_pipeline(ForeignKeys& keys, const Value& config, Translation& translation) {
  const Count stages = std::min<Count>(translation.get("parallel.pipeline").get<Count>(), max_ranks);
  KeyTable("torchtitan", "pipeline").read(keys, translation);
  const std::string schedule = keys.word("parallelism.pipeline_parallel_schedule", "1F1B");
  std::vector<Count> shares;
  for (const Value& part : listed(keys.find_any({recipe_parts, toml_parts})))
    shares.push_back(
        std::ranges::count_if(part.elements(), [](const Value& name) { return name.text().starts_with("layers."); }));
  if (const std::optional<models::Model> model = translation.model(); model && shares.empty())
    shares = titan_stage_layers(keys, model->layer_count(), stages,
                                !same_name(schedule, "1F1B") && !same_name(schedule, "GPipe"));
  if (shares.empty())
    return keys.mark_not_modelled(config, "its stages depend on the model; import again with the model");
  translation.set("parallel.virtual_stages", std::max<Count>(1, length(shares) / stages));
  translation.set("parallel.stage_layers", shares);
}

void translate_titan_layout(ForeignKeys& keys, const Value& config, Translation& translation) {
  const std::optional<Value> shards = keys.find("parallelism.data_parallel_shard_degree");
  const Count replicas = keys.count("parallelism.data_parallel_replicate_degree", 1, 1);
  const Count context = keys.count("parallelism.context_parallel_degree", 1);
  // torchtitan always shards over the context-parallel ranks too.
  if (shards && shards->integer(-1, max_ranks) > 0) {
    translation.set("parallel.shard_group", checked_product(shards->integer(1, max_ranks), context));
  } else if (replicas > 1) {
    translation.set("parallel.shard_group", fmt::format("1/{}", replicas));
  }
  if (keys.is_off("parallelism.enable_sequence_parallel")) translation.set("parallel.sequence_parallel", false);
  if (keys.is_on("parallelism.fsdp_defer_gradient_reduction")) {
    translation.set("parallel.gradient_sync", "last");
    translation.set("parallel.reshard_after_backward", false);
  }
  if (!translation.get("parallel.pipeline").is_null()) return translate_titan_pipeline(keys, config, translation);
  for (const auto& [key, value] : config.members()) {
    if (key.starts_with("parallelism.pipeline_parallel_")) keys.mark_harmless({key});
  }
}

/// Under a pipeline, a rank's batch is cut into micro-batches, and any further accumulation drains the pipeline
/// between.
void set_titan_batch(ForeignKeys& keys, const Value& config, Count samples, Count micro_batches,
                     Translation& translation) {
  translation.set("training.micro_batch", samples);
  if (translation.get("parallel.pipeline").is_null()) return;
  if (translation.get("training.global_batch").is_null())
    return translation.set("training.accumulation", micro_batches);
  keys.mark_not_modelled(config, "if its global batch needs several rounds of the pipeline, they are taken as one");
}

void translate_titan_toml(ForeignKeys& keys, const Value& config, Translation& translation) {
  KeyTable("torchtitan", "toml").read(keys, translation);
  const Count local = keys.count("training.local_batch_size", keys.count("training.batch_size", 8, 1), 1);
  const Count piece = keys.count("parallelism.pipeline_parallel_microbatch_size", 1, 1);
  const bool has_pipeline = !translation.get("parallel.pipeline").is_null();
  set_titan_batch(keys, config, has_pipeline ? piece : local, std::max<Count>(1, local / piece), translation);
  if (!has_pipeline) translation.set("parallel.gradient_sync", "every");

  const std::string mode = keys.word("activation_checkpoint.mode", keys.find("config") ? "none" : "selective");
  const std::string option = keys.word("activation_checkpoint.selective_ac_option", "2");
  const std::optional<Count> every = number_in<Count>(option);
  if (mode == "full" || mode == "none") {
    translation.set("training.recompute", mode);
  } else if (mode == "selective" && (option == "op" || every > 0)) {
    translation.set("training.recompute", every ? Json(1 / real(*every)) : Json("per-op"));
  } else {
    keys.mark_not_modelled(config, "its activation_checkpoint is not modelled, and is taken as none");
  }

  const bool compiles = keys.is_any_on({"compile.enable", "training.compile"});
  const std::string parts = keys.word("compile.components", "model loss");
  const auto is_compiled = [&](std::string_view part) { return compiles && parts.find(part) != std::string::npos; };
  translation.set("training.kernels", is_compiled("model") ? "compiled" : "unfused");
  // Only the versions that have recipes chunk the loss.
  if (!keys.find("config")) translation.set("training.loss", is_compiled("loss") ? "compiled" : "unfused");
  if (const std::optional<Value> converters = keys.find("model.converters"); keys.is_on("model.converters")) {
    if (mentions(converters, "float8") || mentions(converters, "mx")) {
      translation.set("training.precision.compute", mentions(converters, "mx") ? "mxfp8" : "fp8");
    } else {
      keys.mark_not_modelled(*converters);
    }
  }
  if (const std::optional<Value> name = keys.find("optimizer.name"); name && !mentions(name, "Adam"))
    keys.mark_not_modelled(*name, "is not modelled, and is taken as adamw");
}

void translate_titan_recipe(ForeignKeys& keys, const Value& config, Translation& translation) {
  KeyTable("torchtitan", "recipe").read(keys, translation);
  if (mentions(keys.find(context_attention), "Ulysses")) translation.set("parallel.context_exchange", "all-to-all");
  const Count length = translation.get("training.sequence_length").get<Count>();
  const auto sequences = [&](const Value& tokens) {
    const Count count = tokens.count(1, Count{1} << 49);
    if (count % length != 0)
      tokens.fail(fmt::format("is modelled only as a multiple of max_context_length, {}", length));
    return count / length;
  };
  if (const std::optional<Value> tokens = keys.find(step_tokens); tokens && tokens->json() != -1)
    translation.set("training.global_batch", sequences(*tokens));
  set_titan_batch(keys, config,
                  sequences(keys.find(micro_batch_tokens).value_or(config.stand_in(micro_batch_tokens, 16384))),
                  keys.count("parallelism.num_pp_microbatches", 1, 1), translation);
}

void write_titan_pipeline(SettingsSheet& sheet, bool is_recipe) {
  const sim::Pipeline& pipeline = sheet.parallel.pipeline;
  Json& keys = sheet.keys;
  const bool is_looped = pipeline.virtual_stages > 1;
  keys["parallelism.pipeline_parallel_schedule"] =
      is_looped && pipeline.schedule.name == "gpipe" ? "LoopedBFS" : torch_schedule(pipeline).value_or("1F1B");
  if (sheet.has_even_chunks() && (is_looped || pipeline.schedule.name != "zero-bubble")) {
    keys["parallelism.pipeline_parallel_layers_per_stage"] = pipeline.layers.front();
    keys["parallelism.pipeline_parallel_first_stage_less_layers"] = 0;
    keys["parallelism.pipeline_parallel_last_stage_less_layers"] = 0;
    return;
  }
  std::vector<std::vector<std::string>> parts(pipeline.layers.size());
  parts.front().emplace_back("tok_embeddings");
  for (int chunk = 0, layer = 0; chunk < length(parts); ++chunk) {
    for (int own = 0; own < pipeline.layers[chunk]; ++own) parts[chunk].push_back(fmt::format("layers.{}", layer++));
  }
  parts.back().insert(parts.back().end(), {"norm", is_recipe ? "lm_head" : "output"});
  keys[is_recipe ? recipe_parts : toml_parts] = parts;
}

void write_titan(SettingsSheet& sheet, bool is_recipe) {
  Json& keys = sheet.keys = {{"model.name", "llama3"}, {"model.flavor", "8B"}};
  const Json known = titan_preset("models");
  for (const auto& entry : known.items()) {
    if (entry.value() != sheet.scenario.model.name &&
        entry.value() != models::preset_of_hub_id(sheet.model).value_or(""))
      continue;
    const std::vector<std::string> words = words_of(entry.key());
    keys = {{"model.name", words.front()}, {"model.flavor", words.back()}};
  }
  keys[is_recipe ? "hf_assets_path" : "model.hf_assets_path"] = "YOUR_TOKENIZER_FOLDER";
  KeyTable("torchtitan").write(sheet.leaves, keys);
  KeyTable("torchtitan", is_recipe ? "recipe" : "toml").write(sheet.leaves, keys);
  if (const int context = sheet.degree(models::Axis::context);
      sheet.parallel.has_units() && sheet.parallel.shard_ranks() % context == 0) {
    keys["parallelism.data_parallel_shard_degree"] = sheet.parallel.shard_ranks() / context;
    keys["parallelism.data_parallel_replicate_degree"] = sheet.replicas();
  }
  if (sheet.parallel.stages() > 1) write_titan_pipeline(sheet, is_recipe);
}

}  // namespace

Json parse_recipe(const std::vector<std::string>& lines) {
  Json keys = Json::object();
  for (int number = 0; number < length(lines); ++number) {
    const std::string_view line = trimmed(lines[number]);
    const auto starts_with = [&](std::string_view start) { return line.starts_with(start); };
    if (line.empty() || std::ranges::any_of(Names{"#", "from ", "import ", "return config"}, starts_with)) continue;
    if (starts_with("return apply_transforms(config, [ContextParallelTransform(") && line.ends_with("})])")) {
      keys[context_attention] = line;
      continue;
    }
    if (starts_with("def ") && keys.empty()) continue;
    const std::size_t sign = line.find(" = ");
    const std::string_view name = line.substr(0, sign);
    const std::string value(sign == std::string::npos ? "" : line.substr(sign + 3));
    constexpr std::string_view builder = ".build_model_config(";
    if (name == "config" && value.ends_with("()")) {
      keys.update({{"module", stock_recipes}, {"config", value.substr(0, value.find('('))}});
    } else if (const std::size_t call = value.find(builder); name == "config.model" && call != std::string::npos) {
      const std::string arguments = value.substr(call + builder.size());
      keys.update({{"model.name", value.substr(0, call)},
                   {"model.flavor", python_literal(arguments.substr(0, arguments.find(',')))}});
    } else if (name.starts_with("config.") && !value.empty() && keys.contains("config")) {
      keys[std::string(name.substr(name.find('.') + 1))] = value == "None" ? Json(value) : python_literal(value);
      check_count(length(keys), max_layers, "settings");
    } else {
      throw InputError(
          fmt::format("line {}: steptime runs no Python, and reads only one recipe that calls a stock one and "
                      "assigns plain values to its config; `steptime export --to torchtitan` shows the form",
                      number + 1));
    }
  }
  return keys;
}

void translate_torchtitan(const Value& config, Translation& translation) {
  // A stock recipe of 0.4 lies beneath the keys. Any other recipe is Python that is not at hand.
  const std::string recipe = config.member("config") ? config.member("config")->spelling() : "";
  const bool is_stock = mentions(config.member("module"), stock_recipes) && titan_preset("recipes").contains(recipe);
  Json all = is_stock ? titan_preset("recipes")[recipe] : Json::object();
  for (const auto& [key, value] : config.members()) {
    // tyro turns an option off by a "no" before its last name.
    const std::size_t negation = key.find(".no_");
    const bool is_negated = negation != std::string::npos && value.json() == true;
    all[is_negated ? std::string(key).erase(negation + 1, 3) : key] = is_negated ? Json(false) : value.json();
  }
  const Value whole(std::move(all), config.origin());
  ForeignKeys keys(whole, translation);
  keys.mark_harmless({"module", program_key});
  if (!recipe.empty() && !is_stock)
    keys.mark_not_modelled(keys.find("config").value(),
                           "is a recipe in Python, which is not read; all that the arguments leave unsaid is a guess");
  translate_titan_model(keys, whole, translation);
  KeyTable("torchtitan").read(keys, translation);
  translate_titan_layout(keys, whole, translation);
  (whole.member(micro_batch_tokens) ? translate_titan_recipe : translate_titan_toml)(keys, whole, translation);
  keys.classify_unread_keys("torchtitan");
}

void write_torchtitan_recipe(SettingsSheet& sheet) {
  const sim::Parallelism& parallel = sheet.parallel;
  const Count tokens = checked_product(sheet.workload.samples, sheet.workload.sequence_length);
  if (!sheet.training.counts_tokens) throw InputError("model: torchtitan's settings describe only language models");
  write_titan(sheet, true);
  Json& keys = sheet.keys;
  keys[micro_batch_tokens] = tokens;
  // This is the stock recipes' allowance of documents, 16 for each 8,192 tokens.
  keys["dataloader.max_num_documents"] = std::max<Count>(16, divide_up(tokens, 512));
  // CUDA graphs cannot hold an all-to-all whose sizes the host must read.
  if (sheet.degree(models::Axis::expert) > 1) keys["training.disable_cuda_graphs"] = true;
  if (sheet.degree(models::Axis::tensor) > 1)
    keys["parallelism.enable_sequence_parallel"] = sheet.workload.tensor_parallel.sequence_parallel;
  if (parallel.stages() > 1) {
    keys["parallelism.num_pp_microbatches"] = sheet.training.accumulation;
  } else {
    keys[step_tokens] = checked_product(sheet.scenario.global_batch(), sheet.workload.sequence_length);
    if (parallel.options.gradient_sync == sim::GradientSync::last && !parallel.options.reshard_after_backward)
      keys["parallelism.fsdp_defer_gradient_reduction"] = true;
  }
  sheet.instructions = {
      "This is a recipe for torchtitan 0.4. Save it as my_job.py, and fill in YOUR_TOKENIZER_FOLDER.",
      fmt::format("Launch: {} -m torchtitan.train --module my_job --config job", torchrun_words(sheet))};
  if (sheet.degree(models::Axis::context) == 1) return;
  if (keys["model.name"] != "llama3" && keys["model.name"] != "qwen3") {
    keys.erase("parallelism.context_parallel_degree");
  } else if (sheet.workload.context_exchange == models::ContextExchange::all_to_all) {
    keys.update(
        {{"parallelism.context_parallel_load_balancer", nullptr}, {context_attention, "UlyssesVarlenInnerAttention"}});
  } else {
    keys[context_attention] = "AllGatherKVFlexInnerAttention";
    sheet.instructions.emplace_back(
        "torchtitan all-gathers the keys and values, which the prediction passes round a ring.");
  }
}

std::string recipe_value(std::string_view key, const Json& value) {
  if (key == "activation_remat") return value.get<std::string>();
  if (value.is_null()) return "None";
  return value.is_boolean() ? (value == true ? "True" : "False") : compact_text(value);
}

std::string recipe_text(const Json& keys) {
  const std::string family = keys["model.name"];
  const std::string attention = keys.value(context_attention, "");
  const bool is_flex = attention.find("Flex") != std::string::npos;
  std::string text =
      attention.empty() ? "" : "from torchtitan.config.transform import ContextParallelTransform, apply_transforms\n";
  if (keys.value("activation_remat", "None") != "None")
    text += "from torchtitan.distributed.activation_remat import FullActivationRematConfig\n";
  text += fmt::format("from torchtitan.models import {}\n", family);
  const char* plain = is_flex ? "FlexInnerAttention" : "VarlenInnerAttention";
  if (!attention.empty()) {
    text += fmt::format(
        "from torchtitan.models.common.attention import {}\n"
        "from torchtitan.models.common.attention.cp_attention import {}\n",
        plain, attention);
  }
  text +=
      "from torchtitan.trainer import Trainer\n"
      "from torchtitan_recipes.models.llama3 import llama3_8b\n\n\n"
      "def job() -> Trainer.Config:\n"
      "    config = llama3_8b()\n";
  for (const auto& entry : keys.items()) {
    if (!entry.key().starts_with("model."))
      text += fmt::format("    config.{} = {}\n", entry.key(), recipe_value(entry.key(), entry.value()));
  }
  text += fmt::format(
      "    config.model = {}.build_model_config({}, seq_len={}, parallelism=config.parallelism{})\n"
      "    config.loss.loss_fn.global_vocab_size = config.model.vocab_size\n",
      family, compact_text(keys["model.flavor"]), compact_text(keys["training.max_context_length"]),
      is_flex ? R"(, attn_backend="flex")" : "");
  if (attention.empty()) return text + "    return config\n";
  return text + fmt::format(
                    "    return apply_transforms(config, [ContextParallelTransform(inner_attention_map={{{}: {}}})])\n",
                    plain, attention);
}

void write_torchtitan_toml(SettingsSheet& sheet) {
  const models::Workload& workload = sheet.workload;
  const sim::Recomputation& recomputation = sheet.training.recomputation;
  write_titan(sheet, false);
  Json& keys = sheet.keys;
  keys["training.local_batch_size"] =
      workload.samples * (sheet.parallel.stages() > 1 ? sheet.training.accumulation : 1);
  if (sheet.parallel.stages() > 1) {
    keys.erase("training.global_batch_size");
    keys["parallelism.pipeline_parallel_microbatch_size"] = workload.samples;
  }
  const bool is_full = recomputation.kind == sim::Recompute::full && recomputation.fraction > 0;
  const bool is_selective = recomputation.kind == sim::Recompute::per_op || (is_full && recomputation.fraction < 1);
  keys["activation_checkpoint.mode"] = is_selective ? "selective" : is_full ? "full" : "none";
  if (is_selective)
    keys["activation_checkpoint.selective_ac_option"] =
        is_full ? std::to_string(round_to_count(1 / recomputation.fraction)) : "op";
  if (workload.fusion == models::Fusion::compiled) keys["compile.components"].push_back("model");
  if (workload.loss == models::Loss::compiled) keys["compile.components"].push_back("loss");
  keys["compile.enable"] = keys.contains("compile.components");
  if (is_scaled(workload.block_matmul_format))
    keys["model.converters"].push_back(workload.block_matmul_format == NumberFormat::fp8 ? "quantize.linear.float8"
                                                                                         : "quantize.linear.mx");
  sheet.instructions = {"This is for torchtitan 0.2. Fill in YOUR_TOKENIZER_FOLDER.",
                        fmt::format("Launch: {} -m torchtitan.train --job.config_file FILE", torchrun_words(sheet))};
}

}  // namespace steptime::frameworks
