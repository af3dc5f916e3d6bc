#include "tests/agreement.hpp"

#include <cmath>

#include "frameworks/load.hpp"
#include "sim/analysis/prediction.hpp"
#include "tests/random_cases.hpp"

namespace steptime::testing {
namespace {

Platform draw_platform(Dice& dice, int min_ranks, int max_ranks, Algorithm algorithm) {
  while (true) {
    Json scenario = random_platform(dice, max_ranks);
    if (algorithm == nvls_algorithm()) scenario["cluster"]["fabric"] = "nvswitch";
    scenario["collectives"]["algorithm"] = algorithm->name;
    Reading reading;
    Platform platform = read_platform(scenario_settings(Value(scenario, {"random"})), reading);
    if (platform.cluster.ranks() >= min_ranks) return platform;
  }
}

bool is_large(CollectiveTuner& tuner, const Collective& collective, Sizes sizes) {
  const CollectivePlan& plan = tuner.plan(collective);
  const Pattern& pattern = tuner.pattern(plan.method, 0);
  Encoding empty = plan.encoding;
  empty.wire_size = {};
  const bool is_pipeline = pattern.widest_forwarded > 0 && plan.method.algorithm != ring_algorithm();
  return pattern.time_alone(empty) * 50 < pattern.time_alone(plan.encoding) &&
         ((!is_pipeline && sizes != Sizes::sliced) || plan.encoding.slices >= 128);
}

/// Runs one collective on each communicator, all at once.
double gap_on(Platform platform, const std::vector<Communicator>& communicators, const std::vector<Operation>& choices,
              Sizes sizes, Dice& dice) {
  Job job{communicators, {{}}, std::vector<int>(platform.cluster.ranks())};
  const Topology topology(platform.cluster);
  CollectiveTuner tuner(topology, job.communicators, platform.collectives);
  for (int index = 0; index < length(communicators); ++index) {
    Collective collective{index, choices[dice.between(0, length(choices) - 1)],
                          Bytes(dice.between(1024, 2047)) * (1 << dice.between(0, sizes == Sizes::any ? 17 : 10))};
    while (sizes != Sizes::any && !is_large(tuner, collective, sizes)) collective.size = collective.size * 2;
    job.programs.front().tasks.push_back({.work = collective});
  }

  const auto finishes = [&](Fidelity fidelity) {
    platform.collectives.fidelity = fidelity;
    std::vector<Duration> times(communicators.size());
    for (const std::vector<Span>& spans : simulate(job, platform.cluster, platform.collectives).timeline.spans) {
      for (std::size_t index = 0; index < times.size(); ++index)
        times[index] = std::max(times[index], spans[index].end);
    }
    return times;
  };
  const std::vector<Duration> flow = finishes(Fidelity::flow);
  const std::vector<Duration> message = finishes(Fidelity::message);
  double worst = 0;
  for (std::size_t index = 0; index < flow.size(); ++index) {
    if (const double gap = flow[index] / message[index] - 1; std::abs(gap) > std::abs(worst)) worst = gap;
  }
  return worst;
}

}  // namespace

double lone_collective_gap(int seed, int max_ranks, Algorithm algorithm, Sizes sizes) {
  Dice dice(seed);
  const Platform platform = draw_platform(dice, 2, max_ranks, algorithm);
  std::vector<Operation> choices = algorithm->serves;
  std::erase(choices, Operation::broadcast);
  std::erase(choices, Operation::send);
  if (algorithm == nvls_algorithm()) choices = {Operation::all_reduce};
  return gap_on(platform, {{"", platform.cluster.ranks()}}, choices, sizes, dice);
}

double concurrent_rings_gap(int seed, int max_ranks, Sizes sizes) {
  constexpr int min_ranks = 8;
  Dice dice(seed);
  Platform platform = draw_platform(dice, min_ranks, max_ranks, ring_algorithm());
  platform.collectives.costs.slices_rings |= sizes == Sizes::sliced;
  const int ranks = platform.cluster.ranks();
  std::vector<Communicator> communicators;
  for (int left = dice.between(2, 3); left > 0; --left) {
    int groups = dice.between(1, ranks / min_ranks);
    while (ranks % groups != 0) --groups;
    const Mesh::Dimension members{Axis::shard, ranks / groups};
    const Mesh::Dimension across{Axis::replica, groups};
    const Mesh mesh = dice.one_in(2) ? Mesh{across, members} : Mesh{members, across};
    communicators.emplace_back("", ranks / groups, mesh.stage_groups(Axis::shard, 0));
  }
  return gap_on(platform, communicators, {Operation::all_reduce, Operation::all_gather, Operation::reduce_scatter},
                sizes, dice);
}

double whole_step_gap(int seed) {
  Dice dice(seed);
  Json json = random_scenario(dice);
  json.erase("collectives");
  Reading reading;
  Scenario scenario = load_scenario(scenario_settings(Value(json, {"random"})), reading);
  const Duration flow = predict(scenario).step_time;
  scenario.platform.collectives.fidelity = Fidelity::message;
  return flow / predict(scenario).step_time - 1;
}

}  // namespace steptime::testing
