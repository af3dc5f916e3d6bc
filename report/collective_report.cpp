#include "report/collective_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "report/cluster_summary.hpp"
#include "report/layout.hpp"
#include "report/sections.hpp"

namespace steptime::report {
namespace {

std::string sweep_text(const topologies::Cluster& cluster, const sim::CollectiveSweep& sweep, bool lists_links) {
  const Operation operation = sweep.operation;
  const bool sums = operation == Operation::all_reduce || operation == Operation::reduce_scatter;
  std::vector<Row> rows{{"size", "count", "type", "redop", "root", "time", "algbw", "busbw", "algorithm", "protocol"},
                        {"(B)", "(elements)", "", "", "", "(us)", "(GB/s)", "(GB/s)"}};
  for (const sim::SweepPoint& point : sweep.points) {
    rows.push_back({std::to_string(point.size.count()),
                    std::to_string(point.size.count() / 4 / (sim::has_blocks(operation) ? sweep.ranks : 1)), "float",
                    sums ? "sum" : "none", operation == Operation::broadcast ? "0" : "-1",
                    fmt::format("{:.2f}", seconds(point.time) * 1e6),
                    fmt::format("{:.2f}", point.algorithm_bandwidth() / 1e9),
                    fmt::format("{:.2f}", sweep.bus_bandwidth(point) / 1e9), std::string(point.algorithm->name),
                    std::string(topologies::protocols.name(point.protocol))});
  }
  return paragraph("", fmt::format("{} on {}", operation_name(operation), describe(cluster)), 0) +
         (sweep.calibration.file.empty() ? "" : paragraph("", "Calibration: " + coverage_text(sweep.calibration), 0)) +
         '\n' + table(rows, ">>>>>>>><<", "  ") +
         (lists_links ? '\n' + links_text(sweep.traffic, sweep.total_time) : "");
}

Json sweep_json(const sim::CollectiveSweep& sweep) {
  Json points = Json::array();
  for (const sim::SweepPoint& point : sweep.points) {
    points.push_back({{"bytes", point.size.count()},
                      {"time_s", seconds(point.time)},
                      {"algorithm_bytes_per_s", point.algorithm_bandwidth()},
                      {"bus_bytes_per_s", sweep.bus_bandwidth(point)},
                      {"algorithm", point.algorithm->name},
                      {"protocol", topologies::protocols.name(point.protocol)}});
  }
  return {{"op", operation_name(sweep.operation)},
          {"ranks", sweep.ranks},
          {"points", points},
          {"calibration", coverage_json(sweep.calibration)},
          {"links", links_json(sweep.traffic, sweep.total_time)}};
}

std::string peer_name(const sim::CollectiveWalk& walk, sim::Peer peer) {
  return peer < length(walk.ranks) ? fmt::format("rank {}", walk.ranks[peer])
                                   : fmt::format("switch {}", peer - length(walk.ranks));
}

std::vector<Rank> ranks_in(const sim::CollectiveWalk::Sources& sources) {
  std::vector<Rank> ranks;
  for (Rank rank = 0; rank < sim::max_walked_ranks; ++rank) {
    if (sources[rank]) ranks.push_back(rank);
  }
  return ranks;
}

std::string cell(const sim::CollectiveWalk& walk, const sim::CollectiveWalk::Sources& sources) {
  if (sources.count() > 1 && sources.count() == walk.ranks.size()) return "all";
  return sources.none() ? "." : fmt::format("{}", fmt::join(ranks_in(sources), "+"));
}

std::string sends_of(const sim::CollectiveWalk& walk, const sim::CollectiveWalk::Step& step, sim::Peer peer) {
  std::vector<std::string> phrases;
  for (const sim::CollectiveWalk::Send& send : step.sends) {
    if (send.from != peer) continue;
    phrases.push_back(fmt::format("{} chunk{} {} to {}", send.adds ? "adds" : "copies",
                                  send.chunks.size() > 1 ? "s" : "", fmt::join(send.chunks, ","),
                                  peer_name(walk, send.to)));
  }
  return fmt::format("{}", fmt::join(phrases, "; "));
}

std::string walk_text(const sim::CollectiveWalk& walk) {
  const int chunks = length(walk.steps.front().holdings.front());
  std::vector<Row> rows;
  for (int number = 0; number < length(walk.steps); ++number) {
    const sim::CollectiveWalk::Step& step = walk.steps[number];
    rows.emplace_back();
    Row& title = rows.emplace_back(Row{number == 0 ? "Start" : fmt::format("Step {}", number)});
    for (int chunk = 0; chunk < chunks; ++chunk) title.push_back(fmt::format("chunk {}", chunk));
    for (sim::Peer peer = 0; peer < 2 * length(walk.ranks); ++peer) {
      const bool is_rank = peer < length(walk.ranks);
      Row row{"  " + peer_name(walk, peer)};
      for (int chunk = 0; chunk < chunks; ++chunk) row.push_back(is_rank ? cell(walk, step.holdings[peer][chunk]) : "");
      row.push_back(sends_of(walk, step, peer));
      if (is_rank || !row.back().empty()) rows.push_back(std::move(row));
    }
  }
  const std::string channels =
      walk.channels > 1 ? fmt::format(" This is the first of {} channels, which split the data evenly.", walk.channels)
                        : "";
  return paragraph(
             "",
             fmt::format("{} by {} on {}, in {}. A cell names the ranks whose data is in the chunk after the step.{}",
                         operation_name(walk.operation), walk.algorithm->name, counted(length(walk.ranks), "rank"),
                         counted(length(walk.steps) - 1, "step"), channels),
             0) +
         table(rows, std::string(chunks + 2, '<'));
}

Json walk_json(const sim::CollectiveWalk& walk) {
  Json steps = Json::array();
  for (auto step = walk.steps.begin() + 1; step != walk.steps.end(); ++step) {
    Json sends = Json::array();
    for (const auto& [from, to, chunks, adds] : step->sends) {
      sends.push_back(
          {{"from", peer_name(walk, from)}, {"to", peer_name(walk, to)}, {"chunks", chunks}, {"adds", adds}});
    }
    Json holdings = Json::object();
    for (sim::Peer peer = 0; peer < length(walk.ranks); ++peer) {
      for (const auto& sources : step->holdings[peer]) holdings[peer_name(walk, peer)].push_back(ranks_in(sources));
    }
    steps.push_back({{"sends", sends}, {"holdings", holdings}});
  }
  return steps;
}

}  // namespace

void animate_walk(const sim::CollectiveWalk& walk, Report& report) {
  Report::Exchange exchange;
  for (const sim::CollectiveWalk::Step& step : walk.steps) {
    Report::Exchange::Step& drawn = exchange.steps.emplace_back();
    for (const auto& [from, to, chunks, adds] : step.sends) {
      for (const int chunk : chunks) drawn.sends.push_back({walk.ranks.at(from), walk.ranks.at(to), chunk, adds});
    }
    drawn.holdings.resize(walk.ranks.size());
    for (sim::Peer peer = 0; peer < length(walk.ranks); ++peer) {
      for (const auto& sources : step.holdings[peer]) drawn.holdings.at(walk.ranks[peer]).push_back(ranks_in(sources));
    }
  }
  report.show(walk_text(walk), Report::Medium::text);
  report.parts.push_back({std::move(exchange), Report::Medium::html});
}

Report collective_report(const topologies::Cluster& cluster, const sim::CollectiveSweep& sweep,
                         const std::optional<sim::CollectiveWalk>& walk, bool lists_links) {
  Report report;
  report.show(walk ? walk_text(*walk) : sweep_text(cluster, sweep, lists_links));
  report.data = sweep_json(sweep);
  if (walk) report.record("steps", walk_json(*walk));
  return report;
}

}  // namespace steptime::report
