// Part of the TEST DOUBLE of gpu_double.hpp: NCCL, with communicators that do not block.
//
// Every call answers ncclInProgress, and its work reaches the stream only when a poll first finds it done. A send
// blocks its stream until its receive has been reached, as NCCL's do, so a badly grouped exchange deadlocks here too.
// An abort stops its own communicator's kernels, and then waits for the whole GPU, as freeing its memory does.
#include <cstring>

#include <nccl.h>

#include "tests/validate/gpu_double/gpu_double.hpp"

using namespace steptime;
using namespace steptime::testing;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): the library's names
struct ncclComm {
  std::shared_ptr<GpuDouble::Clique> clique;
  int rank = 0;
  PretendGpu* gpu = &PretendGpu::current();
  std::shared_ptr<std::atomic<ncclResult_t>> error = std::make_shared<std::atomic<ncclResult_t>>(ncclSuccess);
  std::shared_ptr<std::atomic<bool>> aborted = std::make_shared<std::atomic<bool>>();
  /// What the call in progress does when it is done.
  std::function<void()> pending;
  bool finalized = false;

  int ranks() const { return clique->office.ranks(); }
};

namespace {

struct OpenGroup {
  int depth = 0;
  ncclComm_t communicator = nullptr;
  cudaStream_t stream = nullptr;
  Exchange exchange;
  bool has_failed = false;
  std::vector<ncclComm_t> aborts;

  static OpenGroup& current() {
    thread_local OpenGroup group;
    return group;
  }
};

void demand(bool holds, const char* rule) { GpuDouble::current().demand(holds, rule); }

ncclResult_t begin(ncclComm_t communicator, std::function<void()> when_done) {
  demand(!communicator->pending, "a communicator is not used while a call is in progress");
  demand(OpenGroup::current().depth == 0, "only sends and receives are grouped");
  communicator->pending = std::move(when_done);
  PretendGpu::current().nccl_is_busy = true;
  return ncclInProgress;
}

void abort_together(const std::vector<ncclComm_t>& communicators) {
  for (ncclComm_t communicator : communicators) {
    communicator->clique->office.close("aborted");
    *communicator->aborted = true;
  }
  for (ncclComm_t communicator : communicators) {
    // The real one would wait for ever.
    Deadline deadline(milliseconds(3000));
    while (!communicator->gpu->host.idle() && !deadline.passed()) deadline.rest();
    demand(communicator->gpu->host.idle(), "an abort does not wait for the kernel of a communicator that lives on");
    communicator->gpu->nccl_is_busy = false;
    ++GpuDouble::current().aborted;
    delete communicator;
  }
}

using Carry = std::function<void(const Exchange&)>;

ncclResult_t launch(ncclComm_t communicator, cudaStream_t stream, const std::function<void(const Carry&)>& kernel) {
  demand(!communicator->finalized, "a finalized communicator is not used");
  return begin(communicator, [=] {
    PretendGpu::current().enqueue(stream, [kernel, copy = *communicator] {
      try {
        kernel([&](const Exchange& exchange) { copy.clique->office.carry(copy.rank, 0, exchange); });
      } catch (const RunError&) {
        *copy.error = ncclRemoteError;
        // The real kernel spins until its communicator is aborted.
        while (!*copy.aborted) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
    });
  });
}

ncclResult_t add_transfer(std::vector<Transfer> Exchange::*list, const void* data, std::size_t count,
                          ncclDataType_t type, int peer, ncclComm_t communicator, cudaStream_t stream) {
  OpenGroup& group = OpenGroup::current();
  demand(group.depth > 0, "sends and receives are grouped");
  demand(type == ncclFloat && peer >= 0 && peer < communicator->ranks(), "a transfer is of floats, with a member");
  group.communicator = communicator;
  group.stream = stream;
  (group.exchange.*list).push_back({peer, {static_cast<float*>(const_cast<void*>(data)), count}});
  return ncclSuccess;
}

/// Every rank gets every rank's input, and `result` gives each element of its output.
template <class Result>
ncclResult_t collective(const void* input, std::size_t inputs, void* output, std::size_t outputs,
                        ncclComm_t communicator, cudaStream_t stream, Result result) {
  ++GpuDouble::current().collectives;
  return launch(communicator, stream, [=, ranks = communicator->ranks()](const Carry& carry) {
    std::vector all(ranks, std::vector<float>(inputs));
    Exchange exchange;
    for (int peer = 0; peer < ranks; ++peer) {
      exchange.sends.push_back({peer, {static_cast<float*>(const_cast<void*>(input)), inputs}});
      exchange.receives.push_back({peer, all[peer]});
    }
    carry(exchange);
    for (std::size_t index = 0; index < outputs; ++index) static_cast<float*>(output)[index] = result(all, index);
  });
}

float sum_at(const std::vector<std::vector<float>>& all, std::size_t index) {
  float sum = GpuDouble::current().corrupts_sums && index == 7 ? 1 : 0;
  for (const std::vector<float>& input : all) sum += input[index];
  return sum;
}

}  // namespace

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "remote error" : "other error";
}
const char* ncclGetLastError(ncclComm_t /*communicator*/) { return "(from the test double)"; }

