#include "planning/time_to_train.hpp"

#include <cmath>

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
  const Scenario scenario = scenario_of(written);
  return estimate_time_to_train(scenario, predict(scenario)).value();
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
  CHECK(job.meets_deadline == false);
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

}  // namespace steptime::testing
