// One GPU as a Processor.
#pragma once

#include <vector>

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include "validate/runner/processor.hpp"
#include "validate/runner/waiting.hpp"

namespace steptime::validate {

class CudaProcessor : public Processor {
 public:
  /// Selects a GPU for the calling thread, which alone may use it. Each CUDA call that returns renews `deadline`.
  CudaProcessor(int local_rank, Deadline& deadline);
  CudaProcessor(const CudaProcessor&) = delete;
  CudaProcessor& operator=(const CudaProcessor&) = delete;
  ~CudaProcessor() override;

  cudaStream_t native(Stream stream);
  /// Returns whether all streams are idle, without blocking. Renews the deadline if another mark has been reached.
  bool idle();

  std::string name() const override { return name_; }
  std::string serial() const override { return serial_; }
  int visible_gpus() const override;
  ProcessorMemory memory() const override;
  Buffer allocate(Count floats) override;
  void copy(Stream stream, Floats from, Floats to) override;
  void add(Stream stream, Floats from, Floats to) override;
  void fill(Stream stream, Floats floats, const TestData& data) override;
  void compare(Stream stream, Floats floats, const TestData& expected) override;
  void fill_matrix(Stream stream, Floats storage, NumberFormat format, Count first) override;
  void multiply(Stream stream, const MatmulCall& matmul) override;
  void pause(Stream stream, Duration duration) override;
  Mark mark(Stream stream) override;
  void wait(Stream stream, Mark mark) override;
  Duration between(Mark earlier, Mark later) override;
  void forget_marks() override { marks_ = reached_ = 0; }
  Count wrong_elements() override;

 private:
  /// Renews the deadline after a call has returned, and throws RunError if there is an `error`.
  void note_return(const char* call, const char* error) const;
  void check(cudaError_t result, const char* call) const;
  void check(cublasStatus_t status, const char* call) const;
  bool is_ready(cudaError_t result, const char* call) const;

  Deadline& deadline_;
  std::string name_;
  std::string serial_;
  std::vector<cudaStream_t> streams_;
  /// A pool of events, of which the first `marks_` are in use.
  std::vector<cudaEvent_t> events_;
  int marks_ = 0;
  int reached_ = 0;
  cublasHandle_t blas_ = nullptr;
  Buffer wrong_;
};

}  // namespace steptime::validate
