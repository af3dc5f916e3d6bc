#include "validate/fit/host_ranking.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <span>
#include <tuple>

namespace steptime::validate {
namespace {

struct HostResult {
  const Measurement* measurement;
  HostTest test;
  HostScore score;
};

using Peers = std::vector<const Comparison*>;

double work_of(const Point& point) { return point.shape.rows > 0 ? point.shape.flops() : real(point.size.count()); }

std::optional<std::size_t> point_with(const Measurement& measurement, double work) {
  const auto found = std::ranges::find(measurement.points, work, work_of);
  return found == measurement.points.end() ? std::nullopt : std::optional(found - measurement.points.begin());
}

std::vector<Peers> group_peers(const std::vector<Comparison>& comparisons) {
  std::map<std::tuple<Subject, Operation, NumberFormat, std::size_t, int, std::string, std::string,
                      std::optional<sim::Algorithm>>,
           Peers>
      kinds;
  for (const Comparison& comparison : comparisons) {
    const Measurement& each = *comparison.measurement;
    const auto& [cluster, collectives] = std::tie(each.platform().cluster, each.platform().collectives);
    if (each.subject == Subject::matmuls || each.subject == Subject::collective)
      kinds[{each.subject, each.operation, each.format, cluster.nodes.size(), cluster.ranks(), cluster.gpu().name,
             collectives.library, collectives.algorithm}]
          .push_back(&comparison);
  }
  std::vector<Peers> groups;
  groups.reserve(kinds.size());
  for (auto& [kind, peers] : kinds) groups.push_back(std::move(peers));
  return groups;
}

/// Returns the largest amount of work (FLOPs or bytes) that over half of the peers measured, or else the largest of
/// all.
double shared_work(const Peers& peers) {
  std::map<double, int> peers_at_size;
  for (const Comparison* peer : peers) {
    for (const Point& point : peer->measurement->points) ++peers_at_size[work_of(point)];
  }
  // A log that was cut short must not drag the others down to its last size.
  const auto largest = std::find_if(peers_at_size.rbegin(), peers_at_size.rend(),
                                    [&](const auto& entry) { return 2 * entry.second > length(peers); });
  return largest == peers_at_size.rend() ? peers_at_size.rbegin()->first : largest->first;
}

void add_results(const Peers& peers, std::vector<HostResult>& results) {
  const double work = shared_work(peers);
  const std::size_t first = results.size();
  std::vector<double> rates;
  for (const Comparison* peer : peers) {
    const Measurement& each = *peer->measurement;
    const topologies::Cluster& cluster = each.platform().cluster;
    const std::size_t index =
        point_with(each, work).value_or(std::ranges::max_element(each.points, {}, work_of) - each.points.begin());
    const Point& point = each.points[index];
    const bool multiplies = each.subject == Subject::matmuls;
    rates.push_back(work_of(point) / point.value * (multiplies ? 1 : sim::bus_factor(each.operation, cluster.ranks())));
    results.push_back({&each,
                       multiplies              ? HostTest::matrix
                       : each.hosts.size() > 1 ? HostTest::network
                                               : HostTest::inside,
                       {.of_peers = 1,
                        .of_prediction = peer->predicted[index] / point.value,
                        .rate = rates.back(),
                        .gpu_index = each.gpu_index,
                        .is_judged = !multiplies || !cluster.gpu().is_host()}});
  }
  std::ranges::sort(rates);
  for (HostResult& result : std::span(results).subspan(first))
    result.score.of_peers = result.score.rate / rates[rates.size() * 3 / 4];
}

bool compares_hosts(const std::vector<Comparison>& comparisons, const std::vector<Peers>& groups) {
  const auto is_of_hosts = [](const Comparison& each) {
    return !each.measurement->hosts.empty() && !each.measurement->in_job;
  };
  const auto has_other_hosts = [](const Peers& peers) {
    return std::ranges::any_of(
        peers, [&](const Comparison* peer) { return peer->measurement->hosts != peers.front()->measurement->hosts; });
  };
  return std::ranges::all_of(comparisons, is_of_hosts) &&
         (std::ranges::any_of(groups, has_other_hosts) || std::ranges::any_of(comparisons, [](const Comparison& each) {
            return each.measurement->gpu_index.has_value();
          }));
}

/// Within each group of peers, takes the best result of each host, or of each GPU for matmuls. A host's score in a test
/// is the worst of those results.
std::map<std::string, HostHealth> score_hosts(const std::vector<std::vector<HostResult>>& groups) {
  std::map<std::string, HostHealth> hosts;
  for (const std::vector<HostResult>& results : groups) {
    std::map<std::pair<std::string, std::optional<int>>, const HostResult*> best;
    for (const HostResult& result : results) {
      for (const std::string& host : result.measurement->hosts) {
        const HostResult*& kept = best[{host, result.score.gpu_index}];
        if (kept == nullptr || result.score.of_peers > kept->score.of_peers) kept = &result;
      }
    }
    for (const auto& [place, result] : best) {
      HostScore& kept = hosts.try_emplace(place.first, HostHealth{place.first})
                            .first->second.scores.try_emplace(result->test, result->score)
                            .first->second;
      if (result->score.of_peers < kept.of_peers) kept = result->score;
    }
  }
  return hosts;
}

}  // namespace

double HostHealth::worst(double HostScore::*share) const {
  double min = HUGE_VAL;
  for (const auto& [test, score] : scores) min = std::min(min, score.is_judged ? score.*share : HUGE_VAL);
  return min == HUGE_VAL ? 1 : min;
}

bool HostRanking::passes() const {
  return slow_paths.empty() && std::ranges::none_of(hosts, [&](const HostHealth& host) {
           return is_slow(host, &HostScore::of_peers) || is_slow(host, &HostScore::of_prediction);
         });
}

std::optional<HostRanking> rank_hosts(const std::vector<Comparison>& comparisons, double tolerance) {
  const std::vector<Peers> peers = group_peers(comparisons);
  if (peers.empty() || !compares_hosts(comparisons, peers)) return std::nullopt;
  std::vector<std::vector<HostResult>> groups(peers.size());
  for (std::size_t index = 0; index < peers.size(); ++index) add_results(peers[index], groups[index]);
  std::map<std::string, HostHealth> hosts = score_hosts(groups);

  HostRanking ranking{.tolerance = tolerance};
  std::set<std::string> proven;
  for (const std::vector<HostResult>& results : groups) {
    for (const auto& [measurement, test, score] : results) {
      if (test != HostTest::network || score.of_peers >= 1 - tolerance) continue;
      std::vector<std::string> suspects = measurement->hosts;
      std::erase_if(suspects,
                    [&](const std::string& host) { return !ranking.is_slow(hosts.at(host), &HostScore::of_peers); });
      if (suspects.empty()) ranking.slow_paths.push_back(measurement->hosts);
      if (suspects.size() == 1) proven.insert(suspects.front());
    }
  }
  for (auto& [name, host] : hosts) {
    if (const auto network = host.scores.find(HostTest::network); network != host.scores.end())
      network->second.may_be_partner = network->second.of_peers < 1 - tolerance && !proven.contains(name);
    ranking.hosts.push_back(std::move(host));
  }
  std::ranges::stable_sort(ranking.hosts, {}, [](const HostHealth& host) { return host.worst(&HostScore::of_peers); });
  return ranking;
}

}  // namespace steptime::validate
