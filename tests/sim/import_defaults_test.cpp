// An imported job is the one that its tools would run, or it says what it leaves out.
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

constexpr const char* axolotl_70b =
    "base_model: meta-llama/Llama-3.1-70B\nsequence_len: 4096\nsample_packing: true\ngradient_checkpointing: true\n";
constexpr const char* axolotl_8b = "base_model: Qwen/Qwen3-8B\nsequence_len: 64\nsample_packing: true\n";

/// The files' job, on 32 H100s unless they say otherwise.
Scenario import_job(const std::vector<std::string>& files) {
  const ScratchFolder folder;
  std::vector<std::string> words{"import", "--set", "cluster.preset=dgx-h100"};
  for (const std::string& text : files) words.push_back(folder.write(std::to_string(words.size()), text));
  const Outcome outcome = command(words);
  CAPTURE(outcome.errors);
  REQUIRE(outcome.status == 0);
  Json job = json(R"({"model": "qwen3-8b", "cluster": {"nodes": 4}, "training": {"sequence_length": 64}})");
  job.merge_patch(json(outcome.output));
  return scenario_of(job);
}

Scenario axolotl_job(const std::string& lines) { return import_job({axolotl_8b + lines}); }

std::string omissions_in(const Scenario& scenario) { return Json(scenario.not_modelled).dump(); }

}  // namespace

TEST_CASE("Axolotl's FSDP is FSDP2 in bf16, and holds whole gradients under accumulation", "[imports]") {
  const std::string job =
      std::string(axolotl_70b) + "gradient_accumulation_steps: 8\nfsdp_config: {offload_params: false}\n";
  const Scenario scenario = import_job({job});
  CHECK((scenario.parallel.framework.name == "pytorch" && scenario.not_modelled.empty()));
  // Weights, gradients and two moments, all of two bytes, over 32 ranks; and besides, every gradient whole.
  const MemoryReport memory = build_job(scenario).memory;
  CHECK_THAT(real(memory.model_state.count()), WithinRel(70.55e9 * 8 / 32, 1e-3));
  CHECK(real(memory.at_peak[Category::gradients].count()) > 0.98 * 70.55e9 * 2);
  CHECK(build_job(import_job({job + "accelerator_config: {gradient_accumulation_kwargs: {sync_each_batch: true}}"}))
            .memory.fits());
  CHECK(axolotl_job("fsdp: [full_shard]").parallel.framework.name == "fsdp1");
}

TEST_CASE("A file beside an Axolotl one brings its engine's defaults", "[imports]") {
  const Scenario zero = import_job({axolotl_70b, R"({"zero_optimization": {"stage": 3}})"});
  CHECK((zero.training.master == NumberFormat::fp32 && zero.training.workload.compute == NumberFormat::bf16));
  CHECK(zero.parallel.options.gradient_sync == GradientSync::every);
  const Scenario fsdp =
      import_job({axolotl_70b, "distributed_type: FSDP\nmixed_precision: 'no'\nfsdp_config: {fsdp_version: 2}"});
  CHECK((fsdp.training.master == NumberFormat::fp32 && fsdp.training.workload.compute == NumberFormat::bf16));
  CHECK_THAT(omissions_in(axolotl_job("deepspeed: missing.json")), contains("missing.json"));
}

TEST_CASE("TF32 is on where Trainer and Axolotl turn it on", "[imports]") {
  using enum NumberFormat;
  const auto trainer = [](const std::string& model, const std::string& lines) {
    return import_job({fmt::format("model_name_or_path: {}\noutput_dir: out\n{}", model, lines)}).training.workload;
  };
  CHECK(trainer("Qwen/Qwen3-30B-A3B", "bf16: true").uncast_matmul_format == fp32);
  CHECK(trainer("Qwen/Qwen3-30B-A3B", "bf16: true\ntf32: true").uncast_matmul_format == tf32);
  CHECK(trainer("Qwen/Qwen3-30B-A3B", "bf16: true\ntorch_compile: true").uncast_matmul_format == tf32);
  CHECK(trainer("Qwen/Qwen3-30B-A3B", "fp16: true\ntorch_compile: true").uncast_matmul_format == fp32);
  CHECK(trainer("Qwen/Qwen3-8B", "bf16: false\ntorch_compile: true").block_matmul_format == tf32);
  CHECK(trainer("Qwen/Qwen3-8B", "bf16: false\ntorch_compile: true\ntf32: false").block_matmul_format == fp32);
  const Json axolotl = json(R"({"software": "axolotl", "model": "qwen3-30b-a3b", "cluster": "dgx-h100",
      "training": {"sequence_length": 64, "precision": {"master": "fp32"}}})");
  CHECK(scenario_of(axolotl).training.workload.uncast_matmul_format == tf32);
}

