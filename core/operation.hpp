#pragma once

#include "core/spelling.hpp"

namespace steptime {

/// What a collective does.
enum class Operation { all_reduce, all_gather, reduce_scatter, broadcast, all_to_all, send_recv };
inline constexpr auto operations = vocabulary<Operation>("operation", "all_reduce", "all_gather", "reduce_scatter",
                                                         "broadcast", "all_to_all", "send_recv");

}  // namespace steptime
