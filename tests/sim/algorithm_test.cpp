#include "sim/analysis/collective_sweep.hpp"
#include "tests/agreement.hpp"
#include "tests/support.hpp"
#include "tests/sweep_errors.hpp"

namespace steptime::testing {
namespace {

constexpr Bytes gigabyte(1'000'000'000);

/// One GPU a node, at 10 GB/s with no latency.
Json line_rate(int nodes, const std::string& algorithm, const std::string& fidelity) {
  return {{"cluster",
           {{"gpu", "h100-sxm"},
            {"nodes", nodes},
            {"network", {{"transport", "ideal"}, {"layout", "switch"}, {"bandwidth", "10 GB/s"}}}}},
          {"collectives", {{"algorithm", algorithm}, {"fidelity", fidelity}}}};
}

SweepPoint chosen(const std::string& cluster, Operation operation, Bytes size) {
  return sweep_collective(platform_of({{"cluster", json(cluster)}}), operation, {size}).points.front();
}

}  // namespace

TEST_CASE("Each algorithm takes its busiest link's time", "[network]") {
  const std::string fidelity = GENERATE("flow", "message");
  CAPTURE(fidelity);
  const auto in_buffers = [&](int nodes, const std::string& algorithm, Operation operation = Operation::all_reduce) {
    return collective_seconds(line_rate(nodes, algorithm, fidelity), operation, gigabyte) / 0.1;
  };
  CHECK_THAT(in_buffers(8, "ring"), WithinRel(2 * 7 / 8.0, 1e-6));
  CHECK_THAT(in_buffers(8, "halving-doubling"), WithinRel(2 * 7 / 8.0, 1e-6));
  CHECK_THAT(in_buffers(8, "parameter-server"), WithinRel(2 * 7.0, 1e-6));
  CHECK_THAT(in_buffers(8, "tree"), WithinRel(2, 0.005));
  CHECK_THAT(in_buffers(2, "tree"), WithinRel(1, 0.005));
  CHECK_THAT(in_buffers(8, "ring", Operation::broadcast), WithinRel(1, 0.005));
  CHECK_THAT(in_buffers(8, "auto", Operation::all_to_all), WithinRel(7 / 8.0, 1e-6));
  CHECK_THAT(in_buffers(8, "auto", Operation::ring_shift), WithinRel(1, 1e-6));

  CHECK_THAT(in_buffers(8, "ring", Operation::reduce_scatter), WithinRel(7 / 8.0, 1e-6));
  const Json gloo = with(line_rate(8, "ring", fidelity), R"({"collectives": {"library": "gloo"}})");
  CHECK_THAT(collective_seconds(gloo, Operation::reduce_scatter, gigabyte), WithinRel(2 * 7 / 8.0 * 0.1, 1e-4));

  const Json nvls = with(line_rate(1, "nvls", fidelity), R"({"cluster": {"gpus_per_node": 8}})");
  CHECK_THAT(collective_seconds(nvls, Operation::all_reduce, gigabyte), WithinRel((1 + 1 / 8.0) / 450, 0.005));
  // Inside a node, 3/4 of the buffer each way; between the two nodes, all of it over four NICs.
  const Json two_levels = with(line_rate(2, "hierarchical", fidelity),
                               R"({"cluster": {"gpus_per_node": 4, "network": {"nics_per_node": 4}}})");
  CHECK_THAT(collective_seconds(two_levels, Operation::all_reduce, gigabyte),
             WithinRel(2 * 0.75 / 450 + 1 / 40.0, 0.005));
}

TEST_CASE("An empty all-reduce takes its longest chain of hops", "[network]") {
  const std::string fidelity = GENERATE("flow", "message");
  const auto in_hops = [&](const std::string& algorithm) {
    const Json scenario =
        with(line_rate(16, algorithm, fidelity), R"({"cluster": {"network": {"latency": "500 ms"}}})");
    return collective_seconds(scenario, Operation::all_reduce, Bytes());
  };
  CHECK(in_hops("ring") == 30);
  CHECK(in_hops("tree") == 8);
  CHECK(in_hops("halving-doubling") == 8);
  CHECK(in_hops("parameter-server") == 2);
}

TEST_CASE("auto chooses as NCCL is known to", "[network]") {
  const std::string many = R"({"preset": "dgx-a100", "nodes": 32})";
  CHECK(chosen(many, Operation::all_reduce, kibibytes(1)).algorithm == tree_algorithm());
  CHECK(chosen(many, Operation::all_reduce, kibibytes(1)).protocol == Protocol::ll);
  CHECK(chosen(many, Operation::all_reduce, gibibytes(16)).algorithm == ring_algorithm());
  CHECK(chosen(many, Operation::all_gather, kibibytes(1)).algorithm == ring_algorithm());
  CHECK(chosen(R"("dgx-h100")", Operation::all_reduce, gibibytes(1)).algorithm == nvls_algorithm());
  CHECK(chosen(R"("dgx-h100")", Operation::all_gather, gibibytes(1)).algorithm == ring_algorithm());
  CHECK(chosen(R"({"preset": "dgx-h100", "nodes": 2})", Operation::all_reduce, gibibytes(1)).algorithm ==
        nvls_tree_algorithm());
  CHECK(chosen(R"("dgx-a100")", Operation::all_reduce, gibibytes(1)).protocol == Protocol::simple);
  for (Bytes size(1024); size < gibibytes(1); size = size * 4) {
    CHECK(chosen(R"({"gpu": "l40s", "gpus_per_node": 8})", Operation::all_reduce, size).protocol != Protocol::ll128);
  }
}

TEST_CASE("Oversubscription costs a ring only if its ranks are out of order", "[network]") {
  const std::string fidelity = GENERATE("flow", "message");
  const Json packed =
      with(line_rate(8, "ring", fidelity),
           R"({"cluster": {"network": {"layout": "fat-tree", "nodes_per_leaf": 4, "oversubscription": 4}}})");
  const double free = 0.1 * 7 / 8;
  CHECK_THAT(collective_seconds(packed, Operation::all_gather, gigabyte), WithinRel(free, 1e-6));
  // Every hop now crosses the spines, so four connections share an uplink of one NIC's rate.
  const Json alternating = with(packed, R"({"cluster": {"placement": [0, 4, 1, 5, 2, 6, 3, 7]}})");
  CHECK_THAT(collective_seconds(alternating, Operation::all_gather, gigabyte), WithinRel(4 * free, 1e-6));
}

TEST_CASE("Under ECMP, connections collide as often as random choices would", "[network]") {
  // Each of two leaves sends two connections up two cables. Neither pair collides in a quarter of all cases.
  Json scenario = with(line_rate(4, "ring", "flow"), R"({"cluster": {"placement": [0, 2, 1, 3],
      "network": {"layout": "fat-tree", "nodes_per_leaf": 2, "routing": "ecmp"}}})");
  int lucky = 0;
  for (int seed = 0; seed < 400; ++seed) {
    scenario["seed"] = seed;
    const double slowdown = collective_seconds(scenario, Operation::ring_shift, gigabyte) / 0.1;
    CHECK_THAT(slowdown, WithinRel(1, 1e-6) || WithinRel(2, 1e-6));
    lucky += slowdown < 1.5 ? 1 : 0;
  }
  CHECK_THAT(lucky, WithinAbs(100, 30));
}

