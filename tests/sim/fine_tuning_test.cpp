#include <fmt/format.h>

#include "tests/support.hpp"

namespace steptime::testing {
namespace {

Json fine_tune(const std::string& patch) {
  return with(
      json(
          R"({"model": "llama-3.2-1b", "cluster": {"gpu": "a100-sxm-80gb"}, "training": {"sequence_length": 1024, "precision": {"master": "bf16"}}})"),
      patch);
}

/// One billion parameters on two ranks, whose copies move 10 GB/s and whose update takes 28 bytes each at 14 GB/s.
Json offloaded(const std::string& parallel) {
  Json scenario =
      json(R"({"model": {"layers": [{"repeat": 4, "parameters": 250000000, "forward": "100 ms", "backward": "200 ms"}]},
      "cluster": {"gpu": {"preset": "h100-sxm", "pcie_bandwidth": "10 GB/s", "transfer_efficiency": 1, "host_bandwidth": "14 GB/s"},
                  "nodes": 2, "network": {"transport": "ideal", "bandwidth": "100 TB/s"}}})");
  scenario["parallel"] = with(json(R"({"framework": "ideal"})"), parallel);
  return scenario;
}

}  // namespace

TEST_CASE("LoRA trains as many parameters as PEFT does", "[fine_tuning]") {
  const Json cases = data("peft_counts.json")["cases"];
  for (const Json& each : cases) {
    CAPTURE(each.dump());
    Json scenario{{"model", each["model"]}, {"cluster", "dgx-h100"}, {"training", each["training"]}};
    scenario["training"]["sequence_length"] = 64;
    CHECK(build_job(scenario_of(scenario)).trainable_parameters == each["trainable"].get<Count>());
  }
}

TEST_CASE("Frozen weights have no gradients, no state and no traffic", "[fine_tuning]") {
  const Prediction lora = predicted(
      fine_tune(R"({"cluster": {"gpus_per_node": 2}, "training": {"lora": {"rank": 16}, "precision": "bf16"}})"));
  // The base in 16 bits; the adapters in 32, with their gradients and two moments.
  CHECK(lora.memory.model_state == Bytes(2 * lora.parameters + 16 * lora.trainable_parameters));
  Bytes reduced;
  for (const IssuedCollective& each : collectives_of_rank(lora, 0))
    reduced += each.operation == Operation::all_reduce ? each.size : Bytes();
  CHECK(reduced == Bytes(4 * lora.trainable_parameters));

  // Its 16 layers have 60,817,408 weights each in their matrices.
  const auto state_on = [](const char* base) {
    return real(predicted(fine_tune(fmt::format(R"({{"training": {{"lora": {{"rank": 16, "base": "{}"}}}}}})", base)))
                    .memory.model_state.count());
  };
  CHECK(state_on("bf16") - state_on("int8") == 16 * 60'817'408.0);
  CHECK_THAT(state_on("bf16") - state_on("nf4"), WithinAbs(16 * 60'817'408.0 * (2 - 4.127 / 8), 1));
}

TEST_CASE("Backward stops at the lowest weight that trains", "[fine_tuning]") {
  const auto backward_of = [](const std::string& training) {
    const Prediction prediction = predicted(fine_tune(R"({"training": )" + training + "}"));
    std::map<std::string, Duration> times;
    for (const Task& task : prediction.job.programs.front().tasks) {
      if (task.activity == Activity::backward || task.activity == Activity::recompute)
        times[task.subject] += task.duration();
    }
    return times;
  };
  const auto whole = backward_of(R"({"recompute": "full"})");
  const auto upper = backward_of(R"({"recompute": "full", "frozen": ["embed_tokens", "layers.0-11"]})");
  CHECK_FALSE(upper.contains("layer 11"));
  CHECK(upper.at("layer 13") == whole.at("layer 13"));
  CHECK(upper == backward_of(R"({"recompute": "full", "trainable": ["layers.12-15", "model.norm"]})"));
  CHECK_THROWS_WITH(backward_of(R"({"lora": {"rank": 4, "targets": ["q_prj"]}})"),
                    contains(R"(did you mean "q_proj"?)"));
  CHECK_THROWS_WITH(backward_of(R"({"frozen": "*"})"), contains("nothing to train"));
}

