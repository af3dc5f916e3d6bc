#include "planning/search/search_terms.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "frameworks/load.hpp"
#include "sim/catalogs.hpp"

namespace steptime::planning {
namespace {

constexpr auto searched_keys = std::to_array<std::string_view>({"parallel.strategy",
                                                                "parallel.framework",
                                                                "parallel.shard_group",
                                                                "parallel.tensor",
                                                                "parallel.pipeline",
                                                                "parallel.context",
                                                                "parallel.expert",
                                                                "parallel.expert_tensor",
                                                                "parallel.virtual_stages",
                                                                "parallel.schedule",
                                                                "parallel.stage_layers",
                                                                "parallel.first_stage_layers",
                                                                "parallel.last_stage_layers",
                                                                "parallel.sequence_parallel",
                                                                "parallel.tensor_overlap",
                                                                "parallel.context_exchange",
                                                                "parallel.expert_dispatch",
                                                                "parallel.expert_overlap",
                                                                "parallel.overlap",
                                                                "parallel.gradient_sync",
                                                                "parallel.reshard_after_forward",
                                                                "parallel.reshard_after_backward",
                                                                "parallel.gradient_as_bucket_view",
                                                                "parallel.offload",
                                                                "training.micro_batch",
                                                                "training.accumulation",
                                                                "training.recompute",
                                                                "training.offload_activations",
                                                                "training.kernels",
                                                                "training.loss",
                                                                "training.cuda_graphs",
                                                                "training.allocator"});

std::vector<std::string> unpin(const std::vector<std::string>& free) {
  Names names;
  for (const std::string_view key : searched_keys) names.push_back(key.substr(key.find('.') + 1));
  names.emplace_back("all");
  std::vector<std::string> changes;
  for (const std::string& word : free) {
    const bool is_path = std::ranges::count(searched_keys, word) > 0;
    const std::size_t found = at_place(
        "--free", [&] { return index_of_name("key", is_path ? word.substr(word.find('.') + 1) : word, names); });
    for (std::size_t index = 0; index < searched_keys.size(); ++index) {
      if (found == index || found == searched_keys.size())
        changes.push_back(fmt::format("{}=null", searched_keys.at(index)));
    }
  }
  return changes;
}

Approach read_approach(const Value& entry, const Settings& settings) {
  const auto flag = [&](std::string_view key) { return entry.member(key) && entry.member(key)->boolean(); };
  Approach approach{.strategy = entry.member("strategy").value().text(),
                    .settings = {},
                    .has_shard_groups = flag("shard_groups"),
                    .has_model_parallelism = flag("model_parallelism"),
                    .has_expert_parallelism = flag("expert_parallelism"),
                    .needs_pipeline = flag("needs_pipeline"),
                    .has_no_pipeline = flag("no_pipeline")};
  for (const auto& [key, value] :
       entry.member("set") ? entry.member("set")->members() : std::vector<std::pair<std::string, Value>>()) {
    if (!settings.stated("parallel." + key))
      approach.settings.push_back(fmt::format("parallel.{}={}", key, value.spelling()));
  }
  return approach;
}

/// Returns the `search` entries of a framework's preset and of the software's, the most specific first.
std::vector<Value> search_entries(std::string_view framework, const sim::Software& software) {
  std::vector<Value> entries = software.entries("search", framework);
  if (const std::optional<Value> own = sim::framework_catalog().load(framework).member("search"))
    entries.push_back(*own);
  return entries;
}

std::optional<Value> first_member(const std::vector<Value>& entries, std::string_view key) {
  for (const Value& entry : entries) {
    if (std::optional<Value> member = entry.member(key)) return member;
  }
  return std::nullopt;
}

/// Returns the words of a list, without any assignment to a key that the scenario states.
std::vector<std::string> read_words(const std::optional<Value>& list, const Settings& settings) {
  std::vector<std::string> words;
  for (const Value& element : list ? list->elements() : std::vector<Value>()) {
    const std::string word = element.spelling();
    if (word.find('=') == std::string::npos || !settings.stated(key_of(word))) words.push_back(word);
  }
  return words;
}

/// Returns nothing if the search should not propose this framework.
std::optional<FrameworkOptions> options_of(std::string_view name, const Settings& settings,
                                           const sim::Scenario& plain) {
  const std::vector<Value> search = search_entries(name, plain.software);
  const bool is_pinned = settings.stated(sim::parallel_keys().framework).has_value();
  if (search.empty() ||
      (is_pinned ? name != plain.parallel.framework.name : first_member(search, "only_on_request").has_value()))
    return std::nullopt;
  if (name == "megatron" && plain.model.captured() != nullptr) return std::nullopt;
  if (!is_pinned && settings.stated("software") && std::ranges::count(plain.software.frameworks(), name) == 0)
    return std::nullopt;

  FrameworkOptions options{std::string(name)};
  const std::string strategy(
      settings.stated(sim::parallel_keys().strategy) ? sim::strategies.name(plain.parallel.strategy) : "");
  for (const Value& entry : first_member(search, "approaches").value().elements()) {
    if (entry.member("needs_nodes") && plain.platform.cluster.nodes.size() == 1) continue;
    if (entry.member("dense_only") && plain.model.experts() != nullptr) continue;
    Approach approach = read_approach(entry, settings);
    std::ranges::move(read_words(first_member(search, "update"), settings), std::back_inserter(approach.settings));
    // A lone rank has nothing to shard over, so another strategy is of use only to offload.
    const bool offloads = entry.member("set") && entry.member("set")->member("offload");
    if (plain.platform.cluster.ranks() == 1 && strategy.empty() && !is_pinned && !offloads &&
        !settings.stated(sim::parallel_keys().offload) && plain.parallel.strategy == sim::Strategy::ddp &&
        approach.strategy != "ddp")
      continue;
    const auto is_same = [&](const Approach& other) {
      return other.strategy == approach.strategy && other.settings == approach.settings;
    };
    if ((strategy.empty() || approach.strategy == strategy) && std::ranges::none_of(options.approaches, is_same))
      options.approaches.push_back(approach);
  }
  // The framework that is pinned, or that the software implies, may run a strategy that its `search` does not list,
  // such as FSDP under the name of zero3.
  if (options.approaches.empty() &&
      (is_pinned || (settings.stated("software") && name == plain.parallel.framework.name)))
    options.approaches.push_back({.strategy = strategy, .has_shard_groups = true});

  const auto words = [&](const KeyBase& key, std::string_view entry) {
    const std::optional<Value> pinned = settings.stated(key);
    return pinned ? std::vector{pinned->spelling()} : read_words(first_member(search, entry), settings);
  };
  options.recomputations = words(sim::training_keys().recompute, "recompute");
  options.schedules = words(sim::parallel_keys().schedule, "schedules");
  if (options.schedules.empty()) options.schedules.emplace_back(sim::Pipeline().schedule.name);
  options.savings = read_words(first_member(search, "savings"), settings);
  options.tunings = read_words(first_member(search, "tunings"), settings);
  options.overlaps_experts = first_member(search, "expert_overlap").has_value();
  return options;
}

/// Returns the global batch of the scenario as written, which may follow from keys that are now free.
Count global_batch_of(const Settings& written, std::vector<std::string>& notes) {
  if (const std::optional<Value> batch = written.stated(sim::training_keys().global_batch))
    return batch->count(1, Count{1} << 40);
  const Count batch = frameworks::load_scenario(written).global_batch();
  notes.push_back(
      fmt::format("the global batch stays at {}, as the scenario implies; training.global_batch sets another",
                  grouped_count(batch)));
  return batch;
}

bool implies_pipeline(const SearchTerms& terms) {
  const sim::ParallelKeys& keys = sim::parallel_keys();
  const Settings& settings = terms.settings;
  const std::optional<Value> schedule = settings.stated(keys.schedule);
  return !settings.stated(keys.pipeline) &&
         ((schedule && !same_name(schedule->spelling(), sim::Pipeline().schedule.name)) ||
          terms.choices(keys.virtual_stages, {1}).front() > 1 || settings.stated(keys.stage_layers));
}

/// Throws InputError unless the degrees that the scenario states suit each other, the model and the software.
void check_pinned_degrees(const SearchTerms& terms) {
  const sim::ParallelKeys& keys = sim::parallel_keys();
  const auto is_pinned = [&](const Key<int>& key) { return terms.choices(key, {1}).front() > 1; };
  const bool has_experts = terms.plain.model.experts() != nullptr;
  if (is_pinned(keys.tensor) || is_pinned(keys.pipeline) || is_pinned(keys.context) ||
      (is_pinned(keys.expert) && !has_experts)) {
    // The reader says best what is wrong. Whether an expert degree suits depends on keys that may be free.
    const Settings unbatched =
        terms.settings.with({sim::training_keys().global_batch.unset(), sim::training_keys().accumulation.set(1),
                             keys.shard_group.unset()});
    frameworks::load_scenario(has_experts ? unbatched.with({keys.expert.unset(), keys.expert_tensor.unset()})
                                          : unbatched);
  }
  const bool has_model_parallelism = std::ranges::any_of(terms.frameworks, [](const FrameworkOptions& framework) {
    return std::ranges::any_of(framework.approaches, &Approach::has_model_parallelism);
  });
  if (has_model_parallelism || terms.pins_strategy()) return;
  for (const Key<int>* key : {&keys.tensor, &keys.pipeline}) {
    if (is_pinned(*key))
      terms.settings.stated(*key).value().fail(
          "this software and strategy are not planned with it; leave it out, or state parallel.strategy and "
          "parallel.framework too");
  }
}

}  // namespace

bool SearchTerms::pins_strategy() const {
  return settings.stated(sim::parallel_keys().strategy) &&
         (settings.stated(sim::parallel_keys().framework) || frameworks.size() == 1);
}

void SearchTerms::check_runs(const sim::Scenario& scenario) const {
  for (const auto& [key, reason] : scenario.refusals) {
    if (!settings.stated(key) || !(settings.stated("software") || settings.stated(sim::parallel_keys().framework)))
      throw InputError(reason);
  }
}

std::vector<Count> SearchTerms::choices(const KeyBase& key, std::vector<Count> options) const {
  const std::optional<Value> value = settings.stated(key);
  if (!value) return options;

  return {value->is_boolean() ? Count{value->boolean()} : value->integer(1, Count{1} << 30)};
}

std::vector<std::string> plainest_layout() {
  const sim::ParallelKeys& keys = sim::parallel_keys();
  return {keys.tensor.unset(),
          keys.pipeline.unset(),
          keys.context.unset(),
          keys.expert.unset(),
          keys.expert_tensor.unset(),
          keys.shard_group.unset(),
          sim::training_keys().global_batch.unset(),
          sim::training_keys().accumulation.set(1)};
}

Settings plain_settings(const Settings& settings) {
  const Settings plain = settings.with(plainest_layout());
  return settings.stated(sim::parallel_keys().strategy) ? plain : plain.with({sim::parallel_keys().offload.unset()});
}

SearchTerms settle_terms(const Settings& settings, const std::vector<std::string>& free) {
  SearchTerms terms{settings.with(unpin(free))};
  terms.global_batch = global_batch_of(settings, terms.notes);
  terms.plain = read_plainly(terms.settings);
  terms.master = read_plainly(settings).training.master;
  if (terms.settings.stated(sim::parallel_keys().deepspeed_config)) {
    // What the file implies is pinned as if it were written, unless it is freed.
    terms.settings = terms.settings
                         .with({sim::parallel_keys().framework.set(terms.plain.parallel.framework.name),
                                sim::parallel_keys().strategy.set(sim::strategies.name(terms.plain.parallel.strategy))})
                         .with(unpin(free));
  }
  if (!sim::framework_catalog().load(terms.plain.parallel.framework.name).member("search")) {
    terms.notes.push_back(
        fmt::format("{} is no real framework, so the others are searched", terms.plain.parallel.framework.name));
    terms.settings = terms.settings.with({sim::parallel_keys().framework.unset()});
  }
  if (!terms.plain.platform.call_faults.empty())
    throw InputError(
        "faults: those that change a rank's collectives mean nothing across configurations; leave them out");
  if (terms.plain.model.has_stated_times() && !terms.settings.stated(sim::training_keys().micro_batch)) {
    terms.notes.emplace_back("explicit layers give the times of one micro-batch, so its size stays as it is");
    terms.settings = terms.settings.with({sim::training_keys().micro_batch.set(terms.plain.training.workload.samples)});
  }
  for (const std::string_view key : searched_keys) {
    if (terms.settings.stated(key)) terms.pinned.emplace_back(key);
  }
  const Catalog catalog = sim::framework_catalog();
  for (const std::string_view name : catalog.names()) {
    if (std::optional<FrameworkOptions> options = options_of(name, terms.settings, terms.plain))
      terms.frameworks.push_back(std::move(*options));
  }
  terms.needs_pipeline = implies_pipeline(terms);
  check_pinned_degrees(terms);
  return terms;
}

Settings with_fixed_batch(const SearchTerms& terms) {
  return terms.settings.with({sim::training_keys().global_batch.set(terms.global_batch)});
}

std::optional<Value> node_overrides(const Settings& settings) {
  sim::Reading reading;
  frameworks::load_scenario(settings.with(plainest_layout()), reading);
  return sim::scenario_settings(Value(*reading.resolved, settings.root().origin()))
      .stated(topologies::cluster_keys().overrides);
}

bool runs_at(const sim::Scenario& scenario, Count samples) {
  models::Workload workload = scenario.training.workload;
  workload.samples = samples;
  return scenario.model.runs(workload);
}

}  // namespace steptime::planning
