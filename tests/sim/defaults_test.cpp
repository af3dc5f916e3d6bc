// What a scenario leaves unsaid is what the real software does.
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

Json llama_with(const std::string& patch) {
  return with(json(R"({"model": "llama-3-8b", "cluster": "dgx-h100", "training": {"sequence_length": 1024}})"), patch);
}

}  // namespace

TEST_CASE("fp32 multiplies matrices without tensor cores, and convolves with them", "[defaults]") {
  const auto at_peak = [](const char* model, const char* precision) {
    Json job = llama_with(R"({"cluster": {"gpu": "a100-sxm-80gb"}})");
    job["model"] = model;
    job["training"]["precision"] = precision;
    return predicted(job).time_at_peak;
  };
  // An A100 has 19.5 TFLOP/s of fp32, and 156 of TF32. ResNet's one linear layer is 0.05% of its FLOPs.
  CHECK_THAT(at_peak("gpt2-xl", "fp32") / at_peak("gpt2-xl", "tf32"), WithinRel(156 / 19.5, 1e-3));
  CHECK_THAT(at_peak("resnet50", "fp32") / at_peak("resnet50", "tf32"), WithinAbs(1, 0.01));
}

TEST_CASE("flash is the kernel that the software picks on that GPU", "[defaults]") {
  for (const auto& [patch, attention] :
       std::map<std::string, Attention>{{"{}", Attention::cudnn},
                                        {R"({"cluster": "dgx-b200"})", Attention::cudnn},
                                        {R"({"cluster": "dgx-a100"})", Attention::flash_2},
                                        {R"({"training": {"precision": "tf32"}})", Attention::flash_2},
                                        {R"({"software": "torchtitan"})", Attention::flash_3}}) {
    CAPTURE(patch);
    CHECK(scenario_of(llama_with(patch)).training.workload.attention == attention);
  }
  CHECK(predicted(llama_with("{}")).step_time <
        predicted(llama_with(R"({"training": {"attention": "flash-2"}})")).step_time);
}

TEST_CASE("Each software brings the defaults that its source has", "[defaults]") {
  for (
      const auto& [patch, expected] : std::vector<std::pair<std::string, std::string>>{
          {"{}", R"({"software": "pytorch", "training": {"optimizer": "adamw-foreach", "clip_gradients": false}})"},
          {R"({"parallel": {"strategy": "zero2"}})", R"({"training": {"optimizer": "adamw", "clip_gradients": true}})"},
          {R"({"parallel": {"framework": "megatron"}})",
           R"({"software": "megatron", "training": {"kernels": "fused", "optimizer": "adamw", "clip_gradients": true}})"},
          {R"({"software": "megatron", "parallel": {"strategy": "zero1"}})",
           R"({"parallel": {"framework": "megatron"}})"},
          {R"({"parallel": {"strategy": "fsdp", "pipeline": 2}})",
           R"({"parallel": {"gradient_sync": "last", "reshard_after_forward": true, "reshard_after_backward": false}})"},
          {R"({"parallel": {"pipeline": 2}})", R"({"parallel": {"gradient_sync": "last"}})"},
          {R"({"software": "transformers", "parallel": {"strategy": "fsdp"}})",
           R"({"parallel": {"gradient_sync": "last"}, "training": {"optimizer": "adamw", "precision": {"master": "fp32"}}})"},
          {R"({"software": "transformers", "parallel": {"strategy": "zero3"}})",
           R"({"parallel": {"gradient_sync": "every"}})"},
          {R"({"software": "axolotl", "training": {"precision": "bf16"}})",
           R"({"training": {"precision": {"master": "bf16"}}})"},
          {R"({"software": "axolotl", "training": {"lora": {"rank": 8}}})",
           R"({"training": {"kernels": "fused", "precision": {"master": "fp32"}}})"},
          {R"({"software": "trl"})", R"({"training": {"recompute": "full", "loss": "chunked"}})"},
          {R"({"software": "llama-factory"})", R"({"training": {"recompute": "full", "clip_gradients": true}})"},
          {R"({"software": "torchtitan", "parallel": {"tensor": 2}})",
           R"({"parallel": {"strategy": "fsdp", "sequence_parallel": true, "gradient_sync": "shard"},
                "training": {"loss": "chunked", "precision": {"reduce": "fp32"}}})"},
          {R"({"software": "torchtitan", "parallel": {"pipeline": 2}})",
           R"({"parallel": {"reshard_after_forward": false}})"}}) {
    const Outcome outcome = command({"run", "-", "--resolved"}, llama_with(patch).dump());
    CAPTURE(patch);
    CHECK(outcome.errors.empty());
    CHECK(with(json(outcome.output), expected) == json(outcome.output));
  }
}

