// Something that was measured, and the scenario that should predict it.
#pragma once

#include <memory>
#include <set>
#include <tuple>

#include "core/limits.hpp"
#include "core/text_file.hpp"
#include "sim/collectives/collective.hpp"
#include "sim/scenario/scenario.hpp"
#include "validate/measurements/profiler_trace.hpp"

namespace steptime::validate {

enum class Subject { collective, matmuls, attention, traffic, step, memory };
inline constexpr auto subjects =
    vocabulary<Subject>("subject", "collective", "products", "attention", "traffic", "step", "memory");

enum class MemoryKind { allocated, reserved, device };
inline constexpr auto memory_kinds = vocabulary<MemoryKind>("kind of memory", "allocated", "reserved", "device");

struct Point {
  /// The size of a collective, or the bytes of memory traffic.
  Bytes size;
  models::MatmulShape shape;
  /// The measured value: bytes for Subject::memory, and otherwise seconds.
  double value = 0;
  /// True if one thread was launching on several GPUs and could go no faster, so `value` is only an upper bound.
  bool launch_bound = false;
  /// The kernels that were timed together, unless the subject is a collective or a step.
  std::vector<models::Kernel> kernels;
  /// True if they ran only a few dozen times, and not until the clock had settled.
  bool is_burst = false;
  /// What tells a row of a kernel table from any other.
  std::string name;
  /// True if the job ran out of memory. `value` is then the GPU's capacity, and only a lower bound on what it needed.
  bool ran_out = false;
};

struct Measurement {
  /// The file and line that the measurement came from.
  std::string source;
  Subject subject = Subject::collective;
  /// Measurements with equal settings share one scenario, as the traces of all ranks of a job do. Unless the subject is
  /// a step or its memory, only the platform is filled in.
  std::shared_ptr<const sim::Scenario> scenario;
  std::vector<Point> points;
  std::vector<std::string> hosts;
  /// The GPU's index within its host, if the measurement ran on a single GPU.
  std::optional<int> gpu_index;
  /// A name for the cluster and software stack, if the line gives one.
  std::string series;

  Operation operation = Operation::all_reduce;
  NumberFormat format = NumberFormat::bf16;
  MemoryKind memory_kind = MemoryKind::allocated;
  /// True if timed inside a training job, where the work competed with other work and waited for late ranks.
  bool in_job = false;
  /// True if no input described the network, so one was guessed.
  bool network_is_assumed = false;
  /// True for a peak of `steptime-validate step`, which allocates what was predicted, and so can teach a fit nothing.
  bool echoes_prediction = false;

  const sim::Platform& platform() const { return scenario->platform; }
  bool is_of_step() const { return subject == Subject::step || subject == Subject::memory; }

  /// Everything that the prediction depends on, for use as a cache key. Without a cache, predicting an N-rank job for
  /// each of its N traces would take N^2 time.
  using Question =
      std::tuple<const sim::Scenario*, Subject, Operation, NumberFormat, MemoryKind, std::vector<Count>, std::string>;
  Question question() const {
    std::vector<Count> sizes;
    std::string names;
    for (const Point& point : points) {
      sizes.insert(sizes.end(), {point.size.count(), point.shape.rows, point.shape.inner, point.shape.columns,
                                 point.ran_out ? 1 : 0});
      names += point.name;
    }
    return {scenario.get(), subject, operation, format, memory_kind, std::move(sizes), std::move(names)};
  }
};

struct Evidence {
  std::vector<Measurement> measurements;
  /// The lines that the measurements came from, each with its whole scenario.
  std::vector<Value> lines;
  /// What was assumed or left out.
  std::vector<std::string> notes;
  /// The traces of different ranks of one job, in rank order. Empty unless there are at least two.
  std::vector<ProfilerTrace> traces;
  /// Why files that were only found in a folder could not be used.
  std::vector<std::string> failures;
};

/// Reads any mix of measurement lines, kernel tables, nccl-tests logs, PyTorch profiler traces and calibrations,
/// gzipped or not. `site` is a scenario that supplies what the files do not say, and `assignments` are as for --set.
/// The files named in `found` were only found in a folder, so they are allowed to be unusable. Throws InputError.
Evidence read_evidence(std::vector<NamedText> files, const std::optional<Value>& site,
                       const std::vector<std::string>& assignments, const std::set<std::string>& found = {});

}  // namespace steptime::validate