TEST_CASE("A lone degree of a mesh leaves the remaining GPUs to the other", "[imports]") {
  const std::string fsdp = "fsdp_config: {offload_params: false}\n";
  CHECK(axolotl_job(fsdp + "dp_shard_size: 8").parallel.shard_ranks() == 8);
  CHECK(axolotl_job(fsdp + "dp_replicate_size: 2").parallel.shard_ranks() == 32 / 2);
}

TEST_CASE("Accelerate accumulates under no_sync, and NO is one process", "[imports]") {
  CHECK(import_job({"distributed_type: MULTI_GPU"}).parallel.options.gradient_sync == GradientSync::last);
  for (const char* file : {"distributed_type: 'NO'\nnum_processes: 8", "distributed_type: NO\nnum_processes: 8"})
    CHECK(import_job({file}).platform.cluster.ranks() == 1);
}

TEST_CASE("Without a 16-bit format, a job runs in fp32, with TF32 only where its tool turns that on", "[imports]") {
  for (const auto& [files, format] : std::vector<std::pair<std::vector<std::string>, NumberFormat>>{
           {{R"({"train_batch_size": 32})"}, NumberFormat::fp32},
           {{R"({"bf16": {"enabled": false}})"}, NumberFormat::fp32},
           {{R"({"bf16": {"enabled": "auto"}})"}, NumberFormat::bf16},
           {{R"({"train_batch_size": 32})", "num_processes: 8\nmixed_precision: fp16"}, NumberFormat::fp16},
           {{"num_processes: 8"}, NumberFormat::fp32},
           {{"num_processes: 8\ndynamo_config: {dynamo_backend: INDUCTOR}"}, NumberFormat::tf32},
           {{axolotl_8b + std::string("bf16: false")}, NumberFormat::tf32},
           {{axolotl_8b + std::string("bf16: false\ntf32: false")}, NumberFormat::fp32},
           {{R"({"parallel": {"deepspeed_config": {"fp16": {"enabled": false}}}})"}, NumberFormat::fp32}}) {
    CAPTURE(files);
    CHECK(import_job(files).training.workload.block_matmul_format == format);
  }
}

TEST_CASE("DeepSpeed's bf16 master weights and moments take two bytes each", "[imports]") {
  const auto state = [](const std::string& more) {
    const BuiltJob job =
        build_job(import_job({R"({"bf16": {"enabled": true, "bf16_master_weights_and_grads": true)" + more + "}}"}));
    return job.memory.model_state.count() / job.parameters;
  };
  CHECK(state("") == 2 + 2 + 8);
  CHECK(state(R"(, "bf16_optimizer_states": true)") == 2 + 2 + 4);
}

TEST_CASE("Axolotl's kernels are those that it would turn on", "[imports]") {
  const std::string lora = "adapter: lora\nlora_r: 8\nlora_target_linear: true\n";
  CHECK(axolotl_job(lora).training.workload.fusion == Fusion::fused);
  CHECK(axolotl_job(lora + "lora_mlp_kernel: false").training.workload.fusion == Fusion::unfused);
  CHECK(axolotl_job("torch_compile: auto").training.workload.fusion == Fusion::compiled);
  CHECK(axolotl_job("").training.workload.attention == Attention::cudnn);
  CHECK(axolotl_job("attn_implementation: flash_attention_4").training.workload.attention == Attention::cudnn);
  CHECK(axolotl_job("flash_attention: true").training.workload.attention == Attention::flash_2);
}

