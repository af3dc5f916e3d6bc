#include "validate/runner/step_runner.hpp"

#include <algorithm>
#include <set>

namespace steptime::validate {
namespace {

/// This matmul fills every SM, so that it competes with NCCL as a model's kernels would.
constexpr models::MatmulShape stand_in_shape{4096, 2048, 4096};

}  // namespace

StandIn::StandIn(Transport& transport, const Effort& effort) : processor_(transport.processor()) {
  if (!processor_.is_gpu()) return;
  matrices_.emplace(transport, stand_in_shape, NumberFormat::fp16);
  matrices_->multiply();
  matmul_time_ = time_work(transport, {effort.samples, effort.sample_time, 2000}, [&] { matrices_->multiply(); }).time;
  matrices_->verify();
}

void StandIn::enqueue(Duration duration) {
  for (; matrices_ && duration >= matmul_time_; duration -= matmul_time_) matrices_->multiply();
  if (duration > Duration()) processor_.pause(sim::compute_stream, duration);
}

StepRunner::StepRunner(const Experiment& experiment, const sim::Job& job, sim::CollectiveTuner& tuner,
                       Executor executor)
    : processor_(experiment.transport.processor()),
      rank_(experiment.transport.rank()),
      stand_in_(experiment.transport, experiment.effort) {
  Transport& transport = experiment.transport;
  const std::vector<int> used = job.programs[job.program_of_rank[rank_]].communicators();
  std::set<int> used_by_any;
  for (const auto& [collective, plan] : tuner.plans()) used_by_any.insert(collective.communicator);
  for (const int index : used_by_any) {
    const sim::Communicator& communicator = job.communicators[index];
    // Every rank takes part in opening a group, so one that has no use for it opens a group of its own.
    const bool is_used = std::ranges::binary_search(used, index);
    const GroupId group =
        transport.open_group(is_used ? communicator.members(communicator.group_of(rank_)) : std::vector{rank_});
    if (is_used) runners_.try_emplace(index, transport, tuner, index, group, sim::stream_of(index), executor);
  }
  for (const auto& [collective, plan] : tuner.plans()) {
    if (runners_.contains(collective.communicator)) runners_.at(collective.communicator).prepare(collective);
  }
  // NCCL opens its connections on first use, which is safest with one collective under way.
  for (const auto& [collective, plan] : tuner.plans()) {
    if (runners_.contains(collective.communicator)) runners_.at(collective.communicator).enqueue(collective);
    transport.finish();
  }
}

std::vector<Mark> StepRunner::enqueue(const sim::Program& program, const sim::Noise& noise, bool verifies) {
  const auto computes = std::ranges::count_if(program.tasks, &sim::Task::computes);
  sim::RankNoise draws(noise, step_++, rank_, static_cast<int>(computes));
  if (draws.late_start() > Duration()) processor_.pause(sim::compute_stream, draws.late_start());
  const Mark start = processor_.mark(sim::compute_stream);
  for (const auto& [index, runner] : runners_) processor_.wait(sim::stream_of(index), start);
  std::vector<Mark> ends;
  int position = 0;
  for (const sim::Task& task : program.tasks) {
    for (const int back : task.waits_back) processor_.wait(task.stream(), ends[ends.size() - back]);
    if (const std::optional<sim::Collective> call = task.call()) {
      CollectiveRunner& runner = runners_.at(call->communicator);
      if (verifies) {
        runner.verify(*call, [&] { runner.enqueue(*call); });
      } else {
        runner.enqueue(*call);
      }
    } else if (!task.computes()) {
      processor_.wait(task.stream(), start);
      processor_.pause(task.stream(), task.duration());
    } else {
      if (const Duration pause = draws.pause_before(position); pause > Duration())
        processor_.pause(sim::compute_stream, pause);
      stand_in_.enqueue(draws.duration_of(position++, task.duration()));
    }
    ends.push_back(processor_.mark(task.stream()));
  }
  for (const auto& [index, runner] : runners_)
    processor_.wait(sim::compute_stream, processor_.mark(sim::stream_of(index)));
  return ends;
}

}  // namespace steptime::validate
