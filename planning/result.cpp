#include "planning/result.hpp"

#include <algorithm>

#include "frameworks/export.hpp"

namespace steptime::planning {
namespace {

Result analysed(BuiltScenario built, int max_links, const Workers& workers) {
  sim::Prediction prediction = sim::simulate_job(built.scenario, std::move(built.job), max_links, workers);
  Result result{.settings = std::move(built.settings),
                .reading = std::move(built.reading),
                .scenario = std::move(built.scenario),
                .prediction = std::move(prediction)};
  if (result.prediction.deadlock) return result;
  result.bottleneck = sim::find_bottleneck(result.scenario, result.prediction);
  result.range = sim::estimate_range(result.scenario, result.prediction);
  result.time_to_train = estimate_time_to_train(result.scenario, result.prediction, result.range);
  return result;
}

}  // namespace

std::vector<std::string> inexpressible(const Result& result) {
  return frameworks::launch_files(result.settings, result.scenario, result.reading).front().left_out;
}

bool is_expressible_change(const Result& before, const Result& after) {
  const std::vector<std::string> already = inexpressible(before);
  return std::ranges::all_of(inexpressible(after),
                             [&](const std::string& each) { return std::ranges::count(already, each) > 0; });
}

BuiltScenario draft_scenario(const Settings& settings,
                             const std::function<void(const sim::Scenario&, const sim::Reading&)>& accept) {
  BuiltScenario built{settings};
  built.scenario = frameworks::load_scenario(settings, built.reading);
  if (accept) accept(built.scenario, built.reading);
  built.job = sim::draft_job(built.scenario);
  return built;
}

BuiltScenario build_scenario(const Settings& settings,
                             const std::function<void(const sim::Scenario&, const sim::Reading&)>& accept) {
  BuiltScenario built = draft_scenario(settings, accept);
  sim::settle_memory(built.scenario, built.job);
  return built;
}

Result full_result(BuiltScenario built, int max_links, const Workers& workers) {
  Result result = analysed(std::move(built), max_links, workers.stage("simulating"));
  if (!result.prediction.deadlock)
    result.stragglers = sim::find_stragglers(result.scenario, result.prediction, workers);
  return result;
}

Result brief_result(BuiltScenario built, const Workers& workers) {
  Result result = analysed(std::move(built), 1, workers);
  sim::refuse_hang(result.prediction);
  result.prediction.job = {};
  result.prediction.simulation.timeline = {};
  return result;
}

Result brief_result(const Settings& settings, const Workers& workers) {
  return brief_result(build_scenario(settings), workers);
}

}  // namespace steptime::planning
