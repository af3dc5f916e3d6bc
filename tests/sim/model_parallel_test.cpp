#include <algorithm>

#include "sim/analysis/bottleneck.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// Twelve layers of 1 ms forward and 2 ms backward, in four stages, with transfers that take next to no time.
Json even_pipeline(int micro_batches, int virtual_stages) {
  Json scenario = json(R"({
      "model": {"layers": [{"repeat": 12, "parameters": 1000, "forward": "1 ms", "backward": "2 ms", "activations": "1 GB"}]},
      "cluster": {"gpu": "h100-sxm", "nodes": 4, "network": {"transport": "ideal", "bandwidth": "100 GB/s"}},
      "parallel": {"framework": "megatron", "pipeline": 4}, "training": {"optimizer": "none"}})");
  scenario["parallel"]["virtual_stages"] = virtual_stages;
  scenario["training"]["accumulation"] = micro_batches;
  return scenario;
}

/// A hidden state is 2 x 1,024 x 1,024 values of two bytes.
constexpr Count hidden_bytes = 4 << 20;

Json four_ranks(const std::string& parallel) {
  Json scenario = json(R"({
      "model": {"model_type": "gpt2", "n_layer": 4, "n_embd": 1024, "n_head": 16, "vocab_size": 4096},
      "cluster": {"gpu": "a100-sxm-80gb", "gpus_per_node": 4}, "parallel": {"framework": "megatron"},
      "training": {"sequence_length": 1024, "micro_batch": 2, "kernels": "fused"}})");
  scenario["parallel"].update(json(parallel));
  return scenario;
}

Count calls_of(const Prediction& prediction, Operation operation, Count bytes, Rank rank = 0) {
  return std::ranges::count_if(collectives_of_rank(prediction, rank), [&](const IssuedCollective& issued) {
    return issued.operation == operation && issued.size == Bytes(bytes);
  });
}

}  // namespace

TEST_CASE("A pipeline's bubble is (stages - 1) / virtual stages micro-batches", "[model_parallel]") {
  const int virtual_stages = GENERATE(1, 3);
  const int micro_batches = GENERATE(4, 8, 10, 32);
  CAPTURE(virtual_stages, micro_batches);
  const Prediction prediction = predicted(even_pipeline(micro_batches, virtual_stages));
  CHECK_THAT(seconds(prediction.step_time), WithinRel(9e-3 * (micro_batches + 3.0 / virtual_stages), 1e-5));
  CHECK(prediction.global_batch == micro_batches);
}

TEST_CASE("The first stage holds the activations of as many passes as it runs ahead", "[model_parallel]") {
  const auto gigabytes = [](int micro_batches, int virtual_stages) {
    return predicted(even_pipeline(micro_batches, virtual_stages)).memory.at_peak[Category::activations] /
           Bytes(1'000'000'000);
  };
  CHECK(gigabytes(2, 1) == 6);
  CHECK(gigabytes(32, 1) == 12);
  // Interleaving adds (p - 1) / (p v) of that (Korthikanti and others, arXiv 2205.05198, section 4.2.3).
  CHECK(gigabytes(32, 3) == 12 * (1 + 3.0 / 12));
}

TEST_CASE("The slowest stage sets a pipeline's pace", "[model_parallel]") {
  const Scenario scenario = scenario_of(with(even_pipeline(100, 1), R"({"parallel": {"last_stage_layers": 6}})"));
  const Prediction prediction = predict(scenario);
  // The last stage never waits once the first micro-batch has reached it, and the last gradient then has to return.
  CHECK_THAT(seconds(prediction.step_time), WithinRel(6e-3 + 100 * 18e-3 + 12e-3, 1e-5));
  const Bottleneck bottleneck = find_bottleneck(scenario, prediction);
  CHECK(bottleneck.limit == Limit::pipeline);
  CHECK_THAT(explanation_of(scenario, prediction), contains("Stage 3 computes longest, 100% more"));
}

TEST_CASE("Spare layers go to the middle stages", "[model_parallel]") {
  const Json scenario = json(R"({"model": "llama-3.1-405b", "cluster": {"preset": "dgx-h100", "nodes": 2},
      "parallel": {"pipeline": 16}, "training": {"sequence_length": 128}})");
  std::vector<int> layers(16, 8);
  layers.front() = layers.back() = 7;
  CHECK(scenario_of(scenario).parallel.pipeline.layers == layers);
  CHECK(scenario_of(with(even_pipeline(1, 1), R"({"parallel": {"last_stage_layers": 1}})")).parallel.pipeline.layers ==
        std::vector{3, 4, 4, 1});
  CHECK(scenario_of(with(even_pipeline(1, 1), R"({"parallel": {"first_stage_layers": 1}})")).parallel.pipeline.layers ==
        std::vector{1, 4, 4, 3});
}

