#include "report/collective_report.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "report/layout.hpp"
#include "report/run_report.hpp"

namespace steptime {

std::string sweep_text(const Cluster& cluster, const CollectiveSweep& sweep) {
  std::vector<Row> rows{{"size", "time", "algbw", "busbw", "algorithm", "protocol"},
                        {"(B)", "(us)", "(GB/s)", "(GB/s)"}};
  for (const SweepPoint& point : sweep.points) {
    rows.push_back({std::to_string(point.size.count()), fmt::format("{:.2f}", seconds(point.time) * 1e6),
                    fmt::format("{:.2f}", point.algorithm_bandwidth() / 1e9),
                    fmt::format("{:.2f}", sweep.bus_bandwidth(point) / 1e9),
                    std::string(algorithms.name(point.algorithm)), std::string(protocols.name(point.protocol))});
  }
  return paragraph("", fmt::format("{} on {}", operations.name(sweep.operation), describe(cluster)), 0) + '\n' +
         table(rows, ">>>><<", "  ");
}

Json sweep_json(const CollectiveSweep& sweep) {
  Json points = Json::array();
  for (const SweepPoint& point : sweep.points) {
    points.push_back({{"bytes", point.size.count()},
                      {"time_s", seconds(point.time)},
                      {"algorithm_bytes_per_s", point.algorithm_bandwidth()},
                      {"bus_bytes_per_s", sweep.bus_bandwidth(point)},
                      {"algorithm", algorithms.name(point.algorithm)},
                      {"protocol", protocols.name(point.protocol)}});
  }
  return {{"op", operations.name(sweep.operation)}, {"ranks", sweep.ranks}, {"points", points}};
}

}  // namespace steptime
