#include "report/check_answer.hpp"

#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "report/cover_report.hpp"
#include "report/diagnosis_report.hpp"
#include "report/measurement_report.hpp"

namespace steptime {
namespace {

/// Without a tolerance, a host is named if it is this much slower than its peers.
constexpr double usual_shortfall = 0.1;

}  // namespace

CheckAnswer::CheckAnswer(const Evidence& evidence, std::optional<double> tolerance)
    : tolerance_(tolerance), unused_files_(length(evidence.failures)), comparisons_(compare(evidence.measurements)) {
  hosts_ = rank_hosts(comparisons_, tolerance.value_or(usual_shortfall));
  if (!hosts_ && !evidence.traces.empty()) ranks_ = compare_ranks(evidence.traces);
  if (tolerance) is_within_ = hosts_ ? hosts_->passes() : summarise(comparisons_).is_within(*tolerance);
}

std::vector<std::string> CheckAnswer::warnings() const {
  std::set<std::string> distinct;
  for (const Comparison& comparison : comparisons_) {
    for (std::string& warning : cover_warnings(comparison.calibration)) distinct.insert(std::move(warning));
  }
  return {distinct.begin(), distinct.end()};
}

std::string CheckAnswer::verdict() const {
  if (!is_within_) return "exceeded";
  return passes() ? "met" : fmt::format("not met, since {} could not be used", counted(unused_files_, "file"));
}

Page CheckAnswer::findings() const {
  if (hosts_) return hosts_page(*hosts_);
  return ranks_ ? ranks_page(*ranks_) : check_page(comparisons_);
}

std::string CheckAnswer::text() const {
  std::string text = hosts_ || ranks_ ? findings().text() : check_text(comparisons_, tolerance_);
  if (tolerance_) text += paragraph("Tolerance", fmt::format("{:g}% is {}.", 100 * *tolerance_, verdict()), 12);
  return text;
}

Json CheckAnswer::json() const {
  Json result = check_json(comparisons_);
  if (tolerance_) result["within_tolerance"] = passes();
  if (hosts_) result.update(hosts_json(*hosts_));
  if (ranks_) result.update(ranks_json(*ranks_));
  return result;
}

Page CheckAnswer::page() const {
  Page page = findings();
  if (tolerance_) page.headline("Tolerance", percent(*tolerance_), verdict());
  return page;
}

}  // namespace steptime
