// The expected values are from each tool's source, in the versions that frameworks/tools/ names.
#include "core/plain_text.hpp"
#include "frameworks/import.hpp"
#include "frameworks/words.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

ImportedScenario from_words(const std::string& tool, const std::string& line) {
  return import_configs({.assignments = {"cluster=dgx-h100"}, .tool = tool, .words = words_of(line)});
}

ImportedScenario from_texts(const std::vector<std::string>& texts) {
  ImportRequest request{.assignments = {"cluster=dgx-h100"}};
  for (const std::string& text : texts) request.files.push_back({"config", text});
  return import_configs(request);
}

/// Checks that the scenario runs, and has each of these values at its dotted path.
void check_states(const ImportedScenario& imported, const std::string& values) {
  CAPTURE(imported.scenario.dump(), imported.needs);
  CHECK(imported.needs.empty());
  const Json leaves = leaves_of(imported.scenario);
  const Json wanted = json(values);
  for (const auto& each : wanted.items()) {
    CAPTURE(each.key());
    CHECK(leaves.value(each.key(), Json()) == each.value());
  }
}

constexpr const char* megatron_llama =
    "pretrain_gpt.py --num-layers 32 --hidden-size 4096 --num-attention-heads 32 --ffn-hidden-size 14336 --swiglu "
    "--group-query-attention --num-query-groups 8 --disable-bias-linear --untie-embeddings-and-output-weights "
    "--position-embedding-type rope --normalization RMSNorm --hidden-dropout 0 --attention-dropout 0.0 --bf16 "
    "--vocab-size 128256 --seq-length 512 --micro-batch-size 1 --global-batch-size=16 --lr 1e-4 --data-path 1 a 2 b ";

}  // namespace

