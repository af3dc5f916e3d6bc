#include <algorithm>
#include <cstring>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "frameworks/export.hpp"
#include "frameworks/words.hpp"
#include "report/planning_report.hpp"
#include "report/run_report.hpp"
#include "report/sections.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::report {

Json result_json(const planning::Result& result) {
  Json json{{"scenario", result.settings.json()}, {"gpus", result.gpus()}};
  json.update(run_report(result).data);
  return json;
}

std::string describe_layout(const planning::Result& result) {
  const sim::Parallelism& parallel = result.scenario.parallel;
  const int tensor = result.scenario.parallel.mesh.size(models::Axis::tensor);
  return fmt::format("{} {}{}{}", parallel.framework.name, sim::strategies.name(parallel.strategy),
                     tensor > 1 ? fmt::format(", tensor {}", tensor) : "",
                     parallel.stages() > 1 ? fmt::format(", pipeline {}", parallel.stages()) : "");
}

std::string describe_gap(const planning::Result& one, const planning::Result& other) {
  std::vector<std::pair<std::string, Duration>> gaps = one.prediction.breakdown.parts();
  const std::vector<std::pair<std::string, Duration>> others = other.prediction.breakdown.parts();
  for (std::size_t index = 0; index < gaps.size(); ++index) gaps[index].second -= others[index].second;
  const auto size_of_gap = [](const auto& gap) { return std::max(gap.second, -gap.second); };
  std::ranges::stable_sort(gaps, std::greater(), size_of_gap);
  std::vector<std::string> phrases;
  for (const auto& gap : gaps) {
    if (phrases.size() < 3 && size_of_gap(gap) * 5 > size_of_gap(gaps.front()))
      phrases.push_back(fmt::format("{} {} {}", to_text(size_of_gap(gap)), gap.second < Duration() ? "less" : "more",
                                    gap.first == "copies" ? "copying" : gap.first));
  }
  return phrases.empty() ? "the same times throughout" : fmt::format("{}", fmt::join(phrases, ", "));
}

void add_advice(const planning::Result& job, const std::vector<planning::Advice>& advice, Report& report) {
  report.open("What would help");
  report.record("advice", Json::array());
  if (advice.empty())
    return report.say("Advice", "No single obvious change both fits and gains. `steptime plan` tries them together.");
  const frameworks::LaunchSettings before = frameworks::launch_settings(job.settings, job.scenario, job.reading);
  const bool has_keys = !before.keys.empty();
  std::vector<Row> rows{{"throughput", "step", "memory", has_keys ? "in " + before.tool : "--set"}};
  for (const auto& [changes, caveat, result, gain] : advice) {
    const std::vector<std::string> edits =
        has_keys ? frameworks::edits_between(
                       before, frameworks::launch_settings(result.settings, result.scenario, result.reading))
                 : std::vector<std::string>();
    report.data["advice"].push_back({{"set", changes},
                                     {"tool_settings", edits},
                                     {"gain", gain},
                                     {"step_time_s", seconds(result.step_time())},
                                     {"peak_allocated_bytes", result.prediction.memory.peak_allocated().count()},
                                     {"caveat", caveat}});
    Row words;
    for (const std::string& change : changes) words.push_back(frameworks::for_shell(change));
    std::vector<std::string> lines = edits;
    if (has_keys && edits.empty()) lines.emplace_back("no setting does this");
    lines.push_back(fmt::format("{}{}{}", has_keys ? "  to simulate: --set " : "", fmt::join(words, " --set "),
                                caveat.empty() ? "" : "  (" + caveat + ")"));
    rows.push_back({fmt::format("{:+.1f}%", 100 * gain), to_text(result.step_time()),
                    to_text(result.prediction.memory.peak_allocated()), lines.front()});
    for (const std::string& line : std::span(lines).subspan(1)) rows.push_back({"", "", "", line});
  }
  report.say("Advice", "Each of these fits, and was simulated alone at the same global batch.");
  report.tabulate(std::move(rows), ">>><");
}

}  // namespace steptime::report
