#include "sim/analysis/bottleneck.hpp"
#include "sim/compute/device_times.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

Json llama() {
  return json(R"({"model": "llama-3-8b", "cluster": {"preset": "dgx-h100", "nodes": 4},
      "parallel": {"strategy": "fsdp"}, "training": {"sequence_length": 4096}})");
}

Limit limit_of(const std::string& patch) {
  const Scenario scenario = scenario_of(with(llama(), patch));
  return find_bottleneck(scenario, predict(scenario)).limit;
}

}  // namespace

TEST_CASE("A kernel takes the hypotenuse of its arithmetic and its traffic", "[analysis]") {
  Gpu gpu{.memory_bandwidth = Bandwidth(1000), .bf16 = FlopRate(1024), .kernels = {.best_matrix = 0.5, .memory = 0.8}};
  const auto time = [&](Count flops, Count bytes) {
    const Matmul kernel{{flops / 16 / 8, 8, 8}, NumberFormat::bf16, Bytes(bytes)};
    return seconds(DeviceTimes(gpu).time(kernel));
  };
  CHECK(time(1024, 0) == 2);
  CHECK(time(1024, 1200) == 2.5);
  gpu.power_share = 0.25;
  CHECK(time(1024, 0) == 4);
}

TEST_CASE("A flat efficiency is the MFU of a step that only computes", "[analysis]") {
  const Prediction prediction = predicted(json(R"({"model": "llama-3-8b",
      "cluster": {"gpu": {"preset": "h100-sxm", "efficiency": 0.4}}, "training": {"sequence_length": 4096, "optimizer": "none"}})"));
  // Six FLOPs a token for each weight of a product, and 12 L h s for attention, of which a causal mask hides half.
  const double weights = 8'030'261'248.0 - 128'256.0 * 4096 - 65 * 4096;
  const double flops = 4096 * (6 * weights + 6.0 * 32 * 4096 * 4096);
  CHECK_THAT(seconds(prediction.step_time), WithinRel(flops / (0.4 * 989e12), 1e-6));
  CHECK_THAT(prediction.mfu, WithinRel(0.4, 1e-6));
  CHECK_THAT(prediction.tokens_per_second, WithinRel(4096 / seconds(prediction.step_time), 1e-9));
}

TEST_CASE("Ranks that wait for a slow one are idle, not communicating", "[analysis]") {
  // Rank 1 computes for 300 ms and rank 0 for 100. Then 1 GB crosses at 10 GB/s.
  const Prediction prediction = predicted(json(R"({
      "model": {"layers": [{"parameters": 500000000, "forward": "40 ms", "backward": "60 ms"}]},
      "cluster": {"gpu": "h100-sxm", "nodes": 2, "network": {"transport": "ideal", "bandwidth": "10 GB/s"}},
      "parallel": {"framework": "ideal"}, "training": {"optimizer": "none"},
      "faults": [{"kind": "slow_rank", "rank": 1, "slowdown": 3}]})"));
  CHECK(prediction.breakdown.compute == milliseconds(200));
  CHECK(prediction.breakdown.exposed_communication == milliseconds(100));
  CHECK(prediction.breakdown.idle == milliseconds(100));
}

TEST_CASE("Advice on memory is for what the scenario does not do already", "[analysis]") {
  const auto advice = [](const std::string& patch) {
    const Scenario scenario = scenario_of(with(llama(), patch));
    const std::string explanation = explanation_of(scenario, predict(scenario));
    return explanation.substr(explanation.find("try "));
  };
  CHECK(advice(R"({"parallel": {"strategy": "ddp"}, "training": {"sequence_length": 128}})") ==
        "try the strategy fsdp.");
  CHECK(advice(R"({"training": {"micro_batch": 8}})") == "try a smaller micro_batch, or full recompute.");
  CHECK(advice(R"({"training": {"sequence_length": 524288, "recompute": "full", "loss": "chunked"}})") ==
        "try a shorter sequence, or more context parallelism.");
  CHECK(advice(R"({"parallel": {"strategy": "ddp", "framework": "megatron"}, "training": {"sequence_length": 128}})") ==
        "try the strategy zero1, or more tensor or pipeline parallelism.");
  // Eight experts in one tensor, split by rows over 32 ranks, are padded to four times their size.
  CHECK(advice(R"({"model": "mixtral-8x7b", "training": {"recompute": "full"}})") ==
        "try a smaller shard_group, or flat padding.");
}

TEST_CASE("The bottleneck is the thing that was made scarce", "[analysis]") {
  CHECK(limit_of("{}") == Limit::compute);
  CHECK(limit_of(R"({"training": {"micro_batch": 8}})") == Limit::memory);
  CHECK(limit_of(R"({"cluster": {"network": {"bandwidth": "10 Gbit/s"}}})") == Limit::bandwidth);
  CHECK(
      limit_of(
          R"({"parallel": {"shard_group": 8}, "faults": [{"kind": "slow_link", "node": 1, "nic": 2, "slowdown": 100}]})") ==
      Limit::bandwidth);
  CHECK(limit_of(R"({"cluster": {"network": {"latency": "5 ms"}}})") == Limit::latency);
  CHECK(limit_of(R"({"parallel": {"strategy": "zero1", "framework": "megatron", "tensor": 2, "sequence_parallel": true},
                     "training": {"kernels": "fused", "accumulation": 4}})") == Limit::bandwidth);
  CHECK(
      limit_of(R"({"parallel": {"strategy": "zero1", "framework": "megatron", "pipeline": 4, "virtual_stages": 8}})") ==
      Limit::pipeline);
  CHECK(limit_of(R"({"faults": [{"kind": "slow_rank", "rank": 5, "slowdown": 2}]})") == Limit::slow_ranks);
}

}  // namespace steptime::testing
