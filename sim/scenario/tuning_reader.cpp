#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "sim/scenario/readers.hpp"

namespace steptime {
namespace {

/// The last words of the names, as in "q_proj".
std::string suggest_module(const std::vector<std::string>& names, const std::string& pattern) {
  std::set<std::string_view> endings;
  for (const std::string& name : names) endings.insert(std::string_view(name).substr(name.rfind('.') + 1));
  return unknown_name("module", pattern, {endings.begin(), endings.end()});
}

/// Each must match one of `names`.
std::vector<std::string> read_patterns(const std::optional<Value>& list, const std::vector<std::string>& names,
                                       const std::vector<std::string>& modules) {
  std::vector<std::string> patterns;
  if (!list) return patterns;
  for (const Value& entry : list->is_text() ? std::vector{*list} : list->elements()) {
    const std::string& pattern = patterns.emplace_back(entry.text());
    if (std::ranges::none_of(names, [&](const std::string& name) { return matches_pattern(name, pattern); }))
      entry.fail(suggest_module(modules, pattern));
  }
  if (patterns.empty()) list->fail("is empty; leave it out");
  return patterns;
}

Lora read_lora(Section section, const Model& model) {
  section.allow_only({"rank", "targets", "base"});
  Lora lora{section.require("rank", "16").integer(1, 65'536)};
  const auto bases = vocabulary<int>("base", "bf16", "fp16", "int8", "nf4");
  lora.base = static_cast<BaseFormat>(std::max(0, section.get("base", "bf16").choice(bases) - 1));
  const std::optional<Value> targets = section.find("targets");
  if (!targets || same_name(targets->spelling(), "all-linear")) return lora;

  std::vector<std::string> modules;
  for (const Tensor& tensor : model.graph({.tuning = {Lora{.targets = {"*"}}}}).tensors) {
    if (const std::size_t end = tensor.name.rfind(".lora_A"); end != std::string::npos)
      modules.push_back(tensor.name.substr(0, end));
  }
  lora.targets = read_patterns(targets, modules, modules);
  return lora;
}

}  // namespace

Tuning read_tuning(Section& section, const Model& model) {
  Tuning tuning;
  if (const std::optional<Value> lora = section.peek("lora")) {
    if (!std::holds_alternative<Transformer>(model.architecture)) lora->fail("only a transformer takes adapters");
    tuning.lora = read_lora(section.section("lora"), model);
  }
  if (!section.peek("trainable") && !section.peek("frozen")) return tuning;
  if (std::holds_alternative<ExplicitLayers>(model.architecture))
    section.fail("explicit layers take their stated times, so none can be frozen");

  std::vector<std::string> names;
  std::vector<std::string> modules;
  for (const Tensor& tensor : model.graph({.tuning = tuning}).tensors) {
    names.push_back(tensor.name);
    modules.push_back(tensor.name.substr(0, tensor.name.rfind('.')));
  }
  tuning.trainable = read_patterns(section.find("trainable"), names, modules);
  tuning.frozen = read_patterns(section.find("frozen"), names, modules);
  if (model.graph({.tuning = tuning}).trainable_parameters() == 0)
    section.require("frozen").fail("leaves nothing to train");
  return tuning;
}

}  // namespace steptime
