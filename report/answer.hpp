// The one way in for the command line, Python and the C++ library: a request goes in, and a Report comes out.
// Every `answer` throws InputError on bad input. Readers get their files through the request's Settings.
#pragma once

#include <set>

#include "core/parallel.hpp"
#include "core/report.hpp"
#include "planning/search/questions.hpp"
#include "report/run_report.hpp"

namespace steptime::report {

/// The threads and callbacks that a caller provides for a request.
struct Caller {
  Workers workers;
  /// Called with each note and warning as it arises, which may be long before the Report, or before an error.
  std::function<void(const Diagnostic&)> notify;
};

struct RunRequest {
  Settings settings;
  RunReportOptions options;
  int max_links = planning::default_links;
  bool advises = false;
  /// The real step time, whose gap to the prediction is to be explained.
  std::optional<Duration> measured;
  /// If true, the Report's attachment is the timeline, for Perfetto.
  bool traces = false;
  bool takes_snapshot = false;
};

struct SweepRequest {
  Settings settings;
  /// Each axis is `path=values`.
  std::vector<std::string> axes;
};

/// The Report's attachment is the best configuration as a scenario, with paths relative to `folder`.
struct PlanRequest {
  Settings settings;
  planning::PlanQuestion question;
  std::filesystem::path folder = ".";
};

struct CompareRequest {
  std::array<std::string, 2> names;
  std::array<Settings, 2> sides;
  /// If this is set, each side is planned first, and the best configurations are compared.
  std::optional<planning::PlanQuestion> question;
};

struct MeasurementFiles {
  std::vector<NamedText> files;
  /// A scenario that supplies what a log or a trace does not say (--scenario).
  std::optional<Value> site;
  std::vector<std::string> assignments;
  /// The names of the files that were found in folders, and not named by the user.
  std::set<std::string> found;
};

/// The Report's attachment is the calibration file.
struct CalibrateRequest {
  MeasurementFiles measurements;
  /// What the calibration lists as its sources.
  std::vector<std::string> sources;
};

/// The Report ranks the hosts or the ranks where the evidence allows, and otherwise lists every prediction error.
struct CheckRequest {
  MeasurementFiles measurements;
  /// The max relative error allowed. If it is set, a file that could not be used fails the check too.
  std::optional<double> tolerance;
};

Report answer(const RunRequest& request, const Caller& caller = {});
Report answer(const SweepRequest& request, const Caller& caller = {});
Report answer(const PlanRequest& request, const Caller& caller = {});
Report answer(const CompareRequest& request, const Caller& caller = {});
Report answer(CalibrateRequest request, const Caller& caller = {});
Report answer(CheckRequest request, const Caller& caller = {});

/// Tells the caller of each diagnostic, and keeps them for the Report.
class DiagnosticLog {
 public:
  explicit DiagnosticLog(const Caller& caller) : caller_(caller) {}

  void add(const std::vector<Diagnostic>& diagnostics);
  void warn(const std::vector<std::string>& messages, Diagnostic::Severity severity = Diagnostic::Severity::warning);
  void note(const std::vector<std::string>& messages) { warn(messages, Diagnostic::Severity::note); }
  Report added_to(Report report) const;

 private:
  const Caller& caller_;
  std::vector<Diagnostic> all_;
};

}  // namespace steptime::report
