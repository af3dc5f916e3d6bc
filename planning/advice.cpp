#include "planning/advice.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planning/ideas.hpp"

namespace steptime::planning {
namespace {

constexpr double min_gain = 0.01;
constexpr int max_advice = 8;
constexpr int max_set_size = 6;
/// Every single change and every pair is tried. Beyond those, only this many of the sets that save most are extended.
constexpr int beam_width = 3;
constexpr int max_sets_per_concession = 2;

/// Appends to `changes` the assignments that keep the global batch at `batch`, by letting accumulation vary.
void keep_global_batch(const Settings& settings, Count batch, std::vector<std::string>& changes) {
  const sim::TrainingKeys& keys = sim::training_keys();
  if (settings.stated(keys.global_batch)) {
    if (!settings.stated(keys.accumulation)) return;
    const Count accumulation =
        frameworks::load_scenario(settings.with(changes).with({keys.accumulation.unset()})).training.accumulation;
    if (accumulation != keys.accumulation.parse(settings.stated(keys.accumulation).value()))
      changes.push_back(keys.accumulation.set(accumulation));
    return;
  }
  const sim::Scenario changed = frameworks::load_scenario(settings.with(changes));
  const Count at_once = changed.global_batch() / changed.training.accumulation;
  if (batch % at_once != 0) throw InputError("the change cannot keep the global batch");
  if (changed.global_batch() != batch) changes.push_back(keys.accumulation.set(batch / at_once));
}

class Adviser {
 public:
  Adviser(const Settings& settings, const Workers& workers)
      : settings_(settings), workers_(workers), present_(brief_result(settings)) {}

  std::vector<Advice> advise() const {
    std::vector<Advice> advice = present_.prediction.memory.is_viable() ? for_speed() : for_memory();
    std::ranges::stable_sort(advice, {}, [](const Advice& each) { return std::pair(each.departure, -each.gain); });
    return advice;
  }

 private:
  /// Some ideas for memory, by their indices in ascending order.
  using IdeaSet = std::vector<int>;

  /// Completes the idea's changes. Returns nothing if they have no effect, or if the software refuses them.
  std::optional<BuiltScenario> draft(Idea& idea) const try {
    const std::vector<std::string> own = idea.changes;
    keep_global_batch(settings_, present_.prediction.global_batch, idea.changes);
    return draft_scenario(settings_.with(idea.changes),
                          [&](const sim::Scenario& scenario, const sim::Reading& reading) {
                            const auto is_idle = [&](const std::string& change) {
                              return std::ranges::count(reading.warnings, key_of(change), &Diagnostic::path) > 0;
                            };
                            const auto is_new = [&](const sim::Refusal& refusal) {
                              return std::ranges::count(present_.scenario.refusals, refusal) == 0;
                            };
                            if (std::ranges::any_of(own, is_idle) || std::ranges::any_of(scenario.refusals, is_new))
                              throw InputError("the change is of no use");
                          });
  } catch (const InputError&) {
    return std::nullopt;
  }

  /// Returns nothing if the idea cannot be run.
  std::optional<sim::MemoryReport> memory_after(Idea idea) const {
    std::optional<BuiltScenario> built = draft(idea);
    if (!built) return std::nullopt;
    if (built->job.memory.headroom() >= Bytes()) sim::settle_memory(built->scenario, built->job);
    return built->job.memory;
  }

  /// Returns nothing unless the idea runs and fits.
  std::optional<Advice> simulate(Idea idea) const try {
    std::optional<BuiltScenario> built = draft(idea);
    if (!built || built->job.memory.headroom() < Bytes()) return std::nullopt;
    sim::settle_memory(built->scenario, built->job);
    const sim::MemoryReport memory = built->job.memory;
    if (!memory.is_viable()) return std::nullopt;
    std::vector<std::string> caveats{idea.caveat};
    if (memory.on_host > present_.prediction.memory.on_host)
      caveats.push_back(fmt::format("takes {} of a node's memory", to_text(memory.on_host)));
    if (memory.is_tight()) caveats.emplace_back("memory is tight");
    std::erase(caveats, "");
    Result outcome = brief_result(std::move(*built));
    const double gain = present_.step_time() / outcome.step_time() - 1;
    // A loop of the user's own can do anything that its framework can.
    if (present_.scenario.software.name() != "pytorch" && !is_expressible_change(present_, outcome))
      return std::nullopt;
    return Advice{.changes = std::move(idea.changes),
                  .caveat = fmt::format("{}", fmt::join(caveats, "; ")),
                  .departure = idea.departure,
                  .outcome = std::move(outcome),
                  .gain = gain};
  } catch (const InputError&) {
    return std::nullopt;
  }

  /// Returns the advice of the ideas that fit, the quickest first.
  std::vector<Advice> simulate_all(const std::vector<Idea>& ideas) const {
    std::vector<std::optional<Advice>> results(ideas.size());
    workers_.for_each(length(ideas), [&](int index) { results[index] = simulate(ideas[index]); });
    std::vector<Advice> advice;
    for (std::optional<Advice>& result : results) {
      if (result) advice.push_back(std::move(*result));
    }
    std::ranges::stable_sort(advice, std::greater(), &Advice::gain);
    return advice;
  }