TEST_CASE("Offload moves state to the host, and costs its copies and its update", "[fine_tuning]") {
  // 1.2 s of compute; the last layer's shard of gradients, 25 ms; the update, 1 s; the new weights, 0.1 s.
  const Prediction optimizer = predicted(offloaded(R"({"strategy": "zero2", "offload": "optimizer"})"));
  CHECK_THAT(seconds(optimizer.step_time), WithinAbs(1.2 + 0.025 + 1 + 0.1, 1e-4));
  CHECK(optimizer.memory.model_state == Bytes(2'000'000'000));
  CHECK(optimizer.memory.on_host == Bytes(16 * Count{500'000'000}));
  CHECK(optimizer.breakdown.compute + optimizer.breakdown.exposed_communication + optimizer.breakdown.idle ==
        optimizer.step_time);

  // Without overlap, each layer's shard comes up twice and its gradient goes down once.
  const Json all = offloaded(R"({"strategy": "zero3", "offload": "all", "overlap": false})");
  CHECK_THAT(seconds(predicted(all).step_time), WithinAbs(1.2 + 12 * 0.025 + 1, 1e-3));
  CHECK(predicted(all).memory.model_state == Bytes());
  CHECK(predicted(with(all, R"({"cluster": {"host_memory": "9 GB"}})")).memory.fits());
  CHECK_FALSE(predicted(with(all, R"({"cluster": {"host_memory": "8.9 GB"}})")).memory.fits());
  CHECK_THROWS_WITH(predicted(offloaded(R"({"strategy": "zero2", "offload": "all"})")),
                    contains("only sharded parameters"));
}

TEST_CASE("Every framework runs every kind of fine-tune, folded or not", "[fine_tuning]") {
  const std::string parallel =
      GENERATE(R"({})", R"({"strategy": "fsdp", "offload": "all"})", R"({"strategy": "zero2", "offload": "optimizer"})",
               R"({"strategy": "zero3", "offload": "all"})",
               R"({"strategy": "zero1", "framework": "megatron", "overlap": true, "offload": "optimizer"})",
               R"({"strategy": "fsdp", "framework": "fsdp1"})");
  const std::string training = GENERATE(
      R"({"accumulation": 2})", R"({"lora": {"rank": 4, "base": "nf4"}, "recompute": "full", "kernels": "fused"})",
      R"({"trainable": "layers.1"})");
  for (const auto& [gpus, stages] : {std::pair{1, 1}, {4, 1}, {4, 2}}) {
    CAPTURE(parallel, training, gpus, stages);
    Json scenario = with(
        fine_tune(R"({"model": {"preset": "llama-3.2-1b", "num_hidden_layers": 2}, "parallel": )" + parallel + "}"),
        R"({"training": )" + training + "}");
    scenario["cluster"]["gpus_per_node"] = gpus;
    scenario["parallel"]["pipeline"] = stages;
    const Prediction prediction = predicted(scenario);
    CHECK(prediction.step_time > prediction.time_at_peak);
    CHECK(predicted(with(scenario, R"({"collectives": {"folding": false}})")).step_time == prediction.step_time);
  }
}

TEST_CASE("Nothing of frozen weights is sent between stages", "[fine_tuning]") {
  const auto subjects = [](const std::string& model, const std::string& fine_tuning) {
    Json job = json(R"({"cluster": {"gpu": "h100-sxm", "gpus_per_node": 2}, "parallel": {"pipeline": 2}})");
    job["model"] = model;
    job["training"] = with(json(fine_tuning), R"({"sequence_length": 64})");
    std::string text;
    for (const IssuedCollective& each : collectives_of_rank(predicted(job), 0)) text += each.subject + ';';
    return text;
  };
  CHECK(subjects("llama-3.2-1b", "{}") == "activations;gradients;tied embeddings;");
  CHECK(subjects("llama-3.2-1b", R"({"lora": {"rank": 8}})") == "activations;gradients;");
  CHECK(subjects("qwen3-8b", R"({"trainable": ["lm_head"]})") == "activations;");
}

TEST_CASE("LoRA trains what PEFT does with saved modules, linear layers and expressions", "[fine_tuning]") {
  const auto counts = [](const char* model, const std::string& lora) {
    const Json answer = json(command({"model", model, "--json", "--set", "training.lora=" + lora}).output);
    return std::pair(answer["trainable_parameters"].get<Count>(), answer["parameters"].get<Count>());
  };
  // These are PEFT 0.22's counts. The model has 1,235,814,400 parameters, of which the tied table is 262,668,288.
  for (const auto& [saved, trainable] : std::map<std::string, Count>{{R"(["embed_tokens", "lm_head"])", 530'972'672},
                                                                     {R"(["embed_tokens"])", 268'304'384},
                                                                     {R"(["lm_head"])", 268'304'384}})
    CHECK(counts("llama-3.2-1b", R"({"rank": 8, "modules_to_save": )" + saved + "}") ==
          std::pair(trainable, 1'235'814'400 + trainable));
  CHECK(counts("qwen3-30b-a3b", R"({"rank": 8, "targets": "linear"})").first == 6'684'672);
  // In 36 layers, or in layers 20 to 29: 8 x (4096 + 4096) for the queries, and 8 x (4096 + 1024) for the values.
  CHECK(counts("qwen3-8b", R"({"rank": 8, "targets": "/layers.[\\d]+.self_attn.(q|v)_proj$/"})").first ==
        Count{36} * 106'496);
  CHECK(counts("qwen3-8b", R"({"rank": 8, "targets": "/layers.2\\d.self_attn.(q|v)_proj$/"})").first ==
        Count{10} * 106'496);
  for (const char* wrong : {"/nowhere/", "/(q/"})
    CHECK(command({"model", "gpt2", "--set", std::string("training.trainable=") + wrong}).status == 2);
}

TEST_CASE("A quantized base leaves experts in 16 bits, unless it is told otherwise", "[fine_tuning]") {
  const Json job = json(R"({"model": "qwen3-30b-a3b", "cluster": {"gpu": "l40s"},
      "training": {"sequence_length": 64, "lora": {"rank": 8, "base": "nf4", "targets": "linear"}}})");
  const Bytes saved = predicted(job).memory.model_state -
                      predicted(with(job, R"({"training": {"lora": {"quantize_experts": true}}})")).memory.model_state;
  CHECK_THAT(real(saved.count()), WithinRel(48.0 * 128 * 3 * 2048 * 768 * (16 - 4.127) / 8, 1e-6));
  CHECK_FALSE(predicted(job).memory.fits());
}

TEST_CASE("FSDP1 reduces only the adapters, unless they share their layer's unit", "[fine_tuning]") {
  const auto scattered = [](const std::string& patch) {
    const Json job =
        json(R"({"model": "llama-3.2-1b", "cluster": "dgx-a100", "parallel": {"framework": "fsdp1", "strategy": "fsdp"},
        "training": {"sequence_length": 64, "lora": {"rank": 8}}})");
    Bytes total;
    for (const IssuedCollective& each : collectives_of_rank(predicted(with(job, patch)), 0))
      total += each.operation == Operation::reduce_scatter ? each.size : Bytes();
    return total;
  };
  CHECK(scattered("{}") == Bytes(2) * 5'636'096);
  CHECK(scattered(R"({"parallel": {"framework": "pytorch"}})") == Bytes(2) * 5'636'096);
  CHECK(scattered(R"({"training": {"lora": {"wrapped_apart": false}}})") == Bytes(2) * (5'636'096 + 16 * 60'821'504));
}

TEST_CASE("QLoRA as stock PEFT prepares it has the published peak", "[fine_tuning]") {
  // github.com/foundation-model-stack/fms-acceleration, scripts/benchmarks/refs/a100_80gb.csv
  const Json job = json(R"({"model": "mistral-7b", "cluster": {"gpu": "a100-sxm-80gb"},
      "training": {"sequence_length": 4096, "micro_batch": 4, "recompute": "full",
      "lora": {"rank": 16, "base": "nf4", "upcast": true, "targets": ["q_proj", "k_proj", "v_proj", "o_proj"]}}})");
  CHECK_THAT(predicted(job).memory.peak_allocated() / gibibytes(1), WithinRel(19.2, 0.1));
}

}  // namespace steptime::testing
