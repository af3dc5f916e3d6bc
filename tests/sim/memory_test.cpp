#include <fmt/format.h>

#include "core/statistics.hpp"
#include "core/text_file.hpp"
#include "sim/memory/replay.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// The loss's blocks of several GiB, which smaller tensors later split, make this job's cache much larger than its
/// peak.
Json fragmenting_job() {
  return json(R"({"model": "qwen3-0.6b", "cluster": {"gpu": "h100-sxm"},
      "training": {"micro_batch": 16, "sequence_length": 512, "recompute": "full"}})");
}

Json with_room(Json scenario, Bytes room) {
  const Bytes outside = draft_job(scenario_of(scenario)).memory.outside_allocator();
  scenario["cluster"]["gpu"] = {{"preset", "h100-sxm"}, {"memory", fmt::format("{} B", (room + outside).count())}};
  return scenario;
}

MemoryReport memory_of(const Json& scenario) { return build_job(scenario_of(scenario)).memory; }

Json megatron_layer(const std::string& patch) {
  return with(json(R"({"model": {"preset": "llama-3-8b", "num_hidden_layers": 1}, "parallel": {"framework": "megatron"},
      "cluster": {"gpu": "h100-sxm"}, "training": {"sequence_length": 4096}})"),
              patch);
}

}  // namespace

TEST_CASE("Allocated peaks are those of Trainer, PEFT, FSDP, DeepSpeed and pipelines on a CPU", "[memory]") {
  const Json file = data("framework_peaks.json");
  std::vector<double> misses;
  for (const Json& real_run : file["cases"]) {
    Json scenario = real_run["scenario"];
    scenario["model"] = file["models"][scenario["model"].get<std::string>()];
    Bytes peak;
    // The oracle cannot see the workspaces of CUDA's libraries.
    for (const MemoryReport& stage : draft_job(scenario_of(scenario)).program_memory)
      peak = std::max(peak, stage.peak_allocated() - stage.at_peak[Category::workspaces]);
    misses.push_back(std::abs(real(peak.count()) / real_run["peak_bytes"].get<double>() - 1));
    CAPTURE(real_run["name"].get<std::string>());
    CHECK(misses.back() < 0.04);
  }
  CHECK(std::ranges::count_if(misses, [](double miss) { return miss < 0.01; }) >= 45);
  CHECK(mean(misses) < 0.006);
}

TEST_CASE("The verdict follows the room, with a margin on either side of the replay", "[memory]") {
  const MemoryReport roomy = memory_of(fragmenting_job());
  const Bytes allocated = roomy.peak_allocated();
  REQUIRE(roomy.peak_reserved > allocated.scaled(1.1));

  const MemoryReport ample = memory_of(with_room(fragmenting_job(), roomy.peak_reserved.scaled(1.001 + memory_margin)));
  CHECK((ample.on_gpu == Verdict::fits && !ample.is_squeezed() && !ample.if_expandable));
  const MemoryReport exact = memory_of(with_room(fragmenting_job(), roomy.peak_reserved));
  CHECK((exact.is_tight() && exact.is_viable() && exact.peak_device() == exact.capacity));

  const Json short_of_blocks = with_room(fragmenting_job(), allocated.scaled(1.04));
  const MemoryReport fragmented = memory_of(short_of_blocks);
  CHECK((!fragmented.is_viable() && fragmented.if_expandable));
  CHECK(fragmented.peak_reserved == roomy.peak_reserved);
  CHECK(memory_of(with(short_of_blocks, R"({"training": {"allocator": "expandable"}})")).is_viable());
  const Outcome told = command({"run", "-"}, short_of_blocks.dump());
  CHECK_THAT(told.output + told.errors, contains("expandable segments"));

  const MemoryReport over = memory_of(with_room(fragmenting_job(), allocated - Bytes(1)));
  CHECK((!over.fits() && over.headroom() == Bytes(-1) && !over.if_expandable));
}

TEST_CASE("Retries in every step add their time to it", "[memory]") {
  // The gathers' and the gradients' pools are full at other times than the activations' pool.
  const Json job = json(R"({"model": "llama-3.2-1b", "cluster": {"gpu": "h100-sxm", "gpus_per_node": 2},
      "parallel": {"strategy": "fsdp"}, "training": {"sequence_length": 4096, "allocator": "expandable"}})");
  const Prediction roomy = predicted(job);
  const Prediction squeezed = predicted(with_room(job, roomy.memory.peak_allocated().scaled(1.05)));
  CHECK(roomy.memory.retries == 0);
  REQUIRE(squeezed.memory.retries > 0);
  CHECK(squeezed.memory.retry_time > Duration());
  CHECK(squeezed.step_time == roomy.step_time + squeezed.memory.retry_time);
}

