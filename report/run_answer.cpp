#include "report/run_answer.hpp"

#include <nlohmann/json.hpp>

#include "report/planning_report.hpp"

namespace steptime {

RunAnswer::RunAnswer(const Draft& draft, Scenario scenario, const RunRequest& request, const Workers& workers)
    : scenario_(std::move(scenario)), options_(request.options), prediction_(predict(scenario_, request.most_links)) {
  if (prediction_.deadlock) return;
  if (request.measured) slowness_ = explain_slowness(draft, *request.measured, workers);
  if (request.advises) advice_ = advise(draft, workers);
}

Page RunAnswer::with_extras(Page page) const {
  if (slowness_) add_slowness(*slowness_, page);
  if (advice_) add_advice(*advice_, page);
  return page;
}

std::string RunAnswer::text() const {
  const std::string extras = with_extras({}).text();
  return run_text(scenario_, prediction_, options_) + (extras.empty() ? "" : '\n' + extras);
}

Json RunAnswer::json() const {
  Json result = run_json(scenario_, prediction_, options_);
  if (slowness_) result["measured"] = slowness_json(*slowness_);
  if (advice_) result["advice"] = advice_json(*advice_);
  return result;
}

}  // namespace steptime
