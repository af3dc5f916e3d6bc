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

/// Writes a stage's actions as PyTorch prints them: the chunk, the kind and the micro-batch, with "+" inside a pair.
std::string spelled(const std::vector<Action>& actions) {
  std::string text;
  for (const Action& action : actions) {
    text += fmt::format("{}{}{}{}", action.chunk, "FBIW"[static_cast<int>(action.kind)], action.micro_batch,
                        action.pairs_with_next ? "+" : " ");
  }
  text.pop_back();
  return text;
}

/// Four stages, whose eight layers each take 1 ms in forward and 2 ms in backward, and save 1 GB.
Json eight_layers(const std::string& schedule, int micro_batches) {
  Json job = json(R"({
      "model": {"layers": [{"repeat": 8, "parameters": 1000, "forward": "1 ms", "backward": "2 ms", "activations": "1 GB"}]},
      "cluster": {"gpu": "h100-sxm", "nodes": 4, "network": {"transport": "ideal", "bandwidth": "100 GB/s"}},
      "parallel": {"framework": "ideal", "pipeline": 4}, "training": {"optimizer": "none"}})");
  job["parallel"]["schedule"] = schedule;
  job["training"]["accumulation"] = micro_batches;
  return job;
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
        const PipelineSchedule schedule = make(shape);
        CHECK(check_schedule(schedule, shape).bubble >= 0);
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

TEST_CASE("Each schedule has the order of torch.distributed.pipelining", "[pipeline]") {
  const Json oracle = data("pipeline_orders.json");
  for (const Json& each : oracle["cases"]) {
    const PipelineShape shape{each["stages"], each["virtual_stages"], each["micro_batches"]};
    CAPTURE(each["schedule"], shape.stages, shape.virtual_stages, shape.micro_batches);
    const PipelineSchedule schedule =
        find_plugin(pipeline_schedules(), "schedule", each["schedule"].get<std::string>())(shape);
    for (int stage = 0; stage < shape.stages; ++stage)
      CHECK(spelled(schedule.actions[stage]) == each["actions"][stage].get<std::string>());
  }
}

TEST_CASE("Each schedule has its published bubble and memory", "[pipeline]") {
  // With F and B for a chunk, and W = B / 2 = F: GPipe and 1F1B idle for (p - 1) (F + B), and zero-bubble for
  // (p - 1) (F + B - 2W), on chunks of two layers. DualPipeV idles for (p - 1) (FB + B - 3W), on chunks of one, and
  // holds 2p + 1 chunks' activations. Sources: arXiv 2401.10241, table 2; deepseek-ai/DualPipe, README.
  const auto [schedule, idle_ms, gigabytes] = GENERATE(table<std::string, double, Count>(
      {{"gpipe", 3 * 6, 2 * 12}, {"1f1b", 3 * 6, 2 * 4}, {"zero-bubble", 3 * 2, 2 * 4}, {"dualpipe", 3 * 2, 9}}));
  CAPTURE(schedule);
  const Prediction prediction = predicted(eight_layers(schedule, 12));
  CHECK_THAT(seconds(prediction.step_time) * 1e3, WithinRel(12 * 6 + idle_ms, 1e-5));
  CHECK_THAT(prediction.ideal_bubble, WithinRel(idle_ms / (12 * 6 + idle_ms), 1e-12));
  CHECK(prediction.memory.at_peak[Category::activations] == Bytes(gigabytes * 1'000'000'000));
}

TEST_CASE("A schedule that cannot take a shape names the nearest that it can", "[pipeline]") {
  CHECK_THROWS_WITH(predicted(eight_layers("dualpipe", 7)),
                    contains("parallel.schedule: dualpipe over 4 stages needs at least 8 micro-batches"));
  const auto interleaved = [](const std::string& schedule, int micro_batches) {
    return predicted(with(eight_layers(schedule, micro_batches), R"({"parallel": {"virtual_stages": 2}})"));
  };
  CHECK_THROWS_WITH(interleaved("zero-bubble", 9), contains("the nearest to 9 are 8 and 10"));
  CHECK_THROWS_WITH(interleaved("gpipe", 8), contains("virtual_stages must be 1"));
}

TEST_CASE("stage_layers gives each chunk its layers", "[pipeline]") {
  const auto with_layers = [](const std::string& list) {
    return with(eight_layers("gpipe", 12), R"({"parallel": {"stage_layers": )" + list + "}}");
  };
  // In each direction, one micro-batch goes through all eight layers, and the others follow at the slowest stage's
  // pace.
  CHECK_THAT(seconds(predicted(with_layers("[1, 4, 2, 1]")).step_time), WithinRel(3e-3 * (8 + 11 * 4), 1e-5));
  CHECK_THROWS_WITH(scenario_of(with_layers("[4, 4]")), contains("has 2 entries"));
  CHECK_THROWS_WITH(scenario_of(with_layers("[2, 2, 2, 1]")), contains("adds up to 7, and the model has 8 layers"));
  CHECK_THROWS_WITH(scenario_of(with_layers("[2, 0, 4, 2]")), contains("only the first and the last"));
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
    const Prediction split = predicted(with(job, R"({"parallel": {"schedule": "zero-bubble"}})"));
    CHECK_FALSE(split.deadlock);
    CHECK(split.time_at_peak == whole.time_at_peak);
    CHECK(split.job.calls() == whole.job.calls());
  }
}

}  // namespace steptime::testing
