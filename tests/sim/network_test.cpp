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

TEST_CASE("A partly filled rack's NICs set a ring's rate, and all of them are used", "[network]") {
  // The racks have 16 and 14 NICs, or 64 and 60, of 50 GB/s each.
  for (const int gpus : {1, 4}) {
    Json scenario = with(ideal_cluster(30), R"({"cluster": {"network": {"latency": "0 ns"}}})");
    scenario["cluster"]["gpus_per_node"] = scenario["cluster"]["network"]["nics_per_node"] = gpus;
    scenario["cluster"]["fabric"] = {{"kind", "nvswitch"}, {"domain", 16 * gpus}, {"bandwidth", "9000 GB/s"}};
    CHECK_THAT(collective_seconds(scenario, Operation::all_gather, Bytes(1'000'000'000)),
               WithinRel(1e9 * (30 * gpus - 1) / (30 * gpus) / (14 * gpus * 50e9), 1e-6));
  }
}

TEST_CASE("A mesh's rings load more NICs alike too", "[network]") {
  // Eight GPUs have 14 rings, which 16 NICs of 5 GB/s do not divide.
  const Json scenario = with(ideal_cluster(3), R"({"cluster": {"gpu": "mi300x", "gpus_per_node": 8, "fabric": "mesh",
      "network": {"nics_per_node": 16, "bandwidth": "5 GB/s", "latency": "0 ns"}}})");
  CHECK_THAT(collective_seconds(scenario, Operation::all_gather, Bytes(1'000'000'000)),
             WithinRel(1e9 * 23 / 24 / (16 * 5e9), 1e-6));
}

TEST_CASE("An all-to-all of very many ranks takes the time of its busiest link", "[network]") {
  // A leaf's 32 ranks each send to the 16,352 others, over uplinks of 8 x 50 GB/s, and then four cables follow.
  const Json scenario = with(ideal_cluster(16'384), R"({"cluster": {"network":
      {"layout": "fat-tree", "levels": 2, "nodes_per_leaf": 32, "oversubscription": 4}}})");
  CHECK_THAT(collective_seconds(scenario, Operation::all_to_all, Bytes(16'384'000)),
             WithinRel(32 * 16'352 * 1000 / 400e9 + 2e-6, 1e-6));
}

TEST_CASE("Under message, a slow hop holds back its whole ring", "[network]") {
  // Ranks 0 to 7 form a ring, whose hop into rank 1 has a tenth of the rate. Rank 6, upstream, also sends to 7.
  // Once the slots between are full, the ring takes a tenth of their links, and the send gets the rest.
  Platform platform =
      platform_of(with(ideal_cluster(8), R"({"faults": [{"kind": "slow_link", "node": 1, "slowdown": 10}],
      "collectives": {"fidelity": "message", "costs": {"slices_rings": true}}})"));
  const Task ring{.work = Collective{0, Operation::all_gather, Bytes(800'000'000)}};
  const Task pair{.work = Collective{1, Operation::send, Bytes(180'000'000)}};
  const Job job{{{"ring", 8}, {"pair", 2, {6, 7}}},
                {{.tasks = TaskList({ring})}, {.tasks = TaskList({ring, pair})}},
                {0, 0, 0, 0, 0, 0, 1, 1}};
  const std::vector<Span> spans = simulate(job, platform.cluster, platform.collectives).timeline.of_rank(7);
  CHECK_THAT(seconds(spans[0].end), WithinRel(700e6 / 5e9, 0.01));
  // With endless buffers the send would get half of the link, and take 7.2 ms.
  CHECK_THAT(seconds(spans[1].end), WithinRel(180e6 / 45e9, 0.02));
}

}  // namespace steptime::testing
