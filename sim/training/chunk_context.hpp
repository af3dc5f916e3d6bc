// What the mechanisms of one chunk's step share.
#pragma once

#include "sim/compute/device_times.hpp"
#include "sim/training/groups.hpp"
#include "sim/training/model_state.hpp"
#include "sim/training/program_writer.hpp"

namespace steptime::sim {

enum class Direction { forward, backward };

/// A forward or a backward pass, as the mechanisms see it. First and last count in the order that its chunk runs them.
struct Pass {
  Direction direction = Direction::forward;
  bool is_first_micro_batch = true;
  bool is_last_micro_batch = true;
};

/// What all the chunks of a stage share.
struct StageContext {
  using Marker = ProgramWriter::Marker;

  const Parallelism& parallel;
  const Training& training;
  const Groups& groups;
  int stage;
  const DeviceTimes& times;
  ProgramWriter& writer;
  /// Whether the user gave the model's times. They include the framework's overheads, so none are added.
  bool has_stated_times;

  Group group(models::Axes axes) const { return groups.along(parallel, axes, stage); }

  /// The time that the host takes to issue a collective, a send or a receive.
  Duration call_time() const { return has_stated_times ? Duration() : times.call_time(); }

  /// Issues a collective if the group exists, and returns what marks its end.
  Marker issue(Activity activity, std::string_view subject, Group group, Operation operation, Bytes size,
               Marker after) const;
  /// Issues a data-parallel collective as issue() does. Without overlap, compute waits for it.
  Marker communicate(Activity activity, std::string_view subject, Group group, Operation operation, Bytes size,
                     Marker after) const;
  /// Issues a collective now, and makes compute wait for it.
  void block_on(Activity activity, std::string_view subject, Group group, Operation operation, Bytes size) const;
  /// Adds the host's time in the framework's own code, of which `nominal` is the time in its preset.
  void run_hooks(Duration nominal) const;
  /// Issues a copy over PCIe, which runs beside compute, and beside a collective that sends `collective` bytes, unless
  /// overlap is off.
  Marker transfer(CopyDirection direction, std::string_view subject, Bytes size, Marker after,
                  Bytes collective = {}) const;
  /// Where parameters are offloaded, brings this rank's shard of `whole` to the GPU.
  Marker bring_shard(std::string_view subject, Bytes whole, Marker after) const;
  /// Adds a copy kernel to the compute stream, if the framework makes copies.
  void copy(Activity activity, std::string_view subject, Bytes traffic, int launches = 1) const;
};

struct ChunkContext : StageContext {
  const models::Graph& graph;
  const ModelState& state;
};

}  // namespace steptime::sim
