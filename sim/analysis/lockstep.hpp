// Finds where ranks fell out of step, from the calls that they entered and from who waits for whom.
//
// A group's collectives match by their order alone, as in NCCL. Matched calls that differ in operation or size never
// end. Those that differ only in what their buffers hold run to the end, and mix those buffers.
//
// The evidence is weighed in this order. Ranks whose nth call is not that of most ranks in the same role are at fault.
// Failing those, so are ranks that others wait for and that wait for nobody. Failing those too, some ranks wait
// only for each other, and all of them are candidates.
#pragma once

#include "sim/analysis/call_log.hpp"

namespace steptime::sim {

/// Ranks that are stuck in the same call, in any of a communicator's groups.
struct Waiters {
  std::string group;
  /// The call's sequence number in that group, from zero.
  int number = 0;
  Call call;
  std::vector<Rank> ranks;
  /// The members of those ranks' groups that have not entered the call, or have entered a different one.
  std::vector<Rank> missing;
};

struct Deadlock {
  std::vector<Rank> culprits;
  /// If false, the culprits are only candidates.
  bool is_certain = false;
  /// What the culprits did, such as "left the step without entering a collective that others wait in".
  std::string evidence;
  std::vector<Waiters> waiting;
};

/// The first call of a communicator that ended though its ranks meant different buffers.
struct BufferMismatch {
  std::string group;
  int number = 0;
  Call usual;
  Call odd;
  std::vector<Rank> odd_ranks;
};

Deadlock diagnose_deadlock(const CallLog& log);
std::vector<BufferMismatch> find_buffer_mismatches(const CallLog& log);

/// Returns text such as "all_reduce of 25 MiB (bucket 3)".
std::string describe(const Call& call);

}  // namespace steptime::sim
