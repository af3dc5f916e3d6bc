#include "planning/search/search.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "frameworks/load.hpp"
#include "planning/search/search_space.hpp"

namespace steptime::planning {
namespace {

/// The number of configurations that are simulated together. It is fixed, so that the thread count changes no result.
constexpr int wave_size = 8;
constexpr double tasks_in_unit_effort = 5e6;
// A simulation's overheads, as the number of tasks that would take as long to simulate.
constexpr double tasks_per_job = 5000;
constexpr double tasks_for_each_rank = 30;

struct Attempt {
  /// The result, which is absent if the configuration does not fit or cannot run.
  std::optional<Result> outcome;
  std::optional<Bytes> memory;
  /// Why the configuration cannot run. It is empty if the configuration can.
  std::string refusal;
  double tasks = tasks_per_job;
};

Attempt attempt(const SearchTerms& terms, const Configuration& configuration) {
  const Settings settings = terms.settings.with(configuration.changes);
  Attempt result;
  try {
    BuiltScenario built = draft_scenario(
        settings, [&](const sim::Scenario& scenario, const sim::Reading& /*reading*/) { terms.check_runs(scenario); });
    if (built.job.memory.headroom() >= Bytes()) sim::settle_memory(built.scenario, built.job);
    const sim::MemoryReport memory = built.job.memory;
    result.memory = memory.peak_allocated();
    for (const sim::Program& program : built.job.job.programs)
      result.tasks += length(program.tasks) * (memory.is_viable() ? 1 : 0.4);
    if (!memory.is_viable()) return result;
    result.tasks += tasks_for_each_rank * built.scenario.platform.cluster.ranks();
    result.outcome = brief_result(std::move(built));
    result.tasks *= length(result.outcome->prediction.simulation.steps.times);
  } catch (const InputError& error) {
    result.memory.reset();
    result.refusal = error.what();
  }
  return result;
}

/// Corrects the guessed time and memory of each kind of configuration from the attempts so far. It errs on the hopeful
/// side.
class Experience {
 public:
  explicit Experience(Bytes room) : room_(room) {}

  void learn(const Configuration& configuration, const Attempt& result) {
    const auto keep_min = [&](auto& known, auto value) {
      auto& kept = known.try_emplace(configuration.kind, value).first->second;
      kept = std::min(kept, value);
    };
    if (result.memory) keep_min(more_memory_, *result.memory - configuration.min_memory);
    if (result.outcome)
      keep_min(time_ratios_, result.outcome->step_time() / std::max(configuration.likely_time, Duration(1)));
  }

  double expected_seconds(const Configuration& configuration) const {
    const auto ratio = time_ratios_.find(configuration.kind);
    const auto more = more_memory_.find(configuration.kind);
    const bool looks_too_large = more != more_memory_.end() && configuration.min_memory + more->second > room_;
    return seconds(configuration.likely_time) * (ratio == time_ratios_.end() ? 1 : ratio->second) *
           (looks_too_large ? 1.5 : 1);
  }