TEST_CASE("Axolotl's expressions and targets train what they would", "[imports]") {
  const auto trainable = [](const std::string& lines) { return build_job(axolotl_job(lines)).trainable_parameters; };
  CHECK(trainable("adapter: lora\nlora_r: 8\nlora_target_modules: 'model.layers.[\\d]+.self_attn.(q|v)_proj'") ==
        Count{36} * 8 * (4096 + 4096 + 4096 + 1024));
  // Layers 20 to 29 have three matrices each. A pattern that matches nothing is no error to Axolotl.
  CHECK(trainable("unfrozen_parameters: ['model.layers.2[0-9]+.mlp', '^lm_head.weight$[:100]', absent]") ==
        Count{10} * 3 * 4096 * 12'288 + Count{151'936} * 4096);
  const Scenario experts =
      import_job({"base_model: Qwen/Qwen3-30B-A3B\nadapter: qlora\nlora_r: 8\nlora_target_linear: "
                  "true\nquantize_moe_experts: true"});
  CHECK((build_job(experts).trainable_parameters == 6'684'672 &&
         experts.training.workload.fine_tuning.lora->quantizes_experts));
}

TEST_CASE("A key is harmless only if it is known to be", "[imports]") {
  CHECK(axolotl_job("learning_rate: 1e-4\nwandb_project: a\nbf16: true\nbfloat16: true\nreward_model: false")
            .not_modelled.empty());
  for (const std::string key : {"process_reward_model", "kd_trainer", "lisa_n_layers", "model_config",
                                "model_quantization_config", "invented_next_year"})
    CHECK_THAT(omissions_in(axolotl_job(key + ": 2")), contains(key));
  CHECK_THAT(omissions_in(axolotl_job("invented_next_year: false")), contains("invented_next_year"));
  const std::string deepspeed = R"({"torch_autocast": {"enabled": true}, "sequence_parallel_size": 2,
      "bf16": {"enabled": true, "invented_next_year": 1}})";
  for (const std::string& file : {deepspeed, R"({"parallel": {"deepspeed_config": )" + deepspeed + "}}"})
    CHECK_THAT(omissions_in(import_job({file})), contains("torch_autocast") && contains("bf16.invented_next_year"));
}

TEST_CASE("Ulysses, expert parallelism and Muon are imported", "[imports]") {
  CHECK(
      import_job({R"({"bf16": {"enabled": true}, "sequence_parallel_size": 2})"}).training.workload.context_exchange ==
      ContextExchange::all_to_all);
  const std::string experts =
      "base_model: Qwen/Qwen3-30B-A3B\nsequence_len: 64\nsample_packing: true\nexpert_parallel_size: 4\n";
  const Scenario job = import_job({experts + "expert_parallel_backend: deep_ep\noptimizer: muon"});
  CHECK(job.parallel.mesh.size(models::Axis::expert) == 4);
  CHECK(job.training.workload.experts.dispatch == Dispatch::deepep);
  CHECK(job.training.optimizer.name == "muon");
  CHECK(job.not_modelled.empty());
  CHECK_THAT(omissions_in(import_job({experts})), contains("DeepEP where it is installed"));
  CHECK_THAT(omissions_in(import_job({experts + "adapter: lora\nlora_r: 8\nlora_target_linear: true"})),
             contains("expert_parallel_size"));
}

TEST_CASE("A config of a tool that is not read is refused by name", "[imports]") {
  const ScratchFolder folder;
  for (const auto& [name, text, tool] :
       std::vector<std::array<std::string, 3>>{{"a.yaml", "model: {_component_: torchtune.models.a}", "torchtune"},
                                               {"a.yaml", "model: a/b\ntrain_type: lora", "ms-swift"},
                                               {"a.yaml", "exp_manager: {}", "NeMo"},
                                               {"a.yaml", "model: a/b\nmicro_batch_size: 2", "is not a scenario"}}) {
    const Outcome outcome = command({"import", folder.write(name, text)});
    CHECK(outcome.status == 2);
    CHECK_THAT(outcome.errors, contains(tool));
  }
}