TEST_CASE("Megatron's arguments give its model, and its own defaults", "[importers]") {
  const ImportedScenario plain = from_words("megatron", megatron_llama);
  check_states(
      plain,
      R"({"parallel.strategy": "ddp", "parallel.overlap": false, "training.loss": "unfused", "training.global_batch": 16})");
  CHECK(plain.not_modelled.empty());
  CHECK(scenario_of(plain.scenario).model.graph({}).parameters() == 8'030'261'248);
  for (
      const auto& [words, values] : std::vector<std::pair<std::string, std::string>>{
          {"--pipeline-model-parallel-size 4 --num-layers-per-virtual-pipeline-stage 2",
           R"({"parallel.virtual_stages": 4})"},
          {"--pipeline-model-parallel-size 2 --account-for-embedding-in-pipeline-split "
           "--account-for-loss-in-pipeline-split",
           R"({"parallel.stage_layers": [16, 16]})"},
          {"--pipeline-model-parallel-size 4 --decoder-first-pipeline-num-layers 6 --decoder-last-pipeline-num-layers "
           "2 "
           "--num-virtual-stages-per-pipeline-rank 2",
           R"({"parallel.stage_layers": [3, 6, 6, 1, 3, 6, 6, 1]})"},
          {"--pipeline-model-parallel-size 2 --pipeline-model-parallel-layout Et*8|(t*10|)*2,t*4L",
           R"({"parallel.stage_layers": [8, 10, 10, 4], "parallel.virtual_stages": 2})"},
          {"--pipeline-model-parallel-size 2 --recompute-granularity full --recompute-method block "
           "--recompute-num-layers 4",
           R"({"training.recompute": 0.25})"},
          {"--pipeline-model-parallel-size 4 --pipeline-model-parallel-layout Et*16|t*16|m|L",
           R"({"parallel.stage_layers": [16, 15, 1, 0]})"},
          {"--recompute-activations", R"({"training.recompute": ["core_attn"]})"},
          {"--fp8-format hybrid --use-distributed-optimizer --overlap-grad-reduce --grad-reduce-in-bf16",
           R"({"training.fp8_param_gather": false, "parallel.overlap_gather": false, "training.precision.reduce": "bf16"})"},
          {"--tensor-model-parallel-size 2 --sequence-parallel --num-experts 8 --expert-model-parallel-size 2 "
           "--moe-ffn-hidden-size 512",
           R"({"model.model_type": "mixtral", "parallel.expert_tensor": 2, "model.intermediate_size": 512})"}})
    check_states(from_words("megatron", megatron_llama + words), values);
  for (const char* words : {"--some-new-feature", "--rampup-batch-size 1 1 100", "--hidden-dropout 0.1",
                            "--num-experts 4 --moe-layer-freq 2"})
    CHECK(from_words("megatron", std::string(megatron_llama) + words).not_modelled.size() == 1);
  CHECK_THROWS_WITH(from_words("megatron", "pretrain_bert.py --num-layers 2"), contains("only GPT"));
  CHECK_THROWS_WITH(
      from_words("megatron",
                 megatron_llama +
                     std::string("--pipeline-model-parallel-size 2 --pipeline-model-parallel-layout (t*9999)*9999")),
      contains("too often"));
}

TEST_CASE("Words follow --, and no shell is interpreted", "[importers]") {
  const Outcome outcome = command({"import", "--from", "trl", "--set", "cluster=dgx-h100", "--", "--model_name_or_path",
                                   "Qwen/Qwen3-8B", "--help"});
  CHECK(json(outcome.output).at("model") == "Qwen/Qwen3-8B");
  CHECK_THAT(command({"import", "--", "--bf16"}).errors, contains("--from"));
  CHECK(split_words("a 'b $c' \"d\\\"\" e\\ f \\\n g # h\n''") ==
        std::vector<std::string>{"a", "b $c", "d\"", "e f", "g", ""});
  for (const char* script : {"#!/bin/sh\nrun --micro-batch-size $SIZE", "#!/bin/sh\nrun --micro-batch-size \"`id`\"",
                             "#!/bin/sh\nrun --micro-batch-size 1; id"})
    CHECK_THROWS_WITH(from_texts({script}), contains("line 2") && contains("needs a shell"));
}

TEST_CASE("The tools on Trainer each keep their own defaults", "[importers]") {
  const std::string model = "model_name_or_path: Qwen/Qwen3-0.6B\n";
  check_states(
      from_texts({model + "block_size: 64\n"}),
      R"({"software": "transformers", "training.micro_batch": 8, "training.precision.compute": "fp32", "job.epochs": 3})");
  check_states(
      from_texts({model + "use_peft: true\nmax_steps: 9\n"}),
      R"({"software": "trl", "training.sequence_length": 1024, "training.precision.compute": "bf16", "training.lora.rank": 16,
                   "training.lora.targets": ["q_proj", "v_proj"], "training.lora.upcast": true, "job.steps": 9, "job.epochs": null})");
  check_states(
      from_texts({model + "template: qwen3\nbf16: true\nquantization_bit: 4\nstage: dpo\npref_loss: simpo\n"}),
      R"({"software": "llama-factory", "training.sequence_length": 2048, "training.lora.rank": 8, "training.lora.base": "nf4",
                   "training.lora.targets": ["linear"], "training.objective": "dpo", "training.reference_model": false})");
  check_states(from_texts({model + "finetuning_type: freeze\nstage: pt\n"}),
               R"({"training.trainable": ["layers.26-27"], "training.packing": true})");
  check_states(from_texts({"base_model: Qwen/Qwen3-0.6B\nrl: dpo\nnum_epochs: 2\nactivation_offloading: true\n"}),
               R"({"training.objective": "dpo", "job.epochs": 2, "training.offload_activations": 1})");
  check_states(from_words("trl",
                          "trl reward --model_name_or_path Qwen/Qwen3-0.6B --gradient_checkpointing False "
                          "--per-device-train-batch-size 2"),
               R"({"training.objective": "reward", "training.recompute": "none", "training.micro_batch": 2})");

  // A model that is loaded in bf16 trains in it, unless FSDP casts it up.
  const std::string narrow = model + "packing: true\ndtype: bfloat16\n";
  check_states(from_texts({narrow}), R"({"training.precision.master": "bf16"})");
  check_states(from_texts({narrow, "distributed_type: FSDP\nmixed_precision: bf16\nfsdp_config: {fsdp_version: 2}\n"}),
               R"({"software": "trl", "parallel.strategy": "fsdp", "training.precision.master": null})");

  CHECK_THAT(from_texts({narrow + "use_peft: true\nload_in_4bit: true\n"}).not_modelled.at(0), contains("nested"));
  CHECK_THROWS_WITH(from_texts({model + "max_length: 9\nnum_generations: 4\n"}), contains("by generating"));
  CHECK_THROWS_WITH(from_texts({model + "template: x\nstage: ppo\n"}), contains("stage"));
  CHECK_THROWS_WITH(from_texts({narrow, "base_model: gpt2\n"}), contains("one job at a time"));
}

