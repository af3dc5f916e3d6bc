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
namespace {

struct DegreeName {
  models::Axis axis;
  std::string_view name;
  std::string_view initials;
};

constexpr auto degree_names = std::to_array<DegreeName>({{models::Axis::tensor, "tensor", "TP"},
                                                         {models::Axis::context, "context", "CP"},
                                                         {models::Axis::expert, "expert", "EP"},
                                                         {models::Axis::pipeline, "pipeline", "PP"}});

}  // namespace

Json result_json(const planning::Result& result) {
  Json json{{"scenario", result.settings.json()}, {"gpus", result.gpus()}};
  json.update(run_report(result).data);
  return json;
}

std::string describe_layout(const planning::Result& result) {
  const sim::Parallelism& parallel = result.scenario.parallel;
  std::string text = fmt::format("{} {}", parallel.framework.name, sim::strategies.name(parallel.strategy));
  for (const auto& [axis, name, initials] : degree_names) {
    if (parallel.mesh.size(axis) > 1) text += fmt::format(", {} {}", name, parallel.mesh.size(axis));
  }
  if (parallel.pipeline.virtual_stages > 1)
    text += fmt::format(" with {} virtual stages", parallel.pipeline.virtual_stages);
  if (parallel.options.offload != sim::Offload::none || result.scenario.training.offloaded_layers > 0)
    text += ", with offload";
  return text;
}

std::string brief_layout(const planning::Result& result) {
  const sim::Parallelism& parallel = result.scenario.parallel;
  std::string text = fmt::format("{} {}", parallel.framework.name, sim::strategies.name(parallel.strategy));
  for (const auto& [axis, name, initials] : degree_names) {
    if (parallel.mesh.size(axis) > 1) text += fmt::format(" {}{}", initials, parallel.mesh.size(axis));
  }
  return text;
}

std::string explain_initials(const std::vector<planning::Result>& results) {
  std::string text;
  for (const DegreeName& degree : degree_names) {
    if (std::ranges::any_of(
            results, [&](const planning::Result& each) { return each.scenario.parallel.mesh.size(degree.axis) > 1; }))
      text += fmt::format(" {}: the {}-parallel degree.", degree.initials, degree.name);
  }
  return text;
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
  const bool fits = job.prediction.memory.is_viable();
  report.open_lead(fits ? "What would help" : "What would make it fit");
  report.record("advice", Json::array());
  if (advice.empty()) {
    return report.say("Advice",
                      fits ? "No single obvious change both fits and gains. `steptime plan` tries them together."
                           : "No few changes make it fit. `steptime plan --free all` tries other layouts; "
                             "otherwise it needs more GPUs, larger ones or a shorter sequence.");
  }
  const frameworks::LaunchSettings before = frameworks::launch_settings(job.settings, job.scenario, job.reading);
  const bool has_keys = !before.keys.empty();
  // The second table has the advice that changes the training.
  std::array<std::vector<Row>, 2> tables;
  for (const auto& [changes, caveat, departure, result, gain] : advice) {
    const std::vector<std::string> edits =
        has_keys ? frameworks::edits_between(
                       before, frameworks::launch_settings(result.settings, result.scenario, result.reading))
                 : std::vector<std::string>();
    report.data["advice"].push_back({{"set", changes},
                                     {"tool_settings", edits},
                                     {"gain", gain},
                                     {"step_time_s", seconds(result.step_time())},
                                     {"peak_allocated_bytes", result.prediction.memory.peak_allocated().count()},
                                     {"changes_training", planning::departures.name(departure)},
                                     {"caveat", caveat}});
    std::vector<std::string> lines = edits;
    if (has_keys && edits.empty()) lines.emplace_back("no setting does this");
    for (const std::string& change : changes) {
      const bool is_first = &change == &changes.front();
      lines.push_back(fmt::format("{}--set {}",
                                  !has_keys  ? ""
                                  : is_first ? "  to simulate: "
                                             : "               ",
                                  frameworks::for_shell(change)));
    }
    if (!caveat.empty()) lines.push_back("  (" + caveat + ")");
    std::vector<Row>& rows = tables.at(departure == planning::Departure::none ? 0 : 1);
    if (rows.empty()) rows.push_back({"throughput", "step", "memory", has_keys ? "in " + before.tool : "change"});
    rows.push_back({fmt::format("{:+.1f}%", 100 * gain), to_text(result.step_time()),
                    to_text(result.prediction.memory.peak_allocated()), lines.front()});
    for (const std::string& line : std::span(lines).subspan(1)) rows.push_back({"", "", "", line});
  }
  auto& [faithful, departing] = tables;
  if (faithful.empty()) {
    report.say("Advice", fits ? "Nothing obvious helps without changing the training."
                              : "No few changes make it fit without changing the training.");
  } else {
    report.say("Advice",
               fits ? "Each of these fits, and was simulated alone at the same global batch."
                    : "Each of these sets of changes makes it fit, and trains the same at the same global batch. They "
                      "are the fewest changes; `steptime plan --free all` looks for the quickest.");
    report.tabulate(std::move(faithful), ">>><");
  }
  if (departing.empty()) return;
  report.say("Trade-offs", "These fit too, but change the training itself. The least change is first.");
  report.tabulate(std::move(departing), ">>><");
}

}  // namespace steptime::report
