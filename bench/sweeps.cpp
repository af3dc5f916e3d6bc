#include <fmt/format.h>

#include "bench/benchmarks.hpp"
#include "report/layout.hpp"
#include "tests/sweep_errors.hpp"

namespace steptime::bench {

std::string sweeps() {
  const testing::SweepErrors errors = testing::measure_sweep_errors();
  const auto percent = [](double error) { return fmt::format("{:.1f}%", 100 * error); };
  std::map<std::string, Row> by_series;
  Row medians{"median"};
  for (const auto& [band, means] : errors.means) {
    for (const auto& [series, mean] : means) {
      by_series.try_emplace(series, Row{series, "", "", ""}).first->second[medians.size()] = percent(mean);
    }
    medians.push_back(percent(errors.median(band)));
  }
  std::vector<Row> rows{{"series", "large", "middle", "small"}};
  for (const auto& [series, row] : by_series) rows.push_back(row);
  rows.push_back(medians);
  return "Mean error against published nccl-tests runs\n" + table(rows, "<>>>");
}

}  // namespace steptime::bench
