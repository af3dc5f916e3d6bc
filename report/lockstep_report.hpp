// What `run` says of a job that hangs, or that mixes its buffers.
#pragma once

#include "core/json.hpp"
#include "sim/analysis/lockstep.hpp"

namespace steptime::report {

/// Such as "ranks 0-4, 6 and 8". The ranks ascend.
std::string describe_ranks(const std::vector<Rank>& ranks);
std::string describe(const sim::BufferMismatch& mismatch);

std::string deadlock_text(const sim::Deadlock& deadlock, Duration time, std::size_t indent);
Json deadlock_json(const sim::Deadlock& deadlock, Duration time);
Json mismatches_json(const std::vector<sim::BufferMismatch>& mismatches);

}  // namespace steptime::report
