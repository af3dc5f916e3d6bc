#include "planning/result.hpp"

namespace steptime {
namespace {

Result analysed(BuiltScenario built, int most_links) {
  Prediction prediction = simulate_job(built.scenario, std::move(built.job), most_links);
  Result result{.draft = std::move(built.draft),
                .reading = std::move(built.reading),
                .scenario = std::move(built.scenario),
                .prediction = std::move(prediction)};
  if (result.prediction.deadlock) return result;
  result.bottleneck = find_bottleneck(result.scenario, result.prediction);
  result.range = estimate_range(result.scenario, result.prediction.step_time);
  result.time_to_train = estimate_time_to_train(result.scenario, result.prediction);
  return result;
}

}  // namespace

BuiltScenario build_scenario(const Settings& draft,
                             const std::function<void(const Scenario&, const Reading&)>& accept) {
  BuiltScenario built{draft};
  built.scenario = load_scenario(draft, built.reading);
  if (accept) accept(built.scenario, built.reading);
  built.job = build_job(built.scenario);
  return built;
}

Result full_result(BuiltScenario built, int most_links) {
  Result result = analysed(std::move(built), most_links);
  if (!result.prediction.deadlock) result.stragglers = find_stragglers(result.scenario, result.prediction);
  return result;
}

Result brief_result(BuiltScenario built) {
  Result result = analysed(std::move(built), 1);
  refuse_hang(result.prediction);
  result.prediction.job = {};
  result.prediction.simulation.timeline = {};
  return result;
}

Result brief_result(const Settings& draft) { return brief_result(build_scenario(draft)); }

}  // namespace steptime
