#include "models/model_reader.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "models/families/family_config.hpp"
#include "models/families/hub.hpp"
#include "models/families/hugging_face.hpp"
#include "models/families/typical_transformer.hpp"

namespace steptime::models {
namespace {

namespace fs = std::filesystem;

ExplicitLayers read_explicit_layers(const Section& model, const Value& list) {
  const ExplicitLayerKeys& keys = model_keys().layers;
  ExplicitLayers layers;
  Count total = 0;
  for (const Value& entry : list.elements()) {
    Section section = model.entry(keys, entry);
    const Count repeat = section.read(keys.repeat);
    list.located([&] { check_count(std::ssize(layers) + repeat, max_layers, "layers"); });
    layers.insert(layers.end(), repeat,
                  {.parameters = section.read(keys.parameters),
                   .forward = section.read(keys.forward),
                   .backward = section.read(keys.backward),
                   .activations = section.read(keys.activations)});
    total += layers.back().parameters;
  }
  if (total == 0) list.fail("expected at least one layer with parameters");
  return layers;
}

Transformer read_typical(const Value& parameters) {
  Section family({Value::from_text(R"({"model_type": "llama"})", {"a typical transformer", {}, true})});
  std::vector<std::string> not_modelled;
  return typical_transformer(std::get<Transformer>(read_config(family, std::nullopt, not_modelled)),
                             model_keys().parameters.parse(parameters));
}

/// Makes the section inherit the preset or the file that it names, and returns a name for the model.
std::string inherit_config(Section& section) {
  const std::optional<Value> file = section.peek("config");
  const std::optional<Value> reference = file ? file : section.peek("preset");
  if (!reference) return "";

  const Catalog catalog = model_catalog();
  const Files& files = section.files();
  fs::path path = reference->file_path();
  const bool is_path =
      file || files.exists(path) || path.extension() == ".json" || reference->text().find('/') != std::string::npos;
  if (!is_path || (!file && catalog.find(reference->text()))) {
    section.record_only_overrides();
    return section.inherit_preset(catalog, *reference);
  }
  if (std::string id = reference->text(); !files.exists(path) && is_hub_id(id)) {
    if (const std::optional<std::string> preset = file ? std::nullopt : preset_of_hub_id(id)) {
      section.record_only_overrides();
      return section.inherit_preset(catalog, reference->stand_in("", *preset));
    }
    const std::optional<fs::path> cached = cached_config(id, files);
    if (!cached) {
      reference->fail(fmt::format(
          "{0} is no preset or path, and is not in the Hugging Face cache. Run `hf download {0} config.json`, or save "
          "https://huggingface.co/{0}/resolve/main/config.json and give its path",
          id));
    }
    section.inherit(Value::from_file(*cached, files));
    return id;
  }
  if (files.kind_of(path) == Files::Kind::folder) path /= "config.json";
  if (!files.exists(path)) {
    reference->fail(fmt::format(
        "no file at {}; expected the path of a config.json, or a preset from `steptime list models`", path.string()));
  }
  const Value config = Value::from_file(path, files);
  if (const std::optional<Value> format = config.is_object() ? config.member("format") : std::nullopt;
      format && format->spelling() == graph_file_format)
    reference->fail(fmt::format(R"(is a captured graph; write "model": {{"graph": "{}"}})", reference->text()));
  section.inherit(config);
  const fs::path whole = fs::absolute(path).lexically_normal();
  return (whole.filename() == "config.json" ? whole.parent_path().filename() : whole.stem()).string();
}

/// Returns whether this is one of the keys that most configs have, and that change no tensor.
bool is_harmless(std::string_view key) {
  const Names harmless{"max_position_embeddings", "torch_dtype",         "dtype", "initializer_range", "use_cache",
                       "pretraining_tp",          "transformers_version"};
  return key.starts_with("rope_") || key.ends_with("_token_id") || key.find("_eps") != std::string_view::npos ||
         std::ranges::count(harmless, key) > 0;
}

/// A config is full of keys that do not matter here. So an unread key is suspect only if the user typed it, or if
/// it is nearly a key that was looked for in vain. It is an error if both hold, or if it overrides a config.
void check_unread_keys(Section& section, const Section& own_keys, bool overrides) {
  Names known = section.asked();
  std::erase_if(known, [](std::string_view key) { return key == "layers" || key == "parameters" || key == "graph"; });
  for (const auto& [key, value] : section.unread()) {
    if (key.starts_with('_') || key == "preset" || key == "config" || key == "model_type") continue;
    const bool is_own = own_keys.peek(key).has_value();
    const bool is_typed = is_own && !section.peek("transformers_version");
    const std::optional<std::string_view> guess = nearest(key, known);
    const bool near_miss = guess && edit_distance(key, *guess) <= 2 && !section.stated(*guess);
    if (is_own && overrides && is_harmless(key)) {
      section.warn(value.warning("has no effect on time or memory"));
    } else if ((is_own && overrides) || (is_typed && near_miss)) {
      value.fail(unknown_name("key", key, known));
    } else if (near_miss) {
      section.warn(value.warning(fmt::format(R"(is not read; did you mean "{}"?)", *guess)));
    } else if (is_typed && !is_harmless(key)) {
      section.warn(value.warning("is not read by this family"));
    }
  }
}

/// Returns whether the name is a parameter count, such as "7.5B".
bool is_count(const Value& name) {
  const std::string text = name.spelling();
  return text.find_first_of("0123456789") == 0 && text.find_first_not_of("0123456789.ekKmMbBtT ") == std::string::npos;
}

}  // namespace

const ModelKeys& model_keys() {
  static const ModelKeys keys;
  return keys;
}

Catalog model_catalog() { return {model_presets(), "models", "model"}; }

std::optional<Json> read_whole_config(Section& scenario) {
  Section section = scenario.section(model_keys());
  if (const std::optional<Value> name = section.peek("preset"); name && is_count(*name)) return std::nullopt;
  inherit_config(section);
  if (!section.peek("model_type")) return std::nullopt;
  Json config = section.merged();
  for (const char* key : {"preset", "config", "name", "source"}) config.erase(key);
  return config;
}

Model read_model(Section& scenario) {
  Section section = scenario.section(model_keys());
  const auto named = [&](const std::string& otherwise) { return section.get("name", otherwise).text(); };

  if (const std::optional<Value> path = section.find(model_keys().graph)) {
    section.allow_only({"graph", "name"});
    if (!section.files().exists(path->file_path())) path->fail("no file at " + path->file_path().string());
    const CapturedModel captured = read_captured_model(Value::from_file(path->file_path(), section.files()));
    return {.name = named(captured.name()), .architecture = captured, .not_modelled = captured.not_modelled()};
  }
  if (const std::optional<Value> layers = section.find("layers")) {
    section.allow_only({"layers", "name"});
    return {named("explicit layers"), read_explicit_layers(section, *layers)};
  }
  if (const std::optional<Value> name = section.peek("preset");
      name && name->is_text() && is_count(*name) && section.unread().empty()) {
    section.resolve("parameters", name->text());
    return {named("typical transformer"), read_typical(*name), true};
  }
  if (const std::optional<Value> parameters = section.find("parameters")) {
    section.allow_only({"parameters", "name"});
    return {named("typical transformer"), read_typical(*parameters), true};
  }

  Section own_keys = section;
  const std::string name = inherit_config(section);
  section.keep_nulls();
  own_keys.keep_nulls();
  if (!section.peek("model_type") && !section.peek("text_config") && !section.peek("treat_as")) {
    for (const auto& [key, value] : own_keys.unread()) {
      const Names forms{"preset", "config", "graph", "model_type", "parameters", "layers"};
      if (name.empty() && nearest(key, forms)) value.fail(unknown_name("key", key, forms));
    }
  }
  const std::optional<Value> treat_as = section.find("treat_as");
  std::vector<std::string> not_modelled;
  Architecture architecture = read_config(section, treat_as, not_modelled);
  const std::optional<Value> family = section.peek("model_type");
  Model model{named(!name.empty() ? name : family ? family->spelling() : "model"), std::move(architecture)};
  if (treat_as) model.treated_as = family_catalog().name_of(*treat_as);
  model.not_modelled = std::move(not_modelled);
  const bool has_tower = model.transformer() != nullptr && model.transformer()->tower;
  model.is_nested = !has_tower && section.peek("text_config") && !section.peek("text_config")->is_null();
  check_unread_keys(section, own_keys, !name.empty());
  return model;
}

}  // namespace steptime::models