TEST_CASE("A node that differs sets the pace", "[network]") {
  const Json cluster = json(R"({"cluster": {"preset": "dgx-h100", "nodes": 4, "network": {"transport": "ideal"}}})");
  const auto bus_rate = [&](const std::string& entry) {
    const Json scenario = with(cluster, R"({"cluster": {"overrides": [)" + entry + "]}}");
    return 31 / 32.0 / collective_seconds(scenario, Operation::all_gather, gigabyte);
  };
  CHECK_THAT(bus_rate(R"({"nodes": 2, "nics_per_node": 2})"), WithinRel(2 * 50.0, 1e-6));
  CHECK_THAT(bus_rate(R"({"nodes": [1, 2], "bandwidth": "10 GB/s"})"), WithinRel(8 * 10.0, 1e-6));
  // Seven of the eight channels leave each GPU by its NVLinks.
  CHECK_THAT(bus_rate(R"({"nodes": 0, "gpu": "a100-sxm-40gb"})"), WithinRel(300 * 8 / 7.0, 1e-6));

  const Prediction mixed = predicted(with(cluster, R"({"model": "gpt2", "training": {"sequence_length": 1024},
      "cluster": {"overrides": [{"nodes": 3, "gpu": "a100-sxm-40gb", "gpus_per_node": 4}]}})"));
  CHECK(mixed.global_batch == 28);
  CHECK(mixed.memory.capacity == gibibytes(40));
  CHECK(mixed.breakdown.busiest_rank == 24);
}

