#include "report/sections.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "core/unit_text.hpp"
#include "report/layout.hpp"
#include "report/lockstep_report.hpp"

namespace steptime::report {
namespace {

Names names_of(const std::vector<sim::Part>& some) {
  Names names;
  for (const sim::Part part : some) names.push_back(sim::hardware_parts.name(part));
  return names;
}

}  // namespace

std::string coverage_text(const sim::CalibrationCoverage& coverage) {
  if (coverage.file.empty()) return "none; the constants are the presets'";
  auto fitted = names_of(coverage.calibrated);
  if (coverage.has_memory) fitted.emplace_back("memory");
  std::string text = fitted.empty() ? coverage.file + " holds nothing that this job uses"
                                    : fmt::format("{} for {}", coverage.file, fmt::join(fitted, ", "));
  if (!coverage.uncalibrated.empty())
    text += fmt::format("; defaults for {}", fmt::join(names_of(coverage.uncalibrated), ", "));
  if (!coverage.extrapolations.empty())
    text += fmt::format("; extrapolates {}", fmt::join(coverage.extrapolations, " and "));
  return coverage.differences.empty() ? text : text + "; the hardware differs";
}

Json coverage_json(const sim::CalibrationCoverage& coverage) {
  return {
      {"calibrated", !coverage.calibrated.empty()},   {"file", coverage.file.empty() ? Json() : Json(coverage.file)},
      {"parts", names_of(coverage.calibrated)},       {"extrapolations", coverage.extrapolations},
      {"hardware_differences", coverage.differences}, {"warnings", coverage.warnings}};
}

std::vector<std::string> coverage_warnings(const sim::CalibrationCoverage& coverage) {
  std::vector<std::string> warnings;
  warnings.reserve(coverage.warnings.size() + coverage.differences.size());
  for (const std::string& warning : coverage.warnings)
    warnings.push_back(fmt::format("{}: when it was fitted, {}", coverage.file, warning));
  for (const std::string& difference : coverage.differences)
    warnings.push_back(fmt::format("{}: the hardware differs: {}", coverage.file, difference));
  return warnings;
}

double utilisation(const sim::LinkTraffic& link, Duration period) {
  return period > Duration() ? std::min(1.0, link.busy / period) : 0;
}

std::string links_text(const sim::Traffic& traffic, Duration period) {
  std::vector<Row> rows{{"link", "nameplate", "delivers", "payload", "utilisation"}};
  for (const sim::LinkTraffic& link : traffic.links) {
    rows.push_back({link.name, to_text(link.nameplate), to_text(link.rate), to_text(link.payload),
                    fmt::format("{:.1f}%", 100 * utilisation(link, period)), bar(utilisation(link, period))});
  }
  return fmt::format("The busiest {} of {} in use\n", grouped_count(length(traffic.links)),
                     counted(traffic.links_in_use, "link")) +
         table(rows, "<>>>><", "  ");
}

Json links_json(const sim::Traffic& traffic, Duration period) {
  Json links = Json::array();
  for (const sim::LinkTraffic& link : traffic.links) {
    links.push_back({{"name", link.name},
                     {"nameplate_bytes_per_s", link.nameplate.count()},
                     {"rate_bytes_per_s", link.rate.count()},
                     {"bytes", link.payload.count()},
                     {"utilisation", utilisation(link, period)}});
  }
  return links;
}

std::string spread_text(const sim::StepSeries& steps) {
  return fmt::format("that is the median of {}; the mean is {}, nine in ten end by {}, and the slowest took {}",
                     counted(length(steps.times), "step"), to_text(from_seconds(steps.tally.mean())),
                     to_text(steps.time_at(0.9)), to_text(steps.time_at(1)));
}

Json spread_json(const sim::StepSeries& steps) {
  return {{"count", steps.times.size()},
          {"mean_s", steps.tally.mean()},
          {"median_s", seconds(steps.time_at(0.5))},
          {"percentile_90_s", seconds(steps.time_at(0.9))},
          {"slowest_s", seconds(steps.time_at(1))}};
}

std::string stragglers_text(const sim::Scenario& scenario, const sim::Prediction& prediction,
                            const sim::Stragglers& stragglers) {
  std::string text;
  if (!stragglers.ranks.empty()) {
    const sim::Breakdown& breakdown = prediction.breakdown;
    const double waiting = (breakdown.idle - breakdown.waiting_for_host) / prediction.step_time;
    const bool is_one = stragglers.ranks.size() == 1;
    text = fmt::format("The work of {} takes {}{:.2f} times as long as the others'. ", describe_ranks(stragglers.ranks),
                       is_one ? "" : "up to ", stragglers.slowness);
    if (waiting >= 0.01) {
      text += fmt::format(
          "A profiler would show ranks spending {:.0f}% of the step in communication, but {:.0f}% of the step is "
          "only waiting for others to arrive. ",
          100 * (waiting + breakdown.exposed_communication / prediction.step_time), 100 * waiting);
    }
  }
  if (stragglers.node) {
    text += fmt::format("The busiest link, {}, is slower than other NICs, so its rings go at the pace of {}. ",
                        stragglers.link, scenario.platform.cluster.node_name(*stragglers.node));
  }
  if (const std::optional<Duration>& repaired = stragglers.repaired_step) {
    text += fmt::format("Fixing that would bring the step to {}, for {:.0f}% more throughput. ", to_text(*repaired),
                        100 * (prediction.mean_step_time() / *repaired - 1));
  }
  return std::string(trimmed(text));
}

Json stragglers_json(const sim::Stragglers& stragglers) {
  return {{"ranks", stragglers.ranks},
          {"node", stragglers.node ? Json(*stragglers.node) : Json()},
          {"link", stragglers.node ? Json(stragglers.link) : Json()},
          {"mended_step_time_s", stragglers.repaired_step ? Json(seconds(*stragglers.repaired_step)) : Json()}};
}

}  // namespace steptime::report