TEST_CASE("Any count of micro-batches gets through any pipeline", "[model_parallel]") {
  for (const int virtual_stages : {1, 2, 3}) {
    for (int micro_batches = 1; micro_batches <= 17; ++micro_batches) {
      CAPTURE(virtual_stages, micro_batches);
      CHECK(predicted(even_pipeline(micro_batches, virtual_stages)).breakdown.compute ==
            milliseconds(9) * micro_batches);
    }
  }
}

TEST_CASE("Stages pass on a hidden state and its gradient, and sum a tied embedding's", "[model_parallel]") {
  const Prediction prediction =
      predicted(with(four_ranks(R"({"pipeline": 4})"), R"({"training": {"accumulation": 5}})"));
  constexpr Count embedding_bytes = Count{4096} * 1024 * 4;
  CHECK(calls_of(prediction, Operation::send, hidden_bytes, 0) == 2 * Count{5});
  CHECK(calls_of(prediction, Operation::send, hidden_bytes, 1) == 4 * Count{5});
  CHECK(calls_of(prediction, Operation::all_reduce, embedding_bytes, 3) == 1);
  CHECK(calls_of(prediction, Operation::all_reduce, embedding_bytes, 2) == 0);
  CHECK(prediction.simulation.traffic.sent_per_rank == Bytes((hidden_bytes * 3 * 2 * 5 + embedding_bytes * 2) / 4));
}

TEST_CASE("Tensor parallelism costs four all-reduces a layer, and six when it is recomputed", "[model_parallel]") {
  // Shoeybi and others, arXiv 1909.08053. The embedding and the head add one each.
  const Json scenario = four_ranks(R"({"tensor": 4})");
  CHECK(calls_of(predicted(scenario), Operation::all_reduce, hidden_bytes) == 4 * 4 + 2);
  CHECK(calls_of(predicted(with(scenario, R"({"training": {"recompute": "full"}})")), Operation::all_reduce,
                 hidden_bytes) == 6 * 4 + 2);
}

TEST_CASE("Sequence parallelism makes each a gather and a scatter, and Megatron gathers its inputs again",
          "[model_parallel]") {
  const Json scenario = four_ranks(R"({"tensor": 4, "sequence_parallel": true})");
  const Prediction megatron = predicted(scenario);
  CHECK(calls_of(megatron, Operation::all_reduce, hidden_bytes) == 0);
  CHECK(calls_of(megatron, Operation::reduce_scatter, hidden_bytes) == 4 * 4 + 2);
  CHECK(calls_of(megatron, Operation::all_gather, hidden_bytes) == 6 * 4 + 3);
  CHECK(calls_of(predicted(with(scenario, R"({"parallel": {"framework": "ideal"}})")), Operation::all_gather,
                 hidden_bytes) == 4 * 4 + 2);
  CHECK(predicted(with(scenario, R"({"parallel": {"tensor_overlap": true}})"))
            .breakdown.exposed_by_activity.at(Activity::tensor) <
        megatron.breakdown.exposed_by_activity.at(Activity::tensor));
}

TEST_CASE("A layer's activations are those of Korthikanti and others", "[model_parallel]") {
  // Table 2 of arXiv 2205.05198, in bytes for each of the s b h values of a hidden state; here 5 a s / h is 80.
  using Case = std::pair<const char*, double>;
  for (const auto& [parallel, bytes] : {Case("{}", 34 + 80),
                                        {R"({"tensor": 4})", 10 + (24 + 80) / 4.0},
                                        {R"({"tensor": 4, "sequence_parallel": true})", (34 + 80) / 4.0}}) {
    Json scenario = with(four_ranks(parallel), R"({"training": {"attention": "eager"}})");
    const auto held = [&](int layers) {
      scenario["model"]["n_layer"] = layers;
      return real(predicted(scenario).memory.at_peak[Category::activations].count());
    };
    CAPTURE(parallel);
    CHECK_THAT(held(9) - held(8), WithinRel(bytes * hidden_bytes / 2, 0.002));
  }
}

TEST_CASE("Sequence parallelism saves memory under any recomputation", "[model_parallel]") {
  const std::string recompute = GENERATE("none", "per-op", "full");
  const std::string framework = GENERATE("pytorch", "megatron");
  const auto held = [&](bool sequence_parallel) {
    const Json scenario{
        {"model", "llama-3-8b"},
        {"cluster", "dgx-h100"},
        {"parallel", {{"framework", framework}, {"tensor", 8}, {"sequence_parallel", sequence_parallel}}},
        {"training", {{"sequence_length", 8192}, {"micro_batch", 8}, {"recompute", recompute}}}};
    return predicted(scenario).memory.peak_allocated();
  };
  CAPTURE(recompute, framework);
  CHECK(held(true) < held(false));
}

