#include <cmath>

#include "sim/analysis/bottleneck.hpp"
#include "sim/compute/device_times.hpp"
#include "sim/engine/simulation.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// A kernel's time over that of its FLOPs at the peak rate.
double time_of(const Kernel& kernel, const KernelEfficiency& kernels, int ranks = 1) {
  const Gpu gpu{.memory_bandwidth = Bandwidth(1000), .bf16 = FlopRate(1'000'000), .kernels = kernels};
  return seconds(DeviceTimes(gpu, 1, ranks).time(kernel)) / (work_of(kernel).flops / 1e6);
}

Matmul matmul_of(const MatmulShape& shape) { return {shape, NumberFormat::bf16}; }
FlashAttention flash_of(Count head_size, Count keys) {
  return {.shape = {.head_size = head_size}, .sequence_length = keys};
}

/// Runs the tasks on two ranks, between which 1 GB takes 100 ms.
Duration run(std::vector<Task> tasks, double interference = 0) {
  Platform platform = platform_of(json(R"({"cluster": {"gpu": {"preset": "h100-sxm", "memory_bandwidth": "100 GB/s"},
      "nodes": 2, "network": {"transport": "ideal", "bandwidth": "10 GB/s"}}})"));
  platform.collectives.costs.interference = interference;
  const Job job{{{"both", 2}}, {{.tasks = TaskList(std::move(tasks))}}, {0, 0}, true};
  return simulate(job, platform.cluster, platform.collectives).timeline.end;
}

