#include "validate/runner/matrices.hpp"

#include <bit>
#include <cmath>

#include <fmt/format.h>

#include "sim/engine/program.hpp"

namespace steptime::validate {
namespace {

constexpr int checked_elements = 16;

double from_fp16(std::uint32_t bits) {
  const auto exponent = static_cast<int>(bits >> 10U & 0x1FU);
  const double size = std::ldexp((bits & 0x3FFU) + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
  return (bits & 0x8000U) != 0 ? -size : size;
}

}  // namespace

Matrices::Matrices(Transport& transport, const models::MatmulShape& shape, NumberFormat format)
    : transport_(transport) {
  Processor& processor = transport.processor();
  const auto allocate = [&](Count rows, Count columns) {
    return processor.allocate(divide_up((size_of(format) * rows * columns).count(), float_size.count()));
  };
  left_ = allocate(shape.rows, shape.inner);
  right_ = allocate(shape.columns, shape.inner);
  result_ = allocate(shape.rows, shape.columns);
  matmul_ = {
      .shape = shape, .format = format, .left = left_.floats(), .right = right_.floats(), .result = result_.floats()};
  processor.fill_matrix(sim::compute_stream, matmul_.left, format, 0);
  processor.fill_matrix(sim::compute_stream, matmul_.right, format, shape.rows * shape.inner);
  processor.fill(sim::compute_stream, matmul_.result, {});
}

void Matrices::multiply() const { transport_.processor().multiply(sim::compute_stream, matmul_); }

double Matrices::result_at(Count index) const {
  const bool is_wide = stored_as(matmul_.format) == NumberFormat::fp32;
  float word = 0;
  transport_.processor().copy(sim::compute_stream, matmul_.result.subspan(is_wide ? index : index / 2, 1), {&word, 1});
  transport_.finish();
  if (is_wide) return word;
  const std::uint32_t half = std::bit_cast<std::uint32_t>(word) >> (index % 2 * 16) & 0xFFFFU;
  return matmul_.format == NumberFormat::bf16 ? std::bit_cast<float>(half << 16U) : from_fp16(half);
}

void Matrices::verify() const {
  transport_.finish();
  const auto [rows, inner, columns] = matmul_.shape;
  for (int sample = 0; sample < checked_elements; ++sample) {
    const Count index = (rows * columns - 1) * sample / (checked_elements - 1);
    double sum = 0;
    for (Count term = 0; term < inner; ++term)
      sum += matrix_element(index / columns * inner + term) * matrix_element((rows + index % columns) * inner + term);
    // A typical sum is about sqrt(inner) / 3, and partial sums may be rounded to 16 bits.
    if (const double found = result_at(index); !(std::abs(found - sum) <= 0.02 * std::sqrt(real(inner)))) {
      throw RunError(
          fmt::format("the matmul {} gave wrong data: {} in place of {}", models::to_text(matmul_.shape), found, sum));
    }
  }
}

}  // namespace steptime::validate
