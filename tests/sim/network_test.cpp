#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// One GPU a node on one switch, at 50 GB/s and 500 ns a cable.
Json ideal_cluster(int nodes) {
  Json scenario = json(R"({"cluster": {"gpu": "h100-sxm", "network":
      {"transport": "ideal", "layout": "switch", "bandwidth": "50 GB/s", "latency": "500 ns"}}})");
  scenario["cluster"]["nodes"] = nodes;
  return scenario;
}

}  // namespace

TEST_CASE("A ring on an ideal network takes the textbook's time", "[network]") {
  const int ranks = GENERATE(1, 2, 3, 7, 64, 1000);
  const Count bytes = GENERATE(as<Count>(), 0, 1, 1024, 26'214'400, 10'000'000'007);
  const double half = (ranks - 1) * (1e-6 + real(bytes) / (ranks * 50e9));
  CAPTURE(ranks, bytes);
  CHECK_THAT(collective_seconds(ideal_cluster(ranks), Operation::all_reduce, Bytes(bytes)), WithinRel(2 * half, 1e-5));
  CHECK_THAT(collective_seconds(ideal_cluster(ranks), Operation::all_gather, Bytes(bytes)), WithinRel(half, 1e-5));
  CHECK_THAT(collective_seconds(ideal_cluster(ranks), Operation::reduce_scatter, Bytes(bytes)), WithinRel(half, 1e-5));
}

TEST_CASE("One slow link sets a large ring's pace, and latency is then paid once", "[network]") {
  const Json scenario = with(ideal_cluster(16), R"({"faults": [{"kind": "slow_link", "node": 3, "slowdown": 4}]})");
  CHECK_THAT(collective_seconds(scenario, Operation::all_reduce, Bytes(1'600'000'000)),
             WithinRel(30 * 1e8 / 12.5e9 + 1e-6, 1e-6));
}

TEST_CASE("A ring uses all of a node's NICs, or all of a GPU's links", "[network]") {
  const auto bus_rate = [](const std::string& cluster, int ranks) {
    const Json scenario = with({{"cluster", json(cluster)}}, R"({"cluster": {"network": {"transport": "ideal"}}})");
    return 1e9 * (ranks - 1) / ranks / collective_seconds(scenario, Operation::all_gather, Bytes(1'000'000'000));
  };
  CHECK_THAT(bus_rate(R"({"preset": "dgx-h100"})", 8), WithinRel(450e9, 1e-6));
  CHECK_THAT(bus_rate(R"({"preset": "dgx-h100", "nodes": 4})", 32), WithinRel(8 * 50e9, 1e-6));
  CHECK_THAT(bus_rate(R"({"preset": "aws-p5", "nodes": 4})", 32), WithinRel(32 * 12.5e9, 1e-6));
  CHECK_THAT(bus_rate(R"({"preset": "dgx-1"})", 8), WithinRel(150e9, 1e-6));
  CHECK_THAT(bus_rate(R"({"preset": "amd-mi300x"})", 8), WithinRel(448e9, 1e-6));
  // Four GPUs of the mesh have only three of their seven cables.
  CHECK_THAT(bus_rate(R"({"preset": "amd-mi300x", "gpus_per_node": 4})", 4), WithinRel(3 * 64e9, 1e-6));
}

TEST_CASE("Groups that cross one link share it", "[network]") {
  // Four replica groups of two each all-reduce a quarter of 2 GB at once, through one NIC of 10 GB/s.
  const Prediction prediction = predicted(json(R"({
      "model": {"layers": [{"parameters": 1000000000, "forward": "0 s", "backward": "0 s"}]},
      "cluster": {"gpu": "h100-sxm", "nodes": 2, "gpus_per_node": 4, "network": {"transport": "ideal", "bandwidth": "10 GB/s"}},
      "parallel": {"strategy": "zero2", "framework": "ideal", "shard_group": 4},
      "training": {"optimizer": "none"}})"));
  const double inside_node = 0.75 * 2e9 / 450e9;
  CHECK_THAT(seconds(prediction.step_time), WithinRel(inside_node + 2e9 / 10e9 + inside_node, 1e-6));
  CHECK(prediction.simulation.traffic.links.front().name == "node 0 nic 0 -> rail 0 leaf 0");
  CHECK(prediction.simulation.traffic.links.front().payload == Bytes(2'000'000'000));
}

TEST_CASE("Overlap hides compute behind all-reduces", "[network]") {
  // Each all-reduce of 25 MiB takes 510 (1 us + 102,400 B / 50 GB/s) = 1,554.48 us.
  const Json scenario = with(ideal_cluster(256), R"({
      "model": {"layers": [{"repeat": 100, "parameters": 6553600, "forward": "0 ms", "backward": "1 ms"}]},
      "training": {"precision": "fp32", "optimizer": "none"}})");
  CHECK_THAT(seconds(predicted(scenario).step_time), WithinRel(1e-3 + 100 * 1554.48e-6, 1e-6));
  CHECK_THAT(seconds(predicted(with(scenario, R"({"parallel": {"overlap": false}})")).step_time),
             WithinRel(100 * (1e-3 + 1554.48e-6), 1e-6));
}

TEST_CASE("Folding changes no task's time on any rank", "[network]") {
  const int seed = GENERATE(range(0, 400));
  Dice dice(seed);
  const Json scenario = random_scenario(dice);
  CAPTURE(seed, scenario.dump());
  const Timeline folded = predicted(scenario).simulation.timeline;
  const Timeline whole = predicted(with(scenario, R"({"collectives": {"folding": false}})")).simulation.timeline;
  REQUIRE(whole.ranks.count() == length(whole.ranks.class_of));
  int different = 0;
  for (Rank rank = 0; rank < whole.ranks.count(); ++rank)
    different += folded.of_rank(rank) == whole.of_rank(rank) ? 0 : 1;
  CHECK(different == 0);
}

TEST_CASE("A slow rank splits only the classes that it touches", "[network]") {
  Json scenario = json(R"({"model": "small-llama", "cluster": {"preset": "dgx-h100", "nodes": 64},
      "parallel": {"strategy": "fsdp"}, "training": {"sequence_length": 64}})");
  CHECK(predicted(scenario).simulation.timeline.ranks.count() == 1);
  scenario = with(scenario, R"({"faults": [{"kind": "slow_rank", "rank": 77, "slowdown": 2}]})");
  CHECK(predicted(scenario).simulation.timeline.ranks.sizes == std::vector{511, 1});
}

}  // namespace steptime::testing