TEST_CASE("Launchers' options, and each tool's forms of overriding, are read", "[importers]") {
  const std::string model = " --model_name_or_path Qwen/Qwen3-0.6B";
  for (const char* launcher :
       {"torchrun --nnodes 2 --nproc_per_node=4 sft.py", "srun -N 2 --ntasks-per-node 4 python sft.py",
        "deepspeed --num_gpus=4 --num_nodes 2 sft.py", "NNODES=2 NPROC_PER_NODE=4 trl sft",
        "accelerate launch --num_processes 8 --num_machines 2 sft.py"})
    check_states(from_words("trl", launcher + model),
                 R"({"cluster": "dgx-h100", "cluster.nodes": 2, "cluster.gpus_per_node": 4})");
  check_states(
      from_words(
          "trl",
          "accelerate launch --config_file docs/examples/accelerate.yaml sft.py --no_gradient_checkpointing" + model),
      R"({"parallel.strategy": "zero3", "training.recompute": "none"})");
  check_states(from_words("trl", "--loss_type ipo" + model), R"({"training.objective": "dpo"})");
  const ScratchFolder folder;
  const std::string launcher =
      folder.write("two.yaml", "distributed_type: MULTI_GPU\nnum_machines: 2\nnum_processes: 4\n");
  check_states(from_words("trl", "accelerate launch --config_file " + launcher + " --num_processes 16 sft.py" + model),
               R"({"cluster.nodes": 2, "cluster.gpus_per_node": 8})");
  check_states(from_texts({"model_name_or_path: Qwen/Qwen3-0.6B\npacking: true\n", R"({"train_runtime": 9})"}),
               R"({"software": "trl"})");
  const std::string file =
      folder.write("job.yaml", "model_name_or_path: Qwen/Qwen3-0.6B\ncutoff_len: 8\npacking: true\n");
  check_states(from_words("llama-factory", "llamafactory-cli train " + file + " cutoff_len=64"),
               R"({"training.sequence_length": 64, "training.mask_packed_samples": false})");
  check_states(from_words("torchtitan", "CONFIG_FILE=docs/examples/torchtitan.toml ./run_train.sh"),
               R"({"training.micro_batch": 2})");
  check_states(from_texts({"base_model: Qwen/Qwen3-0.6B\npad_to_sequence_len: true\n"}),
               R"({"training.pad_to_length": true})");
}

TEST_CASE("As in PEFT, a target that the model lacks is passed over", "[importers]") {
  const ImportedScenario imported =
      from_texts({"base_model: Qwen/Qwen3-0.6B\nsample_packing: true\nadapter: lora\nlora_r: 4\nlora_target_modules: "
                  "[q_proj, in_proj]\n"});
  check_states(imported, R"({"training.lora.targets": ["q_proj"]})");
  CHECK_THAT(imported.not_modelled.at(0), contains("in_proj"));
}

TEST_CASE("torchtitan's TOML, command line and recipes are read", "[importers]") {
  const std::string toml = "[model]\nflavor = '8B'\n[training]\nseq_len = 512\n";
  check_states(
      from_texts({toml}),
      R"({"model": "llama-3-8b", "training.micro_batch": 8, "training.recompute": 0.5, "training.loss": "unfused"})");
  // The embedding and the head count as a layer each: 34 = 9 + 9 + 8 + 8.
  check_states(
      from_texts(
          {toml + "[parallelism]\npipeline_parallel_degree = 2\npipeline_parallel_schedule = 'Interleaved1F1B'\n"}),
      R"({"parallel.stage_layers": [8, 9, 8, 7], "training.micro_batch": 1, "training.accumulation": 8})");
  check_states(
      from_words("torchtitan",
                 "torchrun --nproc_per_node=8 -m torchtitan.train --job.config-file docs/examples/torchtitan.toml "
                 "--training.seq-len 256 --compile.no-enable --parallelism.data_parallel_shard_degree=4"),
      R"({"training.sequence_length": 256, "training.recompute": "per-op", "training.kernels": "unfused", "parallel.shard_group": 4})");
  check_states(
      from_words("torchtitan", "--module torchtitan_recipes.models.qwen3 --config qwen3_14b"),
      R"({"model": "qwen3-14b", "training.sequence_length": 40960, "training.micro_batch": 4, "training.recompute": "full"})");
  CHECK_THAT(from_words("torchtitan", "--module mine --config qwen3_14b").not_modelled.at(0), contains("is not read"));
  CHECK_THROWS_WITH(from_texts({"from torchtitan import x\nfor a in b: pass\n"}),
                    contains("line 2") && contains("runs no Python"));
  CHECK_THROWS_WITH(from_texts({"[training]\nsteps = \n"}), contains("not valid TOML: line 2"));
  std::string deep = "[training]\n";
  for (int level = 0; level < 100'000; ++level) deep += "a.";
  CHECK_THROWS_WITH(from_texts({deep + "b = 1\n"}), contains("limit"));
}

}  // namespace steptime::testing
