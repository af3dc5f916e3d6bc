#pragma once

#include "core/spelling.hpp"
#include "core/units.hpp"

namespace steptime::inline core {

/// TF32 is only a way of multiplying, on tensor cores. Its numbers are stored as fp32.
enum class NumberFormat { fp32, bf16, fp16, fp8, tf32 };
inline constexpr auto number_formats = vocabulary<NumberFormat>("precision", "fp32", "bf16", "fp16", "fp8", "tf32");

constexpr NumberFormat stored_as(NumberFormat format) {
  return format == NumberFormat::tf32 ? NumberFormat::fp32 : format;
}

constexpr Bytes size_of(NumberFormat format) {
  return Bytes(stored_as(format) == NumberFormat::fp32 ? 4 : format == NumberFormat::fp8 ? 1 : 2);
}

}  // namespace steptime::inline core
