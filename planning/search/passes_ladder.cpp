#include "planning/search/passes_ladder.hpp"

#include <algorithm>
#include <cmath>

namespace steptime::planning {
namespace {

/// A tuning must shorten the passes by this share to be worth a setting.
constexpr double min_tuning_gain = 0.0005;

std::vector<std::string> joined(std::vector<std::string> first, const std::vector<std::string>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Reads `settings` with `extra` on top. Returns nothing if the software refuses the result, or if one of `extra`
/// that the scenario does not state draws a warning, such as that it has no effect.
std::optional<sim::Scenario> read_if_of_use(const SearchTerms& terms, const Settings& settings,
                                            const std::vector<std::string>& extra) try {
  sim::Reading reading;
  sim::Scenario scenario = frameworks::load_scenario(settings.with(extra), reading);
  terms.check_runs(scenario);
  const auto is_idle = [&](const std::string& change) {
    return !terms.settings.stated(key_of(change)) &&
           std::ranges::count(reading.warnings, key_of(change), &Diagnostic::path) > 0;
  };
  return std::ranges::any_of(extra, is_idle) ? std::nullopt : std::optional(std::move(scenario));
} catch (const InputError&) {
  return std::nullopt;
}

/// DeepEP and HybridEP need Hopper or later, and reach other NVLink domains only by RDMA.
bool has_hardware_for_dispatch(const sim::Scenario& scenario) {
  if (!scenario.parallel.dispatch_kernels) return true;
  const topologies::Cluster& cluster = scenario.platform.cluster;
  const bool has_rdma =
      cluster.network && (cluster.network->transport == "infiniband" || cluster.network->transport == "roce");
  return (cluster.gpu().generation == "hopper" || cluster.gpu().generation == "blackwell") &&
         !cluster.fabric.is_pcie() && (scenario.parallel.mesh.size(models::Axis::expert_far) == 1 || has_rdma);
}

std::vector<Saving> read_savings(const SearchTerms& terms, const FrameworkOptions& framework, const Settings& plain) {
  const sim::TrainingKeys& keys = sim::training_keys();
  std::vector<Saving> savings;
  std::optional<std::vector<sim::Refusal>> usual_refusals;
  const auto add = [&](std::vector<std::string> changes) {
    const std::optional<sim::Scenario> scenario = read_if_of_use(terms, plain, changes);
    if (!scenario) return;
    if (!usual_refusals) usual_refusals = scenario->refusals;
    if (scenario->refusals != *usual_refusals) return;
    const sim::Training& training = scenario->training;
    const bool sets_loss = key_of(changes.back()) == keys.loss.path();
    const bool allows_graphs = read_if_of_use(terms, plain, joined(changes, {keys.cuda_graphs.set(true)})).has_value();
    savings.push_back({.changes = std::move(changes),
                       .recomputation = training.recomputation,
                       .offloaded_layers = training.offloaded_layers,
                       .fills_cache = training.workload.fills_cache,
                       .loss = sets_loss ? std::optional(training.workload.loss) : std::nullopt,
                       .allows_cuda_graphs = allows_graphs});
  };
  for (const std::string& recompute : framework.recomputations) {
    add({keys.recompute.set(recompute)});
    for (const std::string& other : framework.savings) add({keys.recompute.set(recompute), other});
  }
  return savings;
}

}  // namespace

std::vector<Saving> list_savings(const SearchTerms& terms, const FrameworkOptions& framework) {
  // The savings are the same under any strategy, but the scenario's own keys may rule some strategies out.
  for (const Approach& approach : framework.approaches) {
    const Settings plain = terms.settings.with(plainest_layout())
                               .with({sim::parallel_keys().framework.set(framework.name),
                                      sim::parallel_keys().strategy.set(approach.strategy)});
    if (std::vector<Saving> savings = read_savings(terms, framework, plain); !savings.empty()) return savings;
  }
  return {};
}

PassesLadder::PassesLadder(const SearchTerms& terms, const FrameworkOptions& framework,
                           const std::vector<Saving>& savings, std::vector<std::string> degrees,
                           const CollectiveTimes& collectives)
    : terms_(terms),
      framework_(framework),
      savings_(savings),
      collectives_(collectives),
      degrees_(std::move(degrees)),
      settings_(terms.settings.with(plainest_layout()).with(degrees_)) {
  scenarios_[{}] = frameworks::load_scenario(settings_);
}

const sim::Scenario* PassesLadder::read(const std::vector<std::string>& extra) {
  const auto [entry, is_new] = scenarios_.try_emplace(extra);
  std::optional<sim::Scenario>& known = entry->second;
  if (is_new) known = read_if_of_use(terms_, settings_, extra);
  if (is_new && known && !terms_.settings.stated(sim::parallel_keys().expert_dispatch) &&
      !has_hardware_for_dispatch(*known))
    known.reset();
  if (!known) return nullptr;
  known->training.workload.samples = samples_;
  return &*known;
}

bool PassesLadder::admits(Count samples) { return runs_at(*read({}), samples); }

void PassesLadder::tune(Count samples) {
  samples_ = samples;
  tuned_.clear();
  rungs_.clear();
  next_saving_ = 0;
  // The best dispatch depends on whether another micro-batch hides it.
  const bool pairs =
      terms_.choices(sim::parallel_keys().expert_overlap, {Count{framework_.overlaps_experts}}).front() == 1 &&
      terms_.global_batch > samples * read({})->parallel.mesh.size(models::Axis::data);
  const auto time_of = [&](const sim::Scenario& scenario) {
    const BlockCost total = cost_passes(scenario, collectives_).total();
    return pairs ? total.paired_time : total.time;
  };
  double time = time_of(*read({}));
  for (const std::string& tuning : framework_.tunings) {
    std::vector<std::string> tried = tuned_;
    std::erase_if(tried, [&](const std::string& other) { return key_of(other) == key_of(tuning); });
    tried.push_back(tuning);
    const sim::Scenario* scenario = read(tried);
    const double tried_time = scenario != nullptr ? time_of(*scenario) : time;
    if (tried_time >= time * (1 - min_tuning_gain)) continue;
    time = tried_time;
    tuned_ = std::move(tried);
  }
}

void PassesLadder::add_rung(int number) {
  const Saving& saving = savings_[number];
  std::vector<std::string> changes = tuned_;
  if (!saving.allows_cuda_graphs) std::erase(changes, sim::training_keys().cuda_graphs.set(true));
  if (read(changes) == nullptr) return;
  sim::Scenario scenario = *read(changes);
  sim::Training& training = scenario.training;
  training.recomputation = saving.recomputation;
  training.offloaded_layers = saving.offloaded_layers;
  training.workload.fills_cache = saving.fills_cache;
  training.workload.loss = saving.loss.value_or(training.workload.loss);

  const PassCosts costs = cost_passes(scenario, collectives_);
  const auto is_as_good = [&](const Rung& other) {
    return other.recomputed_layers == 0 && !other.offloads && other.costs.total().time <= costs.total().time &&
           other.costs.layer.saved <= costs.layer.saved &&
           other.costs.head.saved + other.costs.head.transient <= costs.head.saved + costs.head.transient;
  };
  if (std::ranges::any_of(rungs_, is_as_good)) return;
  changes = joined(joined(degrees_, changes), saving.changes);
  changes.push_back(sim::training_keys().micro_batch.set(samples_));
  changes.push_back(sim::training_keys().global_batch.set(terms_.global_batch));
  const double fraction = saving.recomputation.fraction;
  rungs_.push_back({.changes = std::make_shared<std::vector<std::string>>(std::move(changes)),
                    .costs = costs,
                    .recomputed_layers = fraction < 1 ? static_cast<int>(std::lround(fraction * costs.layers)) : 0,
                    .offloads = saving.offloaded_layers > 0,
                    .number = number});
}

const Rung* PassesLadder::rung(int index) {
  while (length(rungs_) <= index && next_saving_ < length(savings_)) add_rung(next_saving_++);
  return index < length(rungs_) ? &rungs_[index] : nullptr;
}

}  // namespace steptime::planning
