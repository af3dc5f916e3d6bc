#include "sim/analysis/lockstep.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "core/unit_text.hpp"
#include "sim/analysis/wait_graph.hpp"

namespace steptime::sim {
namespace {

/// A call number at which a communicator's ranks asked for different things.
struct Disagreement {
  int communicator;
  int number;
  /// The call that the most ranks made.
  Call usual;
  bool is_majority;
  /// The calls that differ from `usual`, by class of ranks.
  std::map<int, Call> odd;
};

std::optional<Disagreement> compare_calls(const CallLog& log, int communicator, int number) {
  const auto& histories = log.histories(communicator);
  std::map<Call, int> votes;
  int voters = 0;
  for (const auto& [rank_class, history] : histories) {
    if (number >= length(history.tasks)) continue;
    votes[history.call(number)] += log.ranks().sizes[rank_class];
    voters += log.ranks().sizes[rank_class];
  }
  if (votes.size() < 2) return std::nullopt;
  const auto& [usual, count] = *std::ranges::max_element(votes, {}, [](const auto& entry) { return entry.second; });
  Disagreement found{.communicator = communicator, .number = number, .usual = usual, .is_majority = 2 * count > voters};
  for (const auto& [rank_class, history] : histories) {
    if (number < length(history.tasks) && history.call(number) != usual)
      found.odd.emplace(rank_class, history.call(number));
  }
  return found;
}

std::vector<Disagreement> find_disagreements(const CallLog& log) {
  std::vector<Disagreement> all;
  for (int communicator = 0; communicator < length(log.communicators()); ++communicator) {
    if (log.histories(communicator).size() < 2) continue;
    int calls = 0;
    for (const auto& [rank_class, history] : log.histories(communicator))
      calls = std::max(calls, length(history.tasks));
    for (int number = 0; number < calls; ++number) {
      if (std::optional<Disagreement> found = compare_calls(log, communicator, number))
        all.push_back(std::move(*found));
    }
  }
  return all;
}

template <class Classes>
std::vector<Rank> ranks_of(const CallLog& log, const Classes& classes) {
  std::vector<Rank> ranks;
  for (Rank rank = 0; rank < length(log.ranks().class_of); ++rank) {
    if (classes.contains(log.ranks().class_of[rank])) ranks.push_back(rank);
  }
  return ranks;
}

}  // namespace

std::string describe(const Call& call) {
  return fmt::format("{} of {} ({})", operation_name(call.operation), to_text(call.size), call.subject);
}

Deadlock diagnose_deadlock(const CallLog& log) {
  WaitGraph graph = build_wait_graph(log);
  Deadlock deadlock{.is_certain = true, .waiting = std::move(graph.waiting)};
  std::set<int> outvoted;
  for (const auto& [communicator, number, usual, is_majority, odd] : find_disagreements(log)) {
    if (!is_majority) continue;
    if (outvoted.empty()) {
      deadlock.evidence =
          fmt::format("issued {} as call {} of the {}, where the others issued {}", describe(odd.begin()->second),
                      number, log.communicators()[communicator].name(), describe(usual));
    }
    for (const auto& [rank_class, call] : odd) outvoted.insert(rank_class);
  }

  if (!outvoted.empty()) {
    deadlock.culprits = ranks_of(log, outvoted);
  } else if (!graph.absent.empty()) {
    deadlock.culprits = graph.absent;
    deadlock.evidence = "left the step without entering a collective that others wait in";
  } else {
    deadlock.culprits = graph.in_rings;
    deadlock.is_certain = false;
    deadlock.evidence = "wait for each other, and no majority says which is right";
  }
  return deadlock;
}

std::vector<BufferMismatch> find_buffer_mismatches(const CallLog& log) {
  std::map<int, BufferMismatch> by_communicator;
  for (auto& [communicator, number, usual, is_majority, odd] : find_disagreements(log)) {
    for (auto entry = odd.begin(); entry != odd.end();) {
      const CallLog::History& history = log.histories(communicator).at(entry->first);
      const bool has_ended = !history.is_waiting || number + 1 < length(history.tasks);
      entry = has_ended && entry->second.fits(usual) ? std::next(entry) : odd.erase(entry);
    }
    if (odd.empty() || by_communicator.contains(communicator)) continue;
    by_communicator[communicator] = {.group = log.communicators()[communicator].name(),
                                     .number = number,
                                     .usual = usual,
                                     .odd = odd.begin()->second,
                                     .odd_ranks = ranks_of(log, odd)};
  }
  std::vector<BufferMismatch> mismatches;
  mismatches.reserve(by_communicator.size());
  for (auto& [communicator, mismatch] : by_communicator) mismatches.push_back(std::move(mismatch));
  return mismatches;
}

}  // namespace steptime::sim
