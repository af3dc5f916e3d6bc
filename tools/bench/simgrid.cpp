#include <algorithm>
#include <chrono>
#include <iostream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "frameworks/load.hpp"
#include "report/layout.hpp"
#include "sim/analysis/prediction.hpp"
#include "tools/bench/benchmarks.hpp"
#include "tools/bench/process.hpp"
#include "tools/bench/simgrid_ring.hpp"

namespace steptime::bench {
namespace {

struct Case {
  const char* name;
  const char* patch;
  const char* target;
};

constexpr std::array ring_cases{
    Case{"one switch", "{}", "20x, 3,000x"},
    Case{"one slow link", R"({"faults": [{"kind": "slow_link", "node": 3, "slowdown": 4}]})", "20x, 3,000x"},
    Case{"4:1 fat tree, scattered", R"({
           "model": {"layers": [{"repeat": 3, "parameters": 6553600, "forward": "0 ms", "backward": "1 ms"}]},
           "cluster": {"placement": "scattered", "network": {"layout": "fat-tree", "nodes_per_leaf": 32, "oversubscription": 4}}})",
         "4x, 3,000x"}};

Scenario scenario_of(const Case& which, std::string_view fidelity) {
  Json json = Json::parse(R"({
      "model": {"layers": [{"repeat": 100, "parameters": 6553600, "forward": "0 ms", "backward": "1 ms"}]},
      "cluster": {"gpu": "h100-sxm", "nodes": 256,
                  "network": {"transport": "ideal", "layout": "switch", "bandwidth": "50 GB/s", "latency": "500 ns"}},
      "parallel": {"overlap": false}, "training": {"precision": "fp32", "optimizer": "none"}})");
  json.merge_patch(Json::parse(which.patch));
  json["collectives"]["fidelity"] = fidelity;
  Reading reading;
  return load_scenario(scenario_settings(Value(json, {which.name})), reading);
}

struct Timing {
  double simulated_seconds;
  double wall_seconds;
};

template <class Simulate>
Timing timed(Simulate simulate) {
  const auto start = std::chrono::steady_clock::now();
  const double simulated = simulate();
  return {simulated, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()};
}

/// The median of three, each from the scenario's text to the prediction.
Timing time_steptime(const Case& which, std::string_view fidelity) {
  std::array<Timing, 3> timings{};
  for (Timing& timing : timings)
    timing = timed([&] { return seconds(predict(scenario_of(which, fidelity)).step_time); });
  std::ranges::sort(timings, {}, &Timing::wall_seconds);
  return timings[1];
}

Timing time_simgrid(const Case& which) {
  const Scenario scenario = scenario_of(which, "flow");
  const Cluster& cluster = scenario.platform.cluster;
  RingWorkload workload{length(std::get<ExplicitLayers>(scenario.model.architecture))};
  for (const Node& node : cluster.nodes) {
    if (node.nics.front().slowdown > 1) workload.slow_rank = length(workload.slots);
    workload.slots.push_back(node.slot);
  }
  if (cluster.network->layout == Layout::fat_tree) {
    workload.hosts_per_leaf = cluster.network->nodes_per_leaf;
    workload.oversubscription = cluster.network->oversubscription;
  }
  const Json answer = Json::parse(measure_child([&] {
                                    const Timing timing = timed([&] { return simulate_in_simgrid(workload); });
                                    std::cout << Json{timing.simulated_seconds, timing.wall_seconds} << std::flush;
                                  }).output);
  return {answer[0].get<double>(), answer[1].get<double>()};
}

}  // namespace

std::string simgrid() {
  std::vector<Row> rows{{"network", "simulator", "simulated", "against SimGrid", "wall time", "faster by", "target"}};
  for (const Case& which : ring_cases) {
    const Timing peer = time_simgrid(which);
    rows.push_back({which.name, "SimGrid", fmt::format("{:.3f} ms", 1e3 * peer.simulated_seconds), "",
                    to_text(from_seconds(peer.wall_seconds)), "", which.target});
    for (const char* fidelity : {"message", "flow"}) {
      const Timing own = time_steptime(which, fidelity);
      rows.push_back({"", fidelity, fmt::format("{:.3f} ms", 1e3 * own.simulated_seconds),
                      fmt::format("{:+.3f}%", 100 * (own.simulated_seconds / peer.simulated_seconds - 1)),
                      to_text(from_seconds(own.wall_seconds)),
                      fmt::format("{:.1f}x", peer.wall_seconds / own.wall_seconds)});
    }
  }
  return "Rounds of 1 ms of compute and a 25 MiB ring all-reduce on 256 ranks: 100, or 3 on the fat tree\n" +
         table(rows, "<<>>>><");
}

}  // namespace steptime::bench
