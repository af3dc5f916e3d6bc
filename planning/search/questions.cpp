#include "planning/search/questions.hpp"

#include <algorithm>
#include <bit>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/statistics.hpp"
#include "frameworks/load.hpp"
#include "planning/search/search_terms.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::planning {
namespace {

constexpr Count max_micro_batch = Count{1} << 20;
/// The share of the effort that each search gets when a question needs many searches.
constexpr double share_of_effort = 0.25;

/// Returns nothing unless the winner's own layout runs with the concession, fits, and is clearly quicker.
std::optional<Result> try_for_speed(const Result& winner, const Concession& concession) try {
  Result result = brief_result(winner.settings.with(concession.changes));
  const bool is_of_use = result.scenario.refusals == winner.scenario.refusals && result.prediction.memory.is_viable() &&
                         result.step_time().scaled(1 + sim::indistinct_share) < winner.step_time() &&
                         is_expressible_change(winner, result);
  return is_of_use ? std::optional(std::move(result)) : std::nullopt;
} catch (const InputError&) {
  return std::nullopt;
}

/// Returns nothing unless the software has the concession, and some configuration fits with it.
std::optional<Result> try_for_memory(const SearchTerms& terms, const SearchOptions& options,
                                     const Concession& concession) try {
  const Settings changed = with_fixed_batch(terms).with(concession.changes);
  SearchOptions brief = one_of_many(options);
  brief.max_results = 1;
  brief.is_exhaustive = false;
  if (read_plainly(changed).refusals != terms.plain.refusals) return std::nullopt;
  std::vector<Result> best = search(changed, brief).best;
  return best.empty() ? std::nullopt : std::optional(std::move(best.front()));
} catch (const InputError&) {
  return std::nullopt;
}

std::vector<Alternative> find_alternatives(const Settings& settings, const SearchOptions& options,
                                           const Ranking& ranking) {
  const Result* winner = ranking.best.empty() ? nullptr : &ranking.best.front();
  const bool lacks_memory =
      winner == nullptr ? ranking.too_large > 0 : winner->scenario.parallel.options.offload != sim::Offload::none;
  const SearchTerms terms = settle_terms(settings, options.free);
  std::vector<Concession> concessions = list_concessions(winner != nullptr ? winner->scenario : terms.plain);
  std::erase_if(concessions, [&](const Concession& each) {
    return lacks_memory ? !each.saves_memory : winner == nullptr || each.saves_memory;
  });
  std::vector<std::optional<Result>> results(concessions.size());
  (lacks_memory ? Workers::alone() : options.workers.silent()).for_each(length(results), [&](int index) {
    results[index] =
        lacks_memory ? try_for_memory(terms, options, concessions[index]) : try_for_speed(*winner, concessions[index]);
  });
  std::vector<Alternative> alternatives;
  for (int index = 0; index < length(results); ++index) {
    std::optional<Result>& result = results[index];
    // If the job fits by offloading, a concession for memory is of use only to escape that.
    if (result && (winner == nullptr || result->scenario.parallel.options.offload == sim::Offload::none))
      alternatives.push_back({concessions[index], std::move(*result)});
  }
  return alternatives;
}

}  // namespace

SearchOptions one_of_many(SearchOptions options) {
  options.effort *= share_of_effort;
  options.workers = options.workers.silent();
  return options;
}

Plans plan_quickest(const Settings& settings, const SearchOptions& options) {
  Plans plans{.ranking = search(settings, options)};
  try {
    plans.as_written = brief_result(settings);
  } catch (const InputError&) {
    // A batch that needs some model parallelism to divide is a fair thing to plan for.
    plans.as_written.reset();
  }
  plans.alternatives = find_alternatives(settings, options, plans.ranking);
  return plans;
}

