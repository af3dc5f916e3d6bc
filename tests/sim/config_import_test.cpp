#include "core/text_file.hpp"
#include "core/yaml.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

constexpr const char* automatic_stage_3 =
    R"({"train_batch_size": "auto", "gradient_accumulation_steps": 4, "gradient_clipping": 1.0,
    "fp16": {"enabled": true}, "bf16": {"enabled": "auto"}, "zero_optimization": {"stage": 3, "reduce_bucket_size": "auto", "stage3_prefetch_bucket_size": "auto",
    "stage3_param_persistence_threshold": "auto", "max_reuse_distance": 0, "stage3_max_live_parameters": 1e8, "offload_optimizer": {"device": "cpu"}}})";

Json imported(const std::string& text, std::vector<std::string> words = {}) {
  words.insert(words.begin(), {"import", "-"});
  return json(command(words, text).output);
}

}  // namespace

TEST_CASE("A DeepSpeed file sets what it states, with auto as Transformers fills it in", "[importers]") {
  const ScratchFolder folder;
  Json scenario = json(R"({"model": "llama-3-8b", "cluster": "dgx-a100", "training": {"sequence_length": 512}})");
  scenario["parallel"]["deepspeed_config"] = folder.write("ds.json", automatic_stage_3);
  const Parallelism parallel = scenario_of(scenario).parallel;
  const Training training = scenario_of(scenario).training;
  CHECK((parallel.framework.name == "deepspeed" && parallel.strategy == Strategy::zero3 &&
         parallel.options.offload == Offload::optimizer));
  CHECK(parallel.options.buckets.elements == 4096 * 4096);
  CHECK(parallel.options.fetching.prefetch == 15'099'494);
  CHECK(parallel.options.fetching.persistent == 40'960);
  CHECK(parallel.options.fetching.reuse_distance == 0);
  CHECK(parallel.options.fetching.max_live == 100'000'000);
  CHECK((training.accumulation == 4 && training.clip_gradients && training.workload.compute == NumberFormat::fp16));

  const Outcome resolved = command({"run", "-", "--resolved", "--set", "training.accumulation=2"}, scenario.dump());
  CHECK_THAT(resolved.errors, contains("overrules 4"));
  CHECK_THAT(resolved.output, !contains("deepspeed_config"));
  scenario["training"]["accumulation"] = 2;
  CHECK(predicted(json(resolved.output)).step_time == predicted(scenario).step_time);

  scenario["training"].erase("accumulation");
  scenario["parallel"]["deepspeed_config"] = json(R"({"train_batch_size": 96, "gradient_accumulation_steps": 4})");
  CHECK(scenario_of(scenario).training.workload.samples == 3);
}

TEST_CASE("An imported DeepSpeed file predicts as the file itself does, whenever the model is given", "[importers]") {
  const ScratchFolder folder;
  const std::string file = folder.write("configs/ds.json", automatic_stage_3);
  const auto step_of = [](std::vector<std::string> words, const std::string& input = "") {
    words.insert(words.end(), {"--set", "model=gpt2", "--set", "cluster=dgx-a100", "--set",
                               "training.sequence_length=64", "--json"});
    return json(command(words, input).output).at("step_time_s");
  };
  const Json direct = step_of({"run", "-"}, Json{{"parallel", {{"deepspeed_config", file}}}}.dump());
  CHECK_THAT(command({"import", file, "-o", folder.path("later.json")}).errors,
             contains("still needs: the model") && contains("still needs: the GPU"));
  CHECK(step_of({"run", folder.path("later.json")}) == direct);
  CHECK(step_of({"run", "-"}, command({"import", file, "--set", "model=gpt2"}).output) == direct);
  CHECK(command({"import", file, "-o", file}).status == 2);
}

TEST_CASE("Accelerate's keys become a scenario's", "[importers]") {
  CHECK(imported(R"(distributed_type: FSDP
mixed_precision: 'no'
num_machines: 2
num_processes: 8
fsdp_config:
  fsdp_sharding_strategy: HYBRID_SHARD
  fsdp_offload_params: yes
  fsdp_activation_checkpointing: true)")
            .flatten() == json(R"({"software": "transformers", "cluster": {"nodes": 2, "gpus_per_node": 4},
      "parallel": {"framework": "fsdp1", "strategy": "fsdp", "shard_group": "node", "offload": "all", "wrap_layers": false,
                   "backward_prefetch": false},
      "training": {"recompute": "full", "precision": {"compute": "fp32"}}})")
                              .flatten());
  CHECK(imported("distributed_type: FSDP\nfsdp_config: {fsdp_version: 2, fsdp_reshard_after_forward: false, "
                 "fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP, fsdp_backward_prefetch: NO_PREFETCH}")["parallel"] ==
        json(R"({"framework": "pytorch", "strategy": "fsdp", "reshard_after_forward": false})"));
  CHECK(json(command({"import", "docs/examples/accelerate.yaml"}).output)["parallel"]["strategy"] == "zero3");
  CHECK_THAT(command({"import", "-"}, "num_machines: 2\nnum_processes: 7").errors, contains("does not divide"));
}