TEST_CASE("Another NIC never slows a large ring", "[network]") {
  Json scenario = json(R"({"cluster": {"preset": "dgx-h100", "nodes": 2, "gpus_per_node": 4}})");
  double before = 1e9;
  for (int nics = 1; nics <= 13; ++nics) {
    scenario["cluster"]["network"]["nics_per_node"] = nics;
    const double time = collective_seconds(scenario, Operation::all_gather, gibibytes(8));
    CHECK(time <= 1.001 * before);
    before = time;
  }
}

TEST_CASE("NVLS needs every GPU to have it", "[network]") {
  CHECK_THROWS_WITH(platform_of(json(R"({"collectives": {"algorithm": "nvls"},
      "cluster": {"preset": "dgx-h100", "nodes": 2, "overrides": [{"nodes": 1, "gpu": "a100-sxm-80gb"}]}})")),
                    contains("NVLS needs"));
}

TEST_CASE("message sends every step, and gives the textbook's time", "[network]") {
  const Json scenario = with(line_rate(32, "ring", "message"), R"({
      "model": {"layers": [{"repeat": 10, "parameters": 6553600, "forward": "0 ms", "backward": "1 ms"}]},
      "cluster": {"network": {"latency": "500 ns"}}, "parallel": {"overlap": false},
      "training": {"precision": "fp32", "optimizer": "none"}})");
  const Prediction prediction = predicted(scenario);
  CHECK(prediction.simulation.sends == 10 * 32 * 62);
  CHECK(prediction.step_time == (milliseconds(1) + (microseconds(1) + nanoseconds(81'920)) * 62) * 10);
}

TEST_CASE("Collectives stay close to published nccl-tests runs", "[agreement]") {
  const SweepErrors errors = measure_sweep_errors();
  CHECK(errors.median(Band::large) <= 0.05);
  CHECK(errors.median(Band::middle) <= 0.15);
  CHECK(errors.median(Band::small) <= 0.20);
}

TEST_CASE("flow is within 2% of message for a lone large ring or tree", "[agreement]") {
  const int seed = GENERATE(range(0, 40));
  CAPTURE(seed);
  CHECK_THAT(lone_collective_gap(seed, 32, ring_algorithm(), Sizes::large), WithinAbs(0, 0.02));
  CHECK_THAT(lone_collective_gap(seed, 16, tree_algorithm(), Sizes::large), WithinAbs(0, 0.02));
}

TEST_CASE("flow is within 2% of message for nine in ten concurrent large rings", "[agreement]") {
  int close = 0;
  for (int seed = 0; seed < 100; ++seed)
    close += std::abs(concurrent_rings_gap(seed, 32, Sizes::large)) <= 0.02 ? 1 : 0;
  CHECK(close >= 90);
}

TEST_CASE("message runs any job to its end, and no link beats its rate", "[agreement]") {
  const int seed = GENERATE(range(3000, 3060));
  Dice dice(seed);
  const Json scenario = with(random_scenario(dice), R"({"collectives": {"fidelity": "message"}})");
  CAPTURE(scenario.dump());
  const Prediction prediction = predicted(scenario);
  for (const LinkTraffic& link : prediction.simulation.traffic.links) CHECK(link.busy <= prediction.step_time);
  CHECK(prediction.breakdown.idle >= Duration());
}

}  // namespace steptime::testing
