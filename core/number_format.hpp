#pragma once

#include "core/spelling.hpp"
#include "core/units.hpp"

namespace steptime {

enum class NumberFormat { fp32, bf16, fp16, fp8 };
inline constexpr auto number_formats = vocabulary<NumberFormat>("precision", "fp32", "bf16", "fp16", "fp8");

constexpr Bytes size_of(NumberFormat format) {
  return Bytes(format == NumberFormat::fp32 ? 4 : format == NumberFormat::fp8 ? 1 : 2);
}

}  // namespace steptime
