#include "report/measurements/diagnosis_report.hpp"

#include <span>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "report/layout.hpp"
#include "report/lockstep_report.hpp"

namespace steptime::report {
namespace {

constexpr std::size_t max_bars = 32;

std::string rate_text(validate::HostTest test, double rate) {
  return test == validate::HostTest::matrix ? fmt::format("{:.3g} TFLOP/s", rate / 1e12)
                                            : to_text(Bandwidth(round_to_count(rate)));
}

std::vector<std::string> slow_hosts(const validate::HostRanking& ranking, double validate::HostScore::*share) {
  std::vector<std::string> names;
  for (const validate::HostHealth& host : ranking.hosts) {
    if (ranking.is_slow(host, share)) names.push_back(host.host);
  }
  return names;
}

std::string describe_fault(const validate::HostHealth& host, double tolerance) {
  std::vector<std::string> parts;
  for (const auto& [test, score] : host.scores) {
    if (!score.is_judged || score.of_peers >= 1 - tolerance) continue;
    const std::string what = test == validate::HostTest::network  ? "its network"
                             : test == validate::HostTest::inside ? "its own all-reduce"
                             : score.gpu_index                    ? fmt::format("its GPU {}", *score.gpu_index)
                                                                  : "its GPU";
    parts.push_back(
        fmt::format("{} has {:.0f}% of its peers' speed{}", what, 100 * score.of_peers,
                    score.may_be_partner ? ", though its partners may be at fault; test it with another" : ""));
  }
  return fmt::format("{}: {}.", host.host, fmt::join(parts, ", and "));
}

std::vector<Row> host_rows(const validate::HostRanking& ranking) {
  std::vector<Row> rows{{"host"}};
  for (const validate::HostHealth& host : ranking.hosts) rows.push_back({host.host});
  for (const validate::HostTest test :
       {validate::HostTest::matrix, validate::HostTest::inside, validate::HostTest::network}) {
    if (std::ranges::none_of(ranking.hosts,
                             [&](const validate::HostHealth& host) { return host.scores.contains(test); }))
      continue;
    rows[0].insert(rows[0].end(), {std::string(validate::host_tests.name(test)), "peers", "model"});
    for (std::size_t index = 0; index < ranking.hosts.size(); ++index) {
      const auto found = ranking.hosts[index].scores.find(test);
      const validate::HostScore* score = found == ranking.hosts[index].scores.end() ? nullptr : &found->second;
      const auto share = [&](double validate::HostScore::*member) {
        return score != nullptr && score->is_judged ? fmt::format("{:.0f}%", 100 * (score->*member)) : "-";
      };
      rows[index + 1].insert(rows[index + 1].end(),
                             {score != nullptr ? rate_text(test, score->rate) : "-",
                              share(&validate::HostScore::of_peers), share(&validate::HostScore::of_prediction)});
    }
  }
  return rows;
}

std::string describe_stragglers(const validate::RankComparison& comparison) {
  if (comparison.matched <= 0.5)
    return "Most collectives are in only one trace, so waiting cannot be told from transfer. Profile the same steps on "
           "every rank.";
  const std::string untraced =
      length(comparison.ranks) < comparison.job_ranks
          ? fmt::format(" Only {} of {} were traced, and waiting for the others counts as transfer.",
                        comparison.ranks.size(), counted(comparison.job_ranks, "rank"))
          : "";
  if (comparison.stragglers.empty()) return "No rank holds the others up." + untraced;
  const validate::RankTimes& late = *std::ranges::min_element(comparison.ranks, {}, &validate::RankTimes::early);
  const validate::RankTimes& early = *std::ranges::max_element(comparison.ranks, {}, &validate::RankTimes::early);
  const bool computes = late.compute - early.compute > late.other - early.other;
  return fmt::format("The others wait for {}{}, by up to {} per step. It {}.{}", describe_ranks(comparison.stragglers),
                     comparison.stragglers.size() == 1 && !late.host.empty() ? " on " + late.host : "",
                     to_text(early.early - late.early),
                     computes ? "computes for longer, so look at its GPU and its batches"
                              : "is idle for longer, so look at its data loading and its host",
                     untraced);
}

Json hosts_json(const validate::HostRanking& ranking) {
  Json json{{"slow_hosts", slow_hosts(ranking, &validate::HostScore::of_peers)},
            {"hosts_below_prediction", slow_hosts(ranking, &validate::HostScore::of_prediction)},
            {"slow_paths", ranking.slow_paths}};
  for (const validate::HostHealth& host : ranking.hosts) {
    Json& entry = json["hosts"].emplace_back(Json{{"host", host.host}});
    for (const auto& [test, score] : host.scores) {
      entry[std::string(validate::host_tests.name(test))] = {
          {"rate", score.rate},
          {"of_peers", score.of_peers},
          {"of_prediction", score.of_prediction},
          {"judged", score.is_judged},
          {"gpu_index", score.gpu_index ? Json(*score.gpu_index) : Json()},
          {"may_be_partner", score.may_be_partner}};
    }
  }
  return json;
}

Json ranks_json(const validate::RankComparison& comparison) {
  Json json{{"stragglers", comparison.stragglers}};
  for (const auto& [rank, host, step, compute, transfer, waiting, other, early] : comparison.ranks) {
    json["ranks"].push_back({{"rank", rank},
                             {"host", host},
                             {"step_time_s", seconds(step)},
                             {"compute_s", seconds(compute)},
                             {"transfer_s", seconds(transfer)},
                             {"waiting_s", seconds(waiting)},
                             {"other_s", seconds(other)},
                             {"early_s", seconds(early)}});
  }
  return json;
}

}  // namespace

Report hosts_report(const validate::HostRanking& ranking) {
  const std::vector<std::string> suspects = slow_hosts(ranking, &validate::HostScore::of_peers);
  const std::vector<std::string> short_of_model = slow_hosts(ranking, &validate::HostScore::of_prediction);
  Report report("Health of " + counted(length(ranking.hosts), "host"),
                "Measured speeds, as shares of their peers' and of the model's.");
  report.headline("Slower than their peers", std::to_string(suspects.size()), "by over " + percent(ranking.tolerance));
  report.headline("Slower than the model", std::to_string(short_of_model.size()),
                  "by over " + percent(ranking.tolerance));
  report.data = hosts_json(ranking);
  report.tabulate(host_rows(ranking));
  for (const validate::HostHealth& host : ranking.hosts) {
    if (ranking.is_slow(host, &validate::HostScore::of_peers))
      report.say("Slow host", describe_fault(host, ranking.tolerance));
  }
  for (const std::vector<std::string>& path : ranking.slow_paths)
    report.say("Slow path", fmt::format("{} are slow together, and not with others; look at the switches between them.",
                                        fmt::join(path, " and ")));
  if (suspects.empty())
    report.say("Peers", fmt::format("No host is more than {:g}% slower than its peers.", 100 * ranking.tolerance));
  if (short_of_model.size() > suspects.size()) {
    report.say("Model",
               fmt::format("{} of {} are more than {:g}% slower than the prediction for their hardware. Look at what "
                           "they share, or at the scenario.",
                           short_of_model.size(), counted(length(ranking.hosts), "host"), 100 * ranking.tolerance));
  }

  Chart chart{Chart::Kind::bars, "% of its peers' speed, in its worst test"};
  for (const validate::HostHealth& host : std::span(ranking.hosts).first(std::min(max_bars, ranking.hosts.size()))) {
    chart.labels.push_back(host.host);
    chart.series_named("speed").points.push_back({.y = 100 * host.worst(&validate::HostScore::of_peers)});
  }
  report.open("The slowest hosts");
  report.plot(std::move(chart));
  return report;
}

Report ranks_report(const validate::RankComparison& comparison) {
  Report report("Where each rank's step went", "Measured, from profiler traces.");
  report.data = ranks_json(comparison);
  std::vector<Row> rows{{"rank", "host", "step", "compute", "transfer", "waiting", "other"}};
  Chart chart{Chart::Kind::bars, "seconds per step"};
  for (const auto& [rank, host, step, compute, transfer, waiting, other, early] : comparison.ranks) {
    rows.push_back({std::to_string(rank), host, to_text(step), to_text(compute), to_text(transfer), to_text(waiting),
                    to_text(other)});
    if (chart.labels.size() >= max_bars && std::ranges::count(comparison.stragglers, rank) == 0) continue;
    chart.labels.push_back(fmt::format("rank {}", rank));
    for (const auto& [name, time] :
         {std::pair{"compute", compute}, {"transfer", transfer}, {"waiting", waiting}, {"other", other}})
      chart.series_named(name).points.push_back({.y = seconds(time)});
  }
  report.plot(std::move(chart));
  report.tabulate(std::move(rows), "><>>>>>");
  report.say("Stragglers", describe_stragglers(comparison));
  return report;
}

}  // namespace steptime::report
