#pragma once

#include "core/spelling.hpp"
#include "core/units.hpp"

namespace steptime::inline core {

/// TF32 is only a way of multiplying, on tensor cores. Its numbers are stored as fp32.
enum class NumberFormat { fp32, bf16, fp16, fp8, tf32, mxfp8, nvfp4 };
inline constexpr auto number_formats =
    vocabulary<NumberFormat>("precision", "fp32", "bf16", "fp16", "fp8", "tf32", "mxfp8", "nvfp4");

constexpr NumberFormat stored_as(NumberFormat format) {
  return format == NumberFormat::tf32 ? NumberFormat::fp32 : format;
}

/// Whether matmuls scale their 16-bit operands down to this format. The last two formats scale small blocks apart.
constexpr bool is_scaled(NumberFormat format) {
  return format == NumberFormat::fp8 || format == NumberFormat::mxfp8 || format == NumberFormat::nvfp4;
}

/// Returns an element's size, rounded up to a whole byte.
constexpr Bytes size_of(NumberFormat format) {
  return Bytes(stored_as(format) == NumberFormat::fp32 ? 4 : is_scaled(format) ? 1 : 2);
}

/// Returns the size of a copy in a scaled format. MXFP8 has a byte of scale for every 32 elements, and NVFP4 for
/// every 16.
constexpr Bytes scaled_size(NumberFormat format, Count elements) {
  if (format == NumberFormat::nvfp4) return Bytes(elements / 2 + elements / 16);
  return Bytes(elements + (format == NumberFormat::mxfp8 ? elements / 32 : 0));
}

}  // namespace steptime::inline core