Task work(Count on_gpu, Count on_host) {
  return {.work = Compute{milliseconds(on_gpu)}, .host_time = milliseconds(on_host)};
}
Task all_reduce() { return {.work = Collective{0, Operation::all_reduce, Bytes(1'000'000'000)}}; }

Json one_gpu(const std::string& model, const std::string& training) {
  return {{"model", model}, {"cluster", {{"gpu", "h100-sxm"}}}, {"training", json(training)}};
}

}  // namespace

TEST_CASE("A product's shape costs whole tiles, their filling and its alignment", "[compute]") {
  CHECK_THAT(time_of(matmul_of({96, 64, 64}), {.tile = 64}), WithinRel(128.0 / 96, 1e-6));
  CHECK_THAT(time_of(matmul_of({64, 400, 64}), {.depth = 100}), WithinRel(1.25, 1e-6));
  CHECK_THAT(time_of(matmul_of({64, 64, 50257}), {.unaligned = 0.5}), WithinRel(2.0, 1e-6));
  CHECK_THAT(time_of(matmul_of({64, 64, 50304}), {.unaligned = 0.5}), WithinRel(1.0, 1e-6));
}

TEST_CASE("A matmul pays for part of its last wave, and the power limit follows the load", "[compute]") {
  Gpu gpu{
      .memory_bandwidth = Bandwidth(1000), .multiprocessors = 4, .bf16 = FlopRate(1'000'000), .kernels = {.wave = 0.5}};
  // Five blocks take two waves, in which three multiprocessors are idle.
  const Matmul five_blocks = matmul_of({128, 8, 640});
  CHECK_THAT(DeviceTimes(gpu).time(five_blocks) / DeviceTimes(gpu).time_at_peak(five_blocks),
             WithinRel(1 + 0.5 * 3 / 5, 1e-6));

  gpu.kernels = {.sustained = 0.5, .base_power = 0.5};
  const auto clock_at = [&](double load) { return DeviceTimes(gpu).clock_under({Seconds(1), Seconds(load)}); };
  CHECK_THAT(clock_at(1), WithinRel(0.5, 1e-9));
  CHECK_THAT(clock_at(0.5), WithinRel(1 / 1.5, 1e-9));
  CHECK(clock_at(0.1) == 1);
}

TEST_CASE("Flash attention is slower on few keys and narrow heads", "[compute]") {
  CHECK_THAT(time_of(flash_of(128, 1000), {.flash_keys = 500, .flash_width = 32}), WithinRel(1.5, 1e-6));
  CHECK_THAT(time_of(flash_of(64, 1000), {.flash_width = 32}), WithinRel(1.5 / 1.25, 1e-6));
}

TEST_CASE("GPUs in lockstep go at the pace of the slowest", "[compute]") {
  CHECK(time_of(matmul_of({100, 40, 1000}), {.spread = 0.1}, 1) == 1);
  CHECK_THAT(time_of(matmul_of({100, 40, 1000}), {.spread = 0.1}, 2981), WithinRel(1.4, 1e-6));  // 2,981 is e^8.
}

TEST_CASE("The host runs ahead of the GPU where it can", "[compute]") {
  CHECK(run({work(10, 30), work(10, 30)}) == milliseconds(60));
  CHECK(run({work(50, 10), work(10, 30)}) == milliseconds(60));
  CHECK(run({work(10, 30), work(50, 10)}) == milliseconds(80));
  CHECK(run({work(10, 30), all_reduce()}) == milliseconds(130));
  Task awaited = work(50, 10);
  awaited.holds_host = true;
  CHECK(run({awaited, work(10, 30)}) == milliseconds(80));
}

TEST_CASE("Compute loses a share of the time that it runs beside a collective", "[compute]") {
  // The bus carries a tenth of the memory's bandwidth.
  CHECK_THAT(seconds(run({all_reduce(), work(300, 0)}, 2)), WithinRel(0.32, 1e-5));
  Task afterwards = work(300, 0);
  afterwards.waits_back = {1};
  CHECK(run({all_reduce(), afterwards}, 2) == milliseconds(400));
}

TEST_CASE("A tiny batch is bound by the host, which compiling relieves", "[compute]") {
  const Scenario scenario = scenario_of(one_gpu("gpt2", R"({"sequence_length": 32})"));
  const Prediction prediction = predict(scenario);
  CHECK(find_bottleneck(scenario, prediction).limit == Limit::host);
  CHECK(prediction.breakdown.waiting_for_host == prediction.breakdown.idle);
  CHECK(predicted(one_gpu("gpt2", R"({"sequence_length": 32, "kernels": "compiled"})")).step_time <
        prediction.step_time / 2);
}

TEST_CASE("Each kind of loss holds its own share of the logits", "[compute]") {
  const auto bytes_of_logit = [](const std::string& loss) {
    Json scenario = one_gpu("llama-3.2-1b", R"({"sequence_length": 65536, "recompute": "full", "optimizer": "none"})");
    scenario["training"]["loss"] = loss;
    return real(predicted(scenario).memory.at_peak[Category::logits].count()) / 65536 / 128256;
  };
  CHECK(bytes_of_logit("unfused") == 12);
  CHECK(bytes_of_logit("fused") == 6);
  CHECK(bytes_of_logit("chunked") < 0.1);
}

TEST_CASE("A mixture of experts computes only its active experts", "[compute]") {
  const auto useful_seconds = [](const std::string& model) {
    const Prediction prediction = predicted(one_gpu(model, R"({"sequence_length": 1024})"));
    return prediction.mfu * seconds(prediction.step_time);
  };
  // Mixtral is Mistral with a router and a second active feed-forward network in each of its 32 layers.
  const double more_flops = 6.0 * 1024 * 32 * (3.0 * 4096 * 14336 + 4096 * 8);
  CHECK_THAT(useful_seconds("mixtral-8x7b") - useful_seconds("mistral-7b"), WithinRel(more_flops / 989e12, 1e-5));
}

TEST_CASE("ViT-B/16 has the 17.56 billion multiply-adds that torchvision documents", "[compute]") {
  const Prediction prediction = predicted(one_gpu("vit-base", "{}"));
  // Backward is twice forward, less the gradient of the pixels.
  CHECK_THAT(prediction.mfu * seconds(prediction.step_time) * 989e12, WithinRel(6 * 17.56e9, 0.003));
  CHECK(prediction.tokens_per_second == 0);
}

}  // namespace steptime::testing
