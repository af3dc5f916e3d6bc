// Answers the requests that simulate many scenarios: `sweep`, `plan` and `compare`.

#include "report/answer.hpp"
#include "report/planning_report.hpp"
#include "report/plans/sweep.hpp"

namespace steptime::report {
namespace {

planning::Plans planned(const Settings& settings, planning::PlanQuestion question, const Caller& caller,
                        DiagnosticLog& log) {
  question.options.workers = caller.workers.stage("searching");
  planning::Plans plans = planning::plan(settings, question);
  log.note(plans.ranking.notes);
  return plans;
}

void log_warnings(const planning::Result& result, DiagnosticLog& log) {
  log.add(result.reading.warnings);
  log.warn(run_warnings(result.prediction));
}

}  // namespace

Report answer(const SweepRequest& request, const Caller& caller) {
  DiagnosticLog log(caller);
  const Json rows = run_sweep(request.settings, request.axes, caller.workers.stage("sweeping"));
  log.warn(sweep_warnings(rows));
  return log.added_to(sweep_report(rows));
}

Report answer(const PlanRequest& request, const Caller& caller) {
  DiagnosticLog log(caller);
  const planning::Plans plans = planned(request.settings, request.question, caller, log);
  Report report = plan_report(plans);
  if (!plans.ranking.best.empty()) {
    const planning::Result& first = plans.ranking.best.front();
    const bool has_budget = first.time_to_train && first.time_to_train->budget;
    log_warnings(plans.recommended(), log);
    report.attachment = to_text((has_budget ? plans.recommended() : first).settings.json(request.folder));
  }
  return log.added_to(std::move(report));
}

Report answer(const CompareRequest& request, const Caller& caller) {
  DiagnosticLog log(caller);
  const auto side = [&](std::size_t index) {
    if (request.question) {
      planning::Plans plans = planned(request.sides.at(index), *request.question, caller, log);
      if (!plans.ranking.best.empty()) return std::move(plans.ranking.best.front());
      log.note({request.names.at(index) + ": no configuration fits, so it is compared as it is written"});
    }
    return planning::brief_result(request.sides.at(index),
                                  caller.workers.stage(index == 0 ? "simulating the first" : "simulating the second"));
  };
  const planning::Contrast contrast{request.names, {side(0), side(1)}};
  for (const planning::Result& each : contrast.sides) log_warnings(each, log);
  return log.added_to(contrast_report(contrast));
}

}  // namespace steptime::report