TEST_CASE("Reserved memory covers the peak, and depends little on the micro-batches that the replay leaves out",
          "[memory]") {
  const int seed = GENERATE(range(1300, 1330));
  Dice dice(seed);
  Json scenario = random_scenario(dice);
  scenario["training"]["accumulation"] = 3 * scenario["training"].value("accumulation", 1);
  CAPTURE(seed, scenario.dump());
  const Scenario read = scenario_of(scenario);
  const BuiltJob built = build_job(read);
  const Program& program = built.job.programs[built.job.program_of_rank[built.fullest_rank]];
  const Bytes whole =
      AllocatorReplay(program, AllocationLog::Repeats::included).run(read.training.allocator).peak_reserved;
  CHECK(built.memory.reserved_with_room >= built.memory.peak_allocated());
  CHECK(built.memory.reserved_with_room <= whole + mebibytes(20));
  CHECK(whole <= built.memory.reserved_with_room.scaled(1 + memory_margin / 2) + mebibytes(20));
}

TEST_CASE("NCCL's buffers grow with communicators and with an all-to-all's peers", "[memory]") {
  const auto buffers = [](const std::string& patch) {
    return draft_job(
               scenario_of(with(json(R"({"model": "small-llama", "cluster": {"gpu": "h100-sxm", "gpus_per_node": 8},
        "training": {"sequence_length": 64}})"),
                                patch)))
        .memory.communication;
  };
  // These are the figures of github.com/NVIDIA/nccl, issue 964.
  CHECK(buffers(R"({"cluster": {"gpus_per_node": 1}})") == Bytes());
  CHECK(buffers(R"({"cluster": {"gpus_per_node": 2}})") == Bytes(544'000'000));
  CHECK(buffers(R"({"parallel": {"tensor": 2}})") == Bytes(544'000'000 + 688'000'000));
  CHECK(buffers(R"({"cluster": {"gpu": "rtx-4090"}})") < buffers("{}") / 4);
  // In issue 1685, the first all-to-all of 8 H100s took 4.34 - 1.06 GB.
  const Bytes exchanging = buffers(
      R"({"model": {"preset": "llama-3-8b", "num_hidden_layers": 1}, "parallel": {"context": 8, "context_exchange": "all-to-all"}})");
  CHECK_THAT(real((exchanging - buffers("{}")).count()), WithinRel(3.28e9, 0.08));
}

TEST_CASE("Transformer Engine keeps a placeholder for each shape of weight, and copies in fp8", "[memory]") {
  const auto resident = [](const std::string& patch) {
    return draft_job(scenario_of(megatron_layer(patch))).job.programs.front().resident;
  };
  const Count layer = Count{4096} * (6144 + 4096 + 3 * 14336);
  CHECK(resident("{}")[Category::workspaces] == Bytes(2 * (layer + Count{4096} * 128256)) + mebibytes(32) * 3);

  const auto copies = [&](const std::string& patch) {
    return resident(patch)[Category::parameters] - resident("{}")[Category::parameters];
  };
  CHECK(copies(R"({"training": {"precision": "fp8"}})") == Bytes(2 * layer));
  CHECK(copies(R"({"training": {"precision": "fp8"}, "cluster": {"gpu": "b200"}})") == Bytes(layer));
  CHECK(copies(R"({"training": {"precision": "fp8"}, "parallel": {"strategy": "zero1"}})") == Bytes());
}

TEST_CASE("Each kind of loss holds its own bytes per logit", "[memory]") {
  const auto [patch, bytes] = GENERATE(
      table<std::string, int>({{"{}", 2},
                               {R"({"training": {"loss": "unfused"}})", 6},
                               {R"({"parallel": {"framework": "pytorch"}})", 12},
                               {R"({"parallel": {"framework": "pytorch"}, "training": {"keeps_outputs": true}})", 14},
                               {R"({"parallel": {"framework": "pytorch"}, "training": {"loss": "fused"}})", 6},
                               {R"({"parallel": {"framework": "pytorch"}, "training": {"kernels": "compiled"}})", 4}}));
  CAPTURE(patch);
  const Json scenario =
      with(megatron_layer(patch), R"({"model": {"intermediate_size": 64}, "training": {"micro_batch": 64}})");
  CHECK(draft_job(scenario_of(scenario)).memory.at_peak[Category::logits] == Bytes(bytes) * 64 * 4096 * 128256);
}

TEST_CASE("A snapshot replaces only an earlier one of steptime's", "[memory]") {
  const ScratchFolder folder;
  const std::string job = R"({"model": "small-llama", "cluster": {"gpu": "t4"}, "training": {"sequence_length": 64}})";
  for (int turn = 0; turn < 2; ++turn)
    CHECK(command({"run", "-", "--snapshot", folder.path("own.pickle")}, job).status == 0);
  const std::string real_gpu = folder.write("real.pickle", "\x80\x04}\x94.");
  CHECK_THAT(command({"run", "-", "--snapshot", real_gpu}, job).errors,
             contains("is not a memory snapshot from steptime"));
  CHECK(read_text_file(real_gpu) == "\x80\x04}\x94.");
}

}  // namespace steptime::testing
