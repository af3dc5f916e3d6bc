#include "report/collective_report.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "report/cluster_summary.hpp"
#include "report/cover_report.hpp"
#include "report/layout.hpp"
#include "report/link_report.hpp"

namespace steptime {

std::string sweep_text(const Cluster& cluster, const CollectiveSweep& sweep, bool lists_links) {
  const Operation operation = sweep.operation;
  const bool sums = operation == Operation::all_reduce || operation == Operation::reduce_scatter;
  std::vector<Row> rows{{"size", "count", "type", "redop", "root", "time", "algbw", "busbw", "algorithm", "protocol"},
                        {"(B)", "(elements)", "", "", "", "(us)", "(GB/s)", "(GB/s)"}};
  for (const SweepPoint& point : sweep.points) {
    rows.push_back({std::to_string(point.size.count()),
                    std::to_string(point.size.count() / 4 / (has_blocks(operation) ? sweep.ranks : 1)), "float",
                    sums ? "sum" : "none", operation == Operation::broadcast ? "0" : "-1",
                    fmt::format("{:.2f}", seconds(point.time) * 1e6),
                    fmt::format("{:.2f}", point.algorithm_bandwidth() / 1e9),
                    fmt::format("{:.2f}", sweep.bus_bandwidth(point) / 1e9), std::string(point.algorithm->name),
                    std::string(protocols.name(point.protocol))});
  }
  return paragraph("", fmt::format("{} on {}", operation_name(operation), describe(cluster)), 0) +
         (sweep.calibration.file.empty() ? "" : paragraph("", "Calibration: " + cover_text(sweep.calibration), 0)) +
         '\n' + table(rows, ">>>>>>>><<", "  ") + (lists_links ? links_text(sweep.traffic, sweep.total_time) : "");
}

Json sweep_json(const CollectiveSweep& sweep) {
  Json points = Json::array();
  for (const SweepPoint& point : sweep.points) {
    points.push_back({{"bytes", point.size.count()},
                      {"time_s", seconds(point.time)},
                      {"algorithm_bytes_per_s", point.algorithm_bandwidth()},
                      {"bus_bytes_per_s", sweep.bus_bandwidth(point)},
                      {"algorithm", point.algorithm->name},
                      {"protocol", protocols.name(point.protocol)}});
  }
  return {{"op", operation_name(sweep.operation)},
          {"ranks", sweep.ranks},
          {"points", points},
          {"calibration", cover_json(sweep.calibration)},
          {"links", links_json(sweep.traffic, sweep.total_time)}};
}

}  // namespace steptime
