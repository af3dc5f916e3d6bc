#include "apps/lessons/workbench.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "frameworks/load.hpp"
#include "report/lanes.hpp"
#include "report/layout.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::lessons {

sim::Scenario Workbench::vary(const std::string& name, const std::vector<std::string>& changes) {
  for (const std::string& change : changes) ++changed_[key_of(change)];
  const Settings varied = base_.with(changes);
  scenarios_.insert_or_assign(name, varied);
  return frameworks::load_scenario(varied);
}

Workbench::Trial Workbench::simulate(const std::string& name, const std::vector<std::string>& changes) {
  const sim::Scenario scenario = vary(name, changes);
  return {scenario, sim::predict_to_end(scenario)};
}

std::vector<std::string> Workbench::warnings() const {
  sim::Reading reading;
  frameworks::load_scenario(base_, reading);
  for (const std::string& assignment : assignments_) {
    if (const auto found = changed_.find(key_of(assignment));
        found != changed_.end() && found->second >= scenarios_.size())
      reading.warnings.push_back(
          {.message = fmt::format("--set {}: this lesson sets that key itself; --export its scenarios to change it",
                                  found->first)});
  }
  return texts_of(reading.warnings);
}

void show_formula(const std::string& formula, const std::vector<Row>& inputs, Report& report) {
  report.show(fmt::format("{}\n\n{}", formula, report::table(inputs, "<><", "  ")));
}

void draw_steps(const std::vector<DrawnStep>& steps, Report& report) {
  Duration longest;
  for (const DrawnStep& step : steps) longest = std::max(longest, step.prediction.step_time);
  std::string figure;
  Report::Lanes timeline{.seconds = seconds(longest)};
  for (const auto& [caption, prediction, rank] : steps) {
    figure += fmt::format("  {}: {}\n{}", caption, to_text(prediction.step_time),
                          report::lanes_text(prediction, rank, longest));
    report::add_lane(prediction, rank, true, caption + ", compute", timeline);
    report::add_lane(prediction, rank, false, caption + ", network", timeline);
  }
  report.show(fmt::format("{}  {}", figure, report::lanes_legend), Report::Medium::text);
  report.draw_lanes(std::move(timeline));
}

std::string time_text(double seconds) { return to_text(from_seconds(seconds)); }
std::string gigabytes(double bytes) { return fmt::format("{:.1f} GB", bytes / 1e9); }
FigureValue size_figure(Bytes size) { return {size.count(), gigabytes(size)}; }
FigureValue ratio_figure(double ratio) { return {ratio, fmt::format("{:.3g}", ratio)}; }
FigureValue share_figure(double share) { return {share, report::percent(share)}; }

Row beside(Row row, double formula, Duration simulated) {
  row.insert(row.end(), {time_text(formula), to_text(simulated), excess_text(seconds(simulated), formula)});
  return row;
}

std::string excess_text(double value, double expected) {
  const double excess = expected > 0 ? 100 * (value / expected - 1) : 0;
  return std::abs(excess) < 0.05 ? "0.0%" : fmt::format("{:+.1f}%", excess);
}

}  // namespace steptime::lessons
