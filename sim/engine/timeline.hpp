#pragma once

#include <vector>

#include "sim/network/event_queue.hpp"
#include "sim/network/partition.hpp"

namespace steptime::sim {

struct Span {
  Duration start;
  /// For a collective, when the last member of the group entered it; for compute, when the host had caught up.
  Duration underway;
  Duration end;

  bool operator==(const Span&) const = default;
};

/// When every task of every rank ran.
struct Timeline {
  Partition ranks;
  /// The spans, indexed by class of ranks and then by task.
  std::vector<std::vector<Span>> spans;
  /// For each class of ranks, the time for which it computed or waited for its own host.
  std::vector<Duration> own_times;
  Duration end;
  /// Whether the job deadlocked at `end`. Whatever had not happened by then has the time `never`.
  bool has_hung = false;

  const std::vector<Span>& of_rank(int rank) const { return spans[ranks.class_of[rank]]; }
};

}  // namespace steptime::sim