Plans plan_min_bandwidth(const Settings& settings, const SearchOptions& options, double efficiency) {
  if (!frameworks::load_scenario(settings.with(plainest_layout())).platform.cluster.spans_fabrics())
    throw InputError("--least-bandwidth needs a cluster that uses its network; give it more nodes");
  if (const std::optional<Value> own = node_overrides(settings);
      own && own->spelling().find("bandwidth") != std::string::npos)
    own->fail("--least-bandwidth varies one rate for all nodes; leave out those of their own");
  Plans plans{Plans::Question::min_bandwidth, search(settings, options)};
  if (plans.ranking.best.empty()) return plans;
  const auto at_rate = [winner = plans.ranking.best.front().settings](double gigabits) {
    return brief_result(
        winner.with({topologies::cluster_keys().network.bandwidth.set(fmt::format("{:.4g} Gbit/s", gigabits))}));
  };
  constexpr Bracket rates{0.01, 100'000};
  Result enough = at_rate(rates.high);
  const Duration unlimited = enough.step_time();
  bisect(rates, 1.01, [&](double gigabits) {
    Result tried = at_rate(gigabits);
    if (unlimited / tried.step_time() < efficiency) return Side::below;
    enough = std::move(tried);
    return Side::above;
  });
  plans.efficiency = unlimited / enough.step_time();
  plans.ranking.best = {std::move(enough)};
  return plans;
}

Plans plan_largest_batch(const Settings& settings) {
  const sim::Scenario written = frameworks::load_scenario(settings);
  const Settings accumulating = settings.with({sim::training_keys().global_batch.unset(),
                                               sim::training_keys().accumulation.set(written.training.accumulation)});
  const auto with_samples = [&](Count samples) {
    return accumulating.with({sim::training_keys().micro_batch.set(samples)});
  };
  const auto fits = [&](Count samples) {
    return runs_at(written, samples) &&
           sim::build_job(frameworks::load_scenario(with_samples(samples))).memory.is_viable();
  };
  Plans plans{Plans::Question::largest_batch};
  // A captured graph may begin above one sample. It does hold for the written micro-batch.
  Count fitting = 1;
  while (!runs_at(written, fitting)) ++fitting;
  if (!fits(fitting)) {
    if (fitting > 1) {
      throw InputError(
          fmt::format("--largest-batch: {0} is not sure to fit, and the graph holds for no fewer; capture it again "
                      "with --batch 1..{0}",
                      fitting));
    }
    plans.as_written = brief_result(with_samples(1));
    return plans;
  }
  while (fits(2 * fitting)) {
    fitting *= 2;
    if (fitting >= max_micro_batch)
      throw InputError("--largest-batch: this model's memory hardly grows with the batch, so any fits");
  }
  for (auto step = static_cast<Count>(std::bit_ceil(static_cast<std::uint64_t>(fitting)) / 2); step > 0; step /= 2)
    fitting += fits(fitting + step) ? step : 0;
  if (!runs_at(written, fitting + 1)) {
    throw InputError(
        fmt::format("--largest-batch: {0} fits, and the graph holds for no more; capture it again with --batch 1..{1}",
                    fitting, 16 * fitting));
  }
  plans.ranking.global_batch =
      plans.ranking.best.emplace_back(brief_result(with_samples(fitting))).prediction.global_batch;
  return plans;
}

Plans plan(const Settings& settings, const PlanQuestion& request) {
  const auto& [options, fewest_gpus, largest_batch, within_budget, min_bandwidth, frontier, gpus] = request;
  if (std::ranges::count(
          std::array{fewest_gpus, largest_batch, within_budget, min_bandwidth.has_value(), !frontier.empty()}, true) >
      1)
    throw InputError(
        "ask for only one of the fewest GPUs, the least bandwidth, the largest batch, the budget and the frontier");
  if (options.max_results < 1 || !(options.effort > 0))
    throw InputError("the count of results and the effort must be above zero");
  if (!gpus.empty() && frontier.empty() && !within_budget)
    throw InputError("--gpus: only --frontier and --within-budget take counts of GPUs");
  const bool is_share = min_bandwidth > 0.0 && min_bandwidth < 1.0;
  if (min_bandwidth && !is_share)
    throw InputError(
        "--least-bandwidth: expected an efficiency above 0% and below 100%, which in Python is a share such as 0.9");
  if (largest_batch && !options.free.empty())
    throw InputError("--free: the largest batch is for the scenario as it is written");
  Plans plans = fewest_gpus        ? plan_fewest_gpus(settings, options)
                : largest_batch    ? plan_largest_batch(settings)
                : within_budget    ? plan_within_budget(settings, options, gpus)
                : min_bandwidth    ? plan_min_bandwidth(settings, options, *min_bandwidth)
                : frontier.empty() ? plan_quickest(settings, options)
                                   : plan_frontier(settings, options, frontier, gpus);
  plans.not_modelled = read_plainly(settings).not_modelled;
  return plans;
}

}  // namespace steptime::planning
