#include <map>
#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "sim/analysis/prediction.hpp"
#include "sim/scenario/overrides.hpp"
#include "validate/runner/collective_runner.hpp"
#include "validate/runner/experiments.hpp"
#include "validate/runner/matrices.hpp"
#include "validate/runner/team.hpp"

namespace steptime {
namespace {

/// It fills every multiprocessor, so that it competes with NCCL as a model's kernels would.
constexpr ProductShape stand_in_shape{4096, 2048, 4096};

/// Takes a compute task's place.
class StandIn {
 public:
  StandIn(Transport& transport, const Effort& effort) : processor_(transport.processor()) {
    if (!processor_.is_gpu()) return;
    matrices_.emplace(transport, stand_in_shape, NumberFormat::fp16);
    matrices_->multiply();
    product_time_ =
        time_work(transport, {effort.samples, effort.sample_time, 2000}, [&] { matrices_->multiply(); }).time;
    matrices_->verify();
  }

  void enqueue(Duration duration) {
    for (; matrices_ && duration >= product_time_; duration -= product_time_) matrices_->multiply();
    if (duration > Duration()) processor_.pause(compute_stream, duration);
  }

 private:
  Processor& processor_;
  std::optional<Matrices> matrices_;
  Duration product_time_;
};

/// Really allocates what a Program holds, task by task, and ends up holding its peak. As under a caching allocator, the
/// timed steps then allocate nothing.
class HeldMemory {
 public:
  HeldMemory(Processor& processor, const Program& program) : processor_(processor), before_(processor.memory().used) {
    Bytes level = program.resident.total();
    Bytes highest = level;
    hold(level);
    for (const Task& task : program.tasks) {
      highest = std::max(highest, level + task.memory.peak.total());
      hold(level + task.memory.peak.total());
      hold(level += task.memory.change.total());
    }
    hold(highest);
  }

  /// The most that the device's use rose by, as the device itself tells it.
  Bytes peak() const { return peak_; }

 private:
  void hold(Bytes size) {
    const Count floats = divide_up(size.count(), float_size.count());
    for (; held_ > floats; blocks_.pop_back()) held_ -= blocks_.back().size();
    if (held_ == floats) return;
    held_ += blocks_.emplace_back(processor_.allocate(floats - held_)).size();
    peak_ = std::max(peak_, processor_.memory().used - before_);
  }

  Processor& processor_;
  Bytes before_;
  Bytes peak_;
  Count held_ = 0;
  std::vector<Buffer> blocks_;
};

class StepRunner {
 public:
  StepRunner(const Experiment& experiment, const Job& job, Planner& planner, Executor executor)
      : processor_(experiment.transport.processor()),
        program_(job.programs[job.program_of_rank[experiment.transport.rank()]]),
        stand_in_(experiment.transport, experiment.effort) {
    Transport& transport = experiment.transport;
    const Rank rank = transport.rank();
    const std::vector<int> used = program_.communicators();
    std::set<int> used_by_any;
    for (const auto& [collective, plan] : planner.plans()) used_by_any.insert(collective.communicator);
    for (const int index : used_by_any) {
      const Communicator& communicator = job.communicators[index];
      // Every rank takes part in opening a group, so one that has no use for it opens a group of its own.
      const bool is_used = std::ranges::binary_search(used, index);
      const GroupId group =
          transport.open_group(is_used ? communicator.members(communicator.group_of(rank)) : std::vector{rank});
      if (is_used) runners_.try_emplace(index, transport, planner, index, group, stream_of(index), executor);
    }
    for (const Task& task : program_.tasks) {
      if (task.collective) runners_.at(task.collective->communicator).prepare(*task.collective);
    }
    // NCCL opens its connections on first use, which is safest with one collective under way.
    for (const auto& [collective, plan] : planner.plans()) {
      if (runners_.contains(collective.communicator)) runners_.at(collective.communicator).enqueue(collective);
      transport.finish();
    }
  }

  const Program& program() const { return program_; }

