#include "tests/validate/runs.hpp"
#include "validate/runner/rounds.hpp"
#include "validate/runner/team.hpp"
#include "validate/runner/threads.hpp"

namespace steptime::testing {
namespace {

constexpr Duration patience = milliseconds(30'000);

/// Passes everything on, but adds one to the first number that rank 1 receives in messages of one length.
class CorruptingWire : public Wire {
 public:
  CorruptingWire(Transport& real, std::size_t spoiled_length) : real_(real), spoiled_length_(spoiled_length) {}

  std::string name() const override { return "threads"; }
  Rank rank() const override { return real_.rank(); }
  int ranks() const override { return real_.ranks(); }

  void carry(int /*tag*/, const Exchange& exchange) override {
    real_.exchange(0, all_ranks, exchange);
    real_.finish();
    for (const Transfer& transfer : exchange.receives) {
      if (rank() == 1 && transfer.floats.size() == spoiled_length_) ++transfer.floats.front();
    }
  }

 private:
  Transport& real_;
  std::size_t spoiled_length_;
};

}  // namespace

TEST_CASE("Every Schedule gives the right data on threads", "[runner]") {
  const auto [nodes, gpus] =
      GENERATE(Catch::Generators::table<int, int>({{1, 2}, {1, 3}, {1, 8}, {2, 1}, {5, 1}, {2, 2}, {3, 3}}));
  CAPTURE(nodes, gpus);
  // Slices of 1 KiB make pipelines of the largest size.
  const Json scenario{{"cluster", {{"preset", "dgx-h100"}, {"nodes", nodes}, {"gpus_per_node", gpus}}},
                      {"collectives", {{"costs", {{"simple", {{"slice", "1 KiB"}}}}}}}};
  Recorder recorder;
  run_on_threads(nodes * gpus, patience, [&](Transport& transport) {
    recorder.sweep(transport, scenario, everything(Executor::schedule, {Bytes(4), Bytes(148), Bytes(40'004)}));
  });
  CHECK(recorder.subjects.size() == (nodes == 1 ? schedules_on_one_node : schedules_between_nodes));
}

TEST_CASE("Every Schedule gives the right data on uneven nodes and on a mesh", "[runner]") {
  const std::string cluster = GENERATE(
      R"({"preset": "dgx-h100", "nodes": 3, "gpus_per_node": 2, "overrides": [{"nodes": 1, "gpus_per_node": 3, "nics_per_node": 3}]})",
      R"({"gpu": "mi300x", "gpus_per_node": 7})");
  Recorder recorder;
  run_on_threads(7, patience, [&](Transport& transport) {
    recorder.sweep(transport, {{"cluster", json(cluster)}}, everything(Executor::schedule, {Bytes(1000)}));
  });
  CHECK(recorder.subjects.size() >= 14);
}

TEST_CASE("A ring's rounds are the textbook's, and a pipeline's overlap", "[runner]") {
  const Cluster cluster = platform_of(json(R"({"cluster": {"gpu": "h100-sxm", "gpus_per_node": 5}})")).cluster;
  const Topology topology(cluster);
  const auto rounds = [&](Operation operation, int slices) {
    return RankRounds(Channels(topology, {0, 1, 2, 3, 4}, ring_algorithm(), operation), 2).rounds(1000, slices);
  };
  const std::vector<Round> ring = rounds(Operation::all_reduce, 4);
  REQUIRE(ring.size() == 8);
  for (int step = 0; step < 8; ++step) {
    CHECK(ring[step].sends.at(0).peer == 3);
    CHECK(ring[step].sends.at(0).piece.range.size == 200);
    CHECK(ring[step].landed == (step < 4 ? 200 : 0));
  }
  // It passes each slice on while the next arrives.
  CHECK(rounds(Operation::broadcast, 10).size() == 11);
}

TEST_CASE("Wrong data ends the run, and keeps what was right before it", "[runner]") {
  Recorder recorder;
  const auto run = [&](Transport& real) {
    HostTransport transport(std::make_unique<CorruptingWire>(real, 500), 2);
    recorder.sweep(transport, json("{}"), {{Operation::all_gather}, Executor::schedule, {}, {Bytes(800), Bytes(4000)}});
  };
  CHECK_THROWS_WITH(run_on_threads(2, patience, run),
                    contains("all_gather ring of 3.91 KiB gave wrong data: 1 wrong on rank 1"));
  REQUIRE(recorder.lines.size() == 1);
  CHECK(recorder.lines.front()["points"].size() == 1);
  CHECK(recorder.lines.front()["points"][0][0] == 800);
}

TEST_CASE("A missing thread is named at the deadline", "[runner]") {
  const auto run = [](Transport& transport) {
    if (transport.rank() == 0) max_over_ranks(transport, 0);
  };
  CHECK_THROWS_WITH(run_on_threads(2, milliseconds(100), run), contains("gave up after waiting 100 ms for rank 1"));
}

TEST_CASE("Ranks gather texts of any length in order", "[runner]") {
  const int ranks = GENERATE(1, 2, 5, 8);
  std::vector<std::string> expected(ranks);
  for (Rank rank = 0; rank < ranks; ++rank) expected[rank].assign(std::size_t{3} * rank, static_cast<char>('a' + rank));
  std::vector<std::vector<std::string>> seen(ranks);
  run_on_threads(ranks, patience, [&](Transport& transport) {
    seen[transport.rank()] = gather_texts(transport, expected[transport.rank()]);
  });
  CHECK(seen == std::vector(ranks, expected));
}

TEST_CASE("A step that splits its layers runs, and its data is right", "[runner]") {
  const std::string parallel =
      GENERATE(R"({"framework": "megatron", "tensor": 2, "pipeline": 2})",
               R"({"strategy": "fsdp", "context": 2, "tensor": 2, "sequence_parallel": true})");
  Json scenario = with(small_step(), R"({"training": {"sequence_length": 16}})");
  scenario["model"] = json(R"({"model_type": "gpt2", "n_layer": 2, "n_embd": 32, "n_head": 4, "vocab_size": 64})");
  scenario["parallel"] = json(parallel);
  Recorder recorder;
  run_on_threads(4, patience, [&](Transport& transport) { recorder.step(transport, scenario, Executor::schedule); });
  CHECK(recorder.lines.at(0)["step_time_s"].get<double>() > 0);
}

TEST_CASE("Each dispatch of experts runs for real", "[runner]") {
  const std::string dispatch = GENERATE("all-to-all", "all-gather", "deepep");
  Json scenario = with(small_step(), R"({"training": {"sequence_length": 16, "accumulation": 2},
      "parallel": {"strategy": "fsdp", "expert": 2, "expert_overlap": true}})");
  scenario["model"] = json(R"({"model_type": "mixtral", "num_hidden_layers": 2, "hidden_size": 32, "vocab_size": 64,
      "intermediate_size": 16, "num_attention_heads": 4, "num_key_value_heads": 4})");
  scenario["parallel"]["expert_dispatch"] = dispatch;
  Recorder recorder;
  run_on_threads(4, patience, [&](Transport& transport) { recorder.step(transport, scenario, Executor::schedule); });
  CHECK_THAT(recorder.lines.at(0)["peak_memory_bytes"].get<double>(),
             WithinAbs(real(predicted(scenario).memory.peak_allocated().count()), 4));
}

TEST_CASE("A whole step runs under every strategy, and holds the Program's memory", "[runner]") {
  const std::string parallel =
      GENERATE(R"({"strategy": "ddp", "bucket_size": "30 KiB"})", R"({"strategy": "zero2", "bucket_elements": 10000})",
               R"({"strategy": "zero1", "framework": "megatron", "overlap": true, "pipeline": 2, "virtual_stages": 2})",
               R"({"strategy": "zero1", "framework": "ideal"})", R"({"strategy": "zero2", "framework": "ideal"})",
               R"({"strategy": "zero3", "framework": "ideal"})", R"({"strategy": "fsdp"})",
               R"({"strategy": "fsdp", "shard_group": 2})");
  CAPTURE(parallel);
  const Json scenario = with(small_step(), R"({"training": {"accumulation": 2}, "parallel": )" + parallel + "}");
  Recorder recorder;
  run_on_threads(4, patience, [&](Transport& transport) { recorder.step(transport, scenario, Executor::schedule); });
  const Json& line = recorder.lines.at(0);
  CHECK(line["step_time_s"] > 0);
  CHECK_THAT(line["peak_memory_bytes"].get<double>(),
             WithinAbs(real(predicted(scenario).memory.peak_allocated().count()), 4));
  // Its compute was a stand-in, which can teach a fit nothing about the GPU.
  const Outcome fit = command({"calibrate", "-", "-o", "-"}, line.dump());
  CHECK(fit.status == 0);
  CHECK_THAT(json(fit.output)["parts"].dump(), !contains("kernels"));
  CHECK_FALSE(json(fit.output).contains("exposures"));
}

TEST_CASE("A scenario is fitted to the ranks that are running", "[runner]") {
  Recorder recorder;
  run_on_threads(3, patience, [&](Transport& transport) {
    recorder.sweep(transport,
                   json(R"({"cluster": {"preset": "dgx-h100", "nodes": 200}, "collectives": {"protocol": "ll"}})"),
                   {{Operation::all_gather}, Executor::schedule, {}, {Bytes(1000)}});
  });
  const Json& line = recorder.lines.at(0);
  const Platform platform = platform_of(line["scenario"]);
  CHECK(platform.cluster.ranks() == 3);
  CHECK(platform.collectives.library == "threads");
  CHECK(platform.collectives.protocol == Protocol::simple);
  CHECK(line["executor"] == "schedule");
  // 250 floats, rounded up to a multiple of 3.
  CHECK(line["points"][0][0] == 1008);
}

TEST_CASE("A step that cannot fit is refused before anything is allocated", "[runner]") {
  Recorder recorder;
  const Json scenario =
      json(R"({"model": "llama-3.1-405b", "cluster": {"gpu": "h100-sxm"}, "training": {"sequence_length": 128}})");
  CHECK_THROWS_WITH(
      run_on_threads(1, patience,
                     [&](Transport& transport) { recorder.step(transport, scenario, Executor::schedule); }),
      contains("has room for"));
}

TEST_CASE("Compute is measured at the model's own shapes", "[runner]") {
  const Json scenario = json(
      R"({"model": {"preset": "gpt2", "n_layer": 1, "n_embd": 24, "vocab_size": 100}, "training": {"sequence_length": 16}})");
  Recorder recorder;
  run_on_threads(1, patience, [&](Transport& transport) { recorder.run(transport, scenario, measure_compute); });
  std::set<std::array<int, 3>> shapes;
  for (const Json& line : recorder.lines) {
    CHECK(line["scenario"] == json(R"({"cluster": {"gpu": "cpu"}})"));
    for (const Json& matmul : line.value("products", Json::array())) shapes.insert(matmul.get<std::array<int, 3>>());
  }
  // The head: forward, the input's gradient and the weight's.
  for (const std::array shape : {std::array{16, 24, 100}, {16, 100, 24}, {100, 16, 24}}) CHECK(shapes.contains(shape));
  CHECK(recorder.subjects == std::set<std::string>{"matmul fp32", "launch", "memory traffic"});
}

}  // namespace steptime::testing
