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

enum class Subject { collective, matmuls, traffic, step, memory };
inline constexpr auto subjects = vocabulary<Subject>("subject", "collective", "products", "traffic", "step", "memory");

enum class MemoryKind { allocated, reserved, device };
inline constexpr auto memory_kinds = vocabulary<MemoryKind>("kind of memory", "allocated", "reserved", "device");

struct Point {
  /// Of a collective, or of memory traffic.
  Bytes size;
  models::MatmulShape shape;
  /// Seconds, or for memory bytes.
  double value = 0;
  /// One thread was launching on several GPUs and could go no faster, so the true time is at most this.
  bool launch_bound = false;
};

struct Measurement {
  /// A file and a line.
  std::string source;
  Subject subject = Subject::collective;
  /// Shared with those that are described alike, as every rank's trace of one job is. Unless it is of a step or its
  /// memory, only the platform is filled in.
  std::shared_ptr<const sim::Scenario> scenario;
  std::vector<Point> points;
  std::vector<std::string> hosts;
  /// Which of its host's GPUs it ran on, if it ran on one.
  std::optional<int> gpu_index;
  /// Names the cluster and software stack, if its line does.
  std::string series;

  Operation operation = Operation::all_reduce;
  NumberFormat format = NumberFormat::bf16;
  MemoryKind memory_kind = MemoryKind::allocated;
  /// Timed inside a training job, where it met other work and waited for late ranks.
  bool in_job = false;
  /// Nothing described its network.
  bool network_is_assumed = false;

  const sim::Platform& platform() const { return scenario->platform; }
  bool is_of_step() const { return subject == Subject::step || subject == Subject::memory; }

  /// All that its prediction depends on. To answer for each of N ranks a question about N ranks would take N^2.
  using Question = std::tuple<const sim::Scenario*, Subject, Operation, NumberFormat, MemoryKind, std::vector<Count>>;
  Question question() const {
    std::vector<Count> sizes;
    for (const Point& point : points)
      sizes.insert(sizes.end(), {point.size.count(), point.shape.rows, point.shape.inner, point.shape.columns});
    return {scenario.get(), subject, operation, format, memory_kind, std::move(sizes)};
  }
};

struct Evidence {
  std::vector<Measurement> measurements;
  /// What was assumed or left out.
  std::vector<std::string> notes;
  /// Those of different ranks of one job, in order; empty unless there are several.
  std::vector<ProfilerTrace> traces;
  /// Why files that were only found in a folder could not be used.
  std::vector<std::string> failures;
};

/// Reads any mix of measurement lines, nccl-tests logs and PyTorch profiler traces, gzipped or not. `site` is a
/// scenario that supplies what they do not say, and `assignments` are as for --set. The files that `found`
/// names were only found in a folder, so they may be unusable. Throws InputError.
Evidence read_evidence(std::vector<NamedText> files, const std::optional<Value>& site,
                       const std::vector<std::string>& assignments, const std::set<std::string>& found = {});

}  // namespace steptime::validate
