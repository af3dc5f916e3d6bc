#include <fmt/format.h>

#include "report/layout.hpp"
#include "tests/sweep_errors.hpp"
#include "tools/bench/benchmarks.hpp"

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

std::string calibration() {
  using Series = std::vector<Measurement>;
  const auto ranks = [](const Measurement& sweep) { return sweep.platform().cluster.ranks(); };
  const std::vector<std::pair<std::string, testing::Choice>> tasks{
      {"one and two nodes -> more", testing::is_on_two_nodes_or_fewer},
      {"all-reduce -> other operations",
       [](const Measurement& sweep, const Series&) { return sweep.operation == Operation::all_reduce; }},
      {"all but the most GPUs -> the most",
       [&](const Measurement& sweep, const Series& all) {
         return ranks(sweep) < ranks(std::ranges::max(all, {}, ranks));
       }},
      {"the fewest GPUs -> more", [&](const Measurement& sweep, const Series& all) {
         return ranks(sweep) == ranks(std::ranges::min(all, {}, ranks));
       }}};
  std::vector<Row> rows{{"calibrated on -> predicted", "series", "large", "middle", "small"}};
  for (const auto& [name, is_known] : tasks) {
    const auto [before, after] = testing::measure_calibrated_errors(is_known);
    Row& row = rows.emplace_back(Row{name, std::to_string(after.means.begin()->second.size())});
    for (const auto& [band, means] : after.means)
      row.push_back(fmt::format("{:.1f}% -> {:.1f}%", 100 * before.median(band), 100 * after.median(band)));
  }
  return "Median error over series, before and after calibration\n" + table(rows, "<>>>>");
}

}  // namespace steptime::bench
