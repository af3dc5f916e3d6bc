#include <algorithm>
#include <map>
#include <regex>
#include <set>

#include <fmt/format.h>

#include "core/plain_text.hpp"
#include "sim/scenario/readers.hpp"

namespace steptime::sim {
namespace {

/// An image of this side has at least one token in any model.
constexpr Count any_image_size = 1024;

/// Returns the error for an unknown module, with suggestions from the last words of `names`, such as "q_proj".
std::string suggest_module(const std::vector<std::string>& names, const std::string& pattern) {
  std::set<std::string_view> endings;
  for (const std::string_view name : names) {
    endings.insert(name.substr(name.rfind('.') + 1));
    // The second word of a name is a whole part of the model, such as its vision tower.
    const std::string_view rest = name.substr(name.find('.') + 1);
    endings.insert(rest.substr(0, rest.find('.')));
  }
  return unknown_name("module", pattern, {endings.begin(), endings.end()});
}

/// Turns `names` into patterns, with each run of consecutive layers as one range.
std::vector<std::string> as_ranges(const std::vector<std::string>& names) {
  const std::regex numbered(R"((.*?\.)(\d+)(\..*))");
  std::vector<std::string> patterns;
  // The first and last layer of each run, keyed by the text before and after the layer's number.
  std::map<std::pair<std::string, std::string>, std::vector<std::pair<Count, Count>>> runs;
  for (const std::string& name : names) {
    std::smatch parts;
    if (!std::regex_match(name, parts, numbered)) {
      patterns.push_back(name);
      continue;
    }
    auto& own = runs[{parts[1], parts[3]}];
    const Count number = std::stoll(parts[2]);
    if (own.empty() || own.back().second + 1 != number) own.emplace_back(number, number);
    own.back().second = number;
  }
  for (const auto& [around, own] : runs) {
    for (const auto& [first, last] : own)
      patterns.push_back(fmt::format("{}{}-{}{}", around.first, first, last, around.second));
  }
  return patterns;
}

/// The patterns for the names in which `entry`, a regular expression between slashes, finds a match.
std::vector<std::string> expand_expression(const Value& entry, std::vector<std::string> names,
                                           const models::Model& model) try {
  const std::string text = entry.text();
  entry.located([&] { check_count(std::ssize(text), max_expression_length, "letters in an expression"); });
  const std::regex expression(text.substr(1, text.size() - 2));
  std::erase_if(names, [&](const std::string& name) {
    return !std::regex_search(name, expression) && !std::regex_search(model.name_in_checkpoint(name), expression);
  });
  if (names.empty()) entry.fail(fmt::format("{} matches none of the names that `steptime model` lists", excerpt(text)));
  return as_ranges(names);
} catch (const std::regex_error&) {
  entry.fail(fmt::format("{} is not a regular expression in ECMAScript's syntax", excerpt(entry.text())));
}

/// Reads a list of patterns, each of which must match one of `names`.
std::vector<std::string> read_patterns(const std::optional<Value>& list, const std::vector<std::string>& names,
                                       const std::vector<std::string>& modules, const models::Model& model) {
  std::vector<std::string> patterns;
  if (!list) return patterns;
  for (const Value& entry : list->is_text() ? std::vector{*list} : list->elements()) {
    const std::string pattern = entry.text();
    if (pattern.size() > 1 && pattern.starts_with('/') && pattern.ends_with('/')) {
      std::ranges::move(expand_expression(entry, names, model), std::back_inserter(patterns));
      continue;
    }
    if (std::ranges::none_of(names, [&](const std::string& name) { return models::matches_pattern(name, pattern); }))
      entry.fail(suggest_module(modules, pattern));
    patterns.push_back(pattern);
  }
  if (patterns.empty()) list->fail("is empty; leave it out");
  return patterns;
}

models::Lora read_lora(Section section, const models::Model& model, bool checkpoints_inside_layers) {
  const LoraKeys& keys = training_keys().lora;
  models::Lora lora{section.read(keys.rank)};
  lora.base = static_cast<models::BaseFormat>(std::max(0, section.read(keys.base) - 1));
  lora.quantizes_experts = section.read(keys.quantize_experts);
  lora.wrapped_apart = section.read(keys.wrapped_apart);
  lora.checkpoints_around_units = section.read(keys.checkpoints_around_units, !checkpoints_inside_layers);
  lora.dropout = section.read(keys.dropout);
  lora.upcast = section.read(keys.upcast);
  if (const std::optional<Value> saved = section.find(keys.modules_to_save)) {
    const std::vector<std::string> modules = model.modules_with({.modules_to_save = {"*"}}, ".weight");
    lora.modules_to_save = read_patterns(saved, modules, modules, model);
  }
  if (const std::optional<Value> targets = section.find(keys.targets);
      targets && !same_name(targets->spelling(), "all-linear")) {
    std::vector<std::string> modules = model.modules_with({.targets = {"*"}}, ".lora_A");
    modules.emplace_back(models::every_linear);
    lora.targets = read_patterns(targets, modules, modules, model);
  }
  return lora;
}

}  // namespace

void fit_head_to_objective(Section& scenario, models::Model& model) {
  const TrainingKeys& keys = training_keys();
  const std::optional<Value> stated = scenario.section(keys).peek(keys.objective);
  const models::Objective objective = stated ? keys.objective.parse(*stated) : models::Objective::language_model;
  if (objective == models::Objective::language_model) return;
  if (!model.reads_sequences()) stated->fail("needs a transformer that reads tokens");
  models::Head& head = std::get<models::Transformer>(model.architecture).head;
  if (objective == models::Objective::reward) {
    head.vocabulary = false;
    head.labels = 1;
    if (head.classifier.empty()) head.classifier = "score";
  } else if (!head.vocabulary) {
    stated->fail("needs a model whose head predicts tokens");
  }
}

void read_samples_keys(Section& section, const Parallelism& parallel, Training& training) {
  const TrainingKeys& keys = training_keys();
  models::Workload& workload = training.workload;
  workload.objective = section.read(keys.objective);
  if (workload.objective == models::Objective::dpo) {
    training.runs_reference = section.read(keys.reference_model);
    if (training.runs_reference && parallel.stages() > 1)
      section.require(keys.objective).fail("DPO's reference model is not modelled in a pipeline");
  } else {
    section.warn_of_idle(keys.reference_model, "unless the objective is dpo");
  }
  workload.is_packed = section.read(keys.packing);
  if (workload.is_packed) {
    if (workload.objective != models::Objective::language_model)
      section.require(keys.packing).fail("pairs of sequences cannot be packed");
    workload.masks_samples = section.read(keys.mask_packed_samples);
    section.warn_of_idle(keys.pad_to_length, "under packing");
  } else {
    workload.is_padded = section.read(keys.pad_to_length);
    section.warn_of_idle(keys.mask_packed_samples, "without packing");
  }
  if (const std::optional<Value> mean = section.find(keys.mean_sequence_length)) {
    workload.mean_sequence_length = keys.mean_sequence_length.parse(*mean);
    if (workload.mean_sequence_length > workload.sequence_length)
      mean->fail(fmt::format("cannot be above the sequence_length of {}", workload.sequence_length));
  }
}

models::FineTuning read_trainable_weights(Section& section, const models::Model& model) {
  const TrainingKeys& keys = training_keys();
  for (const std::string_view key : Names{keys.lora, keys.trainable, keys.frozen}) {
    if (const std::optional<Value> value = section.peek(key); value && model.captured() != nullptr)
      value->fail(
          "a captured graph trains what it trained when it was captured; add adapters or set requires_grad in "
          "the function that builds the model, and capture it again");
  }
  models::FineTuning fine_tuning;
  if (const std::optional<Value> lora = section.peek(keys.lora)) {
    if (model.transformer() == nullptr) lora->fail("only a transformer takes adapters");
    fine_tuning.lora = read_lora(section.section(keys.lora), model, preset_flag(section, "checkpoints_inside_layers"));
  }
  if (!section.peek(keys.trainable) && !section.peek(keys.frozen)) return fine_tuning;
  if (model.has_stated_times()) section.fail("explicit layers take their stated times, so none can be frozen");

  std::vector<std::string> names;
  std::vector<std::string> modules;
  for (const models::Tensor& tensor : model.outline(fine_tuning).tensors) {
    names.push_back(tensor.name);
    modules.push_back(tensor.name.substr(0, tensor.name.rfind('.')));
  }
  fine_tuning.trainable = read_patterns(section.find(keys.trainable), names, modules, model);
  fine_tuning.frozen = read_patterns(section.find(keys.frozen), names, modules, model);
  if (model.graph({.image_size = any_image_size, .images_per_sample = 1, .fine_tuning = fine_tuning})
          .trainable_parameters() == 0)
    section.require(keys.frozen).fail("leaves nothing to train");
  return fine_tuning;
}

}  // namespace steptime::sim
