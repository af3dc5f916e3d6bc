// The settings that jobs print in their logs.
#include <algorithm>

#include "core/plain_text.hpp"
#include "core/yaml.hpp"
#include "frameworks/training_log.hpp"
#include "frameworks/translation.hpp"
#include "frameworks/words.hpp"

namespace steptime::frameworks {
namespace {

using LineIterator = std::vector<std::string>::const_iterator;

LineIterator find_line(LineIterator first, LineIterator last, std::string_view part) {
  return std::find_if(first, last, [&](const std::string& line) { return line.find(part) != std::string::npos; });
}

/// Each line of the dump is a name, a row of dots and a value.
Json megatron_dump(LineIterator first, LineIterator last) {
  Json arguments = Json::object();
  const auto end = find_line(first, last, "end of arguments");
  if (end == last) throw InputError("Megatron's argument dump is cut off");
  for (; first != end; ++first) {
    const std::string_view line = *first;
    const std::size_t dots = line.find(" ...");
    if (dots == std::string::npos) continue;
    const std::string_view name = line.substr(0, dots);
    const std::size_t value = std::min(line.size(), line.find_first_not_of('.', dots + 1));
    arguments[std::string(name.substr(name.find_last_of(" \t") + 1))] = python_literal(line.substr(value));
    check_count(length(arguments), max_options, "arguments");
  }
  // The tokenizer is built after the dump.
  constexpr std::string_view padded = "dummy tokens (new size: ";
  if (const auto line = find_line(end, last, padded); line != last) {
    const std::string rest = line->substr(line->find(padded) + padded.size());
    arguments["padded_vocab_size"] = python_literal(rest.substr(0, rest.find(')')));
  }
  return arguments;
}

/// NeMo 1 prints its YAML with every line indented alike.
Json nemo_config(LineIterator first, LineIterator last) {
  first = std::find_if(first, last, [](const std::string& line) { return trimmed(line).ends_with(':'); });
  if (first == last) return {};
  const std::string prefix = first->substr(0, first->rfind(' ', first->rfind(':')) + 1);
  std::string yaml;
  for (; first != last && first->starts_with(prefix); ++first) yaml += first->substr(prefix.size()) + '\n';
  return parse_yaml(yaml, "NeMo's config");
}

/// Gives NeMo's settings the names of Megatron's arguments. Source: the configs that NeMo 1 prints.
Json as_megatron_arguments(const Value& nemo) {
  Translation unused;
  ForeignKeys all(nemo, unused);
  ForeignKeys& model = all.inside("model");
  ForeignKeys& optimizer = model.inside("optim");
  ForeignKeys& trainer = all.inside("trainer");
  Json arguments = nemo.member("model").value().json();
  for (const auto& [theirs, megatrons] : tool_catalog().load("megatron").member("nemo").value().members()) {
    if (arguments.contains(theirs)) arguments[megatrons.text()] = Json(arguments[theirs]);
  }
  const bool is_bf16 = mentions(trainer.find("precision"), "bf16");
  arguments.update({{"world_size", trainer.count("devices", 1) * trainer.count("num_nodes", 1)},
                    {"bf16", is_bf16},
                    {"fp16", !is_bf16 && mentions(trainer.find("precision"), "16")},
                    {"clip_grad", trainer.is_on("gradient_clip_val") ? 1 : 0},
                    {"swiglu", mentions(model.find("activation"), "glu")},
                    {"squared_relu", mentions(model.find("activation"), "squared")},
                    {"group_query_attention", model.is_on("num_query_groups")},
                    {"untie_embeddings_and_output_weights", model.is_off("share_embeddings_and_output_weights")},
                    {"transformer_impl", model.is_off("transformer_engine") ? "local" : "transformer_engine"},
                    {"moe_grouped_gemm", model.is_on("moe_grouped_gemm")},
                    {"use_distributed_optimizer", mentions(optimizer.find("name"), "distributed")},
                    {"overlap_grad_reduce", optimizer.is_on("overlap_grad_sync")},
                    {"overlap_param_gather", optimizer.is_on("overlap_param_sync")},
                    {"grad_reduce_in_bf16", mentions(optimizer.find("grad_sync_dtype"), "bf16")}});
  return arguments;
}

}  // namespace

std::optional<Config> find_logged_config(const std::vector<std::string>& lines, const Origin& origin) {
  const auto find = [&](std::string_view part) { return find_line(lines.begin(), lines.end(), part); };
  if (const auto start = find("-- arguments --"); start != lines.end()) {
    return Config{.tool = Tool::megatron,
                  .document = Value(at_place(origin.name, [&] { return megatron_dump(start, lines.end()); }), origin),
                  .is_dump = true};
  }
  if (const auto start = find("Experiment configuration"); start != lines.end()) {
    const Value nemo(at_place(origin.name, [&] { return nemo_config(start, lines.end()); }), origin);
    if (nemo.is_object() && nemo.json().value("model", Json()).contains("num_layers"))
      return Config{.tool = Tool::megatron, .document = Value(as_megatron_arguments(nemo), origin), .is_dump = true};
  }
  if (const auto command = find("-m torchtitan.train ");
      command != lines.end() && command->find("config_file") == std::string::npos) {
    std::vector<std::string> words = at_place(origin.name, [&] { return words_of(*command); });
    // The trainer prints the sizes that its recipe chose.
    const auto banner = find("Trainer is initialized with");
    for (const auto& [phrase, option] :
         {std::pair<std::string_view, std::string>{"local batch size ", "--training.local_batch_size="},
          {"global batch size ", "--training.global_batch_size="},
          {"sequence length ", "--training.seq_len="}}) {
      if (const std::size_t at = banner != lines.end() ? banner->find(phrase) : std::string::npos;
          at != std::string::npos)
        words.push_back(option + banner->substr(at + phrase.size(), banner->find(',', at) - at - phrase.size()));
    }
    return read_command(words, Tool::torchtitan, origin);
  }
  return std::nullopt;
}

}  // namespace steptime::frameworks
