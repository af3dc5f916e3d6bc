#include "report/framework_settings.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sim/catalogs.hpp"

namespace steptime {
namespace {

using Facts = std::map<std::string, std::string, std::less<>>;

Facts facts_of(const Scenario& scenario) {
  const Policy& policy = scenario.policy;
  const Training& training = scenario.training;
  const Split& split = training.workload.split;
  const std::vector<int>& shares = policy.pipeline.layers;
  const double layers = real(std::ranges::count_if(scenario.model.graph({}).blocks, &Block::is_layer));
  const double recomputed = training.recomputation.fraction * layers;
  Facts facts;
  const auto add = [&](const char* name, const auto& value) { facts[name] = fmt::format("{}", value); };
  add("sharding", shardings.name(policy.sharding));
  add("stage", static_cast<int>(policy.sharding));
  add("shard_group", policy.shard_group);
  add("data_shards", std::max(1, policy.shard_group / split.context));
  add("replicas", policy.sharding == Sharding::none ? 1 : policy.holders / policy.shard_group);
  add("tensor", split.tensor);
  add("context", split.context);
  add("sequence_parallel", split.sequence_parallel);
  add("pipeline", policy.pipeline.stages);
  add("layers", fmt::format("{}", fmt::join(shares, ", ")));
  add("even_stages", std::ranges::adjacent_find(shares, std::not_equal_to()) == shares.end());
  add("overlap", policy.overlap);
  add("overlap_gather", policy.overlap_gather);
  add("gradient_sync", gradient_syncs.name(policy.gradient_sync));
  add("reshards", policy.reshard_group.has_value());
  add("reshards_after_backward", policy.reshard_after_backward);
  add("micro_batch", training.workload.samples);
  add("accumulation", training.accumulation);
  add("global_batch", scenario.global_batch());
  add("precision", number_formats.name(training.workload.compute));
  add("recompute", recomputes.name(training.recomputation.kind));
  add("recomputed_layers", std::lround(recomputed));
  add("recomputed_in_chunk", std::lround(std::ceil(recomputed / policy.pipeline.chunks())));
  return facts;
}

bool holds(const std::string& condition, const Facts& facts) {
  const std::size_t name_end = condition.find_first_of("!=");
  return (facts.at(condition.substr(0, name_end)) == condition.substr(condition.find('=') + 1)) ==
         (condition[name_end] == '=');
}

std::string fill_in(std::string line, const Facts& facts) {
  for (std::size_t start = line.find('$'); start != std::string::npos; start = line.find('$')) {
    const std::size_t size =
        std::min(line.size(), line.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", start + 1)) - start;
    line.replace(start, size, facts.at(line.substr(start + 1, size - 1)));
  }
  return line;
}

}  // namespace

std::string framework_settings(const Scenario& scenario) {
  const std::optional<Value> settings = framework_catalog().load(scenario.policy.framework).member("settings");
  if (!settings) return "";
  const Facts facts = facts_of(scenario);
  std::string text;
  for (const Value& setting : settings->elements()) {
    const std::vector<Value> words = setting.elements();
    if (std::all_of(words.begin() + 1, words.end(),
                    [&](const Value& condition) { return holds(condition.text(), facts); }))
      text += fmt::format("  {}\n", fill_in(words.front().text(), facts));
  }
  return text;
}

}  // namespace steptime
