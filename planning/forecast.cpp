#include "planning/forecast.hpp"

#include "frameworks/load.hpp"

namespace steptime {

Forecast make_forecast(const Settings& draft) {
  Reading reading;
  Scenario scenario = load_scenario(draft, reading);
  Prediction built = build_job(scenario);
  return make_forecast(draft, std::move(reading), std::move(scenario), std::move(built));
}

Forecast make_forecast(const Settings& draft, Reading reading, Scenario scenario, Prediction built) {
  simulate_job(scenario, built);
  refuse_hang(built);
  Bottleneck bottleneck = find_bottleneck(scenario, built);
  StepRange range = estimate_range(scenario, built.step_time);
  const std::optional<TimeToTrain> job = estimate_time_to_train(scenario, built);
  built.job = {};
  built.simulation.timeline = {};
  return {draft, std::move(reading), std::move(scenario), std::move(built), std::move(bottleneck), std::move(range),
          job};
}

}  // namespace steptime
