#include <sstream>

#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// Reads a stage's actions from words such as "F0 I0 W0", whose digit is the micro-batch.
std::vector<Action> actions_of(const std::string& text, int chunk) {
  std::vector<Action> actions;
  std::istringstream words(text);
  for (std::string word; words >> word;)
    actions.push_back({static_cast<Action::Kind>(std::string_view("FBIW").find(word[0])), chunk, word[1] - '0'});
  return actions;
}

PipelineSchedule schedule_of(const std::vector<std::string>& stages) {
  PipelineSchedule schedule;
  for (int stage = 0; stage < length(stages); ++stage) {
    schedule.stage_of_chunk.push_back(stage);
    schedule.actions.push_back(actions_of(stages[stage], stage));
  }
  return schedule;
}

/// ZB-H1 (Qi and others, arXiv 2401.10241): 1F1B, in which stage s puts each weight gradient off by s micro-batches.
PipelineSchedule zero_bubble(const PipelineShape& shape) {
  PipelineSchedule schedule = make_1f1b(shape);
  for (int stage = 0; stage < shape.stages; ++stage) {
    std::vector<Action>& actions = schedule.actions[stage];
    int finished = 0;
    for (const Action& action : std::exchange(actions, {})) {
      const bool is_forward = action.kind == Action::Kind::forward;
      actions.push_back({is_forward ? action.kind : Action::Kind::backward_input, stage, action.micro_batch});
      if (!is_forward && action.micro_batch >= stage)
        actions.push_back({Action::Kind::backward_weight, stage, finished++});
    }
    while (finished < shape.micro_batches) actions.push_back({Action::Kind::backward_weight, stage, finished++});
  }
  return schedule;
}

Prediction predict_with(ScheduleMaker* schedule, const Json& job) {
  Scenario scenario = scenario_of(job);
  scenario.parallel.pipeline.schedule = {"test", schedule};
  return predict(scenario);
}

}  // namespace

TEST_CASE("Every pipeline schedule passes the checker at every shape that it takes", "[pipeline]") {
  for (const auto& [name, make] : pipeline_schedules()) {
    int taken = 0;
    for (int index = 0; index < 5 * 3 * 17; ++index) {
      const PipelineShape shape{2 + index % 5, 1 + index / 5 % 3, 1 + index / 15};
      INFO(fmt::format("{}: {} stages, {} virtual stages, {} micro-batches", name, shape.stages, shape.virtual_stages,
                       shape.micro_batches));
      try {
        CHECK(check_schedule(make(shape), shape).bubble >= 0);
        ++taken;
      } catch (const InputError&) {
        continue;
      }
    }
    CHECK(taken > 0);
  }
}

TEST_CASE("1F1B has the published order and bubble", "[pipeline]") {
  // Narayanan and others, arXiv 2104.04473: the top of figure 4, and section 2.2.
  CHECK(make_1f1b({4, 1, 8}).actions ==
        schedule_of(
            {"F0 F1 F2 F3 B0 F4 B1 F5 B2 F6 B3 F7 B4 B5 B6 B7", "F0 F1 F2 B0 F3 B1 F4 B2 F5 B3 F6 B4 F7 B5 B6 B7",
             "F0 F1 B0 F2 B1 F3 B2 F4 B3 F5 B4 F6 B5 F7 B6 B7", "F0 B0 F1 B1 F2 B2 F3 B3 F4 B4 F5 B5 F6 B6 F7 B7"})
            .actions);
  CHECK(check_schedule(make_1f1b({4, 1, 8}), {4, 1, 8}).in_flight == std::vector{4, 3, 2, 1});
  for (const int chunks : {1, 2, 3}) {
    const double idle = 3.0 / chunks;
    CHECK_THAT(check_schedule(make_1f1b({4, chunks, 8}), {4, chunks, 8}).bubble, WithinRel(idle / (8 + idle), 1e-12));
  }
}

TEST_CASE("The checker names the action at fault", "[pipeline]") {
  const auto check = [](const std::string& first, const std::string& second) {
    check_schedule(schedule_of({first, second}), {2, 1, 2});
  };
  CHECK_NOTHROW(check("F0 F1 I0 B1 W0", "F0 B0 F1 B1"));
  CHECK_THROWS_WITH(check("F0 F0", ""), contains("forward of micro-batch 0 on chunk 0 comes twice"));
  CHECK_THROWS_WITH(check("F0 F1 B0 W0", "F0 B0"), contains("backward_weight of micro-batch 0 on chunk 0 comes twice"));
  CHECK_THROWS_WITH(check("F0 W0", ""), contains("comes before the pass that it follows"));
  CHECK_THROWS_WITH(check("F0 B0 F1 B1", "F0 F1 B0 B1"),
                    contains("stage 0 waits for ever at the backward of micro-batch 0"));
  CHECK_THROWS_WITH(check("F0 F1 B0 B1", "F1 F0 B0 B1"), contains("sent for another pass"));
  CHECK_THROWS_WITH(check("F0 F1 I0 B1", "F0 B0 F1 B1"), contains("micro-batch 0 never finishes on chunk 0"));
  CHECK_THROWS_WITH(check("F2", ""), contains("not its own"));
}

TEST_CASE("Split backward passes give zero-bubble's published time and memory", "[pipeline]") {
  // Table 2 of that paper: the bubble is (p - 1) (F + B - W), where 1F1B's is (p - 1) (F + B + W), in the same memory.
  const Prediction prediction = predict_with(zero_bubble, json(R"({
      "model": {"layers": [{"repeat": 4, "parameters": 1000, "forward": "1 ms", "backward": "2 ms", "activations": "1 GB"}]},
      "cluster": {"gpu": "h100-sxm", "nodes": 4, "network": {"transport": "ideal", "bandwidth": "100 GB/s"}},
      "parallel": {"framework": "megatron", "pipeline": 4}, "training": {"optimizer": "none", "accumulation": 8}})"));
  CHECK_THAT(seconds(prediction.step_time), WithinRel(8 * 3e-3 + 3 * 1e-3, 1e-5));
  CHECK_THAT(prediction.ideal_bubble, WithinRel(3.0 / 27, 1e-12));
  CHECK(prediction.memory.at_peak[Category::activations] == Bytes(4'000'000'000));
}

TEST_CASE("Splitting backward changes neither a job's arithmetic nor what it reduces", "[pipeline]") {
  int pipelines = 0;
  for (int seed = 0; pipelines < 25; ++seed) {
    Dice dice(seed);
    const Json job = with(random_scenario(dice), R"({"parallel": {"virtual_stages": 1}})");
    if (job["parallel"]["pipeline"] == 1) continue;
    ++pipelines;
    CAPTURE(seed, job.dump());
    const Prediction whole = predicted(job);
    const Prediction split = predict_with(zero_bubble, job);
    CHECK_FALSE(split.deadlock);
    CHECK(split.time_at_peak == whole.time_at_peak);
    CHECK(split.job.calls() == whole.job.calls());
  }
}

}  // namespace steptime::testing
