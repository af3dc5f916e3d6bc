// The parts of `run`'s report for a job that hangs, or whose mismatched collectives silently mix buffers.
#pragma once

#include "core/json.hpp"
#include "sim/analysis/lockstep.hpp"

namespace steptime::report {

/// Returns text such as "ranks 0-4, 6, 8". `ranks` must be in ascending order.
std::string describe_ranks(const std::vector<Rank>& ranks);
std::string describe(const sim::BufferMismatch& mismatch);

std::string deadlock_text(const sim::Deadlock& deadlock, Duration time, std::size_t indent);
Json deadlock_json(const sim::Deadlock& deadlock, Duration time);
Json mismatches_json(const std::vector<sim::BufferMismatch>& mismatches);

}  // namespace steptime::report
