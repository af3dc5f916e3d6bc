#include "validate/transports/cuda_processor.hpp"

#include <bit>

#include <fmt/format.h>

#include "sim/engine/program.hpp"
#include "validate/transports/kernels.hpp"
#include "validate/transports/nccl.hpp"

namespace steptime::validate {
namespace {

cudaDataType type_of(NumberFormat format) {
  ensure(!is_scaled(format), "fp8 matmuls are measured in 16 bits");
  return stored_as(format) == NumberFormat::fp32 ? CUDA_R_32F : format == NumberFormat::fp16 ? CUDA_R_16F : CUDA_R_16BF;
}

}  // namespace

int count_gpus() {
  int count = 0;
  const cudaError_t result = cudaGetDeviceCount(&count);
  if (result == cudaSuccess && count > 0) return count;
  throw RunError(fmt::format("no GPU found (CUDA says: {}). {}", cudaGetErrorString(result), advice_without_gpu));
}

CudaProcessor::CudaProcessor(int local_rank, Deadline& deadline) : deadline_(deadline) {
  // A launcher may show each rank only its own GPU.
  const int index = local_rank % count_gpus();
  check(cudaSetDevice(index), "cudaSetDevice");
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties");
  name_ = properties.name;
  for (const char byte : properties.uuid.bytes) serial_ += fmt::format("{:02x}", static_cast<unsigned char>(byte));

  // Launch the kernels now. CUDA loads a kernel on first use, which can wait for NCCL's kernels, and so deadlock.
  wrong_ = CudaProcessor::allocate(2);
  CudaProcessor::fill(sim::compute_stream, wrong_.floats(), {});
  CudaProcessor::add(sim::compute_stream, {}, {});
  CudaProcessor::compare(sim::compute_stream, {}, {});
  CudaProcessor::pause(sim::compute_stream, {});
  check(cudaStreamSynchronize(native(sim::compute_stream)), "cudaStreamSynchronize");
}

CudaProcessor::~CudaProcessor() {
  if (blas_ != nullptr) cublasDestroy(blas_);
  for (cudaEvent_t event : events_) cudaEventDestroy(event);
  for (cudaStream_t stream : streams_) cudaStreamDestroy(stream);
}

int CudaProcessor::visible_gpus() const { return count_gpus(); }

void CudaProcessor::note_return(const char* call, const char* error) const {
  deadline_.renew();
  if (error == nullptr) return;
  const std::string message = fmt::format("{}: {}", call, error);
  deadline_.note_failure(message);
  throw RunError(message);
}

void CudaProcessor::check(cudaError_t result, const char* call) const {
  note_return(call, result == cudaSuccess ? nullptr : cudaGetErrorString(result));
}

void CudaProcessor::check(cublasStatus_t status, const char* call) const {
  note_return(call, status == CUBLAS_STATUS_SUCCESS ? nullptr : cublasGetStatusString(status));
}

bool CudaProcessor::is_ready(cudaError_t result, const char* call) const {
  if (result != cudaSuccess && result != cudaErrorNotReady) check(result, call);
  return result == cudaSuccess;
}

cudaStream_t CudaProcessor::native(Stream stream) {
  while (length(streams_) <= stream) {
    cudaStream_t created = nullptr;
    check(cudaStreamCreateWithFlags(&created, cudaStreamNonBlocking), "cudaStreamCreateWithFlags");
    streams_.push_back(created);
  }
  return streams_[stream];
}

bool CudaProcessor::idle() {
  for (; reached_ < marks_ && is_ready(cudaEventQuery(events_[reached_]), "cudaEventQuery"); ++reached_)
    deadline_.renew();
  return std::ranges::all_of(streams_,
                             [&](cudaStream_t stream) { return is_ready(cudaStreamQuery(stream), "cudaStreamQuery"); });
}

ProcessorMemory CudaProcessor::memory() const {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  return {Bytes(static_cast<Count>(total - free)), Bytes(static_cast<Count>(free))};
}

Buffer CudaProcessor::allocate(Count floats) {
  void* data = nullptr;
  const cudaError_t result = cudaMalloc(&data, (float_size * floats).count());
  if (result == cudaErrorMemoryAllocation) {
    throw InputError(fmt::format("no room for another {} on the GPU, which has {} free", to_text(float_size * floats),
                                 to_text(CudaProcessor::memory().free)));
  }
  check(result, "cudaMalloc");
  return {Floats(static_cast<float*>(data), floats), [](float* old) { cudaFree(old); }};
}

void CudaProcessor::copy(Stream stream, Floats from, Floats to) {
  check(cudaMemcpyAsync(to.data(), from.data(), from.size_bytes(), cudaMemcpyDefault, native(stream)),
        "cudaMemcpyAsync");
}

void CudaProcessor::add(Stream stream, Floats from, Floats to) {
  check(launch_add(native(stream), from.data(), to.data(), std::ssize(from)), "the adding kernel");
}

void CudaProcessor::fill(Stream stream, Floats floats, const TestData& data) {
  check(launch_fill(native(stream), floats.data(), std::ssize(floats), data), "the filling kernel");
}

void CudaProcessor::compare(Stream stream, Floats floats, const TestData& expected) {
  auto* const wrong = reinterpret_cast<unsigned long long*>(wrong_.floats().data());
  check(launch_compare(native(stream), floats.data(), std::ssize(floats), expected, wrong), "the comparing kernel");
}

void CudaProcessor::fill_matrix(Stream stream, Floats storage, NumberFormat format, Count first) {
  const Count count = static_cast<Count>(storage.size_bytes()) / size_of(format).count();
  check(launch_fill_matrix(native(stream), storage.data(), count, type_of(format), first), "the filling kernel");
}

void CudaProcessor::multiply(Stream stream, const MatmulCall& matmul) {
  if (blas_ == nullptr) check(cublasCreate(&blas_), "cublasCreate");
  check(cublasSetStream(blas_, native(stream)), "cublasSetStream");
  const auto rows = static_cast<int>(matmul.shape.rows);
  const auto inner = static_cast<int>(matmul.shape.inner);
  const auto columns = static_cast<int>(matmul.shape.columns);
  const cudaDataType type = type_of(matmul.format);
  const float one = 1;
  const float zero = 0;
  // cuBLAS stores by columns, so this works out the transpose: right * transpose(left).
  check(cublasGemmEx(blas_, CUBLAS_OP_T, CUBLAS_OP_N, columns, rows, inner, &one, matmul.right.data(), type, inner,
                     matmul.left.data(), type, inner, &zero, matmul.result.data(), type, columns,
                     matmul.format == NumberFormat::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                     CUBLAS_GEMM_DEFAULT),
        "cublasGemmEx");
}

void CudaProcessor::pause(Stream stream, Duration duration) {
  check(launch_pause(native(stream), duration.count() / nanoseconds(1).count()), "the pausing kernel");
}

Mark CudaProcessor::mark(Stream stream) {
  if (marks_ == length(events_)) {
    cudaEvent_t created = nullptr;
    check(cudaEventCreate(&created), "cudaEventCreate");
    events_.push_back(created);
  }
  check(cudaEventRecord(events_[marks_], native(stream)), "cudaEventRecord");
  return marks_++;
}

void CudaProcessor::wait(Stream stream, Mark mark) {
  check(cudaStreamWaitEvent(native(stream), events_[mark], 0), "cudaStreamWaitEvent");
}

Duration CudaProcessor::between(Mark earlier, Mark later) {
  float elapsed = 0;
  check(cudaEventElapsedTime(&elapsed, events_[earlier], events_[later]), "cudaEventElapsedTime");
  return milliseconds(1).scaled(elapsed);
}

Count CudaProcessor::wrong_elements() {
  std::array<float, 2> halves{};
  copy(sim::compute_stream, wrong_.floats(), halves);
  check(cudaStreamSynchronize(native(sim::compute_stream)), "cudaStreamSynchronize");
  return std::bit_cast<Count>(halves);
}

}  // namespace steptime::validate
