#include "report/answer.hpp"

#include "planning/advice.hpp"
#include "planning/slowness.hpp"
#include "report/planning_report.hpp"
#include "report/snapshot.hpp"
#include "report/trace.hpp"

namespace steptime::report {

void DiagnosticLog::add(const std::vector<Diagnostic>& diagnostics) {
  for (const Diagnostic& diagnostic : diagnostics) {
    if (caller_.notify) caller_.notify(diagnostic);
    all_.push_back(diagnostic);
  }
}

void DiagnosticLog::warn(const std::vector<std::string>& messages, Diagnostic::Severity severity) {
  for (const std::string& message : messages) add({{severity, message}});
}

Report DiagnosticLog::added_to(Report report) const {
  report.diagnostics = all_;
  return report;
}

Report answer(const RunRequest& request, const Caller& caller) {
  DiagnosticLog log(caller);
  planning::BuiltScenario built{request.settings};
  built.scenario = frameworks::load_scenario(request.settings, built.reading);
  log.add(built.reading.warnings);
  // Errors from reading the scenario already name their location. Later errors get the file's name here.
  return request.settings.root().located([&] {
    built.job = sim::build_job(built.scenario, caller.workers.stage("writing the step"));
    const planning::Result result = planning::full_result(std::move(built), request.max_links, caller.workers);
    Report report = run_report(result, request.options);
    if (!result.prediction.deadlock && request.measured)
      add_slowness(
          planning::explain_slowness(request.settings, *request.measured, caller.workers.stage("trying causes")),
          report);
    if (!result.prediction.deadlock && request.advises)
      add_advice(result, planning::advise(request.settings, caller.workers.stage("trying changes")), report);
    if (request.traces) report.attachment = trace_text(result.prediction);
    if (request.takes_snapshot) report.snapshot = snapshot_pickle(result.scenario, result.prediction);
    log.warn(run_warnings(result.prediction));
    return log.added_to(std::move(report));
  });
}

}  // namespace steptime::report
