#include "frameworks/launch_settings.hpp"

#include "planning/result.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

LaunchSettings launch_of(const Result& job) { return launch_settings(job.settings, job.scenario, job.reading); }

Result result_on_16_gpus(const std::string& patch) {
  const Json job = json(R"({"model": "llama-3.2-1b", "cluster": {"preset": "dgx-h100", "nodes": 2},
      "training": {"sequence_length": 512, "micro_batch": 2, "accumulation": 4}})");
  return brief_result(scenario_settings(Value(with(job, patch), {"test"})));
}

}  // namespace

TEST_CASE("Printed settings, imported with what they leave out, are the job that was timed", "[settings]") {
  const std::string patch = GENERATE(
      R"({"parallel": {"strategy": "zero2", "offload": "optimizer", "overlap": true}, "training": {"recompute": "full"}})",
      R"({"parallel": {"strategy": "zero3", "offload": "all", "reshard_after_forward": "node", "live_elements": 1000}})",
      R"({"parallel": {"strategy": "zero1"}, "training": {"precision": "fp32", "clip_gradients": false, "optimizer": "adamw-8bit"}})",
      R"({"parallel": {"strategy": "zero3"}, "training": {"precision": "fp8", "lora": {"rank": 8, "base": "nf4"}}})",
      R"({"software": "axolotl", "parallel": {"strategy": "fsdp", "shard_group": 8, "gradient_sync": "every", "offload": "all"}})",
      R"({"software": "axolotl", "parallel": {"strategy": "zero2"}, "training": {"loss": "chunked", "kernels": "compiled"}})",
      R"({"software": "axolotl", "training": {"recompute": "full", "lora": {"rank": 8, "base": "nf4", "targets": ["q_proj"]}}})");
  const Result result = result_on_16_gpus(patch);
  const LaunchSettings settings = launch_settings(result.settings, result.scenario, result.reading);
  CAPTURE(patch, settings.text);
  std::vector<std::string> words{"import", "-"};
  for (const char* rest :
       {"model=llama-3.2-1b", "cluster.preset=dgx-h100", "cluster.nodes=2", "training.sequence_length=512"})
    words.insert(words.end(), {"--set", rest});
  for (const std::string& setting : settings.left_out) words.insert(words.end(), {"--set", setting});
  const Prediction launched = predicted(json(command(words, settings.text).output));
  CHECK(launched.step_time == result.prediction.step_time);
  CHECK(launched.memory.peak_allocated() == result.prediction.memory.peak_allocated());
}

TEST_CASE("Each program's settings say what the prediction assumed", "[settings]") {
  for (const auto& [patch, parts] : std::vector<std::pair<std::string, std::vector<std::string>>>{
           {R"({"software": "megatron", "training": {"precision": "fp8"},
                "parallel": {"tensor": 2, "pipeline": 2, "virtual_stages": 4, "sequence_parallel": true, "tensor_overlap": true}})",
            {"--bf16", "--fp8-format hybrid", "--num-virtual-stages-per-pipeline-rank 4", "--tp-comm-overlap",
             "CUDA_DEVICE_MAX_CONNECTIONS=1"}},
           {R"({"software": "megatron", "parallel": {"pipeline": 4, "first_stage_layers": 0, "last_stage_layers": 2}})",
            {R"(--pipeline-model-parallel-layout "E|t*7|t*7|t*2L")"}},
           {R"({"software": "megatron", "training": {"lora": {"rank": 8}}})", {"leave out", "training.lora.rank=8"}},
           {R"({"software": "torchtitan", "parallel": {"pipeline": 2, "reshard_after_forward": true}})",
            {R"(fsdp_reshard_after_forward = "always")", "num_pp_microbatches = 4",
             R"(mixed_precision_reduce = "float32")"}},
           {R"({"parallel": {"strategy": "fsdp"}})", {"MixedPrecisionPolicy(torch.bfloat16, torch.bfloat16)"}},
           {R"({"parallel": {"strategy": "fsdp", "framework": "fsdp1"}})", {"auto_wrap_policy", "MixedPrecision("}},
           {R"({"parallel": {"strategy": "zero1", "framework": "pytorch"}, "training": {"optimizer": "adamw"}})",
            {"fused=True"}},
           {R"({"parallel": {"strategy": "zero3", "shard_group": 8}})", {"parallel.shard_group=8"}},
           {R"({"software": "llama-factory"})", {"finetuning_type: full", "disable_gradient_checkpointing: false"}}}) {
    const LaunchSettings settings = launch_of(result_on_16_gpus(patch));
    for (const std::string& part : parts) CHECK_THAT(settings.text, contains(part));
    CHECK_THAT(settings.text, !contains("mics"));
    CHECK(settings.left_out.empty() ==
          (patch.find("lora") == std::string::npos && patch.find("shard_group") == std::string::npos));
  }
}

TEST_CASE("Axolotl's FSDP2 is given the 8-bit optimizer that it accepts", "[planning]") {
  const Json job =
      json(R"({"software": "axolotl", "parallel": {"strategy": "fsdp"}, "training": {"optimizer": "adamw-8bit"}})");
  const LaunchSettings wide = launch_of(result_on_16_gpus(job.dump()));
  CHECK_THAT(wide.text, contains("optimizer: adamw_torch_8bit") && contains("embedding_state_size=4 B"));
  const LaunchSettings narrow = launch_of(result_on_16_gpus(
      with(job, R"({"training": {"optimizer": {"preset": "adamw-8bit", "embedding_state_size": "1 B"}}})").dump()));
  CHECK_THAT(narrow.text, contains("optimizer: adamw_torch_8bit"));
  CHECK(narrow.left_out.empty());
}

}  // namespace steptime::testing
