// The questions that search several sizes or kinds of cluster, and which of those clusters is recommended.
#include <algorithm>
#include <numeric>
#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "planning/search/questions.hpp"
#include "planning/search/search_space.hpp"
#include "planning/search/search_terms.hpp"
#include "sim/scenario/scenario.hpp"
#include "topologies/catalogs.hpp"

namespace steptime::planning {
namespace {

constexpr int max_planned_gpus = 131'072;
constexpr int max_sizes = 48;

Settings on_nodes(const Settings& settings, Count nodes) {
  return settings.with({topologies::cluster_keys().nodes.set(nodes)});
}

void add_counts(const Ranking& part, Ranking& total) {
  for (Count Ranking::*count :
       {&Ranking::simulated, &Ranking::too_large, &Ranking::too_slow, &Ranking::untried, &Ranking::refused})
    total.*count += part.*count;
  if (total.first_refusal.empty()) total.first_refusal = part.first_refusal;
  keep_min(total.min_memory, part.min_memory);
}

/// Returns nothing, and adds a note, if the scenario does not allow a cluster of that size.
std::optional<Ranking> search_if_possible(const Settings& settings, const SearchOptions& options,
                                          const std::string& name, std::vector<std::string>& notes) try {
  return search(settings, options);
} catch (const InputError& error) {
  notes.push_back(fmt::format("{} left out: {}", name, error.what()));
  return std::nullopt;
}

/// Returns the longest step, in seconds, that would just meet the deadline on `nodes` nodes.
double longest_step(sim::Scenario scenario, Count global_batch, Count nodes) {
  scenario.platform.cluster.nodes.resize(nodes, topologies::Node(scenario.platform.cluster.nodes.front()));
  sim::Prediction one_second;
  one_second.step_time = from_seconds(1);
  one_second.global_batch = global_batch;
  return seconds(scenario.training_run.value().deadline.value()) /
         estimate_time_to_train(scenario, one_second, {}).value().seconds.value();
}

Settings on_hardware(const Settings& settings, const std::string& price) {
  const std::string name = key_of(price);
  if (price.find('=') == std::string::npos || !value_of(price).is_number() || value_of(price) < 0)
    throw InputError(fmt::format(R"(--frontier: expected NAME=PRICE, such as dgx-h100=2.5; found "{}")", price));
  const Catalog systems = topologies::system_catalog();
  const Catalog gpu_kinds = topologies::gpu_catalog();
  Names known = systems.names();
  known.insert(known.end(), gpu_kinds.names().begin(), gpu_kinds.names().end());
  if (!systems.find(name) && !gpu_kinds.find(name))
    throw InputError("--frontier: " + unknown_name("system or GPU", name, known));
  return settings.with({systems.find(name) ? "cluster=" + compact_text(Json{{"preset", name}})
                                           : topologies::cluster_keys().gpu.set(name),
                        sim::job_keys().owned.unset(),
                        sim::job_keys().price_per_gpu_hour.set(compact_text(value_of(price)))});
}

void require_equal_nodes(const Settings& settings, const SearchTerms& terms, std::string_view option) {
  if (node_overrides(settings) || !terms.plain.platform.cluster.network)
    throw InputError(fmt::format("{} needs a cluster of equal nodes, with a network", option));
}

/// Some hardware at a price. The name is for notes.
using Offer = std::pair<std::string, Settings>;

/// Plans each offer at each count of GPUs.
Plans plan_offers(const SearchTerms& terms, const SearchOptions& options, const std::vector<Offer>& offers,
                  const std::vector<int>& gpus) {
  Plans plans{Plans::Question::frontier,
              {.global_batch = terms.global_batch, .pinned = terms.pinned, .notes = terms.notes}};
  std::vector<std::string>& notes = plans.ranking.notes;
  std::vector<Offer> clusters;
  for (const auto& [name, offer] : offers) {
    if (terms.settings.stated(topologies::cluster_keys().network) && !offer.stated(topologies::cluster_keys().network))
      notes.push_back(name + " brings its own network, in place of the scenario's");
    const int node = read_plainly(on_nodes(offer, 1)).platform.cluster.nodes.front().gpus;
    std::set<Count> sizes;
    for (const int count : gpus) sizes.insert(divide_up(std::max(1, count), node));
    if (std::ranges::any_of(gpus, [&](int count) { return count % node != 0; }))
      notes.push_back(fmt::format("{} comes in whole nodes of {}", name, counted(node, "GPU")));
    for (const Count nodes : sizes)
      clusters.emplace_back(fmt::format("{} of {}", counted(nodes * node, "GPU"), name), on_nodes(offer, nodes));
  }

  SearchOptions brief = one_of_many(options);
  brief.max_results = 1;
  for (int index = 0; index < length(clusters); ++index) {
    options.workers.progress(real(index) / length(clusters));
    std::optional<Ranking> ranking = search_if_possible(clusters[index].second, brief, clusters[index].first, notes);
    if (!ranking) continue;
    if (ranking->best.empty())
      notes.push_back(fmt::format("on {}, nothing both fits and divides the batch", clusters[index].first));
    std::ranges::move(ranking->best, std::back_inserter(plans.ranking.best));
    add_counts(*ranking, plans.ranking);
  }
  std::ranges::stable_sort(plans.ranking.best, {},
                           [](const Result& each) { return each.time_to_train.value().seconds; });
  return plans;
}

}  // namespace

const Result& Plans::recommended() const {
  if (question != Question::frontier) return ranking.best.at(0);
  const auto run_of = [](const Result& each) -> const TimeToTrain& { return each.time_to_train.value(); };
  const auto outlook = [&](const Result& each) {
    return std::max(run_of(each).deadline.value_or(Outlook::met), run_of(each).budget.value_or(Outlook::met));
  };
  const Result& cheapest = *std::ranges::min_element(
      ranking.best, {}, [&](const Result& each) { return std::pair(outlook(each), run_of(each).cost); });
  // The ranking has the quickest first, and costs that the model cannot tell apart count as equal.
  return *std::ranges::find_if(ranking.best, [&](const Result& each) {
    const TimeToTrain& run = run_of(each);
    const bool needs_speed = run.budget ? run.budget <= Outlook::may_miss : run.deadline > Outlook::may_miss;
    const double slack = run.budget ? 0 : sim::indistinct_share;
    return outlook(each) == outlook(cheapest) &&
           (needs_speed || run.cost <= run_of(cheapest).cost.value() * (1 + slack));
  });
}

bool Plans::is_on_frontier(const Result& result) const {
  return std::ranges::none_of(ranking.best, [&](const Result& other) {
    const TimeToTrain& own = result.time_to_train.value();
    const TimeToTrain& rival = other.time_to_train.value();
    return rival.seconds <= own.seconds && rival.cost <= own.cost &&
           (rival.seconds < own.seconds || rival.cost < own.cost);
  });
}

Plans plan_fewest_gpus(const Settings& settings, const SearchOptions& options) {
  const SearchTerms terms = settle_terms(settings, options.free);
  const std::optional<sim::TrainingRun>& training_run = terms.plain.training_run;
  if (!training_run || !training_run->samples || !training_run->deadline)
    throw InputError(
        R"(--fewest-gpus needs a job with its data and a deadline, such as "job": {"tokens": "500B", "deadline": "21 d"})");
  const Count node = terms.plain.platform.cluster.nodes.front().gpus;
  const Count context = terms.choices(sim::parallel_keys().context, {1}).front();
  const double gpu_seconds_at_peak = seconds(sim::draft_job(terms.plain).time_at_peak) *
                                     terms.plain.platform.cluster.ranks() * real(terms.global_batch) /
                                     real(terms.plain.global_batch());

  const topologies::Cluster& cluster = terms.plain.platform.cluster;
  require_equal_nodes(settings, terms, "--fewest-gpus");

  Plans plans{Plans::Question::fewest_gpus,
              {.global_batch = terms.global_batch, .pinned = terms.pinned, .notes = terms.notes}};
  SearchOptions limited = one_of_many(options);
  std::vector<std::string> refusals;
  const Count max_nodes = cluster.hosts.empty() ? max_planned_gpus / node : std::ssize(cluster.hosts);
  for (Count nodes = 1, searches = 0; nodes <= max_nodes; ++nodes) {
    // The GPUs beyond a divisor of the batch must go to a tensor group and a pipeline.
    const Count ranks = nodes * node;
    if (ranks / std::gcd(ranks, terms.global_batch * node * context) > max_uneven_stages) continue;
    // Once there is an answer, the search goes on to a size that has time for the slow end of its range.
    const double margin = plans.ranking.best.empty() ? 1 : plans.ranking.best.front().time_to_train.value().most_factor;
    const double allowed = longest_step(terms.plain, terms.global_batch, nodes) / margin;
    if (gpu_seconds_at_peak / real(ranks) > allowed) continue;
    if (++searches > max_sizes) {
      plans.ranking.notes.push_back(
          fmt::format("the search stopped after {} sizes of cluster, short of {}", max_sizes, counted(ranks, "GPU")));
      break;
    }
    options.workers.progress(real(searches) / max_sizes);
    limited.longest_step = from_seconds(std::min(allowed, 1e6));
    std::optional<Ranking> ranking =
        search_if_possible(on_nodes(with_fixed_batch(terms), nodes), limited, counted(ranks, "GPU"), refusals);
    if (!ranking) continue;
    add_counts(*ranking, plans.ranking);
    std::erase_if(ranking->best,
                  [](const Result& each) { return each.time_to_train.value().meets_deadline() != true; });
    if (ranking->best.empty()) continue;
    const bool is_safe = ranking->best.front().time_to_train.value().deadline == Outlook::met;
    if (plans.ranking.best.empty()) {
      plans.ranking.best = std::move(ranking->best);
      plans.ranking.rival = std::move(ranking->rival);
    } else if (is_safe) {
      plans.without_risk = std::move(ranking->best.front());
    }
    if (is_safe) break;
  }
  if (!refusals.empty()) {
    const int others = length(refusals) - 1;
    plans.ranking.notes.push_back(refusals.front() +
                                  (others > 0 ? fmt::format(". The same for {}", counted(others, "larger size")) : ""));
  }
  return plans;
}

Plans plan_frontier(const Settings& settings, const SearchOptions& options, const std::vector<std::string>& prices,
                    std::vector<int> gpus) {
  const SearchTerms terms = settle_terms(settings, options.free);
  if (!terms.plain.training_run || !terms.plain.training_run->samples)
    throw InputError(R"(--frontier needs the job's data, such as "job": {"tokens": "500B"})");
  if (const int own = terms.plain.platform.cluster.ranks(); gpus.empty())
    gpus = {own / 4, own / 2, own, own * 2, own * 4};
  std::vector<Offer> offers;
  offers.reserve(prices.size());
  for (const std::string& price : prices)
    offers.emplace_back(key_of(price), on_hardware(with_fixed_batch(terms), price));
  return plan_offers(terms, options, offers, gpus);
}

Plans plan_within_budget(const Settings& settings, const SearchOptions& options, std::vector<int> gpus) {
  const SearchTerms terms = settle_terms(settings, options.free);
  const std::optional<sim::TrainingRun>& training_run = terms.plain.training_run;
  if (!training_run || !training_run->samples || !training_run->budget || !training_run->hourly_cost())
    throw InputError(
        R"(--within-budget needs a job with its data, a price and a budget, such as "job": {"tokens": "500B", "price_per_gpu_hour": 2.5, "budget": "200k"})");
  require_equal_nodes(settings, terms, "--within-budget");
  const topologies::Cluster& cluster = terms.plain.platform.cluster;
  if (const int node = cluster.nodes.front().gpus; gpus.empty()) {
    for (Count eighths = 1; eighths <= 64; eighths *= 2) {
      const Count count = divide_up(std::ssize(cluster.nodes) * eighths, 8) * node;
      if (count <= max_planned_gpus) gpus.push_back(static_cast<int>(count));
    }
  }
  return plan_offers(terms, options, {{cluster.gpu().name, with_fixed_batch(terms)}}, gpus);
}

}  // namespace steptime::planning
