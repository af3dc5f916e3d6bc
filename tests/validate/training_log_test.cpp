// The logs here are made up, in the forms that the tools print.
#include "frameworks/training_log.hpp"

#include "tests/support.hpp"

namespace steptime::testing {
namespace {

TrainingLog log_of(const std::string& text) { return read_training_log({"train.log", text}).value(); }

/// Makes a line for each of ten steps, whose times are 100 s for the first and 60 s for the rest.
std::string ten_steps(const std::function<std::string(int step, int took, const std::string& clock)>& line) {
  std::string text;
  for (int step = 1; step <= 10; ++step) {
    const std::string own = line(step, step == 1 ? 100 : 60, fmt::format("{:02}:40", step));
    text += fmt::format("0: \x1b[32m{0}\x1b[0m\r\n1: {0}\n", own);
  }
  return text;
}

}  // namespace

TEST_CASE("Each tool's log gives its steady step, through prefixes, colours and repeats", "[logs]") {
  const std::string mesh = "Building device mesh with parallelism: pp=1, dp_replicate=2, dp_shard=2, cp=1, tp=2\n";
  for (const auto& [heading, form] : std::vector<std::pair<std::string, std::string>>{
           {"", " iteration {0}/ 99 | elapsed time per iteration (ms): {1}000.0/1.0 | global batch size: 8 |"},
           {"", "global_step: {0} | train_step_timing in s: {1}"},
           {"", "2026-01-31 23:{2},500 - INFO - step: {0} loss: 1 tps: 7"},
           {mesh + "with local batch size 1, global batch size 480, gradient accumulation steps 1, sequence length "
                   "1000, total\n",
            "step: {0} loss: 1 tps: 1,000"},
           {"", "[2026-01-31 23:{2},000] epoch=0/micro_step=9/global_step={0}, CurrSamplesPerSec=1"},
           {"Loading shards:  50%|#| 1/2 [50:00<50:00, 3000s/it]\n", " {0}0%|##| {0}/10 [{2}<01:00, 1.0s/it]"},
           {"", R"({{"current_steps": {0}, "elapsed_time": "2 days, 3:{2}"}})"},
           {"", "{{'loss': 1, 'step': {0}, 'step_time_sec': {1}, 'avg_step_time_sec': 5}}"},
           {"Num Epochs = 1,000\nTotal optimization steps = 1,000\n",
            "[INFO|2026-01-31 23:{2}] {{'loss': 1, 'epoch': {0}}}"}}) {
    const std::string pattern = form;
    const std::string text = heading + ten_steps([&](int step, int took, const std::string& clock) {
                               return fmt::format(fmt::runtime(pattern), step, took, clock);
                             });
    CAPTURE(text);
    CHECK_THAT(seconds(log_of(text).step_time.value()), WithinRel(60, 1e-6));
  }
}

TEST_CASE("A log gives the largest peak in its tool's unit, or says what it lacks", "[logs]") {
  const std::string first = " iteration 1/9 | elapsed time per iteration (ms): 9.0 |\n";
  const std::string report = "[Rank 0] (after 1 iterations) memory (MB) | allocated: 7.0 | max allocated: 7.0";
  CHECK(log_of(first + report + "[Rank 1] (after 2 iterations) memory (MB) | max allocated: 9.0\n").peak ==
        mebibytes(9));
  CHECK_FALSE(log_of(first + report).peak);
  CHECK_THAT(log_of(first).summary(), contains("warm-up") && contains("no peak"));
  CHECK(log_of(first + "mem-max-allocated-gigabytes: 2.5").peak == Bytes(2'500'000'000));
  CHECK(log_of("CurrSamplesPerSec=1, MemAllocated=1GB, MaxMemAllocated=3.0GB").peak == gibibytes(3));
  CHECK(log_of("step: 1 memory: 2.00GiB(3%) tps: 5").results() ==
        json(R"({"peak_memory_bytes": 2147483648, "memory_kind": "reserved"})"));
  CHECK(log_of(first + "torch.OutOfMemoryError: CUDA out of memory. Tried").results() ==
        json(R"({"out_of_memory": true})"));
  CHECK_THAT(log_of(R"({"train_runtime": 9000, "train_steps_per_second": 0.003})").summary(), contains("rounded"));
  CHECK(log_of(R"({"global_step": 30, "log_history": [{"train_runtime": 90}]})").step_time == from_seconds(3));

  const auto run = [](int first_step, int took) {
    std::string text = "***** Running training *****\n";
    for (int step = 0; step < 9; ++step)
      text += fmt::format("{{'loss': 1, 'step': {}, 'step_time_sec': {}}}\n", first_step + step, took);
    return text;
  };
  CHECK(log_of(run(1, 8) + run(5, 4)).step_time == from_seconds(4));
  CHECK_THAT(log_of(run(1, 8) + "CUDA out of memory.").notes.at(0), contains("ran out of memory later"));

  std::string ramp;
  for (int step = 1; step < 10; ++step)
    ramp += fmt::format("iteration {}/9 | elapsed time per iteration (ms): {} | global batch size: {} |\n", step,
                        step < 7 ? 1000 : 2000, step < 7 ? 8 : 16);
  CHECK(log_of(ramp).step_time == from_seconds(2));
}

TEST_CASE("Megatron's dump is a whole measurement, and other logs take a scenario", "[logs]") {
  const ScratchFolder folder;
  const std::string log = "docs/examples/megatron.log";
  const std::string own = folder.write("own.json", command({"import", log}).output);
  const Outcome alone = command({"check", log});
  CHECK(alone.status == 0);
  // The median of the four reports after the first is 16.475 s.
  CHECK_THAT(alone.errors, contains("a step takes 16.5 s"));
  // A scenario beside a dump lends only its cluster.
  const std::string other =
      folder.write("other.json", R"({"model": "gpt2", "cluster": {"gpu": "h100-sxm", "gpus_per_node": 8},
      "training": {"sequence_length": 64, "recompute": "full"}})");
  CHECK(command({"check", log, "--scenario", other}).output == alone.output);
  std::string larger = read_text_file(log);
  larger.replace(larger.rfind(". 8\n"), 4, ". 16\n");
  CHECK_THAT(command({"check", "-", "--set", "cluster=dgx-h100"}, larger).output, contains("2 x 8"));
  CHECK(command({"calibrate", log, "-o", folder.path("fit.json")}).status == 0);
  const double calibrated =
      json(command({"run", own, "--calibration", folder.path("fit.json"), "--json"}).output).at("step_time_s");
  const double plain = json(command({"run", own, "--json"}).output).at("step_time_s");
  CHECK(std::abs(calibrated - 16.475) < std::abs(plain - 16.475));

  const std::string bare = folder.write(
      "bare.log", ten_steps([](int step, int took, const std::string& /*clock*/) {
        return fmt::format("iteration {}/9 | elapsed time per iteration (ms): {} | global batch size: 3 |", step, took);
      }));
  CHECK_THAT(command({"check", bare}).errors, contains("a step takes 60") && contains("--scenario"));
  CHECK_THAT(command({"check", bare, "--scenario", other}).errors,
             contains("global batch is 3 and the scenario's is 8"));
}

TEST_CASE("NeMo's printed config is read as Megatron's arguments", "[logs]") {
  const std::string log =
      "*** Experiment configuration ***\n[NeMo I]\n    trainer:\n      {devices: 8, num_nodes: 2, precision: bf16}\n"
      "    model: {num_layers: 2, hidden_size: 64, num_attention_heads: 2, override_vocab_size: 96, "
      "encoder_seq_length: 8,\n"
      "      activation: fast-swiglu, optim: {name: distributed_fused_adam, grad_sync_dtype: bf16}}\n[NeMo I] done\n";
  const Scenario scenario = scenario_of(json(command({"import", "-", "--set", "cluster.preset=dgx-h100"}, log).output));
  CHECK(scenario.platform.cluster.ranks() == 16);
  CHECK(scenario.model.transformer()->vocabulary == 96);
  CHECK(scenario.model.transformer()->has("gate"));
  CHECK(scenario.parallel.strategy == Strategy::zero1);
  CHECK(scenario.training.reduce == NumberFormat::bf16);
}

}  // namespace steptime::testing
