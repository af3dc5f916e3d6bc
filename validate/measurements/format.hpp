// Definitions shared by the writers and the reader of measurement lines.
#pragma once

#include "core/spelling.hpp"

namespace steptime::validate {

/// Version 2 has the same keys as version 1. In version 1, "fp32" meant TF32 and "flash" was mostly FlashAttention-2.
inline constexpr int measurement_version = 2;

/// Who runs a collective: the library itself, or one of our Schedules over its sends and receives.
enum class Executor { library, schedule };
inline constexpr auto executors = vocabulary<Executor>("executor", "library", "schedule");

}  // namespace steptime::validate
