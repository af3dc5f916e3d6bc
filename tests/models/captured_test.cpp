#include "core/text_file.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

Json graph_job(const std::string& name, const std::string& patch = "{}") {
  const Json job{{"model", {{"graph", "tests/data/graphs/" + name + ".json"}}},
                 {"cluster", {{"gpu", "h100-sxm"}, {"gpus_per_node", 4}}},
                 {"training", {{"micro_batch", 3}, {"sequence_length", 40}}}};
  return with(job, patch);
}

Json by_hand_job(const std::string& patch = "{}") {
  return with(graph_job("by-hand", R"({"cluster": {"gpus_per_node": 1},
      "training": {"micro_batch": 8, "sequence_length": 1024, "optimizer": "none",
                   "precision": {"compute": "bf16", "master": "bf16"}}})"),
              patch);
}

}  // namespace

TEST_CASE("A graph's FLOPs and peak follow from its calls", "[captured]") {
  const Count batch = GENERATE(1, 8);
  const Count tokens = batch * 512;
  const Prediction prediction =
      predicted(by_hand_job(fmt::format(R"({{"training": {{"micro_batch": {}, "sequence_length": 512}}}})", batch)));
  CHECK(prediction.parameters == 2 << 20);
  CHECK_THAT(seconds(prediction.time_at_peak) * 989e12, WithinRel(6.0 * real(tokens) * (2 << 20), 0.001));
  // Both weights stay. The second layer's backward has four activations and one gradient, and the first's two and
  // two.
  const Count activation = 2048 * tokens;
  const Count weight = 2 << 20;
  const MemoryReport& memory = prediction.memory;
  CHECK_THAT(real((memory.peak_allocated() - memory.at_peak[Category::workspaces]).count()),
             WithinAbs(real(2 * weight + std::max(4 * activation + weight, 2 * activation + 2 * weight)), 4));
}

TEST_CASE("A captured model's buckets and collectives are those of PyTorch over gloo", "[captured]") {
  const Json cases = data("captured_collectives.json")["cases"];
  for (const auto& entry : cases.items()) {
    CAPTURE(entry.key());
    const Json& real_run = entry.value();
    const Json patch{{"parallel", real_run["parallel"]}, {"training", real_run["training"]}};
    CHECK(collectives_of(predicted(graph_job(real_run["graph"], patch.dump()))) ==
          real_run["collectives"].get<std::string>());
  }
}

TEST_CASE("A graph shards, accumulates, recomputes and offloads like any model", "[captured]") {
  const std::string name = GENERATE("flux", "whisper");
  const auto run = [&](const std::string& patch) {
    CAPTURE(name, patch);
    return predicted(with(graph_job(name, R"({"training": {"micro_batch": 16, "sequence_length": 64}})"), patch));
  };
  const auto state = [&](const std::string& parallel) {
    return run(R"({"parallel": )" + parallel + "}").memory.model_state;
  };
  CHECK(state(R"({"strategy": "zero2"})") < state(R"({"strategy": "zero1", "framework": "deepspeed"})"));
  CHECK(state(R"({"strategy": "zero3"})") < state(R"({"strategy": "zero2"})"));
  CHECK(state(R"({"strategy": "fsdp", "offload": "all"})") < state(R"({"strategy": "fsdp"})"));
  CHECK_THAT(state(R"({"strategy": "fsdp", "shard_group": 2})") / state(R"({"strategy": "fsdp"})"), WithinRel(2, 0.01));

  const Prediction plain = run(R"({"parallel": {"strategy": "fsdp"}})");
  const Prediction twice = run(R"({"parallel": {"strategy": "fsdp"}, "training": {"accumulation": 2}})");
  CHECK_THAT(twice.time_at_peak / plain.time_at_peak, WithinRel(2, 1e-6));
  const Prediction checkpointed = run(R"({"parallel": {"strategy": "fsdp"}, "training": {"recompute": "full"}})");
  CHECK(checkpointed.memory.peak_allocated() < plain.memory.peak_allocated());
  CHECK(checkpointed.step_time > plain.step_time);
  CHECK(checkpointed.time_at_peak == plain.time_at_peak);
}

