// A TEST DOUBLE for the CUDA runtime, cuBLAS, NCCL and our kernels. It is compiled against their real headers, and runs
// on the host: each thread that selects a device gets a pretend GPU.
//
// It follows the libraries' documents, and records calls that those forbid. So it shows that the nccl transport pairs,
// groups, waits and aborts as they ask. It cannot show that the kernels are right, or how the real libraries behave.
#pragma once

#include <atomic>
#include <map>

#include <cuda_runtime_api.h>

#include "tests/namespaces.hpp"
#include "validate/runner/threads.hpp"

namespace steptime::testing {

/// While it exists, it is the machine that the libraries' functions see.
class GpuDouble {
 public:
  GpuDouble();
  GpuDouble(const GpuDouble&) = delete;
  GpuDouble& operator=(const GpuDouble&) = delete;
  ~GpuDouble();

  static GpuDouble& current();

  // Set these before any rank starts.
  int gpus = 8;
  /// The GPUs that ranks see under one number are different ones.
  bool hides_other_gpus = false;
  int nccl_version = 22809;
  /// That many calls of ncclSend succeed, and the next fails.
  std::atomic<int> good_sends = 1'000'000'000;
  bool corrupts_sums = false;

  std::atomic<int> opened = 0, aborted = 0, destroyed = 0, groups = 0, collectives = 0;
  /// The rules that were broken.
  std::vector<std::string> offences;

  void demand(bool holds, const std::string& rule);

  /// The ranks that were given one ncclUniqueId.
  struct Clique {
    explicit Clique(int ranks) : office(ranks, milliseconds(60'000)) {}

    Mailboxes office;
    std::atomic<int> joined = 0;
  };

  int new_id() { return ++ids_; }
  std::shared_ptr<Clique> clique(int id, int ranks);

 private:
  std::mutex mutex_;
  std::atomic<int> ids_ = 0;
  std::map<int, std::shared_ptr<Clique>> cliques_;
};

/// The calling thread's.
struct PretendGpu {
  int index = -1;
  int streams = 0;
  /// NCCL has said ncclInProgress, and has not yet been seen to finish.
  std::atomic<bool> nccl_is_busy = false;
  HostProcessor host{1};

  static PretendGpu& current();
  void enqueue(cudaStream_t stream, std::function<void()> work);
};

}  // namespace steptime::testing
