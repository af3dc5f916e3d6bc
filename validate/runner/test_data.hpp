// Numbers to check results with. The CUDA kernels include this header too.
//
// A rank's element i is a(i) + weight(rank) * b(i), with a and b small whole numbers that look random. Sums of these
// are exact in a float up to 16,000 ranks, and have the same form, so a result is checked without any rank's input.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define STEPTIME_ANYWHERE __host__ __device__
#else
#define STEPTIME_ANYWHERE
#endif

namespace steptime::validate {

/// The finaliser of MurmurHash3, which is cheap enough to run at the speed of a GPU's memory.
STEPTIME_ANYWHERE inline std::uint32_t scrambled(std::int64_t index) {
  auto bits = static_cast<std::uint32_t>(index ^ (index >> 32));
  bits = (bits ^ (bits >> 16U)) * 0x85ebca6bU;
  bits = (bits ^ (bits >> 13U)) * 0xc2b2ae35U;
  return bits ^ (bits >> 16U);
}

/// Describes one rank's test numbers, or a sum over ranks. The default describes all zeros.
struct TestData {
  /// The index of the first element.
  std::int64_t first = 0;
  /// The number of ranks whose data is summed, and the sum of their weights.
  float terms = 0;
  float weight = 0;

  static TestData of_rank(int rank) { return {0, 1, static_cast<float>(1 + rank % 251)}; }
  TestData from(std::int64_t index) const { return {index, terms, weight}; }
  TestData operator+(const TestData& other) const { return {first, terms + other.terms, weight + other.weight}; }

  STEPTIME_ANYWHERE float at(std::int64_t index) const {
    const std::uint32_t bits = scrambled(first + index);
    return terms * static_cast<float>(1 + bits % 8) + weight * static_cast<float>(1 + bits / 8 % 8);
  }
};

/// Returns a value between -1 and 1 that is exact in every format. Zeros would let a GPU draw less power, and so run
/// faster.
STEPTIME_ANYWHERE inline float matrix_element(std::int64_t index) {
  return (static_cast<float>(scrambled(index) % 255) - 127) / 128;
}

}  // namespace steptime::validate