  std::vector<Advice> for_speed() const {
    std::vector<Advice> advice;
    std::set<std::string> keys;
    for (Advice& each : simulate_all(ideas_for_speed(present_.scenario))) {
      if (each.gain >= min_gain && length(advice) < max_advice && keys.insert(key_of(each.changes.front())).second)
        advice.push_back(std::move(each));
    }
    return advice;
  }

  /// Returns nothing if two of the changes are to one key.
  static std::optional<Idea> combine(Idea base, const std::vector<Idea>& ideas, const IdeaSet& set) {
    for (const int index : set) {
      for (const std::string& change : ideas[index].changes) {
        if (std::ranges::count(base.changes, key_of(change), key_of) > 0) return std::nullopt;
        base.changes.push_back(change);
      }
    }
    return base;
  }

  /// Returns the sets of one more idea than any of `shorter`, without those that contain one of `enough`.
  static std::vector<IdeaSet> extend(const std::vector<IdeaSet>& shorter, int ideas,
                                     const std::vector<IdeaSet>& enough) {
    std::set<IdeaSet> sets;
    for (const IdeaSet& set : shorter) {
      for (int index = 0; index < ideas; ++index) {
        IdeaSet longer = set;
        longer.insert(std::ranges::upper_bound(longer, index), index);
        if (std::ranges::none_of(enough, [&](const IdeaSet& other) { return std::ranges::includes(longer, other); }))
          sets.insert(std::move(longer));
      }
    }
    return {sets.begin(), sets.end()};
  }

  /// Returns the smallest sets that make the job fit on top of `base`. If those all fit tightly or by offloading, it
  /// adds the safe sets of one more change.
  std::vector<Idea> find_fitting_sets(const Idea& base, const std::vector<Idea>& ideas) const {
    std::vector<Idea> found;
    std::vector<IdeaSet> sets{{}};
    std::vector<IdeaSet> enough;
    for (int size = 0; !sets.empty() && size <= max_set_size; ++size) {
      std::vector<std::optional<sim::MemoryReport>> memories(sets.size());
      workers_.silent().for_each(length(sets), [&](int index) {
        if (const std::optional<Idea> idea = combine(base, ideas, sets[index])) memories[index] = memory_after(*idea);
      });
      const bool is_extra = !found.empty();
      bool has_no_caveat = false;
      // Offload saves so much that its sets would crowd all others out, so the two kinds have a beam each.
      std::array<std::vector<std::pair<Bytes, IdeaSet>>, 2> unsafe;
      for (int index = 0; index < length(sets); ++index) {
        const std::optional<sim::MemoryReport>& memory = memories[index];
        if (!memory || !memory->fits_host()) continue;
        const bool is_safe = memory->is_viable() && !memory->is_tight();
        const bool offloads = memory->on_host > present_.prediction.memory.on_host;
        if (is_safe || (memory->is_viable() && !is_extra)) found.push_back(combine(base, ideas, sets[index]).value());
        if (is_safe) enough.push_back(sets[index]);
        if (!is_safe) unsafe.at(offloads ? 1 : 0).emplace_back(-memory->headroom(), sets[index]);
        has_no_caveat = has_no_caveat || (is_safe && !offloads);
      }
      if (is_extra || has_no_caveat) break;
      sets.clear();
      for (auto& kind : unsafe) {
        std::ranges::sort(kind);
        for (int index = 0; index < (size < 2 ? length(kind) : std::min(beam_width, length(kind))); ++index)
          sets.push_back(kind[index].second);
      }
      sets = extend(sets, length(ideas), enough);
    }
    return found;
  }

  std::vector<Advice> for_memory() const {
    std::vector<Idea> bases{{}};
    for (const Concession& concession : list_concessions(present_.scenario)) {
      if (concession.saves_memory) bases.push_back(idea_of(concession));
    }
    std::vector<Idea> ideas = ideas_for_memory(present_.scenario);
    std::vector<Advice> advice;
    for (const Idea& base : bases) {
      std::vector<Advice> own = simulate_all(find_fitting_sets(base, ideas));
      std::ranges::stable_sort(own, {}, [](const Advice& each) { return each.outcome.prediction.memory.is_tight(); });
      const bool is_faithful = base.departure == Departure::none;
      const int shown = std::min(length(own), max_sets_per_concession + (is_faithful ? 1 : 0));
      std::move(own.begin(), own.begin() + shown, std::back_inserter(advice));
      if (!is_faithful || advice.empty()) continue;
      // If the job fits as it is meant, a concession is of use only to escape tight memory or offload.
      if (std::ranges::any_of(advice, [](const Advice& each) { return each.caveat.empty(); })) break;
      std::erase_if(
          ideas, [](const Idea& idea) { return key_of(idea.changes.front()) == sim::parallel_keys().offload.path(); });
    }
    return advice;
  }

  const Settings& settings_;
  const Workers& workers_;
  Result present_;
};

}  // namespace

std::vector<Advice> advise(const Settings& settings, const Workers& workers) {
  return Adviser(settings, workers).advise();
}

}  // namespace steptime::planning
