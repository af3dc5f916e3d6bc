#include "sim/analysis/range.hpp"

#include "tests/support.hpp"

namespace steptime::testing {
namespace {

Json sharded_llama(const std::string& patch = "{}") {
  return with(json(R"({"model": "llama-3-8b", "cluster": {"preset": "dgx-h100", "nodes": 2},
      "parallel": {"strategy": "fsdp"}, "training": {"sequence_length": 4096}})"),
              patch);
}

StepRange range_of(const Json& document) {
  const Scenario scenario = scenario_of(document);
  return estimate_range(scenario, predict(scenario));
}

double width_of(const Json& scenario) {
  const StepRange range = range_of(scenario);
  return range.max / range.min - 1;
}

}  // namespace

TEST_CASE("A step's exposures are near its slopes", "[range]") {
  const std::string patch =
      GENERATE("{}", R"({"training": {"sequence_length": 65536, "recompute": "full"}})",
               R"({"model": "qwen3-0.6b", "parallel": {"strategy": "zero3"}, "training": {"sequence_length": 128}})",
               R"({"cluster": {"network": {"transport": "tcp", "nics_per_node": 1, "bandwidth": "25 Gbit/s"}}})",
               R"({"cluster": {"nodes": 1}, "parallel": {"strategy": "zero2", "offload": "optimizer"}})");
  CAPTURE(patch);
  Exposures exposures = range_of(sharded_llama(patch)).exposures;
  for (const auto& [cause, key] : {std::pair{Cause::matmuls, "matmul_factor"},
                                   {Cause::attention, "attention_factor"},
                                   {Cause::memory, "memory_factor"},
                                   {Cause::host, "host_factor"},
                                   {Cause::offload, "offload_factor"}}) {
    Json slower = sharded_llama(patch);
    slower["cluster"]["gpu"]["kernels"][key] = 1.1;
    CAPTURE(key);
    CHECK_THAT(exposures[cause],
               WithinAbs((predicted(slower).step_time / predicted(sharded_llama(patch)).step_time - 1) / 0.1, 0.12));
  }
  if (patch.find("tcp") != std::string::npos) CHECK(exposures[Cause::network] > 0.8);
}

TEST_CASE("The range is wider where a step rests on less certain constants", "[range]") {
  const double usual = width_of(sharded_llama());
  CHECK(width_of(sharded_llama(R"({"parallel": {"strategy": "zero3"}, "training": {"sequence_length": 128}})")) >
        1.5 * usual);
  CHECK(width_of(sharded_llama(R"({"cluster": {"gpu": "h100-nvl", "fabric": "pcie"}})")) > usual);
  CHECK(range_of(sharded_llama()).widened_by.empty());
  CHECK_THAT(
      command({"run", "-"}, sharded_llama(R"({"cluster": {"preset": null, "nodes": 1, "gpu": "rtx-5090"}})").dump())
          .output,
      contains("borrowed from rtx-4090"));

  const StepRange untried = range_of(sharded_llama(R"({"parallel": {"pipeline": 2, "schedule": "gpipe"}})"));
  CHECK(untried.is_validated());
  CHECK(untried.widened_by == std::vector<std::string>{"no measured run has the gpipe schedule"});
  CHECK_FALSE(range_of(sharded_llama(R"({"cluster": {"gpu": {"efficiency": 0.4}}})")).is_validated());
}

TEST_CASE("Errors that two jobs share cancel in their ratio", "[range]") {
  const Json recomputed = sharded_llama(R"({"training": {"recompute": "full"}})");
  const double alike = doubt_of_ratio(range_of(sharded_llama()), range_of(recomputed));
  CHECK(alike < predicted(recomputed).step_time / predicted(sharded_llama()).step_time);
  CHECK(alike == doubt_of_ratio(range_of(recomputed), range_of(sharded_llama())));
  CHECK(doubt_of_ratio(range_of(sharded_llama()), range_of(sharded_llama())) < alike);
  CHECK(doubt_of_ratio(range_of(sharded_llama()), range_of(sharded_llama(R"({"cluster": {"preset": "dgx-b200"}})"))) >
        alike);
}

TEST_CASE("A calibration narrows the range of jobs like the one measured, and not on other GPUs", "[range]") {
  const ScratchFolder folder;
  const Json line{{"scenario", sharded_llama()}, {"step_time_s", seconds(predicted(sharded_llama()).step_time)}};
  REQUIRE(command({"calibrate", "-", "-o", folder.path("fit.json")}, line.dump()).status == 0);
  const auto narrowing = [&](const std::string& patch) {
    Json scenario = sharded_llama(patch);
    scenario["calibration"] = folder.path("fit.json");
    return width_of(scenario) / width_of(sharded_llama(patch));
  };
  CHECK(narrowing(R"({"cluster": {"nodes": 4}})") < 0.5);
  CHECK(narrowing(R"({"model": "mistral-7b"})") < 0.98);
  CHECK(narrowing(R"({"model": "mistral-7b"})") > narrowing(R"({"cluster": {"nodes": 4}})"));
  CHECK(narrowing(R"({"cluster": {"preset": "dgx-a100"}})") > 0.98);
}

}  // namespace steptime::testing
