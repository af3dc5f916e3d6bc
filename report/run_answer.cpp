#include "report/run_answer.hpp"

#include <nlohmann/json.hpp>

#include "report/planning_report.hpp"

namespace steptime {

RunAnswer::RunAnswer(const Settings& draft, Scenario scenario, const RunRequest& request, const Workers& workers)
    : run_(analyse_run(std::move(scenario), request.most_links)), options_(request.options) {
  if (run_.prediction.deadlock) return;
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
  return run_text(run_, options_) + (extras.empty() ? "" : '\n' + extras);
}

Json RunAnswer::json() const {
  Json result = run_json(run_, options_);
  if (slowness_) result["measured"] = slowness_json(*slowness_);
  if (advice_) result["advice"] = advice_json(*advice_);
  return result;
}

}  // namespace steptime
