#include "frameworks/export.hpp"

#include "core/text_file.hpp"
#include "core/yaml.hpp"
#include "frameworks/import.hpp"
#include "frameworks/words.hpp"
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

/// Returns the values that a random job for a tool may take, by their paths.
Json export_choices(const std::string& tool) {
  if (tool == "megatron")
    return json(R"({
      "model": ["gpt2", "qwen2.5-0.5b", {"preset": "deepseek-v2-lite", "num_hidden_layers": 8}, {"preset": "qwen3-30b-a3b", "num_hidden_layers": 8}],
      "parallel.strategy": ["zero1", "fsdp"], "parallel.tensor": [2], "parallel.pipeline": [2, 4], "parallel.virtual_stages": [2],
      "parallel.context": [2], "parallel.overlap": [true], "parallel.sequence_parallel": [true], "parallel.expert": [2],
      "training.precision": ["fp16", "fp8"], "training.recompute": ["full", 0.5, ["mlp"]], "training.loss": ["unfused"],
      "training.attention": ["flash-3", "cudnn"], "training.routing": ["balanced", 1.5]})");
  if (tool.starts_with("torchtitan"))
    return json(R"({
      "model": ["llama-3-8b"], "parallel.tensor": [2], "parallel.pipeline": [2], "parallel.virtual_stages": [2, 3], "parallel.context": [2],
      "parallel.shard_group": [2, 4], "parallel.reshard_after_forward": [false, true], "parallel.schedule": ["gpipe", "zero-bubble"],
      "training.recompute": ["full"], "training.loss": ["chunked"]})");
  return json(R"({
      "parallel.strategy": ["fsdp", "fsdp", "zero1", "zero2", "zero3"], "parallel.offload": ["optimizer", "all"],
      "parallel.gradient_sync": ["every"], "training.recompute": ["none", "full"], "training.optimizer": ["adamw-8bit", "adamw-foreach"],
      "training.precision": ["fp16"], "training.kernels": ["fused", "compiled"], "training.attention": ["eager", "flash-2"],
      "training.packing": [true], "training.clip_gradients": [false], "training.objective": ["dpo", "reward"],
      "training.lora": [{"rank": 8}, {"rank": 16, "base": "nf4", "targets": ["linear"]}, {"rank": 4, "targets": ["q_proj"], "dropout": 0.1}]})");
}

/// Draws until it has a job that the tool's software can run.
Result random_job_for(const std::string& tool, Dice& dice) {
  const std::map<std::string, std::string> others{
      {"deepspeed", "pytorch"}, {"accelerate", "transformers"}, {"torchtitan-toml", "torchtitan"}};
  Json job = json(
      R"({"model": "llama-3.2-1b", "cluster": "dgx-h100", "training": {"sequence_length": 256, "micro_batch": 2, "accumulation": 4}})");
  job["software"] = others.contains(tool) ? others.at(tool) : tool;
  if (tool == "deepspeed") job["parallel"]["framework"] = "deepspeed";
  Json choices = export_choices(tool);
  if (tool == "deepspeed") choices.erase("parallel.gradient_sync");
  choices.update(json(R"({"training.allocator": ["default", "expandable"], "training.mean_sequence_length": [128]})"));
  for (;;) {
    std::vector<std::string> changes;
    if (tool == "torchtitan-toml")
      changes = {"training.kernels=compiled", "training.loss=compiled", "parallel.gradient_sync=every"};
    for (const auto& each : choices.items()) {
      if (dice.one_in(3)) changes.push_back(each.key() + '=' + dice.pick(each.value().get<std::vector<Json>>()).dump());
    }
    try {
      Result result = brief_result(scenario_settings(Value(job, {"test"}), changes));
      if (result.scenario.refusals.empty()) return result;
    } catch (const InputError&) {
      continue;
    }
  }
}

}  // namespace

TEST_CASE("Export and then import predicts the same step time and memory", "[export][slow]") {
  constexpr int jobs = 12;
  for (const std::string_view name : export_targets()) {
    const std::string tool(name);
    if (tool == "pytorch") continue;
    Dice dice(1);
    int whole = 0;
    for (int index = 0; index < jobs; ++index) {
      const Result job = random_job_for(tool, dice);
      const LaunchSettings settings = export_settings(job.settings, job.scenario, job.reading, tool);
      CAPTURE(settings.text);
      std::vector<std::string> given = settings.left_out;
      given.emplace_back("cluster.preset=dgx-h100");
      const Prediction launched =
          predicted(import_configs({.files = {{"exported", settings.text}}, .assignments = given}).scenario);
      CHECK(launched.step_time == job.prediction.step_time);
      CHECK(launched.memory.peak_allocated() == job.prediction.memory.peak_allocated());
      CHECK(launched.memory.peak_reserved == job.prediction.memory.peak_reserved);
      whole += settings.left_out.empty() ? 1 : 0;
    }
    // The list of what is left out must not be what makes the predictions agree.
    CAPTURE(tool);
    CHECK(2 * whole >= jobs);
  }
}