ncclResult_t ncclGetVersion(int* version) {
  *version = GpuDouble::current().nccl_version;
  return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const int number = GpuDouble::current().new_id();
  std::memcpy(std::end(id->internal) - sizeof(number), &number, sizeof(number));
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  demand(PretendGpu::current().index >= 0, "the device is selected first");
  demand(config->blocking == 0, "a communicator that may need aborting does not block");
  int number = 0;
  std::memcpy(&number, std::end(id.internal) - sizeof(number), sizeof(number));
  *communicator = new ncclComm{GpuDouble::current().clique(number, ranks), rank};
  ++(*communicator)->clique->joined;
  ++GpuDouble::current().opened;
  return begin(*communicator, [] {});
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  *state = communicator->clique->joined < communicator->ranks() ? ncclInProgress : communicator->error->load();
  if (*state != ncclSuccess || !communicator->pending) return ncclSuccess;
  PretendGpu::current().nccl_is_busy = false;
  std::exchange(communicator->pending, {})();
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t communicator) {
  return begin(communicator, [communicator] { communicator->finalized = true; });
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  demand(communicator->finalized, "a communicator is finalized before it is destroyed");
  ++GpuDouble::current().destroyed;
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  OpenGroup& group = OpenGroup::current();
  demand(group.communicator == nullptr, "a group of transfers is ended before an abort");
  // Before 2.22, a group does not hold an abort back.
  if (group.depth > 0 && GpuDouble::current().nccl_version >= 22200) {
    group.aborts.push_back(communicator);
  } else {
    abort_together({communicator});
  }
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++OpenGroup::current().depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (--OpenGroup::current().depth > 0) return ncclSuccess;
  const OpenGroup group = std::exchange(OpenGroup::current(), {});
  if (group.has_failed) return ncclSystemError;
  abort_together(group.aborts);
  if (group.communicator == nullptr) return ncclSuccess;
  ++GpuDouble::current().groups;
  return launch(group.communicator, group.stream, [group](const Carry& carry) { carry(group.exchange); });
}

ncclResult_t ncclSend(const void* data, std::size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
  if (GpuDouble::current().good_sends-- != 0)
    return add_transfer(&Exchange::sends, data, count, type, peer, communicator, stream);
  OpenGroup::current().has_failed = true;
  return ncclSystemError;
}

ncclResult_t ncclRecv(void* data, std::size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
  return add_transfer(&Exchange::receives, data, count, type, peer, communicator, stream);
}

ncclResult_t ncclAllReduce(const void* input, void* output, std::size_t count, ncclDataType_t /*type*/,
                           ncclRedOp_t /*sum*/, ncclComm_t communicator, cudaStream_t stream) {
  return collective(input, count, output, count, communicator, stream, sum_at);
}

ncclResult_t ncclReduceScatter(const void* input, void* output, std::size_t count, ncclDataType_t /*type*/,
                               ncclRedOp_t /*sum*/, ncclComm_t communicator, cudaStream_t stream) {
  return collective(
      input, count * communicator->ranks(), output, count, communicator, stream,
      [first = count * communicator->rank](const auto& all, std::size_t index) { return sum_at(all, first + index); });
}

ncclResult_t ncclAllGather(const void* input, void* output, std::size_t count, ncclDataType_t /*type*/,
                           ncclComm_t communicator, cudaStream_t stream) {
  return collective(input, count, output, count * communicator->ranks(), communicator, stream,
                    [count](const auto& all, std::size_t index) { return all[index / count][index % count]; });
}

ncclResult_t ncclBroadcast(const void* input, void* output, std::size_t count, ncclDataType_t /*type*/, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
  return collective(input, count, output, count, communicator, stream,
                    [root](const auto& all, std::size_t index) { return all[root][index]; });
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
