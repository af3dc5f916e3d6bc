// The CUDA kernels. Each function launches one, and returns the launch's result.
#pragma once

#include <cstdint>

#include <cuda_runtime_api.h>
#include <library_types.h>

#include "validate/runner/test_data.hpp"

namespace steptime::validate {

cudaError_t launch_add(cudaStream_t stream, const float* from, float* to, std::int64_t count);
cudaError_t launch_fill(cudaStream_t stream, float* floats, std::int64_t count, TestData data);
/// Adds the count of wrong elements to `*wrong`.
cudaError_t launch_compare(cudaStream_t stream, const float* floats, std::int64_t count, TestData expected,
                           unsigned long long* wrong);
cudaError_t launch_fill_matrix(cudaStream_t stream, void* storage, std::int64_t count, cudaDataType type,
                               std::int64_t first);
/// Keeps one GPU thread spinning for that long.
cudaError_t launch_pause(cudaStream_t stream, std::int64_t nanoseconds);

}  // namespace steptime::validate
