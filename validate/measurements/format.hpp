// What the writers and the reader of measurement lines share.
#pragma once

#include "core/spelling.hpp"

namespace steptime {

inline constexpr int measurement_version = 1;

/// Who runs a collective: the library itself, or one of our Schedules over its sends and receives.
enum class Executor { library, schedule };
inline constexpr auto executors = vocabulary<Executor>("executor", "library", "schedule");

}  // namespace steptime
