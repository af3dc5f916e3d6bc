#include <cmath>

#include "tests/support.hpp"

namespace steptime::testing {
namespace {

Json ideal_job(Count parameters, int ranks, const std::string& strategy) {
  return {{"model", {{"parameters", parameters}}},
          {"cluster", {{"preset", "dgx-h100"}, {"nodes", ranks}, {"gpus_per_node", 1}}},
          {"parallel", {{"strategy", strategy}, {"framework", "ideal"}}},
          {"training", {{"sequence_length", 128}}}};
}

/// Four layers, each of 1 GB of parameters in 16 bits, on two ranks. A gather or a scatter takes 50 ms.
Json four_layers() {
  return json(R"({
      "model": {"layers": [{"repeat": 4, "parameters": 500000000, "forward": "100 ms", "backward": "200 ms", "activations": "3 GB"}]},
      "cluster": {"gpu": "h100-sxm", "nodes": 2, "network": {"transport": "ideal", "bandwidth": "10 GB/s"}},
      "parallel": {"strategy": "zero3", "framework": "ideal"}, "training": {"optimizer": "none"}})");
}

double step_milliseconds(const Json& scenario) { return 1e3 * seconds(predicted(scenario).step_time); }

}  // namespace

TEST_CASE("DDP's buckets are those of PyTorch", "[training]") {
  const Json cases = data("ddp_buckets.json")["cases"];
  for (const Json& real_run : cases) {
    const Json scenario{{"model", real_run["model"]},
                        {"cluster", {{"gpu", "h100-sxm"}, {"gpus_per_node", 2}}},
                        {"parallel", real_run["parallel"]},
                        {"training", {{"sequence_length", 64}, {"precision", real_run["precision"]}}}};
    const Prediction prediction = predicted(scenario);
    std::vector<Count> buckets;
    for (const Task& task : prediction.job.programs.front().tasks) {
      if (task.activity == Activity::reduce) buckets.push_back(task.call()->size.count());
    }
    CAPTURE(scenario.dump());
    CHECK(buckets == real_run["bytes"].get<std::vector<Count>>());
  }
}

TEST_CASE("Collectives have PyTorch's order and sizes", "[training]") {
  const Json cases = data("pytorch_collectives.json")["cases"];
  for (const auto& entry : cases.items()) {
    CAPTURE(entry.key());
    CHECK(collectives_of(predicted(entry.value()["scenario"])) == entry.value()["collectives"].get<std::string>());
  }
}

TEST_CASE("Peak memory is what PyTorch's tracker finds", "[training]") {
  const Json cases = data("pytorch_peaks.json")["cases"];
  for (const Json& real_run : cases) {
    CAPTURE(real_run["scenario"].dump());
    // The tracker cannot see the workspaces of CUDA's libraries.
    const MemoryReport memory = draft_job(scenario_of(real_run["scenario"])).memory;
    CHECK_THAT(real((memory.peak_allocated() - memory.at_peak[Category::workspaces]).count()),
               WithinRel(real_run["peak_bytes"].get<double>(), 0.001));
  }
}

TEST_CASE("Model state is that of the ZeRO paper's table, to its last digit", "[training]") {
  const Json rows = data("zero_paper_table.json")["rows"];
  for (const Json& row : rows) {
    for (int stage = 1; stage <= 3; ++stage) {
      const auto printed = row["gigabytes"][stage - 1].get<std::string>();
      const int decimals = printed.find('.') == std::string::npos ? 0 : length(printed.substr(printed.find('.'))) - 1;
      const Json scenario =
          ideal_job(row["parameters"].get<Count>(), row["ranks"].get<int>(), "zero" + std::to_string(stage));
      CAPTURE(scenario.dump());
      CHECK_THAT(real(predicted(scenario).memory.model_state.count()) / 1e9,
                 WithinAbs(std::stod(printed), std::pow(10, -decimals)));
    }
  }
}

TEST_CASE("ZeRO 1 and 2 send what DDP does, and ZeRO 3 half as much again", "[training]") {
  const int ranks = GENERATE(2, 7, 64);
  const std::string strategy = GENERATE("ddp", "zero1", "zero2", "zero3");
  const double ring = 2.0 * (ranks - 1) / ranks * 2e9;
  CAPTURE(ranks, strategy);
  CHECK_THAT(real(predicted(ideal_job(1'000'000'000, ranks, strategy)).simulation.traffic.sent_per_rank.count()),
             WithinRel(strategy == "zero3" ? 1.5 * ring : ring, 1e-5));
}

TEST_CASE("Prefetch leaves only the first gather of each pass and the last scatter exposed", "[training]") {
  CHECK_THAT(step_milliseconds(four_layers()), WithinRel(1200 + 3 * 50.0, 1e-6));
  CHECK_THAT(step_milliseconds(with(four_layers(), R"({"parallel": {"reshard_after_forward": false}})")),
             WithinRel(1200 + 2 * 50.0, 1e-6));
  CHECK_THAT(step_milliseconds(with(four_layers(), R"({"parallel": {"overlap": false}})")),
             WithinRel(1200 + 12 * 50.0, 1e-6));
  // Without prefetch a backward gather also queues behind the scatter before it, so nothing is hidden.
  CHECK_THAT(step_milliseconds(with(four_layers(), R"({"parallel": {"prefetch": 0}})")),
             WithinRel(1200 + 12 * 50.0, 1e-6));
}

TEST_CASE("Recomputing trades a forward pass for the activations", "[training]") {
  const Json alone = with(four_layers(), R"({"cluster": {"nodes": 1}})");
  for (const auto& [fraction, extra_passes, layers_held] : {std::tuple(0.0, 0, 4), {0.5, 2, 2}, {1.0, 4, 1}}) {
    Json scenario = alone;
    scenario["training"]["recompute"] = fraction;
    const Prediction prediction = predicted(scenario);
    CHECK(prediction.step_time == milliseconds(1200 + 100 * extra_passes));
    CHECK(prediction.memory.at_peak[Category::activations] == Bytes(3'000'000'000) * layers_held);
  }
}

TEST_CASE("Selective recomputation lies between none and full", "[training]") {
  const Json scenario = json(R"({"model": {"preset": "llama-3-8b", "vocab_size": 1000}, "cluster": "dgx-h100",
      "parallel": {"strategy": "fsdp"}, "training": {"sequence_length": 2048, "attention": "eager", "optimizer": "adamw"}})");
  std::vector<Prediction> runs;
  for (const std::string kind : {"none", "attention", "per-op", "full"}) {
    runs.push_back(predicted(with(scenario, R"({"training": {"recompute": ")" + kind + "\"}}")));
  }
  for (std::size_t index = 1; index < runs.size(); ++index) {
    CHECK(runs[index].step_time > runs[index - 1].step_time);
    CHECK(runs[index].memory.peak_allocated() < runs[index - 1].memory.peak_allocated());
  }
}

TEST_CASE("Each optimizer keeps its own state", "[training]") {
  using Case = std::pair<const char*, Count>;
  for (const auto& [name, bytes] : {Case("adamw", 16), {"lamb", 16}, {"sgd", 12}, {"adamw-8bit", 10}, {"none", 4}}) {
    Json scenario = ideal_job(1'000'000'000, 1, "ddp");
    scenario["training"]["optimizer"] = name;
    CHECK(predicted(scenario).memory.model_state == Bytes(1'000'000'000) * bytes);
  }
}

}  // namespace steptime::testing
