#include "apps/lessons/workbench.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "frameworks/load.hpp"
#include "report/lanes.hpp"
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

void draw_steps(const std::vector<std::pair<std::string, sim::Prediction>>& steps, Report& report) {
  Duration longest;
  for (const auto& [caption, prediction] : steps) longest = std::max(longest, prediction.step_time);
  std::string figure;
  for (const auto& [caption, prediction] : steps)
    figure +=
        fmt::format("  {}: {}\n{}", caption, to_text(prediction.step_time), report::lanes_text(prediction, 0, longest));
  report.show(fmt::format("{}  {}", figure, report::lanes_legend));
}

std::string excess_text(double value, double expected) {
  const double excess = expected > 0 ? 100 * (value / expected - 1) : 0;
  return std::abs(excess) < 0.05 ? "0.0%" : fmt::format("{:+.1f}%", excess);
}

}  // namespace steptime::lessons
