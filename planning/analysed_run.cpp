#include "planning/analysed_run.hpp"

namespace steptime {

AnalysedRun analyse_run(Scenario scenario, int most_links) {
  AnalysedRun run{std::move(scenario)};
  run.prediction = predict(run.scenario, most_links);
  if (run.prediction.deadlock) return run;
  run.bottleneck = find_bottleneck(run.scenario, run.prediction);
  run.range = estimate_range(run.scenario, run.prediction.step_time);
  run.job = estimate_time_to_train(run.scenario, run.prediction);
  run.stragglers = find_stragglers(run.scenario, run.prediction);
  return run;
}

}  // namespace steptime