  void enqueue(bool verifies) {
    const Mark start = processor_.mark(compute_stream);
    for (const auto& [index, runner] : runners_) processor_.wait(stream_of(index), start);
    std::vector<Mark> ends;
    for (const Task& task : program_.tasks) {
      for (const TaskId earlier : task.after) processor_.wait(task.stream(), ends[earlier]);
      if (task.collective) {
        CollectiveRunner& runner = runners_.at(task.collective->communicator);
        const auto once = [&] { runner.enqueue(*task.collective); };
        verifies ? runner.verify(*task.collective, once) : once();
      } else {
        stand_in_.enqueue(task.duration);
      }
      ends.push_back(processor_.mark(task.stream()));
    }
    for (const auto& [index, runner] : runners_) processor_.wait(compute_stream, processor_.mark(stream_of(index)));
  }

 private:
  Processor& processor_;
  const Program& program_;
  StandIn stand_in_;
  /// By communicator.
  std::map<int, CollectiveRunner> runners_;
};

void demand_room(Transport& transport, Bytes needed) {
  const Bytes room(round_to_count(smallest_of_all(transport, real(transport.processor().memory().free.count()))));
  if (needed <= room) return;
  throw InputError(
      fmt::format("this step holds {} on a rank, and a rank here has room for {}; use a smaller model or batch, or "
                  "more ranks that shard it",
                  to_text(needed), to_text(room)));
}

/// The stand-in's times came from these constants, so the line states them, and no later fit or calibration moves them.
void pin_gpu_constants(const Platform& platform, Json& scenario) {
  Json& gpu = scenario["cluster"]["gpu"];
  if (gpu.is_string()) gpu = {{"preset", gpu}};
  for (const Constant& constant : calibrated_constants()) {
    if (constant.family().part == Part::gpu)
      scenario[Json::json_pointer(pointer_to(constant.key()))] = constant.to_json(constant.value(platform));
  }
  // No framework's host had to keep up with it.
  gpu["kernels"].update({{"launch", "0 us"}, {"dispatch", "0 us"}});
}

}  // namespace

void measure_step(const Experiment& experiment, Executor executor) {
  Transport& transport = experiment.transport;
  Reading reading;
  const Scenario scenario = read_scenario(experiment.site.layers(executor), reading);
  for (const std::string& warning : reading.warnings) experiment.observer.note(warning);
  const Prediction prediction = predict(scenario);
  if (!scenario.platform.missteps.empty() || !scenario.platform.noise.sources.empty())
    throw InputError("faults: those that add noise or change a rank's collectives cannot be run for real yet");
  demand_room(transport, prediction.memory.peak_allocated());

  const Topology topology(scenario.platform.cluster);
  Planner planner(topology, prediction.job.communicators, scenario.platform.collectives);
  for (const auto& [collective, plan] : prediction.simulation.plans) planner.plan(collective);
  StepRunner runner(experiment, prediction.job, planner, executor);
  runner.enqueue(true);
  demand_right_data(transport, "a collective of the step");
  // NCCL's buffers and the runner's own have taken their share by now.
  demand_room(transport, prediction.memory.peak_allocated());
  const HeldMemory memory(transport.processor(), runner.program());
  const Bytes peak(round_to_count(largest_of_all(transport, real(memory.peak().count()))));
  const Timing timing = time_work(transport, experiment.effort, [&] { runner.enqueue(false); });

  Json line = experiment.site.line(reading, executor);
  pin_gpu_constants(scenario.platform, line["scenario"]);
  const auto switches = [](const auto& entry) { return multicasts(entry.second.method.algorithm); };
  if (executor == Executor::schedule && std::ranges::any_of(planner.plans(), switches))
    line.emplace("unrepresentative", "a rank played the switch");
  line.update({{"compute", "stand-in"},
               {"step_time_s", seconds(timing.time)},
               {"spread", timing.spread},
               {"peak_memory_bytes", peak.count()},
               {"memory_kind", "allocated"}});
  experiment.observer.observe({fmt::format("step {}", strategies.name(scenario.policy.strategy)),
                               counted(transport.ranks(), "rank"), timing, to_text(peak) + " at the peak"});
  experiment.observer.record(line);
}

}  // namespace steptime
