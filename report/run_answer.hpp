// All that `run` has to say.
#pragma once

#include "planning/advice.hpp"
#include "planning/slowness.hpp"
#include "report/run_report.hpp"

namespace steptime {

struct RunRequest {
  RunReportOptions options;
  int most_links = usual_links;
  bool advises = false;
  std::optional<Duration> measured;
};

class RunAnswer {
 public:
  /// `scenario` is what `draft` reads as. Throws InputError.
  RunAnswer(const Settings& draft, Scenario scenario, const RunRequest& request, const Workers& workers);

  const Prediction& prediction() const { return run_.prediction; }
  std::string text() const;
  Json json() const;
  Page page() const { return with_extras(run_page(run_)); }

 private:
  Page with_extras(Page page) const;

  AnalysedRun run_;
  RunReportOptions options_;
  std::optional<Slowness> slowness_;
  std::optional<std::vector<Advice>> advice_;
};

}  // namespace steptime
