#include "planning/time_to_train.hpp"

#include <cmath>

#include <fmt/format.h>

#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// A step of 1 s and 800 samples, on 100 nodes of 8 GPUs.
Json cluster_with(const std::string& job) {
  Json scenario = json(R"({"model": {"layers": [{"parameters": 1, "forward": "1 s", "backward": "0 s"}]},
      "cluster": {"gpu": "h100-sxm", "nodes": 100, "gpus_per_node": 8, "network": {"transport": "ideal", "bandwidth": "100 GB/s"}},
      "training": {"optimizer": "none"}})");
  scenario["job"] = json(job);
  return scenario;
}

TimeToTrain estimated(const Json& written) {
  // The range goes from 0.9 to 1.2 times the step.
  const Scenario scenario = scenario_of(written);
  const Prediction prediction = predict(scenario);
  const StepRange range{.min = prediction.step_time.scaled(0.9), .max = prediction.step_time.scaled(1.2)};
  return estimate_time_to_train(scenario, prediction, range).value();
}

/// The share of the time that survives, when failures really are drawn.
double simulated_goodput(double mean, double interval, double checkpoint, double restart) {
  double elapsed = 0;
  double saved = 0;
  for (int failure = 0; failure < 100'000; ++failure) {
    const double life = -mean * std::log((real(static_cast<Count>(hash_of(failure) >> 11U)) + 1) / 0x1p53);
    elapsed += life;
    saved += interval * std::floor(std::max(0.0, life - restart) / (interval + checkpoint));
  }
  return saved / elapsed;
}

}  // namespace

TEST_CASE("Without failures a run is its steps, and costs its GPU-hours", "[planning]") {
  const TimeToTrain job =
      estimated(cluster_with(R"({"samples": 2880000, "price_per_gpu_hour": 2.5, "deadline": "59 min"})"));
  CHECK(job.steps == 3600);
  CHECK_THAT(job.seconds.value(), WithinRel(3600, 1e-6));
  CHECK_THAT(job.cost.value(), WithinRel(800 * 2.5, 1e-6));
  CHECK(job.meets_deadline() == false);
  CHECK_FALSE(job.max_useful_gpus);
}

TEST_CASE("Goodput is Young's and Daly's where failures are rare", "[planning]") {
  const double mean = 500 * 86400 / 100.0;
  const Goodput goodput =
      estimated(cluster_with(R"({"node_mtbf": "500 d", "checkpoint_time": "60 s", "restart_time": "10 min"})")).goodput;
  const double interval = std::sqrt(2 * 60 * mean);
  CHECK_THAT(goodput.checkpoint_interval.value(), WithinRel(interval - 60, 0.005));
  CHECK_THAT(1 - goodput.share, WithinRel(60 / interval + (interval / 2 + 600) / mean, 0.01));
}

TEST_CASE("Goodput is what random failures leave, however common they are", "[planning]") {
  const Goodput goodput =
      estimated(cluster_with(R"({"node_mtbf": "100 h", "checkpoint_time": "10 min", "restart_time": "20 min"})"))
          .goodput;
  const double best = goodput.checkpoint_interval.value();
  CHECK_THAT(goodput.share, WithinRel(simulated_goodput(3600, best, 600, 1200), 0.01));
  for (const double factor : {0.7, 1.4})
    CHECK(simulated_goodput(3600, best * factor, 600, 1200) < simulated_goodput(3600, best, 600, 1200));
}

TEST_CASE("At the critical batch a run needs twice the data, and more GPUs stop paying", "[planning]") {
  const TimeToTrain job = estimated(cluster_with(R"({"samples": 800000, "critical_batch": 800})"));
  CHECK(job.steps == 2000);
  CHECK(job.max_useful_gpus == 800);
}

TEST_CASE("An estimated critical batch is labelled, and does not lengthen a budget of tokens", "[planning]") {
  const Json scenario = json(
      R"({"model": "gpt2", "cluster": "dgx-h100", "training": {"sequence_length": 1024}, "job": {"tokens": 8192000000}})");
  const TimeToTrain job = estimated(scenario);
  CHECK(job.steps == 1e6);
  CHECK_THAT(job.critical_batch.value(), WithinRel(2 * 0.0471 * std::pow(8.192e9, 0.462), 1e-9));
  CHECK_THAT(command({"run", "-"}, scenario.dump()).output, contains("rough estimate"));
}