TEST_CASE("Context ranks pass keys and values round, and sum their gradients", "[model_parallel]") {
  const Prediction prediction = predicted(four_ranks(R"({"context": 4})"));
  CHECK(calls_of(prediction, Operation::ring_shift, 2 * hidden_bytes / 4) == Count{4} * 3);
  CHECK(calls_of(prediction, Operation::ring_shift, 4 * hidden_bytes / 4) == Count{4} * 4);
  CHECK(calls_of(prediction, Operation::all_reduce, 4 * prediction.parameters) == 1);
  CHECK(prediction.global_batch == 2);
}

TEST_CASE("However the ranks are arranged, a sample takes the same useful FLOPs", "[model_parallel]") {
  const auto busy_time_of_sample = [](const Prediction& prediction) {
    return prediction.mfu / prediction.samples_per_second;
  };
  const Prediction plain = predicted(four_ranks("{}"));
  for (const char* parallel :
       {R"({"tensor": 4})", R"({"tensor": 2, "context": 2, "sequence_parallel": true, "tensor_overlap": true})",
        R"({"pipeline": 2, "virtual_stages": 2, "tensor": 2})"}) {
    CAPTURE(parallel);
    const Prediction split = predicted(four_ranks(parallel));
    CHECK_THAT(busy_time_of_sample(split), WithinRel(busy_time_of_sample(plain), 1e-5));
    CHECK(split.parameters == plain.parameters);
  }
}

TEST_CASE("Groups lie on the real topology", "[model_parallel]") {
  const auto tensor_time = [](int gpus_per_node) {
    Json scenario = with(four_ranks(R"({"tensor": 4})"), R"({"cluster": {"network": {"bandwidth": "100 Gbit/s"}}})");
    scenario["cluster"].update({{"gpus_per_node", gpus_per_node}, {"nodes", 8 / gpus_per_node}});
    return seconds(predicted(scenario).breakdown.exposed_by_activity.at(Activity::tensor));
  };
  // Nine all-reduces are in forward, where nothing hides them. Between nodes each moves at least its size.
  const double over_the_network = 9.0 * hidden_bytes / 12.5e9;
  CHECK(tensor_time(2) > over_the_network);
  CHECK(tensor_time(4) < over_the_network / 2);
}

TEST_CASE("A layout that cannot run is refused with its cause", "[model_parallel]") {
  const auto reading = [](const std::string& parallel, const std::string& patch = "{}") {
    scenario_of(with(four_ranks(parallel), patch));
  };
  CHECK_THROWS_WITH(reading(R"({"tensor": 3})"), contains("parallel.tensor: tensor 3 needs a multiple of 3 GPUs"));
  CHECK_THROWS_WITH(reading(R"({"tensor": 2, "pipeline": 4})"),
                    contains("tensor 2 x pipeline 4 needs a multiple of 8 GPUs, and the cluster has 4"));
  CHECK_THROWS_WITH(reading(R"({"tensor": 4})", R"({"model": {"n_head": 2}})"), contains("the 2 attention heads"));
  CHECK_THROWS_WITH(reading(R"({"pipeline": 4, "virtual_stages": 2})"), contains("4 layers among 8 virtual stages"));
  CHECK_THROWS_WITH(reading(R"({"pipeline": 2, "first_stage_layers": 1, "last_stage_layers": 1})"),
                    contains("with the ends as given"));
  CHECK_THROWS_WITH(reading(R"({"context": 4})", R"({"training": {"sequence_length": 1022}})"),
                    contains("that does is 1024"));
  CHECK_THROWS_WITH(reading(R"({"context": 2})", R"({"training": {"attention": "eager"}})"),
                    contains("needs \"flash\""));
  CHECK_THROWS_WITH(reading(R"({"tensor": 2})", R"({"model": "resnet50"})"), contains("only a transformer"));
}

TEST_CASE("A tensor degree must divide the key-value heads, or be a multiple of them", "[model_parallel]") {
  const auto read = [](int degree) {
    Json job = json(R"({"model": {"preset": "llama-3-8b", "num_attention_heads": 40, "hidden_size": 5120},
        "cluster": {"gpu": "h100-sxm", "gpus_per_node": 40}, "training": {"sequence_length": 64}})");
    job["parallel"]["tensor"] = degree;
    return scenario_of(job).parallel.mesh.size(Axis::tensor);
  };
  CHECK((read(4) == 4 && read(40) == 40));
  CHECK_THROWS_WITH(read(5), contains("8 key-value heads"));
}

}  // namespace steptime::testing
