#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "frameworks/load.hpp"
#include "sim/analysis/prediction.hpp"
#include "sim/scenario/scenario.hpp"
#include "validate/runner/experiments.hpp"
#include "validate/runner/step_runner.hpp"
#include "validate/runner/team.hpp"

namespace steptime::validate {
namespace {

/// Really allocates what a Program holds, task by task, and ends up holding its peak. As under a caching allocator, the
/// timed steps then allocate nothing.
class HeldMemory {
 public:
  HeldMemory(Processor& processor, const sim::Program& program)
      : processor_(processor), before_(processor.memory().used) {
    Bytes level = program.resident.total();
    Bytes highest = level;
    hold(level);
    for (const sim::Task& task : program.tasks) {
      highest = std::max(highest, level + task.memory.peak.total());
      hold(level + task.memory.peak.total());
      hold(level += task.memory.change.total());
    }
    hold(highest);
  }

  /// Returns the max rise in the device's memory use, as the device itself reports it.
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

/// Names the first of a rank's collectives for which `is_unfinished` holds.
template <class Test>
std::string describe_stop(const sim::Program& program, Test is_unfinished) {
  for (sim::TaskId id = 0; id < length(program.tasks); ++id) {
    const sim::Task& task = program.tasks[id];
    if (task.call() && is_unfinished(id))
      return "stops in " + sim::describe(sim::Call{task.call()->operation, task.call()->size, task.subject});
  }
  return "ends its step, and waits for the others";
}

/// Runs a step that the simulator says will hang. Throws HangError if the step hangs, and RunError if it ends.
[[noreturn]] void run_into_hang(Transport& transport, StepRunner& runner, const sim::Prediction& prediction) {
  const Rank rank = transport.rank();
  const sim::Program& program = prediction.job.programs[prediction.job.program_of_rank[rank]];
  const std::vector<Mark> ends = runner.enqueue(program, {}, false);
  try {
    gather_numbers(transport, {0});
  } catch (const RunError& error) {
    Processor& processor = transport.processor();
    const std::vector<sim::Span>& spans = prediction.simulation.timeline.of_rank(rank);
    const bool can_tell = ends.empty() || processor.has_reached(ends.front()).has_value();
    throw HangError(fmt::format(
        "the step never ended, as predicted.\n  predicted: rank {} {}\n  observed:  rank {} {}\n  {}: {}", rank,
        describe_stop(program, [&](sim::TaskId id) { return spans[id].end == sim::never; }), rank,
        can_tell ? describe_stop(program, [&](sim::TaskId id) { return processor.has_reached(ends[id]) == false; })
                 : "stops; this transport cannot tell where",
        transport.name(), error.what()));
  }
  throw RunError("the simulator predicts a hang, but the step ended on every rank");
}

void demand_room(Transport& transport, Bytes needed) {
  const Bytes room(round_to_count(min_over_ranks(transport, real(transport.processor().memory().free.count()))));
  if (needed <= room) return;
  throw InputError(
      fmt::format("this step holds {} on a rank, and a rank here has room for {}; use a smaller model or batch, or "
                  "more ranks that shard it",
                  to_text(needed), to_text(room)));
}

/// Writes the GPU's constants into the scenario. The stand-in's times came from them, so no later fit or calibration
/// may move them.
void pin_gpu_constants(const sim::Platform& platform, Json& scenario) {
  Json& gpu = scenario["cluster"]["gpu"];
  if (gpu.is_string()) gpu = {{"preset", gpu}};
  for (const sim::Constant& constant : sim::calibrated_constants()) {
    if (constant.family().part == sim::Part::gpu)
      scenario[Json::json_pointer(pointer_to(constant.key()))] = constant.to_json(constant.value(platform));
  }
  // No framework launched the stand-in's kernels, so there is no launch or dispatch time.
  gpu["kernels"].update({{"launch", "0 us"}, {"dispatch", "0 us"}});
}

}  // namespace

void measure_step(const Experiment& experiment, Executor executor) {
  Transport& transport = experiment.transport;
  sim::Reading reading;
  const sim::Scenario scenario = frameworks::load_scenario(experiment.site.settings(executor), reading);
  for (const Diagnostic& warning : reading.warnings) experiment.observer.note(warning.text());
  const sim::Prediction prediction = sim::predict(scenario);
  sim::Scenario healthy = scenario;
  healthy.platform.call_faults.clear();
  const sim::Job job = scenario.platform.call_faults.empty() ? prediction.job : sim::predict(healthy).job;
  demand_room(transport, prediction.memory.peak_allocated());

  const topologies::Topology topology(scenario.platform.cluster);
  sim::CollectiveTuner tuner(topology, prediction.job.communicators, scenario.platform.collectives);
  for (const auto& [collective, plan] : prediction.simulation.plans) tuner.plan(collective);
  for (const auto& [collective, count] : job.calls()) tuner.plan(collective);

  // The first step has no collective mismatches, so that a hang in the next step is due to the mismatches alone.
  StepRunner runner(experiment, job, tuner, executor);
  runner.enqueue(job.programs[job.program_of_rank[transport.rank()]], {}, true);
  demand_right_data(transport, "a collective of the step");
  if (prediction.deadlock) run_into_hang(transport, runner, prediction);

  const sim::Program& program = prediction.job.programs[prediction.job.program_of_rank[transport.rank()]];
  // Check again, since NCCL's buffers and the runner's own have now been allocated.
  demand_room(transport, prediction.memory.peak_allocated());
  const HeldMemory memory(transport.processor(), program);
  const Bytes peak(round_to_count(max_over_ranks(transport, real(memory.peak().count()))));
  const Timing timing =
      time_work(transport, experiment.effort, [&] { runner.enqueue(program, scenario.platform.noise, false); });

  Json line = experiment.site.line(reading, executor);
  pin_gpu_constants(scenario.platform, line["scenario"]);
  const auto switches = [](const auto& entry) { return entry.second.method.algorithm->multicasts; };
  if (executor == Executor::schedule && std::ranges::any_of(tuner.plans(), switches))
    line.emplace("unrepresentative", "a rank played the switch");
  line.update({{"compute", "stand-in"},
               {"step_time_s", seconds(timing.time)},
               {"spread", timing.spread},
               {"peak_memory_bytes", peak.count()},
               {"memory_kind", "allocated"}});
  experiment.observer.observe({.subject = fmt::format("step {}", sim::strategies.name(scenario.parallel.strategy)),
                               .extent = counted(transport.ranks(), "rank"),
                               .timing = timing,
                               .remark = to_text(peak) + " at the peak"});
  experiment.observer.record(line);
}

}  // namespace steptime::validate