TEST_CASE("Parameters that are offloaded alone leave the optimizer on the GPU", "[imports]") {
  for (const char* file :
       {R"({"zero_optimization": {"stage": 3, "offload_param": {"device": "cpu", "pin_memory": true}}})",
        "distributed_type: DEEPSPEED\ndeepspeed_config: {zero_stage: 3, offload_param_device: cpu}"}) {
    const Scenario scenario = import_job({file});
    CHECK(scenario.parallel.options.offload == Offload::none);
    CHECK_THAT(omissions_in(scenario), contains("offload_param"));
  }
}

TEST_CASE("Keys that a tool ignores or refuses are not taken at their word in silence", "[imports]") {
  for (const auto& [lines, key] : std::vector<std::pair<std::string, std::string>>{
           {"liger_rms_norm: true", "LigerPlugin"},
           {"cut_cross_entropy: true", "CutCrossEntropyPlugin"},
           {"dp_shard_size: 8", "dp_shard_size"},
           {"fsdp_config: {offload_params: false}\ndeepspeed: {zero_optimization: {stage: 2}}", "fsdp_config"},
           {"adapter: lora\nlora_r: 8\nlora_target_linear: true\nunfrozen_parameters: [lm_head]", "unfrozen"}})
    CHECK_THAT(omissions_in(axolotl_job(lines)), contains(key));
  CHECK(axolotl_job("liger_rms_norm: true\nplugins: [axolotl.integrations.liger.LigerPlugin]").not_modelled.empty());
  const Scenario second =
      import_job({"distributed_type: FSDP\nfsdp_config: {fsdp_version: 2, fsdp_sharding_strategy: SHARD_GRAD_OP}"});
  CHECK(second.parallel.reshard_ranks().has_value());
  CHECK_THAT(omissions_in(second), contains("sharding_strategy"));
}

TEST_CASE("A launcher's offload and choice of GPUs reach the job", "[imports]") {
  CHECK(import_job({axolotl_8b + std::string("fsdp_config: {reshard_after_forward: true}"),
                    "distributed_type: FSDP\nfsdp_config: {fsdp_offload_params: true}"})
            .parallel.options.offload == Offload::all);
  CHECK(import_job({"distributed_type: MULTI_GPU\ngpu_ids: 0,1"}).platform.cluster.ranks() == 2);
}

TEST_CASE("Under DDP, Axolotl keeps the embedding and the head in fp32 with PyTorch's attention", "[imports]") {
  const auto state = [](const char* lines) { return build_job(axolotl_job(lines)).memory.model_state; };
  const Bytes narrow = state("flash_attention: true");
  const Bytes two_more_bytes(Count{2} * 151'936 * 4096 * 2);
  // Weights, gradients and both moments widen; moments of 8 bits do not.
  CHECK(state("") - narrow == two_more_bytes * 4);
  CHECK(build_job(axolotl_job("")).padding == 0);
  CHECK(state("chunked_cross_entropy: true") - narrow == two_more_bytes * 4);
  CHECK(state("optimizer: adamw_torch_8bit") - state("optimizer: adamw_torch_8bit\nflash_attention: true") ==
        two_more_bytes * 2);
  CHECK(state("plugins: [axolotl.integrations.cut_cross_entropy.CutCrossEntropyPlugin]") == narrow);
  CHECK(build_job(scenario_of(json(R"({"software": "axolotl", "model": "qwen3-8b", "cluster": "dgx-h100",
                                       "training": {"sequence_length": 64}})")))
            .memory.model_state == state(""));
}

TEST_CASE("A DeepSpeed file that leaves its stage open may offload everything", "[imports]") {
  const Outcome outcome = command({"import", "-"}, R"({"zero_optimization": {"stage": "auto",
      "offload_param": {"device": "cpu"}, "offload_optimizer": {"device": "cpu"}}})");
  REQUIRE(outcome.status == 0);
  CHECK(json(outcome.output)["parallel"]["offload"] == "all");
}

}  // namespace steptime::testing
