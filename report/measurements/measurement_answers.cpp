// Answers the requests that read measurements: `calibrate` and `check`.

#include "report/answer.hpp"
#include "report/layout.hpp"
#include "report/measurements/diagnosis_report.hpp"
#include "report/measurements/measurement_report.hpp"
#include "report/sections.hpp"

namespace steptime::report {
namespace {

/// Without a tolerance, a host is named if it is this much slower than its peers.
constexpr double default_shortfall = 0.1;

validate::Evidence evidence_in(MeasurementFiles measurements, DiagnosticLog& log) {
  validate::Evidence evidence = validate::read_evidence(std::move(measurements.files), measurements.site,
                                                        measurements.assignments, measurements.found);
  log.note(evidence.notes);
  log.warn(evidence.failures);
  return evidence;
}

void add_verdict(double tolerance, bool is_within, int unused_files, Report& report) {
  const bool passes = is_within && unused_files == 0;
  const std::string verdict = passes ? "met"
                              : !is_within
                                  ? "exceeded"
                                  : fmt::format("not met, since {} could not be used", counted(unused_files, "file"));
  report.figure("within_tolerance", "Tolerance", {passes, fmt::format("{:g}% is {}.", 100 * tolerance, verdict)});
  report.headline("Tolerance", percent(tolerance), verdict);
  if (!passes) report.status = Report::Status::over_tolerance;
}

}  // namespace

Report answer(CalibrateRequest request, const Caller& caller) {
  DiagnosticLog log(caller);
  if (std::optional<Value>& site = request.measurements.site) site = sim::without_calibration(*site);
  const validate::Evidence evidence = evidence_in(std::move(request.measurements), log);
  validate::Fit fit = validate::calibrate(evidence.measurements, caller.workers.progress.stage("fitting"));
  log.note(fit.notes);
  log.warn(fit.warnings);
  fit.calibration.sources.insert(fit.calibration.sources.end(), request.sources.begin(), request.sources.end());
  fit.calibration.measurements.insert(fit.calibration.measurements.end(), evidence.lines.begin(), evidence.lines.end());
  Report report = fit_report(fit);
  report.attachment = to_text(sim::calibration_json(fit.calibration));
  return log.added_to(std::move(report));
}

Report answer(CheckRequest request, const Caller& caller) {
  DiagnosticLog log(caller);
  const validate::Evidence evidence = evidence_in(std::move(request.measurements), log);
  const std::vector<validate::Comparison> comparisons =
      validate::compare(evidence.measurements, caller.workers.progress.stage("predicting"));
  std::set<std::string> warnings;
  for (const validate::Comparison& comparison : comparisons) {
    for (std::string& warning : coverage_warnings(comparison.calibration)) warnings.insert(std::move(warning));
  }
  log.warn({warnings.begin(), warnings.end()});

  Report report = check_report(comparisons, request.tolerance);
  const std::optional<validate::HostRanking> hosts =
      validate::rank_hosts(comparisons, request.tolerance.value_or(default_shortfall));
  if (hosts || !evidence.traces.empty()) {
    // The text then shows only the ranking, while the JSON keeps every prediction error too.
    Json data = std::move(report.data);
    report = hosts ? hosts_report(*hosts) : ranks_report(validate::compare_ranks(evidence.traces));
    data.update(report.data);
    report.data = std::move(data);
  }
  if (const std::optional<double> tolerance = request.tolerance)
    add_verdict(*tolerance, hosts ? hosts->passes() : validate::summarise(comparisons).is_within(*tolerance),
                length(evidence.failures), report);
  return log.added_to(std::move(report));
}

}  // namespace steptime::report
