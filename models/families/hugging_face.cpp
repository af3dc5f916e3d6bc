#include "models/families/hugging_face.hpp"

#include <algorithm>
#include <limits>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "models/families/vision_tower_reader.hpp"

namespace steptime::models {
namespace {

std::string text_or_empty(const Value& object, std::string_view key) {
  const std::optional<Value> value = object.member(key);
  return value ? value->text() : "";
}

bool flag_of(const Value& object, std::string_view key) {
  const std::optional<Value> value = object.member(key);
  return value && value->boolean();
}

Head read_head(FamilyConfig& source) {
  const Value entry = source.head();
  Head head{.base = entry.member("base").value_or(source.family("base")).text(),
            .vocabulary = flag_of(entry, "vocabulary"),
            .narrow_loss = flag_of(entry, "narrow_loss"),
            .pooler = flag_of(entry, "pooler"),
            .transforms = flag_of(entry, "transforms"),
            .transform_bias = !source.find("head_transform_bias") || source.flag("head_transform_bias"),
            .classifier = text_or_empty(entry, "classifier"),
            .classifier_bias = flag_of(entry, "bias")};
  if (!head.classifier.empty()) {
    const std::optional<Value> fixed = entry.member("labels");
    head.labels = fixed ? fixed->integer(1, max_dimension) : source.labels();
  }
  return head;
}

Nonlinearity read_nonlinearity(const Value& name) {
  if (name.text() == "relu") return Nonlinearity::relu;
  return name.text() == "gelu_new" ? Nonlinearity::gelu_by_parts : Nonlinearity::one_kernel;
}

/// Throws InputError for an option that would change the tensors and that no builder models.
void refuse_unmodelled(FamilyConfig& source) {
  for (const auto& [key, usual] : source.family("only").members()) {
    const std::optional<Value> value = source.config().find(key);
    if (value && !value->is_null() && value->json() != usual.json()) {
      value->fail(fmt::format("only {} is modelled", usual.spelling()));
    }
  }
}

Transformer read_transformer(FamilyConfig& source) {
  Transformer model;
  if (const std::optional<Value> width = source.find("per_layer_input_size"); width && width->json() != 0)
    width->fail("embeddings for each layer are not modelled");
  model.hidden_size = source.size("hidden_size");
  if (const Count width = source.size_or("embedding_size", model.hidden_size); width != model.hidden_size)
    model.embedding_size = width;
  model.positions = source.size_or("positions", 0) + source.size_or("reserved_positions", 0);
  model.patch_size = source.size_or("patch_size", 0);
  if (model.reads_images()) {
    model.image_size = source.get("image_size").integer(model.patch_size, 100'000);
    model.image_channels = source.size("input_channels");
  } else {
    model.vocabulary = source.size("vocabulary");
  }
  model.token_types = source.size_or("token_types", 0);
  model.layers = read_layers(source, model.hidden_size);
  if (const std::optional<Value> depth = source.find("multi_token_layers"))
    model.multi_token_layers = depth->integer(0, max_multi_token_layers);
  model.norm = source.get("norm").choice(norms);
  model.nonlinearity = read_nonlinearity(source.get("nonlinearity"));
  model.norm_after_residual = source.flag("norm_after_residual");
  model.parallel_branches = source.flag("parallel_branches");
  model.capped_logits = source.find("logit_cap").has_value();
  model.tied_embeddings = source.flag("tied_embeddings");
  model.embedding_dropout = source.has_dropout("embedding_dropout");
  model.residual_dropout = source.has_dropout("residual_dropout");
  model.transposed_weights = source.flag("transposed_weights");
  model.index_buffers = source.flag("index_buffers");

  model.modules = source.modules();
  model.head = read_head(source);
  return model;
}

ResNet read_resnet(FamilyConfig& source) {
  ResNet model;
  const std::vector<Value> depths = source.get("depths").elements();
  const std::vector<Value> widths = source.get("widths").elements();
  if (depths.size() != widths.size() || depths.empty() || depths.size() > 10) {
    source.config().fail("expected depths and hidden_sizes of the same length, from 1 to 10");
  }
  for (std::size_t stage = 0; stage < depths.size(); ++stage) {
    model.stages.push_back({depths[stage].integer(1, max_layers / 10), widths[stage].integer(4, max_dimension)});
  }
  model.input_channels = source.size("input_channels");
  model.stem_channels = source.size("stem_channels");
  model.image_size = source.size("image_size", 100'000);
  model.bottleneck = source.get("layer_type").choice(vocabulary<bool>("layer type", "basic", "bottleneck"));
  model.downsample_in_first_stage = source.flag("downsample_in_first_stage");
  model.downsample_in_bottleneck = source.flag("downsample_in_bottleneck");

  const Value head = source.head();
  const auto pair = [&](std::string_view role) {
    const Value names = source.family("modules").member(role).value();
    return ResNetNames::Pair{text_or_empty(names, "convolution"), text_or_empty(names, "norm"),
                             flag_of(names, "registered_first")};
  };
  model.names = {.base = head.member("base").value_or(source.family("base")).text(),
                 .stem = pair("stem"),
                 .main_path = pair("main_path"),
                 .shortcut = pair("shortcut"),
                 .classifier = text_or_empty(head, "classifier"),
                 .first_number = source.get("first_number").integer(0, 1)};
  if (!model.names.classifier.empty()) model.labels = source.labels();
  return model;
}

/// Returns the family that reads the most of the config's keys. A tie goes to the family whose name is the longest
/// prefix of `model_type`.
std::string nearest_family(const Section& config, const std::string& model_type) {
  std::string best;
  std::tuple<int, std::ptrdiff_t, bool> best_score{std::numeric_limits<int>::min(), 0, false};
  const Catalog families = family_catalog();
  for (const std::string_view name : families.names()) {
    Section trial = config;
    try {
      FamilyConfig source(trial, name);
      if (source.family("builder").text() != "transformer") continue;
      read_transformer(source);
    } catch (const InputError&) {
      continue;
    }
    const std::tuple score{-length(trial.unread()), model_type.starts_with(name) ? std::ssize(name) : 0,
                           name == "llama"};
    if (score > best_score) std::tie(best, best_score) = std::pair(name, score);
  }
  return best.empty() ? "llama" : best;
}

/// Returns the family that `treat_as` names, or else the config's own.
std::string find_family(Section& config, const std::optional<Value>& treat_as) {
  const Catalog families = family_catalog();
  const Value name = treat_as ? *treat_as : config.require("model_type", R"("llama")");
  if (treat_as || families.find(name.spelling())) return families.name_of(name);
  name.fail(fmt::format(
      R"({}. Run `steptime capture PATH -o graph.json` on its config, and write "model": {{"graph": "graph.json"}}. )"
      R"(For an approximate answer without PyTorch, take the nearest: "model": {{"config": PATH, "treat_as": "{}"}})",
      unknown_name("model family", name.spelling(), families.names()), nearest_family(config, name.spelling())));
}

/// Families have three keys for the count of experts. Copies the count from whichever the config uses to all three.
std::optional<Count> share_count_of_experts(Section& config) {
  const Names keys{"num_experts", "num_local_experts", "n_routed_experts"};
  for (const std::string_view key : keys) {
    const std::optional<Value> count = config.peek(key);
    if (!count || !count->is_number() || count->json() == 0) continue;
    Json all;
    for (const std::string_view other : keys) all[std::string(other)] = count->json();
    config.take(key);
    config.inherit(Value(all, {count->origin().name, {}, true}));
    return count->integer(1, max_dimension);
  }
  return std::nullopt;
}

Transformer read_as_another(FamilyConfig& source, const Value& treat_as, std::vector<std::string>& not_modelled) {
  const std::optional<Count> experts = share_count_of_experts(source.config());
  Transformer model = read_transformer(source);
  if (experts && model.experts() == nullptr) {
    not_modelled.push_back(
        fmt::format(R"(the model's {} experts, since {} is dense; try "qwen3_moe", "glm4_moe" or "mixtral")", *experts,
                    treat_as.spelling()));
  }
  Names passed_over;
  const auto unread = source.config().unread();
  for (const auto& [key, value] : unread) {
    if (key.find("expert") != std::string::npos || key.find("moe") != std::string::npos) passed_over.push_back(key);
  }
  not_modelled.push_back(fmt::format("whatever the model has that {} lacks{}{}", treat_as.spelling(),
                                     passed_over.empty() ? "" : ", such as its experts' ",
                                     fmt::join(passed_over, ", ")));
  return model;
}

/// Reports a config's other parts as not modelled. Each is under a key such as vision_config.
void list_other_parts(Section& config, std::vector<std::string>& not_modelled) {
  for (const auto& [key, value] : config.unread()) {
    if (!key.ends_with("_config") || key == "text_config" || !value.is_object()) continue;
    const bool is_tower = key == "vision_config" || key == "audio_config" || value.member("hidden_size");
    if (!is_tower && key != "quantization_config") continue;
    config.take(key);
    not_modelled.push_back(is_tower
                               ? fmt::format("the model's {} tower ({}), with its weights and its time",
                                             key.substr(0, key.rfind('_')), key)
                               : "the model's quantization_config; its weights are counted in the training precision");
  }
}

bool is_vision_language(std::string_view family) {
  const Catalog families = family_catalog();
  return families.find(family) &&
         families.load_lineage(family).back().member("builder").value().text() == "vision-language";
}

Transformer read_vision_language(Section& config, const std::string& family, std::vector<std::string>& not_modelled) {
  Section vision = config.section("vision_config");
  vision.keep_nulls();
  FamilyConfig tower(vision, family, &config);
  refuse_unmodelled(tower);
  // Older configs have the language model's keys beside the tower's config, and not in one of their own.
  const std::optional<Value> nested = config.peek("text_config");
  const bool is_flat = tower.flag("may_be_flat") && (!nested || nested->is_null());
  Section text = config.section("text_config");
  text.keep_nulls();
  const std::optional<Value> own_type = is_flat ? std::nullopt : text.find("model_type");
  const bool is_known =
      own_type && family_catalog().find(own_type->spelling()) && !is_vision_language(own_type->spelling());
  if (own_type && !is_known && tower.flag("takes_any_language_model")) find_family(text, std::nullopt);
  FamilyConfig language(is_flat ? config : text,
                        is_known ? own_type->spelling() : tower.family("language_model").text());
  refuse_unmodelled(language);
  list_other_parts(config, not_modelled);

  Transformer model = read_transformer(language);
  model.head = {.base = tower.family("base").text(), .vocabulary = true};
  const std::optional<Value> classes = config.find("architectures");
  for (const Value& name : classes && !classes->is_null() ? classes->elements() : std::vector<Value>()) {
    if (!name.text().ends_with("ForConditionalGeneration"))
      name.fail("only a class that ends in ForConditionalGeneration is modelled");
  }
  if (const std::optional<Value> name = tower.find("head_output"))
    std::ranges::find(model.modules, "head_output", &ModuleNames::value_type::first)->second = name->text();
  // Transformers ties the embeddings by the outer config.
  model.tied_embeddings = tower.flag("tied_embeddings") || (tower.flag("ties_by_either") && model.tied_embeddings);
  model.tower = std::make_shared<VisionTower>(read_vision_tower(tower, model.hidden_size));
  return model;
}

}  // namespace

Architecture read_config(Section& config, const std::optional<Value>& treat_as,
                         std::vector<std::string>& not_modelled) {
  if (const std::optional<Value> type = config.peek("model_type");
      type && !treat_as && is_vision_language(type->spelling()))
    return read_vision_language(config, family_catalog().name_of(config.require("model_type")), not_modelled);
  list_other_parts(config, not_modelled);
  if (const std::optional<Value> inner = config.peek("text_config"); inner && !inner->is_null()) {
    Section language_model = config.section("text_config");
    // Transformers ties a multimodal model's embeddings by the outer config, where the inner one is silent.
    if (const auto tied = config.peek("tie_word_embeddings"); tied && !language_model.peek("tie_word_embeddings")) {
      language_model.inherit(tied->stand_in("", Json{{"tie_word_embeddings", tied->json()}}));
    }
    return read_config(language_model, treat_as, not_modelled);
  }
  if (treat_as && is_vision_language(treat_as->spelling()))
    treat_as->fail("names a whole vision-language model; name the family of its language model");
  FamilyConfig source(config, find_family(config, treat_as));
  if (!treat_as) refuse_unmodelled(source);
  if (source.family("builder").text() == "resnet") return read_resnet(source);
  return treat_as ? read_as_another(source, *treat_as, not_modelled) : read_transformer(source);
}

}  // namespace steptime::models
