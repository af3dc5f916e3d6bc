#include "planning/search/search.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "frameworks/load.hpp"
#include "planning/search/search_space.hpp"

namespace steptime::planning {
namespace {

/// How one configuration of a wave is chosen.
struct Pick {
  /// Whether the errors of similar configurations count. They can mislead, so one pick goes by the estimates alone.
  bool is_corrected = true;
  /// Above zero, a configuration that offloads, or that needs more than this share of the room, counts as 3% slower.
  double safe_share = 0;
};
/// A wave of configurations is simulated together. It looks both for the quickest and for safer ones that are as good.
/// Its size is fixed, so that the thread count changes no result.
constexpr auto wave_picks =
    std::to_array<Pick>({{}, {.is_corrected = false}, {.safe_share = 0.8}, {.safe_share = 0.68}});
constexpr double tasks_in_unit_effort = 7e6;
/// However long its steps are, a search of unit effort simulates this many configurations that fit.
constexpr double min_simulations = 16;
/// Building a job that turns out not to fit costs this share of simulating it.
constexpr double unfit_share = 0.4;
/// At unit effort, the search allows for estimates that are too slow by this share.
constexpr double estimate_margin = 0.1;
/// This share of the effort is spent whatever the estimates say, which covers a small space whole.
constexpr double unconditional_share = 0.09;
constexpr int max_spare_tenths = 3;
// A simulation's overheads, as the number of tasks that would take as long to simulate.
constexpr double tasks_per_job = 5000;
constexpr double tasks_for_each_rank = 30;

struct Attempt {
  /// The result, which is absent if the configuration does not fit or cannot run.
  std::optional<Result> outcome;
  /// The allocated peak, and that with NCCL's buffers.
  std::optional<Bytes> memory;
  Bytes device_memory;
  /// Why the configuration cannot run. It is empty if the configuration can.
  std::string refusal;
  double tasks = tasks_per_job;
};

Attempt attempt(const SearchTerms& terms, const Configuration& configuration) {
  const Settings settings = terms.settings.with(configuration.changes());
  Attempt result;
  try {
    BuiltScenario built = draft_scenario(
        settings, [&](const sim::Scenario& scenario, const sim::Reading& /*reading*/) { terms.check_runs(scenario); });
    if (built.job.memory.headroom() >= Bytes()) sim::settle_memory(built.scenario, built.job);
    const sim::MemoryReport memory = built.job.memory;
    result.memory = memory.peak_allocated();
    result.device_memory = memory.peak_allocated() + memory.communication;
    for (const sim::Program& program : built.job.job.programs)
      result.tasks += length(program.tasks) * (memory.is_viable() ? 1 : unfit_share);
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

/// The configurations that are still to be tried, with what the attempts so far say of their estimates.
class OpenList {
 public:
  OpenList(std::vector<Configuration> configurations, Bytes room) : room_(room) {
    for (Configuration& each : configurations) entries_.push_back({std::move(each)});
  }

  int size() const { return length(entries_); }

  /// Returns how many configurations were sure to take longer than `time`.
  Count drop_slower_than(Duration time) {
    return static_cast<Count>(
        std::erase_if(entries_, [&](const Entry& each) { return each.configuration.estimate.min_time > time; }));
  }

  void learn(const Configuration& tried, const Attempt& result) {
    if (!result.memory) return;
    // A job that the allocator could not serve needed more than the room, whatever its tensors came to.
    const Bytes needed = result.outcome ? result.device_memory : std::max(result.device_memory, room_.scaled(1.03));
    const double memory_error = std::log(needed / std::max(tried.estimate.likely_memory, Bytes(1)));
    const double time_error = result.outcome ? std::log(std::max(result.outcome->step_time(), Duration(1)) /
                                                        std::max(tried.estimate.likely_time, Duration(1)))
                                             : 0;
    if (result.outcome) time_errors_.add(time_error, 1);
    for (Entry& entry : entries_) {
      const double weight = likeness.at(count_differences(entry.configuration, tried));
      entry.memory_errors.add(memory_error, weight);
      if (result.outcome) entry.time_errors.add(time_error, weight);
    }
  }

  /// Takes out the most promising configurations. Similar ones would teach much the same, so they share a wave only if
  /// the others look clearly slower. Returns none if all are expected to take more than `max_seconds`.
  std::vector<Configuration> take_wave(double max_seconds) {
    for (Entry& entry : entries_) expect(entry);
    if (std::ranges::none_of(
            entries_, [&](const Entry& entry) { return std::min(entry.seconds, entry.raw_seconds) <= max_seconds; }))
      return {};
    std::vector<Configuration> wave;
    for (const Pick& pick : wave_picks) {
      if (entries_.empty()) break;
      const auto promise = [&](const Entry& entry) {
        const bool is_risky = pick.safe_share > 0 && (entry.share > pick.safe_share || entry.configuration.offloads);
        return (pick.is_corrected ? entry.seconds : entry.raw_seconds) * (is_risky ? 1 + sim::indistinct_share : 1);
      };
      std::iter_swap(std::ranges::min_element(entries_, {}, promise), entries_.end() - 1);
      wave.push_back(std::move(entries_.back().configuration));
      entries_.pop_back();
      for (Entry& entry : entries_)
        entry.seconds *= 1 + optimism * likeness.at(count_differences(entry.configuration, wave.back()));
    }
    return wave;
  }

 private:
  /// The weight of one configuration's error in the correction of another, by the count of their differences.
  static constexpr auto likeness = [] {
    std::array<double, std::tuple_size_v<Configuration::Choices> + 1> weights{1};
    for (std::size_t index = 1; index < weights.size(); ++index) weights.at(index) = weights.at(index - 1) * 0.2;
    return weights;
  }();
  static constexpr double memory_benefit = 0.95;
  static constexpr double prior_weight = 0.01;
  /// A configuration that is unlike any so far is taken to be this much quicker than its estimate.
  static constexpr double optimism = 0.02;

  /// A weighted mean of the logarithms of simulated over estimated.
  struct Errors {
    double weight = 0;
    double sum = 0;

    void add(double error, double own_weight) {
      weight += own_weight;
      sum += own_weight * error;
    }
    double mean(double prior) const { return (sum + prior_weight * prior) / (weight + prior_weight); }
  };

  struct Entry {
    Configuration configuration;
    Errors time_errors;
    Errors memory_errors;
    /// The corrected estimates of the step time, and of the share of the room that it needs.
    double seconds = 0;
    double share = 0;
    /// The step time without its correction, and with the benefit of the doubt on memory.
    double raw_seconds = 0;
  };

  static int count_differences(const Configuration& one, const Configuration& other) {
    return std::inner_product(one.choices.begin(), one.choices.end(), other.choices.begin(), 0, std::plus(),
                              std::not_equal_to());
  }

  void expect(Entry& entry) const {
    const StepEstimate& estimate = entry.configuration.estimate;
    const double prior = std::min(time_errors_.mean(0), optimism) - optimism;
    entry.share = estimate.likely_memory / room_ * std::exp(entry.memory_errors.mean(0));
    entry.raw_seconds = seconds(estimate.likely_time) * doubt_of_fitting(entry.share * memory_benefit);
    entry.seconds =
        seconds(estimate.likely_time) * std::exp(entry.time_errors.mean(prior)) * doubt_of_fitting(entry.share);
  }

  Bytes room_;
  std::vector<Entry> entries_;
  Errors time_errors_;
};

bool is_laid_out_alike(const Result& one, const Result& other) {
  const auto layout = [](const sim::Parallelism& parallel) {
    return std::tuple(parallel.framework.name, parallel.strategy, parallel.mesh.size(models::Axis::tensor),
                      parallel.mesh.size(models::Axis::context), parallel.mesh.size(models::Axis::expert),
                      parallel.stages());
  };
  return layout(one.scenario.parallel) == layout(other.scenario.parallel);
}

/// Counts the mechanisms that a user must set up and can get wrong.
int count_mechanisms(const sim::Scenario& scenario) {
  const sim::Parallelism& parallel = scenario.parallel;
  const sim::Training& training = scenario.training;
  const std::vector<int>& layers = parallel.pipeline.layers;
  const std::array uses{parallel.mesh.size(models::Axis::tensor) > 1,
                        parallel.mesh.size(models::Axis::context) > 1,
                        parallel.mesh.separates_experts(),
                        parallel.stages() > 1,
                        parallel.pipeline.schedule.name != sim::Pipeline().schedule.name,
                        std::ranges::adjacent_find(layers, std::not_equal_to()) != layers.end(),
                        parallel.expert_overlap,
                        training.recomputation.kind != sim::Recompute::none};
  return static_cast<int>(std::ranges::count(uses, true));
}

/// A smaller value is safer.
auto risk_of(const Result& result) {
  const sim::MemoryReport& memory = result.prediction.memory;
  return std::tuple(memory.on_host > Bytes(), memory.is_tight(), -spare_tenths(memory), !result.range.is_validated(),
                    count_mechanisms(result.scenario));
}

auto order_of(const Result& result) {
  return std::tuple(result.step_time(), risk_of(result), result.prediction.memory.peak_allocated());
}

/// Whether `other` differs from `one` only in details, such as its chunks, and is neither quicker nor safer.
bool supersedes(const Result& one, const Result& other) {
  const sim::Training& own = one.scenario.training;
  const sim::Training& others = other.scenario.training;
  return order_of(one) <= order_of(other) && risk_of(one) <= risk_of(other) && is_laid_out_alike(one, other) &&
         own.workload.samples == others.workload.samples && own.recomputation.kind == others.recomputation.kind;
}

/// The configurations that fit and may yet be shown, the quickest first.
class Standings {
 public:
  explicit Standings(const SearchOptions& options) : options_(options) {}

  bool empty() const { return found_.empty(); }

  void add(Result result) {
    if (std::ranges::any_of(found_, [&](const Result& each) { return supersedes(each, result); })) return;
    std::erase_if(found_, [&](const Result& each) { return supersedes(result, each); });
    const auto place = std::ranges::upper_bound(found_, order_of(result), {}, order_of);
    found_.insert(place, std::move(result));
    // Beyond those that may be listed or win, only the quickest of two layouts are of use, as the winner's rival.
    for (int index = length(found_) - 1; index >= 0 && found_[index].step_time() > longest_of_use(); --index) {
      const auto is_unlike_first = [&](const Result& each) { return !is_laid_out_alike(each, found_.front()); };
      if (std::ranges::find_if(found_, is_unlike_first) != found_.begin() + index) found_.erase(found_.begin() + index);
    }
  }

  /// Returns the longest step that the model cannot tell from the quickest, and that meets any deadline that it meets.
  Duration longest_to_win() const {
    const Duration quickest = found_.front().step_time();
    const Duration longest = quickest.scaled(1 + sim::indistinct_share);
    return options_.longest_step >= quickest ? std::min(longest, options_.longest_step.value()) : longest;
  }

  Duration longest_of_use() const {
    if (length(found_) < options_.max_results) return Duration(std::numeric_limits<Count>::max());
    return std::max(longest_to_win(), found_[options_.max_results - 1].step_time());
  }

  /// Returns the seconds beyond which an estimate is no reason to try a configuration, even if it is somewhat wrong.
  double longest_worth_trying() const {
    const double margin = 1 + estimate_margin * std::max(1.0, options_.effort);
    return std::min(seconds(longest_of_use()), seconds(longest_to_win()) * margin * margin) * margin;
  }

  void hand_over(Ranking& ranking) && {
    if (found_.empty()) return;
    const auto too_slow = std::ranges::upper_bound(found_, longest_to_win(), {}, &Result::step_time);
    const auto winner = std::ranges::min_element(found_.begin(), too_slow, {}, risk_of);
    std::rotate(found_.begin(), winner, winner + 1);
    const auto rival =
        std::ranges::find_if(found_, [&](const Result& each) { return !is_laid_out_alike(each, found_.front()); });
    if (rival != found_.end()) ranking.rival = *rival;
    found_.erase(found_.begin() + std::min(length(found_), options_.max_results), found_.end());
    ranking.best = std::move(found_);
  }

 private:
  const SearchOptions& options_;
  std::vector<Result> found_;
};

}  // namespace

int spare_tenths(const sim::MemoryReport& memory) {
  return std::min(max_spare_tenths, static_cast<int>(10 * (memory.headroom() / memory.capacity)));
}

Ranking search(const Settings& settings, const SearchOptions& options) {
  const SearchTerms terms = settle_terms(settings, options.free);
  SearchSpace space = map_space(terms, options.is_exhaustive, options.workers.silent());
  Ranking ranking{.global_batch = terms.global_batch,
                  .pinned = terms.pinned,
                  .notes = terms.notes,
                  .too_large = space.too_large,
                  .refused = space.refused,
                  .first_refusal = space.first_refusal,
                  .min_memory = space.min_memory};
  OpenList open(std::move(space.open), std::max(Bytes(1), room_of(terms.plain.platform.cluster)));
  if (options.longest_step) ranking.too_slow += open.drop_slower_than(*options.longest_step);

  Standings standings(options);
  const int total = open.size();
  const double budget = options.effort * tasks_in_unit_effort;
  // Until something fits, there is no answer to settle for.
  for (double spent = 0; open.size() > 0 && (options.is_exhaustive || spent < budget * (standings.empty() ? 4 : 1));) {
    const bool trusts_estimates = !options.is_exhaustive && !standings.empty() && spent > budget * unconditional_share;
    const std::vector<Configuration> wave =
        open.take_wave(trusts_estimates ? standings.longest_worth_trying() : HUGE_VAL);
    if (wave.empty()) break;
    std::vector<Attempt> results(wave.size());
    options.workers.silent().for_each(length(wave), [&](int index) { results[index] = attempt(terms, wave[index]); });
    for (int index = 0; index < length(wave); ++index) {
      Attempt& result = results[index];
      if (!options.is_exhaustive) open.learn(wave[index], result);
      spent += std::min(result.tasks, tasks_in_unit_effort / min_simulations * (result.outcome ? 1 : unfit_share));
      if (result.outcome) {
        ++ranking.simulated;
        standings.add(std::move(*result.outcome));
      } else if (result.memory) {
        ++ranking.too_large;
        keep_min(ranking.min_memory, result.memory);
      } else if (ranking.refused++ == 0) {
        ranking.first_refusal = result.refusal;
      }
    }
    if (!options.is_exhaustive) ranking.too_slow += open.drop_slower_than(standings.longest_of_use());
    const double done = std::max(1 - real(open.size()) / total, options.is_exhaustive ? 0 : spent / budget);
    options.workers.progress(std::min(1.0, done));
  }

  if (const std::optional<Duration> longest = standings.empty() ? options.longest_step : standings.longest_to_win()) {
    ranking.too_slow += open.drop_slower_than(*longest);
    ranking.too_slow +=
        static_cast<Count>(std::erase_if(space.set_aside, [&](float time) { return time > seconds(*longest); }));
  }
  ranking.untried = open.size() + std::ssize(space.set_aside);
  std::move(standings).hand_over(ranking);
  return ranking;
}

}  // namespace steptime::planning
