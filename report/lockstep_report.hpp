// What `run` says of a job that hangs, or that mixes its buffers.
#pragma once

#include "core/json.hpp"
#include "sim/analysis/lockstep.hpp"

namespace steptime {

/// Such as "ranks 0-4, 6 and 8". The ranks ascend.
std::string describe_ranks(const std::vector<Rank>& ranks);
std::string describe(const BufferMismatch& mismatch);

std::string deadlock_text(const Deadlock& deadlock, Duration time, std::size_t indent);
Json deadlock_json(const Deadlock& deadlock, Duration time);
Json mismatches_json(const std::vector<BufferMismatch>& mismatches);

}  // namespace steptime
