// What `check` says of which host is bad, and of which rank the others wait for.
#pragma once

#include "report/page.hpp"
#include "validate/fit/host_ranking.hpp"
#include "validate/fit/rank_times.hpp"

namespace steptime {

Page hosts_page(const HostRanking& ranking);
Json hosts_json(const HostRanking& ranking);

Page ranks_page(const RankComparison& comparison);
Json ranks_json(const RankComparison& comparison);

}  // namespace steptime
