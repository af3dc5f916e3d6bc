#include "sim/analysis/collective_sweep.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

constexpr int all_links = 1'000'000;

int ranks_that_differ(const Timeline& folded, const Timeline& whole) {
  int different = 0;
  for (Rank rank = 0; rank < whole.ranks.count(); ++rank)
    different += folded.of_rank(rank) == whole.of_rank(rank) ? 0 : 1;
  return different;
}

std::map<std::string, Count> payloads_of(const Traffic& traffic) {
  std::map<std::string, Count> payloads;
  for (const LinkTraffic& link : traffic.links) payloads[link.name] = link.payload.count();
  return payloads;
}

}  // namespace

TEST_CASE("Folding changes no task's time on any rank", "[network][slow]") {
  const int seed = GENERATE(range(0, 400));
  Dice dice(seed);
  const Json scenario = random_scenario(dice);
  CAPTURE(seed, scenario.dump());
  const Timeline folded = predicted(scenario).simulation.timeline;
  const Timeline whole = predicted(with(scenario, R"({"collectives": {"folding": false}})")).simulation.timeline;
  REQUIRE(whole.ranks.count() == length(whole.ranks.class_of));
  CHECK(ranks_that_differ(folded, whole) == 0);
}

TEST_CASE("A slow rank splits only the classes that it touches", "[network]") {
  Json scenario = json(R"({"model": "small-llama", "cluster": {"preset": "dgx-h100", "nodes": 64},
      "parallel": {"strategy": "fsdp"}, "training": {"sequence_length": 64}})");
  CHECK(predicted(scenario).simulation.timeline.ranks.count() == 1);
  scenario = with(scenario, R"({"faults": [{"kind": "slow_rank", "rank": 77, "slowdown": 2}]})");
  CHECK(predicted(scenario).simulation.timeline.ranks.sizes == std::vector{511, 1});
}

TEST_CASE("Folding changes no concurrent collective, on racks and nodes that differ", "[network]") {
  const int seed = GENERATE(range(0, 150));
  Dice dice(seed);
  Json scenario = random_uneven_platform(dice, 96);
  scenario["collectives"]["algorithm"] = dice.pick({"auto", "ring", "tree", "hierarchical", "halving-doubling"});
  CAPTURE(seed, scenario.dump());
  Platform platform = platform_of(scenario);
  const int ranks = platform.cluster.ranks();
  Job job{{}, {{}}, std::vector<int>(ranks)};
  for (int index = 0; index < 3; ++index) {
    int groups = dice.between(1, ranks / 2);
    while (ranks % groups != 0) --groups;
    const Mesh::Dimension members{Axis::shard, ranks / groups};
    const Mesh::Dimension across{Axis::replica, groups};
    const Mesh mesh = dice.one_in(2) ? Mesh{across, members} : Mesh{members, across};
    job.communicators.emplace_back("", ranks / groups, mesh.stage_groups(Axis::shard, 0));
  }
  std::vector<Task> tasks;
  using enum Operation;
  for (int index = 0; index < 5; ++index) {
    const Operation operation =
        std::array{all_reduce, all_gather, all_to_all, broadcast, ring_shift}[dice.between(0, 4)];
    tasks.push_back(
        {.work = Collective{dice.between(0, 2), operation, Bytes(dice.between(1, 9)) * (1 << dice.between(2, 24))}});
    if (index > 0 && dice.one_in(2)) tasks.back().waits_back = {1};
  }
  job.programs.front().tasks = TaskList(tasks);
  const Simulation folded = simulate(job, platform.cluster, platform.collectives, all_links);
  platform.collectives.folding = false;
  const Simulation whole = simulate(job, platform.cluster, platform.collectives, all_links);
  CHECK(ranks_that_differ(folded.timeline, whole.timeline) == 0);
  CHECK(payloads_of(folded.traffic) == payloads_of(whole.traffic));
  CHECK(folded.traffic.sent_per_rank == whole.traffic.sent_per_rank);
  CHECK(folded.sends == whole.sends);
}

TEST_CASE("A Pattern loads each link as routing every connection does", "[network]") {
  const int seed = GENERATE(range(0, 120));
  Dice dice(seed);
  Json scenario = random_uneven_platform(dice, 48);
  const std::string algorithm = dice.pick({"ring", "tree", "nvls", "hierarchical", "direct", "parameter-server"});
  if (algorithm == "nvls" && scenario["cluster"]["fabric"].is_string()) scenario["cluster"]["fabric"] = "nvswitch";
  scenario["collectives"]["algorithm"] = algorithm;
  CAPTURE(seed, scenario.dump());
  const Platform platform = platform_of(scenario);
  const Operation operation = algorithms.parse(algorithm)->serves[dice.one_in(2) && algorithm == "ring" ? 3 : 0];
  const Bytes size = gibibytes(1);
  const CollectiveSweep sweep = sweep_collective(platform, operation, {size}, all_links);

  const Topology topology(platform.cluster);
  const Channels channels(topology, Communicator("", sweep.ranks).members(0), sweep.points.front().algorithm,
                          operation);
  std::map<std::string, double> expected;
  for (int index = 0; index < channels.count(); ++index) {
    const Channel channel = channels.channel(index);
    std::vector<Connection> connections;
    for (Peer peer = 0; peer < channel.shape.peers(); ++peer) channel.schedule.connections_from(peer, connections);
    for (const Connection& connection : connections) {
      Route route;
      topology.find_route(channel.endpoints[connection.from], channel.endpoints[connection.to], route, index);
      for (const LinkId link : route.links) {
        expected[topology.link_name(link)] +=
            real(size.count()) * real(connection.volume()) / channel.schedule.chunks / channels.count();
      }
    }
  }
  CHECK(sweep.traffic.links_in_use == length(expected));
  CHECK(std::ranges::all_of(sweep.traffic.links, [&](const LinkTraffic& link) {
    return std::abs(real(link.payload.count()) - expected[link.name]) < 1;
  }));
}

TEST_CASE("More racks make no more classes of ranks, though the stages cut through racks", "[network]") {
  const auto classes = [](int racks_per_stage) {
    Json scenario = json(R"({"model": {"preset": "small-llama", "num_hidden_layers": 4},
        "cluster": {"gpu": "gb200", "gpus_per_node": 4, "fabric": {"kind": "nvswitch", "domain": 32},
                    "network": {"nics_per_node": 4, "bandwidth": "400 Gbit/s", "layout": "switch"}},
        "parallel": {"framework": "megatron", "strategy": "zero1", "tensor": 2, "pipeline": 2},
        "training": {"sequence_length": 64, "accumulation": 2}, "collectives": {"algorithm": "ring"}})");
    scenario["cluster"]["nodes"] = 2 * (8 * racks_per_stage + 4);
    return predicted(scenario).simulation.timeline.ranks.count();
  };
  CHECK(classes(40) == classes(3));
}

}  // namespace steptime::testing