TEST_CASE("What a file says is never dropped in silence", "[importers]") {
  const auto messages = [](const std::string& config, const std::string& cluster) {
    return command({"import", "-", "--set", "model=resnet50", "--set", cluster}, config).errors;
  };
  const std::string accelerate = "num_machines: 4\nnum_processes: 32";
  CHECK_THAT(messages(accelerate, "cluster=dgx-h100"), contains("set cluster.preset to keep the rest"));
  CHECK_THAT(messages(accelerate, "cluster.preset=dgx-h100"), !contains("keep the rest"));

  // These are for 32 GPUs. On 8, the batch takes 128 / (2 x 8) micro-batches.
  const std::string sizes =
      R"({"train_batch_size": 128, "train_micro_batch_size_per_gpu": 2, "gradient_accumulation_steps": 2})";
  CHECK_THAT(messages(sizes, "cluster=dgx-h100"),
             contains("train_batch_size takes 8") && contains("so the job runs in fp32"));
  const std::string job =
      R"({"model": "resnet50", "cluster": "dgx-h100", "parallel": {"deepspeed_config": )" + sizes + "}}";
  CHECK_THAT(command({"run", "-"}, job).errors, contains("train_batch_size takes 8"));
  CHECK_THAT(command({"run", "-", "--set", "cluster.nodes=4"}, job).errors, !contains("train_batch_size"));
  CHECK_THAT(command({"run", "-", "--set", R"(model={"model_type": "resnet", "blocks_in_all": 4})"}, job).errors,
             contains("blocks_in_all: is not read"));
}

TEST_CASE("A mesh's parameters are sharded over its shards and its context", "[importers]") {
  const Json accelerate = imported(R"(distributed_type: FSDP
parallelism_config: {dp_replicate_size: 2, dp_shard_size: 4, cp_size: 2})");
  const Json axolotl = imported(
      "base_model: gpt2\ndp_replicate_size: 2\ndp_shard_size: 4\ncontext_parallel_size: 2\nfsdp_config: "
      "{offload_params: false}");
  CHECK(accelerate["parallel"]["shard_group"] == 4 * 2);
  CHECK(axolotl["parallel"]["shard_group"] == 4 * 2);
}

TEST_CASE("Axolotl's keys become a scenario's, and the rest are listed", "[importers]") {
  const std::string config = read_text_file("docs/examples/axolotl.yaml");
  const Scenario scenario = scenario_of(imported(config, {"--set", "cluster.gpu=rtx-4090"}));
  const Training& training = scenario.training;
  CHECK(
      (scenario.model.name == "llama-3-8b" && training.workload.sequence_length == 4096 && training.accumulation == 4));
  CHECK(
      (training.workload.fine_tuning.lora->rank == 16 && training.workload.fine_tuning.lora->base == BaseFormat::nf4));
  CHECK((training.optimizer.name == "adamw-8bit" && training.recomputation.kind == Recompute::full));
  CHECK_THAT(command({"import", "-"}, config + "rl: grpo\ndeepspeed: missing.json\nmax_grad_nrm: 1\n").errors,
             contains("rl: is not modelled") && contains("missing.json was not found") && contains("learning_rate") &&
                 contains(R"(did you mean "max_grad_norm"?)"));
}

TEST_CASE("YAML is read as people write it, and within limits", "[importers]") {
  CHECK(parse_yaml("a: &x {b: off, c: '1', d: 5e8, e: 1_000, f: ~, g: n}\r\nh: {<<: *x, b: 2}\r\n", "test")["h"] ==
        json(R"({"b": 2, "c": "1", "d": 5e8, "e": 1000, "f": null, "g": "n"})"));
  CHECK(parse_yaml("a:\u00a01\rb: 2", "test") == json(R"({"a": 1, "b": 2})"));
  CHECK_THROWS_WITH(parse_yaml("a: 1\na: 2", "test"), contains("line 2: the key a is repeated"));
  CHECK_THROWS_WITH(parse_yaml("a: [1", "test"), contains("not valid YAML"));
  CHECK_THROWS_WITH(parse_yaml("a: &x [*x]", "test"), contains("limit"));
}

}  // namespace steptime::testing
