#include "sim/analysis/prediction.hpp"

#include <set>

#include "sim/memory/communicator_memory.hpp"
#include "sim/training/step_builder.hpp"

namespace steptime::sim {
namespace {

/// What makes one rank's Program differ from another's.
struct RankRole {
  int stage;
  int gpu_kind;
  double slowdown;
  /// The rank's number if it has a CallFault, which gives it a Program of its own.
  std::optional<Rank> faulty_rank;

  auto operator<=>(const RankRole&) const = default;
};

std::vector<RankRole> assign_roles(const Platform& platform, const models::Mesh& mesh, std::vector<int>& role_of_rank) {
  std::vector<RankRole> roles;
  std::map<RankRole, int> known;
  for (const topologies::Node& node : platform.cluster.nodes) {
    for (int gpu = 0; gpu < node.gpus; ++gpu) {
      const Rank rank = length(role_of_rank);
      const auto slow = platform.slow_ranks.find(rank);
      const RankRole role{.stage = mesh.coordinate(rank, models::Axis::pipeline),
                          .gpu_kind = node.gpu_kind,
                          .slowdown = slow == platform.slow_ranks.end() ? 1 : slow->second,
                          .faulty_rank = platform.call_faults.contains(rank) ? std::optional(rank) : std::nullopt};
      const auto [entry, is_new] = known.try_emplace(role, length(roles));
      if (is_new) roles.push_back(role);
      role_of_rank.push_back(entry->second);
    }
  }
  return roles;
}

Bytes max_on_one_node(const topologies::Cluster& cluster, const Job& job, const std::vector<Bytes>& by_program) {
  Bytes largest;
  Rank rank = 0;
  for (const topologies::Node& node : cluster.nodes) {
    Bytes total;
    for (int gpu = 0; gpu < node.gpus; ++gpu) total += by_program[job.program_of_rank[rank++]];
    largest = std::max(largest, total);
  }
  return largest;
}

double share_of_padding(const std::vector<Chunk>& chunks, const std::vector<Parallelism>& layouts) {
  double padded = 0;
  double unpadded = 0;
  for (const Chunk& chunk : chunks) {
    for (int layout = 0; layout < length(layouts); ++layout)
      padded += real(chunk.states[layout].owned) * layouts[layout].shard_ranks();
    for (const models::Tensor& tensor : chunk.slice.graph.tensors)
      unpadded += tensor.is_frozen ? 0 : real(tensor.slots());
  }
  return padded / unpadded - 1;
}

void choose_fullest(int program, BuiltJob& built) {
  const std::vector<int>& programs = built.job.program_of_rank;
  built.memory = built.program_memory[program];
  built.fullest_rank = static_cast<Rank>(std::ranges::find(programs, program) - programs.begin());
}

}  // namespace

BuiltJob draft_job(const Scenario& scenario, const Workers& workers) {
  const models::Model& model = scenario.model;
  const Platform& platform = scenario.platform;
  const Parallelism& parallel = scenario.parallel;
  const Training& training = scenario.training;
  models::Graph graph = model.graph(training.workload, scenario.parallel.mesh);
  const models::TensorParallel& tensor_parallel = training.workload.tensor_parallel;
  const bool is_modelled = !graph.has_stated_times;
  const bool is_fine_tuned = training.workload.fine_tuning.freezes_any();
  const bool is_as_configured = !tensor_parallel.pads_vocabulary && parallel.mesh.size(models::Axis::tensor) == 1 &&
                                !parallel.mesh.separates_experts() && training.workload.multi_token_layers == 0 &&
                                !is_fine_tuned;
  BuiltJob built{.parameters = is_as_configured ? graph.parameters() : model.outline().parameters()};
  built.trainable_parameters = built.parameters;
  if (is_fine_tuned || model.captured() != nullptr) {
    // One rank's graph has only its own experts, if the mesh separates them.
    built.trainable_parameters = parallel.mesh.separates_experts()
                                     ? model.graph(training.workload).trainable_parameters()
                                     : graph.trainable_parameters();
  }
  const PipelinedModel pipelined(std::move(graph), parallel, training);
  built.ideal_bubble = pipelined.ideal.bubble;
  built.padding = share_of_padding(pipelined.chunks, pipelined.layouts);

  const int ranks = platform.cluster.ranks();
  Job& job = built.job;
  job.communicators = pipelined.groups.communicators();
  job.feels_interference = is_modelled && !platform.cluster.gpu().flat_efficiency;
  std::vector<Bytes> host_state;
  const std::vector<RankRole> roles = assign_roles(platform, parallel.mesh, job.program_of_rank);
  std::vector<StageStep> steps(roles.size());
  std::vector<MemoryReport>& memories = built.program_memory;
  memories.resize(roles.size());
  workers.for_each(length(roles), [&](int index) {
    const topologies::Gpu& gpu = platform.cluster.gpu_kinds[roles[index].gpu_kind];
    steps[index] = build_step(pipelined, roles[index].stage, training, DeviceTimes(gpu, roles[index].slowdown, ranks));
    const Program& program = steps[index].program;
    memories[index] = {.model_state = steps[index].model_state,
                       .at_peak = allocated_peak(program),
                       .context = gpu.context,
                       .communication = communicator_memory(program, job.communicators, platform.cluster,
                                                            platform.collectives.buffers),
                       .capacity = gpu.memory};
  });
  job.programs.reserve(roles.size());
  for (const RankRole& role : roles) {
    StageStep& step = steps[job.programs.size()];
    built.kernel_mix.add(step.kernel_mix);
    host_state.push_back(step.host_state);
    if (role.faulty_rank) apply_call_faults(platform.call_faults.at(*role.faulty_rank), step.program);
    job.programs.push_back(std::move(step.program));
  }

  const Bytes on_host = max_on_one_node(platform.cluster, job, host_state);
  for (MemoryReport& memory : memories) {
    memory.on_host = on_host;
    memory.host_capacity = platform.cluster.host_memory;
  }
  choose_fullest(static_cast<int>(std::ranges::min_element(memories, {}, &MemoryReport::headroom) - memories.begin()),
                 built);
  WideCount useful = 0;
  for (const int program : job.program_of_rank) {
    useful += steps[program].time_at_peak.count();
    built.flops.add(steps[program].flops, 1.0 / ranks);
  }
  built.time_at_peak = Duration(static_cast<Count>(useful / ranks));
  built.global_batch = scenario.global_batch();
  return built;
}

void settle_memory(const Scenario& scenario, BuiltJob& built) {
  // The last stage has the logits, whose large blocks leave more holes than any other stage's.
  const std::vector<int>& programs = built.job.program_of_rank;
  const std::set<int> chosen{programs[built.fullest_rank], programs.back()};
  for (const int index : chosen) {
    Program& program = built.job.programs[index];
    MemoryReport& memory = built.program_memory[index];
    replay_allocator(program, scenario.training.allocator, memory);
    if (memory.retries > 0 && !scenario.model.has_stated_times() && scenario.parallel.framework.makes_copies()) {
      program.tasks.push_back(
          {.activity = Activity::allocator, .subject = "retries", .work = Compute{memory.retry_time}});
    } else {
      memory.retry_time = {};
    }
  }
  choose_fullest(std::ranges::min(chosen, {},
                                  [&](int index) {
                                    const MemoryReport& memory = built.program_memory[index];
                                    return std::tuple(memory.on_gpu, memory.is_served, memory.headroom());
                                  }),
                 built);
  built.program_memory = {};
}

BuiltJob build_job(const Scenario& scenario, const Workers& workers) {
  BuiltJob built = draft_job(scenario, workers);
  settle_memory(scenario, built);
  return built;
}

Prediction simulate_job(const Scenario& scenario, BuiltJob built, int max_links, const Workers& workers) {
  Prediction prediction{std::move(built)};
  const Platform& platform = scenario.platform;
  const Training& training = scenario.training;
  const Job& job = prediction.job;
  prediction.simulation = simulate(job, platform.cluster, platform.collectives, max_links, platform.noise, workers);
  const Timeline& timeline = prediction.simulation.timeline;
  // Ranks that share their stage's Program cannot disagree.
  if (timeline.has_hung || length(job.programs) > scenario.parallel.stages()) {
    const CallLog log(job, timeline);
    prediction.mismatches = find_buffer_mismatches(log);
    if (timeline.has_hung) prediction.deadlock = diagnose_deadlock(log);
  }
  if (!timeline.has_hung) {
    prediction.step_time = timeline.end;
    prediction.breakdown = break_down(job, timeline, workers.silent());
  }
  Bytes& largest = prediction.largest_collective;
  for (const auto& [collective, plan] : prediction.simulation.plans) largest = std::max(largest, collective.size);
  prediction.calibration = assess_calibration(platform, largest, !scenario.model.has_stated_times());
  if (prediction.step_time == Duration()) return prediction;
  prediction.samples_per_second = real(prediction.global_batch) / seconds(prediction.step_time);
  if (training.counts_tokens) {
    prediction.tokens_per_second = prediction.samples_per_second * real(training.workload.tokens_per_sample());
  }
  prediction.mfu = prediction.time_at_peak / prediction.step_time;
  return prediction;
}

Prediction predict(const Scenario& scenario, int max_links, const Workers& workers) {
  return simulate_job(scenario, build_job(scenario, workers.silent()), max_links, workers);
}

void refuse_hang(const Prediction& prediction) {
  if (prediction.deadlock)
    throw InputError("faults: this job hangs, so it has no step to measure; `steptime run` shows why");
}

Prediction predict_to_end(const Scenario& scenario) {
  Prediction prediction = predict(scenario);
  refuse_hang(prediction);
  return prediction;
}

std::vector<IssuedCollective> collectives_of_rank(const Prediction& prediction, Rank rank) {
  const Job& job = prediction.job;
  const TaskList& tasks = job.programs[job.program_of_rank[rank]].tasks;
  std::vector<IssuedCollective> issued;
  for (TaskId id = 0; id < length(tasks); ++id) {
    if (const std::optional<Collective>& collective = tasks[id].call()) {
      issued.push_back({.subject = tasks[id].subject,
                        .operation = tasks[id].call()->operation,
                        .size = collective->size,
                        .ranks = job.communicators[collective->communicator].size(),
                        .plan = prediction.simulation.plans.at(*collective),
                        .span = prediction.simulation.timeline.of_rank(rank)[id]});
    }
  }
  return issued;
}

}  // namespace steptime::sim
