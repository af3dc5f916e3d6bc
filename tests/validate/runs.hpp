// Short real runs, on any transport.
#pragma once

#include <set>

#include "tests/support.hpp"
#include "validate/runner/experiments.hpp"

namespace steptime::testing {

/// Pairs of an operation and an algorithm: ring 4, halving-doubling 3, parameter-server 4, direct 2 and tree 1; and
/// then nvls 3 on one node, or nvls-tree 1 and hierarchical 1 between nodes.
inline constexpr std::size_t schedules_on_one_node = 17;
inline constexpr std::size_t schedules_between_nodes = 16;

/// Runs experiments with the least effort, and keeps what rank 0 sees.
class Recorder : public Observer {
 public:
  std::set<std::string> subjects;
  std::vector<Json> lines;

  void observe(const Observation& observation) override { subjects.insert(observation.subject); }
  void record(const Json& line) override { lines.push_back(line); }

  void sweep(Transport& transport, const Json& scenario, const SweepPlan& request) {
    run(transport, scenario, [&](const Experiment& experiment) { measure_collectives(experiment, request); });
  }

  void step(Transport& transport, const Json& scenario, Executor executor) {
    run(transport, scenario, [&](const Experiment& experiment) { measure_step(experiment, executor); });
  }

  void run(Transport& transport, const Json& scenario, const std::function<void(const Experiment&)>& measure) {
    const Site site(transport, Value(scenario, {"test"}), {});
    Observer silent;
    measure({transport, site, transport.rank() == 0 ? *this : silent, {1, Duration(), 1}});
  }
};

inline SweepPlan everything(Executor executor, std::vector<Bytes> sizes) {
  SweepPlan request{.executor = executor, .sizes = std::move(sizes)};
  for (const std::string_view name : operations.words) request.operations.push_back(operations.parse(name));
  for (const std::string_view name : algorithms.names()) request.algorithms.push_back(algorithms.parse(name));
  return request;
}

/// Its compute takes 12 ms.
inline Json small_step() {
  return json(
      R"({"model": {"layers": [{"repeat": 4, "parameters": 5001, "forward": "1 ms", "backward": "2 ms", "activations": "100 KiB"}]},
                  "cluster": {"gpu": "cpu", "gpus_per_node": 4}})");
}

}  // namespace steptime::testing
