// Something that was measured, and the scenario that should predict it.
#pragma once

#include "core/text_file.hpp"
#include "sim/collectives/collective.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime {

enum class Subject { collective, products, traffic, step, memory };
inline constexpr auto subjects = vocabulary<Subject>("subject", "collective", "products", "traffic", "step", "memory");

enum class MemoryKind { allocated, reserved, device };
inline constexpr auto memory_kinds = vocabulary<MemoryKind>("kind of memory", "allocated", "reserved", "device");

struct Point {
  /// Of a collective, or of memory traffic.
  Bytes size;
  ProductShape shape;
  /// Seconds, or for memory bytes.
  double value = 0;
  /// One thread was launching on several GPUs and could go no faster, so the true time is at most this.
  bool launch_bound = false;
};

struct Measurement {
  /// A file and a line.
  std::string source;
  Subject subject = Subject::collective;
  /// Unless it is of a step or its memory, only the platform is filled in.
  Scenario scenario;
  std::vector<Point> points;
  std::vector<std::string> hosts;
  /// Names the cluster and software stack, if its line does.
  std::string series;

  Operation operation = Operation::all_reduce;
  NumberFormat format = NumberFormat::bf16;
  MemoryKind memory_kind = MemoryKind::allocated;
  /// Timed inside a training job, where it met other work and waited for late ranks.
  bool in_job = false;
  /// Nothing described its network.
  bool network_is_assumed = false;
};

struct Evidence {
  std::vector<Measurement> measurements;
  /// What was assumed or left out.
  std::vector<std::string> notes;
};

/// The most that a file of measurements may hold, unpacked.
inline constexpr Bytes largest_measurement_file = gibibytes(2);

/// Reads any mix of measurement lines, nccl-tests logs and PyTorch profiler traces, gzipped or not. `site` is a
/// scenario that supplies what they do not say, and `assignments` are as for --set. Throws InputError.
Evidence read_evidence(std::vector<NamedText> files, const std::optional<Value>& site,
                       const std::vector<std::string>& assignments);

}  // namespace steptime
