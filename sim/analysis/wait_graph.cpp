#include "sim/analysis/wait_graph.hpp"

#include <algorithm>
#include <tuple>

#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/strong_components.hpp>

namespace steptime::sim {
namespace {

/// The ranks of one group that are stuck in one call, and its other members.
struct BlockedCall {
  int communicator;
  int number;
  Call call;
  std::vector<Rank> waiting;
  std::vector<Rank> missing;
};

void add_blocked_calls(const CallLog& log, int communicator, const std::vector<Rank>& members,
                       std::vector<BlockedCall>& blocked_calls) {
  const std::size_t first = blocked_calls.size();
  const auto is_in = [&](const BlockedCall& blocked_call, Rank rank) {
    const CallLog::History& history = log.history(communicator, rank);
    return length(history.tasks) > blocked_call.number && history.call(blocked_call.number).fits(blocked_call.call);
  };
  for (const Rank rank : members) {
    const CallLog::History& history = log.history(communicator, rank);
    if (!history.is_waiting) continue;
    const int number = length(history.tasks) - 1;
    auto known = std::find_if(
        blocked_calls.begin() + static_cast<std::ptrdiff_t>(first), blocked_calls.end(),
        [&](const BlockedCall& blocked_call) { return blocked_call.number == number && is_in(blocked_call, rank); });
    if (known == blocked_calls.end()) {
      known = blocked_calls.insert(known, {communicator, number, history.call(number)});
      std::ranges::copy_if(members, std::back_inserter(known->missing),
                           [&](Rank other) { return !is_in(*known, other); });
    }
    known->waiting.push_back(rank);
  }
}

void sort_and_trim(std::vector<Rank>& ranks) {
  std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
}

std::vector<Waiters> merge_groups(const CallLog& log, const std::vector<BlockedCall>& blocked_calls) {
  std::map<std::tuple<int, int, Call>, Waiters> merged;
  for (const auto& [communicator, number, call, waiting, missing] : blocked_calls) {
    Waiters& entry =
        merged
            .try_emplace({communicator, number, call}, Waiters{log.communicators()[communicator].name(), number, call})
            .first->second;
    entry.ranks.insert(entry.ranks.end(), waiting.begin(), waiting.end());
    entry.missing.insert(entry.missing.end(), missing.begin(), missing.end());
  }
  std::vector<Waiters> list;
  for (auto& [key, entry] : merged) {
    sort_and_trim(entry.ranks);
    sort_and_trim(entry.missing);
    list.push_back(std::move(entry));
  }
  std::ranges::stable_sort(list, {}, [](const Waiters& entry) { return entry.missing.size(); });
  return list;
}

}  // namespace

WaitGraph build_wait_graph(const CallLog& log) {
  const int ranks = length(log.ranks().class_of);
  std::vector<BlockedCall> blocked_calls;
  for (int index = 0; index < length(log.communicators()); ++index) {
    const Communicator& communicator = log.communicators()[index];
    for (int group = 0; group < communicator.group_count(); ++group)
      add_blocked_calls(log, index, communicator.members(group), blocked_calls);
  }

  // The vertices are the ranks and then the blocked calls, which keeps the edge count linear in the groups' sizes.
  boost::adjacency_list<> graph(ranks + blocked_calls.size());
  for (int index = 0; index < length(blocked_calls); ++index) {
    for (const Rank rank : blocked_calls[index].waiting) add_edge(rank, ranks + index, graph);
    for (const Rank rank : blocked_calls[index].missing) add_edge(ranks + index, rank, graph);
  }
  std::vector<int> component(num_vertices(graph));
  std::vector<bool> leads_on(boost::strong_components(
      graph, boost::make_iterator_property_map(component.begin(), get(boost::vertex_index, graph))));
  for (const auto edge : boost::make_iterator_range(edges(graph))) {
    if (component[source(edge, graph)] != component[target(edge, graph)])
      leads_on[component[source(edge, graph)]] = true;
  }

  WaitGraph result{merge_groups(log, blocked_calls)};
  for (const BlockedCall& blocked_call : blocked_calls) {
    for (const Rank rank : blocked_call.missing) {
      if (leads_on[component[rank]]) continue;
      auto& culprits = out_degree(rank, graph) == 0 ? result.absent : result.in_rings;
      culprits.push_back(rank);
    }
  }
  for (auto* list : {&result.absent, &result.in_rings}) sort_and_trim(*list);
  return result;
}

}  // namespace steptime::sim
