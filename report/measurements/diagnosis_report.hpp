// The reports of `check` that say which host is slow, and which rank the others wait for.
#pragma once

#include "core/report.hpp"
#include "validate/fit/host_ranking.hpp"
#include "validate/fit/rank_times.hpp"

namespace steptime::report {

Report hosts_report(const validate::HostRanking& ranking);

Report ranks_report(const validate::RankComparison& comparison);

}  // namespace steptime::report