TEST_CASE("A user's text stays text in every export", "[export]") {
  const ScratchFolder folder;
  const std::string name = "m $(id) `id` ${oc.env:HOME} '\"\n# x: y \u2028z";
  const std::string config =
      folder.write(name + "/config.json", read_text_file("models/presets/models/llama-3.2-1b.json"));
  const Result job = result_on_16_gpus(Json{{"model", config}}.dump());
  const auto text_for = [&](std::string_view tool) {
    return export_settings(job.settings, job.scenario, job.reading, tool).text;
  };
  CHECK(parse_yaml(text_for("trl"), "trl").at("model_name_or_path") == folder.path(name));
  CHECK(parse_yaml(text_for("axolotl"), "axolotl").at("base_model") == folder.path(name));
  CHECK_THAT(parse_yaml(text_for("llama-factory"), "factory").at("model_name_or_path").get<std::string>(),
             contains("\\${oc.env"));
  CHECK_FALSE(parse_yaml(text_for("transformers"), "trainer").contains("x"));
  CHECK_THAT(text_for("accelerate"), !contains("\u2028") && !contains("\n# x"));
  CHECK(shell(folder, "printf %s " + for_shell(name)).output == name);
}

TEST_CASE("An export replaces only an export that nobody has edited", "[export]") {
  const ScratchFolder folder;
  const std::string file = folder.path("job.toml");
  const std::vector<std::string> words{"export", "scenarios/llama-3-8b-fsdp.json", "--to", "torchtitan", "-o", file};
  CHECK(command(words).status == 0);
  CHECK(command(words).status == 0);
  const std::string edited = read_text_file(file) + "seed = 1\n";
  CHECK_THAT(edited, contains("[training]"));
  folder.write("job.toml", edited);
  CHECK_THAT(command(words).errors, contains("--force"));
  CHECK(read_text_file(file) == edited);
}

TEST_CASE("Advice is given in the tool's own keys", "[export]") {
  const auto edits = [](const std::string& job, const std::string& change) {
    return edits_between(launch_of(result_on_16_gpus(job)),
                         launch_of(result_on_16_gpus(with(json(job), change).dump())));
  };
  using Edits = std::vector<std::string>;
  const std::string checkpoints = R"({"training": {"recompute": "full"}})";
  CHECK(edits(R"({"software": "axolotl"})", checkpoints) == Edits{"gradient_checkpointing: true"});
  CHECK(edits(R"({"software": "llama-factory", "training": {"recompute": "none"}})", checkpoints) ==
        Edits{"disable_gradient_checkpointing: false"});
  CHECK(edits(R"({"software": "megatron"})", R"({"training": {"micro_batch": 1, "accumulation": 8}})") ==
        Edits{"--micro-batch-size 1"});
  CHECK(edits(R"({"software": "trl"})", R"({"training": {"loss": "fused"}})").empty());
  const std::string job = command({"import", "docs/examples/trl.yaml", "--set", "cluster.gpu=h100-sxm"}).output;
  CHECK_THAT(command({"run", "-", "--advise"}, job).output, contains("gradient_checkpointing: false"));
}

TEST_CASE("Each program's settings say what the prediction assumed", "[settings]") {
  for (const auto& [patch, parts] : std::vector<std::pair<std::string, std::vector<std::string>>>{
           {R"({"software": "megatron", "training": {"precision": "fp8"},
                "parallel": {"tensor": 2, "pipeline": 2, "virtual_stages": 4, "sequence_parallel": true, "tensor_overlap": true}})",
            {"--bf16", "--fp8-format hybrid", "--num-virtual-stages-per-pipeline-rank 4", "--tp-comm-overlap",
             "CUDA_DEVICE_MAX_CONNECTIONS=1"}},
           {R"({"software": "megatron", "parallel": {"pipeline": 4, "first_stage_layers": 0, "last_stage_layers": 2}})",
            {"--pipeline-model-parallel-layout 'E|t*7|t*7|t*2L'"}},
           {R"({"software": "megatron", "training": {"lora": {"rank": 8}}})", {"Cannot express: training.lora.rank=8"}},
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
  CHECK_THAT(wide.text, contains("optimizer: adamw_torch_8bit") && contains(R"(embedding_state_size="4 B")"));
  const LaunchSettings narrow = launch_of(result_on_16_gpus(
      with(job, R"({"training": {"optimizer": {"preset": "adamw-8bit", "embedding_state_size": "1 B"}}})").dump()));
  CHECK_THAT(narrow.text, contains("optimizer: adamw_torch_8bit"));
  CHECK(narrow.left_out.empty());
}

TEST_CASE("Megatron's CUDA graphs come with what its own checks demand", "[export]") {
  const std::string script =
      command({"export", "-", "--to", "megatron"}, R"({"model": "qwen3-30b-a3b", "software": "megatron",
      "cluster": "dgx-h100", "training": {"sequence_length": 4096, "cuda_graphs": true, "allocator": "expandable"}})")
          .output;
  CHECK_THAT(script, contains("export NCCL_GRAPH_REGISTER=0") &&
                         contains("--cuda-graph-modules attn moe_router moe_preprocess"));
}

}  // namespace steptime::testing
