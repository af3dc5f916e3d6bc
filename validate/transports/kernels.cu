#include <algorithm>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "validate/transports/kernels.hpp"

namespace steptime::validate {
namespace {

constexpr int threads_per_block = 256;
constexpr std::int64_t max_blocks = 1 << 20;

unsigned blocks_for(std::int64_t count) {
  return static_cast<unsigned>(
      std::clamp<std::int64_t>((count + threads_per_block - 1) / threads_per_block, 1, max_blocks));
}

__device__ std::int64_t first_index() { return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
__device__ std::int64_t stride() { return std::int64_t{gridDim.x} * blockDim.x; }

/// The first `quads` groups of four floats move as float4, which is needed to reach the full memory bandwidth.
__global__ void add(const float* __restrict__ from, float* __restrict__ to, std::int64_t quads, std::int64_t count) {
  for (std::int64_t index = first_index(); index < quads; index += stride()) {
    const float4 left = reinterpret_cast<const float4*>(from)[index];
    const float4 right = reinterpret_cast<float4*>(to)[index];
    reinterpret_cast<float4*>(to)[index] =
        make_float4(left.x + right.x, left.y + right.y, left.z + right.z, left.w + right.w);
  }
  for (std::int64_t index = 4 * quads + first_index(); index < count; index += stride()) to[index] += from[index];
}

__global__ void fill(float* floats, std::int64_t count, TestData data) {
  for (std::int64_t index = first_index(); index < count; index += stride()) floats[index] = data.at(index);
}

__global__ void compare(const float* floats, std::int64_t count, TestData expected, unsigned long long* wrong) {
  for (std::int64_t index = first_index(); index < count; index += stride()) {
    if (floats[index] != expected.at(index)) atomicAdd(wrong, 1ULL);
  }
}

template <class Number>
__global__ void fill_matrix(void* storage, std::int64_t count, std::int64_t first) {
  for (std::int64_t index = first_index(); index < count; index += stride())
    static_cast<Number*>(storage)[index] = Number(matrix_element(first + index));
}

__device__ std::int64_t now() {
  std::int64_t nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds;
}

__global__ void spin(std::int64_t nanoseconds) {
  const std::int64_t end = now() + nanoseconds;
  while (now() < end) {
  }
}

}  // namespace

cudaError_t launch_add(cudaStream_t stream, const float* from, float* to, std::int64_t count) {
  const bool is_aligned = (reinterpret_cast<std::uintptr_t>(from) | reinterpret_cast<std::uintptr_t>(to)) % 16 == 0;
  const std::int64_t quads = is_aligned ? count / 4 : 0;
  add<<<blocks_for(is_aligned ? quads : count), threads_per_block, 0, stream>>>(from, to, quads, count);
  return cudaGetLastError();
}

cudaError_t launch_fill(cudaStream_t stream, float* floats, std::int64_t count, TestData data) {
  fill<<<blocks_for(count), threads_per_block, 0, stream>>>(floats, count, data);
  return cudaGetLastError();
}

cudaError_t launch_compare(cudaStream_t stream, const float* floats, std::int64_t count, TestData expected,
                           unsigned long long* wrong) {
  compare<<<blocks_for(count), threads_per_block, 0, stream>>>(floats, count, expected, wrong);
  return cudaGetLastError();
}

cudaError_t launch_fill_matrix(cudaStream_t stream, void* storage, std::int64_t count, cudaDataType type,
                               std::int64_t first) {
  const auto kernel = type == CUDA_R_32F   ? fill_matrix<float>
                      : type == CUDA_R_16F ? fill_matrix<__half>
                                           : fill_matrix<__nv_bfloat16>;
  kernel<<<blocks_for(count), threads_per_block, 0, stream>>>(storage, count, first);
  return cudaGetLastError();
}

cudaError_t launch_pause(cudaStream_t stream, std::int64_t nanoseconds) {
  spin<<<1, 1, 0, stream>>>(nanoseconds);
  return cudaGetLastError();
}

}  // namespace steptime::validate
