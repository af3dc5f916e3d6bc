// Part of the TEST DOUBLE of gpu_double.hpp: CUDA, cuBLAS and the kernels.
#include <bit>
#include <cmath>
#include <cstring>

#include <cublas_v2.h>

#include "tests/validate/gpu_double/gpu_double.hpp"
#include "validate/transports/kernels.hpp"

namespace steptime::testing {
namespace {

GpuDouble*& installed() {
  // NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): a C library's state
  static GpuDouble* machine = nullptr;
  return machine;
}

constexpr std::size_t capacity = std::size_t{16} << 30U;

struct Event {
  /// Replaced by each record, and zero until that is reached.
  std::shared_ptr<std::atomic<Clock::time_point>> time;
};

double load(const void* storage, cudaDataType type, Count index) {
  if (type == CUDA_R_32F) return static_cast<const float*>(storage)[index];
  const std::uint32_t bits = static_cast<const std::uint16_t*>(storage)[index];
  if (type == CUDA_R_16BF) return std::bit_cast<float>(bits << 16U);
  return std::bit_cast<float>((bits & 0x8000U) << 16U | (bits & 0x7FFFU) << 13U) * 0x1p112;
}

void store(void* storage, cudaDataType type, Count index, float value) {
  if (type == CUDA_R_32F) {
    static_cast<float*>(storage)[index] = value;
    return;
  }
  const auto bits = std::bit_cast<std::uint32_t>(type == CUDA_R_16BF ? value : value * 0x1p-112F);
  static_cast<std::uint16_t*>(storage)[index] =
      static_cast<std::uint16_t>(type == CUDA_R_16BF ? bits >> 16U : (bits >> 16U & 0x8000U) | (bits >> 13U & 0x7FFFU));
}

struct Allocations {
  std::map<void*, std::size_t> sizes;
  std::size_t used = 0;
  cudaStream_t blas_stream = nullptr;
  /// The last product. A whole one would take minutes, so it works out only what is read back.
  std::function<void(const void* word)> work_out;

  static Allocations& current() {
    thread_local Allocations allocations;
    return allocations;
  }
};

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  GpuDouble::current().demand(!PretendGpu::current().nccl_is_busy, "no stream is touched while NCCL is in progress");
  PretendGpu::current().enqueue(stream, std::move(work));
  return cudaSuccess;
}

}  // namespace

GpuDouble::GpuDouble() { installed() = this; }
GpuDouble::~GpuDouble() { installed() = nullptr; }
GpuDouble& GpuDouble::current() { return *installed(); }

void GpuDouble::demand(bool holds, const std::string& rule) {
  const std::scoped_lock lock(mutex_);
  if (!holds) offences.push_back(rule);
}

std::shared_ptr<GpuDouble::Clique> GpuDouble::clique(int id, int ranks) {
  const std::scoped_lock lock(mutex_);
  return cliques_.try_emplace(id, std::make_shared<Clique>(ranks)).first->second;
}

PretendGpu& PretendGpu::current() {
  thread_local PretendGpu gpu;
  return gpu;
}

void PretendGpu::enqueue(cudaStream_t stream, std::function<void()> work) {
  host.enqueue(*reinterpret_cast<const Stream*>(stream), std::move(work));
}

}  // namespace steptime::testing

using namespace steptime;
using namespace steptime::testing;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): the libraries' names
const char* cudaGetErrorString(cudaError_t /*error*/) { return "an error of the test double"; }
const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "an error of the test double"; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = GpuDouble::current().gpus;
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaSetDevice(int index) {
  PretendGpu::current().index = index;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int index) {
  std::strcpy(properties->name, "NVIDIA H100");
  properties->uuid.bytes[0] =
      static_cast<char>(GpuDouble::current().hides_other_gpus ? GpuDouble::current().new_id() : index);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *total = capacity;
  *free = capacity - Allocations::current().used;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** data, std::size_t size) {
  Allocations& allocations = Allocations::current();
  if (allocations.used + size > capacity) return cudaErrorMemoryAllocation;
  allocations.used += allocations.sizes[*data = std::malloc(size)] = size;
  return cudaSuccess;
}

cudaError_t cudaFree(void* data) {
  PretendGpu::current().host.finish();
  Allocations::current().used -= Allocations::current().sizes.extract(data).mapped();
  std::free(data);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = reinterpret_cast<cudaStream_t>(new Stream(PretendGpu::current().streams++));
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete reinterpret_cast<Stream*>(stream);
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t /*stream*/) {
  return PretendGpu::current().host.idle() ? cudaSuccess : cudaErrorNotReady;
}

cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) {
  PretendGpu::current().host.finish();
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = reinterpret_cast<cudaEvent_t>(new Event);
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete reinterpret_cast<Event*>(event);
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const auto time = reinterpret_cast<Event*>(event)->time = std::make_shared<std::atomic<Clock::time_point>>();
  return enqueue(stream, [time] { *time = Clock::now(); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return reinterpret_cast<Event*>(event)->time->load() == Clock::time_point() ? cudaErrorNotReady : cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return enqueue(stream, [time = reinterpret_cast<Event*>(event)->time] {
    while (time->load() == Clock::time_point()) std::this_thread::sleep_for(std::chrono::microseconds(100));
  });
}

cudaError_t cudaEventElapsedTime(float* elapsed, cudaEvent_t start, cudaEvent_t end) {
  if (cudaEventQuery(start) != cudaSuccess || cudaEventQuery(end) != cudaSuccess) return cudaErrorNotReady;
  const auto time = [](cudaEvent_t event) { return reinterpret_cast<Event*>(event)->time->load(); };
  *elapsed = std::chrono::duration<float, std::milli>(time(end) - time(start)).count();
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t size, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return enqueue(stream, [=, work_out = Allocations::current().work_out] {
    if (work_out && size == sizeof(float)) work_out(from);
    std::memcpy(to, from, size);
  });
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = reinterpret_cast<cublasHandle_t>(&Allocations::current());
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t /*handle*/) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasSetStream(cublasHandle_t /*handle*/, cudaStream_t stream) {
  Allocations::current().blas_stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

/// BLAS's definition: C = op(A) op(B), all stored by columns.
cublasStatus_t cublasGemmEx(cublasHandle_t /*handle*/, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n,
                            int k, const void* /*alpha*/, const void* a, cudaDataType type_a, int lda, const void* b,
                            cudaDataType type_b, int ldb, const void* /*beta*/, void* c, cudaDataType type_c, int ldc,
                            cublasComputeType_t /*compute*/, cublasGemmAlgo_t /*algorithm*/) {
  if (lda < (op_a == CUBLAS_OP_N ? m : k) || ldb < (op_b == CUBLAS_OP_N ? k : n) || ldc < m)
    return CUBLAS_STATUS_INVALID_VALUE;
  Allocations::current().work_out = [=](const void* word) {
    const Count size = type_c == CUDA_R_32F ? 4 : 2;
    const Count first = (std::bit_cast<Count>(word) - std::bit_cast<Count>(c)) / size;
    for (Count index = first; index >= 0 && index < std::min(first + 4 / size, Count{ldc} * n); ++index) {
      const Count row = index % ldc;
      const Count column = index / ldc;
      double sum = 0;
      for (Count term = 0; term < k; ++term) {
        sum += load(a, type_a, op_a == CUBLAS_OP_N ? row + term * lda : term + row * lda) *
               load(b, type_b, op_b == CUBLAS_OP_N ? term + column * ldb : column + term * ldb);
      }
      store(c, type_c, index, static_cast<float>(sum));
    }
  };
  enqueue(Allocations::current().blas_stream, [] { std::this_thread::sleep_for(std::chrono::microseconds(200)); });
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

namespace steptime::validate {

cudaError_t launch_add(cudaStream_t stream, const float* from, float* to, std::int64_t count) {
  return enqueue(stream, [=] { std::transform(from, from + count, to, to, std::plus()); });
}

cudaError_t launch_fill(cudaStream_t stream, float* floats, std::int64_t count, TestData data) {
  return enqueue(stream, [=] {
    for (Count index = 0; index < count; ++index) floats[index] = data.at(index);
  });
}

cudaError_t launch_compare(cudaStream_t stream, const float* floats, std::int64_t count, TestData expected,
                           unsigned long long* wrong) {
  return enqueue(stream, [=] {
    for (Count index = 0; index < count; ++index) {
      if (floats[index] != expected.at(index)) ++std::atomic_ref(*wrong);
    }
  });
}

cudaError_t launch_fill_matrix(cudaStream_t stream, void* storage, std::int64_t count, cudaDataType type,
                               std::int64_t first) {
  return enqueue(stream, [=] {
    for (Count index = 0; index < count; ++index) store(storage, type, index, matrix_element(first + index));
  });
}

cudaError_t launch_pause(cudaStream_t stream, std::int64_t nanoseconds) {
  return enqueue(stream, [=] { std::this_thread::sleep_for(std::chrono::nanoseconds(nanoseconds)); });
}

}  // namespace steptime::validate