 private:
  Bytes room_;
  std::map<std::string, double> time_ratios_;
  std::map<std::string, Bytes> more_memory_;
};

/// Takes the most promising configurations out of `open`. No kind gets more than half of a wave, so that the search
/// learns about the other kinds too.
std::vector<Configuration> take_wave(std::vector<Configuration>& open, const Experience& experience) {
  std::vector<std::pair<double, int>> order;
  order.reserve(open.size());
  for (const Configuration& each : open) order.emplace_back(experience.expected_seconds(each), length(order));
  std::ranges::sort(order);
  std::vector<Configuration> wave;
  for (const auto& [expected, index] : order) {
    if (length(wave) == wave_size) break;
    if (std::ranges::count(wave, open[index].kind, &Configuration::kind) < wave_size / 2)
      wave.push_back(std::exchange(open[index], {}));
  }
  std::erase_if(open, [](const Configuration& each) { return each.changes.empty(); });
  return wave;
}

bool is_laid_out_alike(const Result& one, const Result& other) {
  const auto layout = [](const sim::Scenario& scenario) {
    return std::tuple(scenario.parallel.framework.name, scenario.parallel.strategy,
                      scenario.parallel.mesh.size(models::Axis::tensor), scenario.parallel.stages());
  };
  return layout(one.scenario) == layout(other.scenario);
}

/// Returns the step time to rank by. A configuration whose memory is tight must win by more than the simulator can tell
/// apart, unless the handicap would push it past `longest_step`.
Duration ranked_time(const Result& outcome, const SearchOptions& options) {
  const Duration time = outcome.step_time();
  if (!outcome.prediction.memory.is_tight()) return time;
  const Duration handicapped = time.scaled(1 + sim::indistinct_share);
  return options.longest_step && time <= *options.longest_step ? std::min(handicapped, *options.longest_step)
                                                               : handicapped;
}

/// Keeps the best `max_results` results, and after them the best remaining one whose layout differs from the winner's.
void sort_and_trim(std::vector<Result>& found, const SearchOptions& options) {
  const int max_results = options.max_results;
  std::ranges::stable_sort(found, {}, [&](const Result& each) {
    return std::pair(ranked_time(each, options), each.prediction.memory.peak_allocated());
  });
  if (length(found) <= max_results) return;
  const auto rival = std::find_if(found.begin() + max_results, found.end(),
                                  [&](const Result& each) { return !is_laid_out_alike(each, found.front()); });
  const bool has_rival = rival != found.end();
  if (has_rival) std::iter_swap(found.begin() + max_results, rival);
  found.erase(found.begin() + max_results + (has_rival ? 1 : 0), found.end());
}

}  // namespace

Ranking search(const Settings& settings, const SearchOptions& options) {
  const SearchTerms terms = settle_terms(settings, options.free);
  auto [open, too_large, min_memory, refused, first_refusal] =
      map_space(terms, options.is_exhaustive, options.workers.silent());
  Ranking ranking{.global_batch = terms.global_batch,
                  .pinned = terms.pinned,
                  .notes = terms.notes,
                  .too_large = too_large,
                  .refused = refused,
                  .first_refusal = first_refusal,
                  .min_memory = min_memory};
  std::vector<Result>& best = ranking.best;
  const auto drop_slower_than = [&, &rest = open](Duration time) {
    ranking.too_slow +=
        static_cast<Count>(std::erase_if(rest, [&](const Configuration& each) { return each.min_time > time; }));
  };
  if (options.longest_step) drop_slower_than(*options.longest_step);

  const topologies::Gpu& gpu = terms.plain.platform.cluster.gpu();
  Experience experience(gpu.memory - gpu.context);
  const double budget = options.effort * tasks_in_unit_effort;
  const int total = length(open);
  // Until something fits, there is no answer to settle for.
  for (double spent = 0; !open.empty() && (options.is_exhaustive || spent < budget * (best.empty() ? 4 : 1));) {
    const std::vector<Configuration> wave = take_wave(open, experience);
    std::vector<Attempt> results(wave.size());
    options.workers.silent().for_each(length(wave), [&](int index) { results[index] = attempt(terms, wave[index]); });
    for (int index = 0; index < length(wave); ++index) {
      Attempt& result = results[index];
      experience.learn(wave[index], result);
      spent += result.tasks;
      if (result.outcome) {
        ++ranking.simulated;
        best.push_back(std::move(*result.outcome));
      } else if (result.memory) {
        ++ranking.too_large;
        keep_min(ranking.min_memory, result.memory);
      } else if (ranking.refused++ == 0) {
        ranking.first_refusal = result.refusal;
      }
    }
    sort_and_trim(best, options);
    if (!options.is_exhaustive && length(best) >= options.max_results)
      drop_slower_than(ranked_time(best[options.max_results - 1], options));
    const double done = std::max(1 - real(length(open)) / total, options.is_exhaustive ? 0 : spent / budget);
    options.workers.progress(std::min(1.0, done));
  }

  if (!best.empty()) drop_slower_than(ranked_time(best.front(), options));
  ranking.untried = length(open);
  const auto rival =
      std::ranges::find_if(best, [&](const Result& each) { return !is_laid_out_alike(each, best.front()); });
  if (rival != best.end()) ranking.rival = *rival;
  if (length(best) > options.max_results) best.pop_back();
  return ranking;
}

}  // namespace steptime::planning
