#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// Four Llama layers of width 1,024, with 8 heads and an MLP of 4,096, on 2,048 tokens.
Json small_dense(const std::string& patch = "{}") {
  return with(json(R"({
      "model": {"model_type": "llama", "num_hidden_layers": 4, "hidden_size": 1024, "intermediate_size": 4096,
                "num_attention_heads": 8, "vocab_size": 1024},
      "cluster": {"gpu": "b200", "gpus_per_node": 2}, "parallel": {"framework": "megatron"},
      "training": {"sequence_length": 2048}})"),
              patch);
}

constexpr Count hidden_state = Count{2048} * 1024 * 2;

/// Returns the activations that are held once forward has ended.
Bytes saved_by(const Json& job) {
  const Prediction prediction = predicted(job);
  Bytes held;
  for (const Task& task : prediction.job.programs.front().tasks) {
    if (task.activity == Activity::backward) break;
    held += task.memory.change[Category::activations];
  }
  return held;
}

double forward_flops(const Json& job) {
  const Scenario scenario = scenario_of(job);
  double flops = 0;
  for (const Block& block : scenario.model.graph(scenario.training.workload).blocks) {
    for (const Operator& op : block.operators) {
      for (const Kernel& kernel : op.forward) flops += work_of(kernel).useful_flops;
    }
  }
  return flops;
}

}  // namespace

TEST_CASE("Each of Megatron's modules drops what it saved, and no more", "[training]") {
  const auto dropped = [](const std::string& modules) {
    return (saved_by(small_dense()) - saved_by(small_dense(R"({"training": {"recompute": )" + modules + "}}"))) / 4;
  };
  // The MLP saves its gate, its up projection and their product. Each of two norms has an output, and 4 bytes a token.
  CHECK(dropped(R"(["mlp"])") == Bytes(hidden_state * 3 * 4));
  CHECK(dropped(R"(["layernorm"])") == Bytes(2 * (hidden_state + Count{4} * 2048)));
  CHECK(dropped(R"(["layernorm", "mlp"])") == dropped(R"(["mlp"])") + dropped(R"(["layernorm"])"));
  // Flash attention's output is saved by the next matmul, so only the sums of its softmax go.
  CHECK(dropped(R"(["core_attn"])") == Bytes(Count{4} * 2048 * 8));
}

TEST_CASE("Offloaded activations leave the GPU, cross PCIe twice, and count on the host", "[training]") {
  // Under full recomputation a layer keeps only its input.
  const Json job = small_dense(R"({"training": {"recompute": "full"}})");
  const Json offloaded = with(job, R"({"training": {"offload_activations": 0.5}})");
  CHECK(saved_by(job) - saved_by(offloaded) == Bytes(2 * hidden_state));
  const Prediction prediction = predicted(offloaded);
  CHECK(prediction.memory.on_host == Bytes(hidden_state * 2 * 2));
  CHECK(std::ranges::count(prediction.job.programs.front().tasks, Activity::offload, &Task::activity) == 4);
}

TEST_CASE("Ulysses exchanges attention's operands and result, for the same arithmetic", "[training]") {
  const Json ring = small_dense(R"({"parallel": {"context": 2}})");
  const Prediction ulysses = predicted(with(ring, R"({"parallel": {"context_exchange": "all-to-all"}})"));
  CHECK(collectives_of(ulysses).starts_with(
      fmt::format("all_to_all:{}/2 all_to_all:{}/2", 3 * hidden_state / 2, hidden_state / 2)));
  CHECK_THAT(seconds(ulysses.time_at_peak), WithinRel(seconds(predicted(ring).time_at_peak), 1e-6));
  CHECK_THROWS_WITH(
      scenario_of(
          with(ring, R"({"parallel": {"context_exchange": "all-to-all"}, "model": {"num_attention_heads": 1}})")),
      contains("Ulysses"));
}

TEST_CASE("Gradients as bucket views, Megatron-FSDP and Muon hold their own bytes per parameter", "[training]") {
  const auto per_parameter = [](const std::string& patch, Category category) {
    const Prediction prediction = predicted(small_dense(patch));
    return real(prediction.job.programs.front().resident[category].count()) / real(prediction.parameters);
  };
  CHECK_THAT(per_parameter(R"({"parallel": {"framework": "pytorch"}})", Category::buffers), WithinAbs(4, 0.01));
  const std::string views = R"({"parallel": {"framework": "pytorch", "gradient_as_bucket_view": true}})";
  CHECK_THAT(per_parameter(views, Category::buffers), WithinAbs(0, 0.01));
  CHECK(per_parameter(views, Category::gradients) == 4);
  const std::string fsdp = R"({"parallel": {"strategy": "fsdp"}})";
  CHECK(per_parameter(fsdp, Category::parameters) == 2.0 / 2);
  CHECK(per_parameter(fsdp, Category::optimizer) == 12.0 / 2);
  CHECK_THAT(per_parameter(R"({"training": {"optimizer": "muon"}})", Category::optimizer), WithinAbs(4 + 4, 0.1));
}