TEST_CASE("A job that fails faster than it restarts never ends, and one that is incomplete says so", "[planning]") {
  const Outcome hopeless =
      command({"run", "-"}, cluster_with(R"({"samples": 1000, "node_mtbf": "1 s", "restart_time": "1 h"})").dump());
  CHECK_THAT(hopeless.output, contains("over a century"));
  CHECK_THAT(command({"run", "-"}, cluster_with(R"({"deadline": "1 d"})").dump()).errors,
             contains("job.deadline: has no effect without tokens"));
  CHECK_THROWS_WITH(scenario_of(cluster_with(R"({"tokens": "1B"})")), contains("give samples"));
}

TEST_CASE("A deadline and a budget are met only if the whole range is", "[planning]") {
  // The run takes one hour on 800 GPUs, so it costs 2,000, and its range is 0.9 to 1.2 times that.
  const auto limited = [](double factor) {
    return estimated(cluster_with(
        fmt::format(R"({{"samples": 2880000, "price_per_gpu_hour": 2.5, "deadline": "{} h", "budget": {}}})", factor,
                    2000 * factor)));
  };
  CHECK_THAT(limited(1).gpu_hours.value(), WithinRel(800.0, 1e-3));
  for (const auto& [factor, outlook] : {std::pair(1.25, Outlook::met), std::pair(1.15, Outlook::may_miss),
                                        std::pair(0.95, Outlook::likely_missed), std::pair(0.85, Outlook::missed)}) {
    CHECK(limited(factor).deadline == outlook);
    CHECK(limited(factor).budget == outlook);
  }
}

TEST_CASE("Owning costs the same as renting at the break-even utilisation", "[planning]") {
  // A year has 8,766 hours, so the write-off is 1 per hour and the upkeep 0.2. Electricity adds 0.3 per working hour.
  const auto owned = [](const std::string& rent, double utilisation) {
    return estimated(
        cluster_with(fmt::format(R"({{"samples": 2880000, "price_per_gpu_hour": {}, "owned": {{"price_per_gpu": 35064,
        "life_years": 4, "upkeep_per_gpu_year": 1753.2, "power_per_gpu": "1.5 kW", "price_per_kwh": 0.2, "utilisation": {}}}}})",
                                 rent, utilisation)));
  };
  CHECK_THAT(owned("2.3", 0.5).owned_cost.value(), WithinRel(800 * (1.2 / 0.5 + 0.3), 1e-3));
  CHECK_THAT(owned("2.3", 0.5).break_even_utilisation.value(), WithinRel(0.6, 1e-9));
  CHECK_THAT(owned("2.3", 0.6).owned_cost.value(), WithinRel(owned("2.3", 0.6).cost.value(), 1e-9));
  CHECK(owned("null", 0.5).cost == owned("2.3", 0.5).owned_cost);
  CHECK(std::isinf(owned("0.25", 0.5).break_even_utilisation.value()));
  CHECK_THROWS_WITH(
      estimated(cluster_with(
          R"({"samples": 1, "owned": {"price_per_gpu": 1, "life_years": 1, "utilisation": 1, "price_per_kwh": 1}})")),
      contains("power_per_gpu"));
}

TEST_CASE("TFLOP/s follow Megatron's count and torchtitan's, on any layout", "[planning]") {
  // Llama 3 8B has 7,504,658,432 weights in matmuls. torchtitan adds 12 x layers x hidden x length for each token, and
  // Megatron half of that.
  const double matmuls = 6 * 7'504'658'432.0;
  const double attention = 12.0 * 32 * 4096 * 8192;
  for (const char* parallel : {"{}", R"({"framework": "megatron", "tensor": 2, "pipeline": 2, "context": 2})"}) {
    const Json result = json(
        command({"run", "-", "--json"}, fmt::format(R"({{"model": "llama-3-8b", "cluster": "dgx-h100", "parallel": {},
        "training": {{"sequence_length": 8192, "recompute": "full"}}}})",
                                                    parallel))
            .output);
    const double tokens = result["tokens_per_s"].get<double>() / 8 / 1e12;
    CHECK_THAT(result["tflops_per_gpu"].get<double>(), WithinRel(tokens * (matmuls + attention / 2), 1e-3));
    CHECK_THAT(result["tflops_per_gpu_unmasked"].get<double>(), WithinRel(tokens * (matmuls + attention), 1e-3));
  }
}

}  // namespace steptime::testing
