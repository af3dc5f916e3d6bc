#include <cmath>

#include "sim/analysis/bottleneck.hpp"
#include "sim/analysis/stragglers.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// One second of compute, and then an all-reduce that takes next to no time.
Json one_second(int ranks, const std::string& faults) {
  Json scenario = json(R"({"model": {"layers": [{"parameters": 1, "forward": "1 s", "backward": "0 s"}]},
      "cluster": {"gpu": "h100-sxm", "network": {"transport": "ideal", "bandwidth": "10 GB/s"}}, "training": {"optimizer": "none"}})");
  scenario["cluster"]["nodes"] = ranks;
  scenario["faults"] = json(faults);
  return scenario;
}

std::optional<Stragglers> stragglers_of(const Json& written) {
  const Scenario scenario = scenario_of(written);
  return find_stragglers(scenario, predict(scenario));
}

}  // namespace

TEST_CASE("One rank at half speed among 1,024 halves the throughput, and is named", "[stragglers]") {
  const Json healthy = json(R"({"model": "llama-3-8b", "cluster": {"preset": "dgx-h100", "nodes": 128},
      "parallel": {"strategy": "fsdp"}, "training": {"sequence_length": 8192}})");
  const Json slowed = with(healthy, R"({"faults": [{"kind": "slow_rank", "rank": 777, "slowdown": 2}]})");
  CHECK_THAT(predicted(slowed).samples_per_second / predicted(healthy).samples_per_second, WithinAbs(0.5, 0.03));
  const Stragglers found = stragglers_of(slowed).value();
  CHECK(found.ranks == std::vector{777});
  CHECK(found.repaired_step == predicted(healthy).step_time);
  CHECK_FALSE(stragglers_of(healthy));
  CHECK_THAT(command({"run", "-"}, slowed.dump()).output, contains("The work of rank 777"));
}

TEST_CASE("A slow link's node is named", "[stragglers]") {
  Json scenario = one_second(8, R"([{"kind": "slow_link", "node": 3, "slowdown": 4}])");
  scenario["model"]["layers"][0]["parameters"] = 1'000'000'000;
  const Stragglers found = stragglers_of(scenario).value();
  CHECK(found.node == 3);
  CHECK(found.ranks.empty());
  CHECK_THAT(seconds(found.repaired_step.value()), WithinRel(1 + 2 * 7 / 8.0 * 0.4, 1e-4));
}

TEST_CASE("Under noise, a step takes as long as the slowest of its ranks", "[stragglers]") {
  const std::string kind = GENERATE("jitter", "uneven_sequences");
  const Json scenario = one_second(64, R"([{"sigma": 0.1, "kind": ")" + kind + "\"}]");
  // The median of the largest of 64 standard normal values is the quantile 0.5^(1/64), which is 2.298.
  CHECK_THAT(seconds(predicted(scenario).step_time), WithinRel(std::exp(0.1 * 2.298 - 0.005), 0.02));
  CHECK_FALSE(stragglers_of(scenario));
}

TEST_CASE("Rare pauses show in the mean and the tail, and not in the median", "[stragglers]") {
  const Json scenario =
      one_second(16, R"([{"kind": "pause", "duration": "1 s", "probability": 0.02, "when": "start"}])");
  const Prediction prediction = predicted(scenario);
  CHECK_THAT(seconds(prediction.step_time), WithinRel(1, 1e-6));
  CHECK_THAT(seconds(prediction.simulation.steps.time_at(0.9)), WithinRel(2, 1e-6));
  CHECK_THAT(seconds(prediction.mean_step_time()), WithinAbs(2 - std::pow(0.98, 16), 0.045));
  CHECK_FALSE(stragglers_of(scenario));
}

TEST_CASE("A rank that keeps pausing stands out from the jitter of all", "[stragglers]") {
  const Json scenario = one_second(
      16,
      R"([{"kind": "jitter", "sigma": 0.05}, {"kind": "pause", "rank": 9, "duration": "500 ms", "probability": 0.5}])");
  CHECK(stragglers_of(scenario).value().ranks == std::vector{9});
}

TEST_CASE("Folding changes nothing under noise", "[stragglers]") {
  const int seed = GENERATE(range(7000, 7030));
  Dice dice(seed);
  Json scenario = random_scenario(dice);
  Json fault =
      dice.pick({json(R"({"kind": "jitter", "sigma": 0.02})"), json(R"({"kind": "uneven_sequences", "sigma": 0.02})"),
                 json(R"({"kind": "pause", "duration": "100 us", "probability": 0.5})")});
  if (!dice.one_in(4)) fault["rank"] = dice.between(0, 1);
  scenario["faults"].push_back(fault);
  scenario["steps"] = 3;
  CAPTURE(seed, scenario.dump());
  const Simulation folded = predicted(scenario).simulation;
  const Simulation whole = predicted(with(scenario, R"({"collectives": {"folding": false}})")).simulation;
  CHECK(folded.steps.times == whole.steps.times);
  for (Rank rank = 0; rank < whole.timeline.ranks.count(); ++rank)
    REQUIRE(folded.timeline.of_rank(rank) == whole.timeline.of_rank(rank));
}

TEST_CASE("A pause is not blamed on kernel launches, nor on the network", "[stragglers]") {
  const auto verdict = [](const std::string& faults) {
    const Json scenario = with(json(R"({"model": "gpt2", "cluster": "dgx-h100", "steps": 1,
        "training": {"sequence_length": 1024, "micro_batch": 16}})"),
                               R"({"faults": [)" + faults + "]}");
    return json(command({"run", "-", "--json"}, scenario.dump()).output)["bottleneck"];
  };
  CHECK_THAT(verdict(R"({"kind": "pause", "duration": "1 s", "when": "start"})")["explanation"],
             contains("data loading"));
  CHECK(verdict(R"({"kind": "pause", "duration": "1 s", "rank": 3})")["limit"] == "slow_ranks");
}

TEST_CASE("Two faults that are alike strike apart", "[stragglers]") {
  const NoiseSource pause{.kind = NoiseSource::Kind::pause_at_start, .probability = 0.5, .duration = milliseconds(100)};
  int just_one = 0;
  for (int step = 0; step < 1000; ++step)
    just_one += RankNoise({{pause, pause}}, step, 0, 1).late_start() == milliseconds(100) ? 1 : 0;
  // The count is binomial, with a mean of 500 and a standard deviation of 16.
  CHECK_THAT(just_one, WithinAbs(500, 64));
}

}  // namespace steptime::testing
