#include "sim/analysis/prediction.hpp"

#include "sim/training/step_builder.hpp"

namespace steptime {
namespace {

/// What makes one rank's Program differ from another's.
struct RankRole {
  int gpu_kind;
  double slowdown;

  auto operator<=>(const RankRole&) const = default;
};

std::vector<RankRole> assign_roles(const Platform& platform, std::vector<int>& role_of_rank) {
  std::vector<RankRole> roles;
  std::map<RankRole, int> known;
  for (const Node& node : platform.cluster.nodes) {
    for (int gpu = 0; gpu < node.gpus; ++gpu) {
      const auto slow = platform.slow_ranks.find(length(role_of_rank));
      const RankRole role{node.gpu_kind, slow == platform.slow_ranks.end() ? 1 : slow->second};
      const auto [entry, is_new] = known.try_emplace(role, length(roles));
      if (is_new) roles.push_back(role);
      role_of_rank.push_back(entry->second);
    }
  }
  return roles;
}

}  // namespace

Prediction predict(const Scenario& scenario, int most_links) {
  const auto& [description, model, platform, policy, training] = scenario;
  const Graph graph = model.graph(training.workload);
  const Tape tape = record_tape(graph, training);
  const int ranks = platform.cluster.ranks();
  const Groups groups(policy, ranks);
  const ModelState state(graph, policy, training);

  Prediction prediction{.parameters = graph.parameters(),
                        .padding = real(state.owned) * policy.shard_group / real(graph.parameters()) - 1,
                        .job = {groups.communicators}};
  Job& job = prediction.job;
  std::vector<Duration> time_at_peak;
  for (const RankRole& role : assign_roles(platform, job.program_of_rank)) {
    const Gpu& gpu = platform.cluster.gpu_kinds[role.gpu_kind];
    const Roofline roofline(gpu, role.slowdown);
    const Passes passes = time_passes(tape, length(graph.blocks), roofline);
    job.programs.push_back(build_step(graph, passes, policy, training, groups, roofline));
    time_at_peak.push_back(passes.time_at_peak * training.accumulation);
    const MemoryReport memory = measure_memory(job.programs.back(), state.total(), policy.slack, gpu);
    if (job.programs.size() == 1 || memory.headroom() < prediction.memory.headroom()) prediction.memory = memory;
  }

  prediction.simulation = simulate(job, platform.cluster, platform.collectives, most_links);
  prediction.step_time = prediction.simulation.timeline.end;
  prediction.breakdown = break_down(job, prediction.simulation.timeline);
  Bytes& largest = prediction.largest_collective;
  for (const auto& [collective, plan] : prediction.simulation.plans) largest = std::max(largest, collective.size);
  prediction.calibration = assess_calibration(platform, largest, !graph.has_stated_times);
  prediction.global_batch = checked_product(training.workload.samples * ranks, training.accumulation);
  if (prediction.step_time == Duration()) return prediction;

  prediction.samples_per_second = real(prediction.global_batch) / seconds(prediction.step_time);
  if (training.counts_tokens) {
    prediction.tokens_per_second = prediction.samples_per_second * real(training.workload.sequence_length);
  }
  WideCount useful = 0;
  for (const int program : job.program_of_rank) useful += time_at_peak[program].count();
  prediction.mfu = Duration(static_cast<Count>(useful / ranks)) / prediction.step_time;
  return prediction;
}

std::vector<IssuedCollective> collectives_of_rank(const Prediction& prediction, Rank rank) {
  const Job& job = prediction.job;
  const std::vector<Task>& tasks = job.programs[job.program_of_rank[rank]].tasks;
  std::vector<IssuedCollective> issued;
  for (TaskId id = 0; id < length(tasks); ++id) {
    if (const std::optional<Collective>& collective = tasks[id].collective) {
      issued.push_back({tasks[id].subject, *collective, job.communicators[collective->communicator].size,
                        prediction.simulation.plans.at(*collective), prediction.simulation.timeline.of_rank(rank)[id]});
    }
  }
  return issued;
}

}  // namespace steptime