TEST_CASE("Muon's update takes at least its Newton-Schulz FLOPs", "[training]") {
  // Each of 4 layers has four matrices of 1,024 squared, and three of 1,024 x 4,096.
  const double flops = 5 * 4 * std::pow(1024, 3) * (4 * (4 + 2) + 3 * (4 * 4 + 2));
  const auto update = [](const std::string& steps) {
    return seconds(predicted(small_dense(R"({"cluster": {"gpu": {"preset": "b200", "efficiency": 0.5}},
        "training": {"optimizer": {"preset": "muon", "newton_schulz_steps": )" +
                                         steps + "}}}"))
                       .breakdown.compute);
  };
  CHECK_THAT(update("5") - update("0"), WithinRel(flops / (0.5 * 2250e12), 1e-6));
}

TEST_CASE("CUDA graphs free the host, and narrower formats need a GPU that has them", "[training]") {
  const Json tiny = small_dense(R"({"training": {"sequence_length": 16}, "cluster": {"gpus_per_node": 1}})");
  const Prediction captured = predicted(with(tiny, R"({"training": {"cuda_graphs": true}})"));
  CHECK(predicted(tiny).step_time > captured.step_time * 2);
  CHECK_THAT(seconds(captured.step_time), WithinRel(seconds(captured.breakdown.compute), 0.01));

  const auto step = [](const std::string& format, const std::string& gpu = "b200") {
    return predicted({{"model", "llama-3-70b"},
                      {"cluster", {{"gpu", gpu}}},
                      {"training", {{"sequence_length", 8192}, {"precision", format}}}})
        .step_time;
  };
  CHECK(step("nvfp4") < step("mxfp8"));
  CHECK(step("mxfp8") < step("bf16"));
  CHECK_THROWS_WITH(step("mxfp8", "h100-sxm"), contains("has no mxfp8"));
}

TEST_CASE("Latent attention and multi-token prediction have the FLOPs of their weights and their scores",
          "[training]") {
  const Json job = json(R"({"model": {"preset": "deepseek-v3", "num_hidden_layers": 1}, "cluster": {"gpu": "b200"},
                            "training": {"sequence_length": 4096}})");
  const double attention = 7168 * (1536 + 576) + 1536 * 128 * 192 + 512 * 128 * 256 + 128 * 128 * 7168;
  const double layer = 2 * 4096 * (attention + 3.0 * 7168 * 18432) + 2.0 * 128 * (192 + 128) * 4096 * 4096 / 2;
  const double head = 2.0 * 4096 * 7168 * 129280;
  CHECK_THAT(forward_flops(job), WithinRel(layer + head, 1e-12));
  CHECK_THAT(forward_flops(with(job, R"({"software": "megatron"})")),
             WithinRel(2 * (layer + head) + 2.0 * 4096 * 2 * 7168 * 7168, 1e-12));
}

TEST_CASE("A vision tower works only on images, and a frozen one has no backward pass", "[training]") {
  const Json job = json(R"({"model": {"preset": "qwen3-vl-8b", "vision_config": {"deepstack_visual_indexes": []}},
      "cluster": {"gpu": "b200"}, "training": {"sequence_length": 2048, "images_per_sample": 0}})");
  const Json images = with(job, R"({"training": {"images_per_sample": 2, "image_size": 512}})");
  // An image is 1,024 patches, and 256 tokens.
  const double layer = 2.0 * 1024 * (4 * 1152 * 1152 + 2 * 1152 * 4304) + 4.0 * 1152 * 1024 * 1024;
  const double tower = 2 * (27 * layer + 2.0 * 1024 * 1536 * 1152 + 2.0 * 256 * 4608 * (4608 + 4096));
  CHECK_THAT(forward_flops(images) - forward_flops(job), WithinRel(tower, 1e-9));
  const Prediction text = predicted(job);
  const Prediction frozen = predicted(with(images, R"({"training": {"frozen": ["visual"]}})"));
  CHECK_THAT(seconds(frozen.time_at_peak - text.time_at_peak), WithinRel(tower / 2250e12, 1e-4));
  CHECK(frozen.memory.model_state == text.memory.model_state);

  CHECK_THROWS_WITH(scenario_of(with(job, R"({"training": {"trainable": ["visual"]}})")),
                    contains("no image reaches it"));
  CHECK(scenario_of(job).not_modelled.empty());
  CHECK_THAT(scenario_of(with(job, R"({"training": {"images_per_sample": null}})")).not_modelled.at(0),
             contains("images_per_sample"));
  CHECK_THROWS_WITH(scenario_of(with(images, R"({"training": {"images_per_sample": 9}})")), contains("at least 2304"));
}

TEST_CASE("A mask's visible pairs are those that a count finds", "[training]") {
  constexpr Count tokens = 1000;
  for (const bool causal : {false, true}) {
    for (const bool is_chunked : {false, true}) {
      const AttentionShape shape{.causal = causal, .window = 300, .is_chunked = is_chunked};
      double pairs = 0;
      for (Count query = 0; query < tokens; ++query) {
        for (Count key = 0; key <= (causal ? query : tokens - 1); ++key)
          pairs += (is_chunked ? query / 300 == key / 300 : std::abs(query - key) < (causal ? 300 : 150)) ? 1 : 0;
      }
      CHECK_THAT(shape.visible_pairs(tokens), WithinRel(pairs, 0.01));
    }
  }
}

}  // namespace steptime::testing