TEST_CASE("What the software cannot run is predicted, with a warning", "[defaults]") {
  for (const auto& [patch, warning] : std::map<std::string, std::string>{
           {R"({"software": "megatron", "training": {"lora": {"rank": 8}}})",
            "training.lora: megatron itself has no LoRA"},
           {R"({"software": "torchtitan", "parallel": {"framework": "deepspeed"}})", "does not run on deepspeed"},
           {R"({"software": "axolotl", "parallel": {"pipeline": 2}})", "axolotl itself has no pipelines"},
           {R"({"parallel": {"strategy": "zero3", "shard_group": 4}})", "deepspeed itself has no shard groups"}}) {
    const Outcome outcome = command({"run", "-"}, llama_with(patch).dump());
    CHECK(outcome.status == 0);
    CHECK_THAT(outcome.errors, contains(warning));
  }
}

TEST_CASE("Trainer keeps an embedding's moments in 32 bits under an 8-bit optimizer", "[defaults]") {
  const Json job = llama_with(R"({"training": {"optimizer": "adamw-8bit"}})");
  CHECK(predicted(with(job, R"({"software": "transformers"})")).memory.model_state -
            predicted(job).memory.model_state ==
        Bytes(Count{128'256} * 4096 * 2 * (4 - 1)));
}

TEST_CASE("Under accumulation, DeepSpeed's stage 2 holds two shards of gradients", "[defaults]") {
  const auto gradients_at_peak = [](int accumulation) {
    Json job =
        json(R"({"model": {"layers": [{"repeat": 8, "parameters": 1000000, "forward": "1 ms", "backward": "2 ms"}]},
        "cluster": "dgx-h100", "parallel": {"strategy": "zero2", "bucket_elements": 1000000},
        "training": {"optimizer": "none", "clip_gradients": false}})");
    job["training"]["accumulation"] = accumulation;
    return predicted(job).memory.at_peak[Category::gradients];
  };
  // A shard is 2 MB in bf16, and so is the one whole gradient on its way to a bucket.
  CHECK(gradients_at_peak(1) == Bytes(2'000'000 + 2'000'000));
  CHECK(gradients_at_peak(4) == Bytes(2 * 2'000'000 + 2'000'000));
}

TEST_CASE("FSDP may be one unit, may not prefetch in backward, and may shard over a share of the ranks", "[defaults]") {
  const Json job =
      json(R"({"model": {"layers": [{"repeat": 4, "parameters": 8000000, "forward": "10 ms", "backward": "20 ms"}]},
      "cluster": "dgx-a100", "parallel": {"framework": "fsdp1", "strategy": "fsdp"}})");
  CHECK(collectives_of(predicted(with(job, R"({"parallel": {"wrap_layers": false}})"))) ==
        "all_gather:64000000/8 reduce_scatter:64000000/8");
  // Three more of backward's gathers are exposed, each behind a reduce-scatter.
  const double lost = seconds(predicted(with(job, R"({"parallel": {"backward_prefetch": false}})")).step_time -
                              predicted(job).step_time);
  CHECK_THAT(lost, WithinRel(3 * (collective_seconds(job, Operation::all_gather, Bytes(16'000'000)) +
                                  collective_seconds(job, Operation::reduce_scatter, Bytes(16'000'000))),
                             0.05));
  CHECK(scenario_of(with(job, R"({"parallel": {"shard_group": "1/4"}})")).parallel.shard_ranks() == 2);
  CHECK_THROWS_WITH(scenario_of(with(job, R"({"parallel": {"shard_group": "1/3"}})")), contains("3 replicas"));
}

TEST_CASE("DeepSpeed's offload keeps fp32 moments in place of 8-bit ones", "[defaults]") {
  const Json job = llama_with(R"({"parallel": {"strategy": "zero2", "offload": "optimizer"}})");
  const Outcome outcome = command({"run", "-", "--json", "--set", "training.optimizer=adamw-8bit"}, job.dump());
  // The host has 4 bytes of each weight and gradient, and 8 of moments.
  CHECK_THAT(json(outcome.output)["memory"]["host_bytes"].get<double>(), WithinRel(8.03e9 * 16, 1e-3));
  CHECK_THAT(outcome.errors, contains("CPU Adam"));
}

}  // namespace steptime::testing