TEST_CASE("A plan stays within the graph's batches", "[captured]") {
  const ScratchFolder folder;
  Json job = by_hand_job(R"({"cluster": {"gpus_per_node": 2}, "training": {"global_batch": 64, "micro_batch": null}})");
  job["model"]["graph"] = std::filesystem::absolute("tests/data/graphs/by-hand.json").string();
  const std::string path = folder.write("job.json", job.dump());
  const Outcome plan = command({"plan", path, "--json"});
  REQUIRE(plan.status == 0);
  const Json candidates = json(plan.output)["candidates"];
  REQUIRE(!candidates.empty());
  for (const Json& each : candidates) CHECK(each["scenario"]["training"].value("micro_batch", 1) <= 8);
  CHECK_THAT(command({"plan", path, "--largest-batch"}).errors, contains("8 fits, and the graph holds for no more"));
}

TEST_CASE("The largest batch is sought from the graph's first, below the written one too", "[captured]") {
  const ScratchFolder folder;
  Json graph = data("graphs/by-hand.json");
  graph["recordings"][0]["batches"] = {2, 4096};
  Json job = by_hand_job(R"({"cluster": {"gpu": {"preset": "h100-sxm", "memory": "4 GiB"}}})");
  job["model"]["graph"] = folder.write("graph.json", graph.dump());
  const std::string path = folder.write("job.json", job.dump());
  const auto largest = [&](const std::string& setting) {
    const Outcome plan = command({"plan", path, "--largest-batch", "--json", "--set", setting});
    REQUIRE(plan.status == 0);
    return json(plan.output)["candidates"][0]["scenario"]["training"]["micro_batch"].get<Count>();
  };
  // A sample's four activations take 8 MiB.
  const Count from_below = largest("training.micro_batch=2");
  CHECK((from_below > 2 && from_below < 4096 / 8));
  CHECK(largest("training.micro_batch=4096") == from_below);
}

TEST_CASE("A graph that waits for the host is not told to compile, which it would refuse", "[captured]") {
  const Json job = graph_job("whisper", R"({"cluster": {"gpus_per_node": 1}, "training": {"precision": "fp32"}})");
  const std::string explanation = explanation_of(scenario_of(job), predicted(job));
  CHECK_THAT(explanation, contains("A larger micro_batch would help"));
}

TEST_CASE("What a graph does not cover is refused, with the remedy", "[captured]") {
  const auto [patch, remedy] = GENERATE(table<std::string, std::string>({
      {R"({"training": {"micro_batch": 9}})", "--batch 9 --length 1024"},
      {R"({"training": {"sequence_length": 8192}})", "--length 8192"},
      {R"({"training": {"sequence_length": 100}})", "in steps of 8"},
      {R"({"training": {"precision": {"master": "fp32"}}})", "--precision autocast"},
      {R"({"training": {"kernels": "compiled"}})", "capture it again"},
      {R"({"training": {"lora": {"rank": 8}}})", "add adapters"},
      {R"({"cluster": {"gpus_per_node": 2}, "parallel": {"tensor": 2}})", R"(the strategy "fsdp")"},
      {R"({"model": {"graph": "scenarios/gpt2-ddp.json"}})", "is not a file that `steptime capture` wrote"},
      {R"({"model": "tests/data/graphs/by-hand.json"})", R"(write "model": {"graph")"},
      {R"({"model": {"graph": null, "model_type": "novel"}})", "steptime capture"},
  }));
  CHECK_THROWS_WITH(scenario_of(by_hand_job(patch)), contains(remedy));
}

TEST_CASE("A damaged graph file is refused at the place of the damage", "[captured]") {
  const auto [pointer, value, cause] = GENERATE(table<std::string, std::string, std::string>({
      {"/version", "2", "version"},
      {"/recordings/0/bodies/1/forward/0/kernels/0", "3", "forward[0].kernels[0]"},
      {"/recordings/0/blocks/1/borrows", "[0]", "borrows fewer buffers"},
      {"/recordings/0/blocks/2/parameters", "[0]", "0.weight gets a gradient twice"},
      {"/recordings/0/kernels/0/rows", R"({"bbb": 1})", "at most twice"},
      {"/recordings/0/kernels/2/byte", "1", R"(did you mean "bytes")"},
  }));
  Json document = parse_json(read_text_file("tests/data/graphs/by-hand.json"), "graph");
  document[Json::json_pointer(pointer)] = json(value);
  CHECK_THROWS_WITH(read_captured_model(Value(document, {"graph"})), contains(cause));
}

}  // namespace steptime::testing
