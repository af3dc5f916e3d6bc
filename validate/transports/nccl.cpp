#include "validate/transports/nccl.hpp"

#include <bit>
#include <cstring>

#include <fmt/format.h>
#include <nccl.h>

#include "core/parallel.hpp"
#include "validate/runner/team.hpp"
#include "validate/transports/cuda_processor.hpp"

static_assert(NCCL_VERSION_CODE >= 21403, "communicators that do not block need NCCL 2.14.3");

namespace steptime::validate {
namespace {

constexpr int first_with_grouped_aborts = 22200;

int version_code() {
  int code = 0;
  ncclGetVersion(&code);
  return code;
}

class NcclTransport : public Transport {
 public:
  NcclTransport(const NcclPlace& place, Deadline& deadline)
      : place_(place), deadline_(deadline), processor_(place.local_rank, deadline) {}

  ~NcclTransport() override {
    try {
      while (std::uncaught_exceptions() == 0 && !groups_.empty()) {
        ncclComm_t communicator = groups_.back().communicator;
        settle(ncclCommFinalize(communicator), communicator, "ncclCommFinalize");
        groups_.pop_back();
        ncclCommDestroy(communicator);
      }
    } catch (const RunError&) {
      // A failure here is harmless, since all that was measured has been recorded.
    }
    abort_all();
  }

  void join(const Broadcast& broadcast) {
    // A lone rank never communicates, and so can measure its GPU even where NCCL cannot start.
    if (ranks() == 1) return;
    auto shared = std::bit_cast<std::array<float, sizeof(ncclUniqueId) / sizeof(float)>>(new_id_if(rank() == 0));
    broadcast(shared);
    add_group(std::bit_cast<ncclUniqueId>(shared), rank(), ranks());
  }

  std::string name() const override { return "nccl"; }
  Rank rank() const override { return place_.rank; }
  int ranks() const override { return place_.ranks; }
  Processor& processor() override { return processor_; }

  std::string library_version() const override {
    const int code = version_code();
    return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
  }

  GroupId open_group(const std::vector<Rank>& members) override {
    ncclUniqueId id = new_id_if(rank() == members.front());
    const std::string leaders = gather_texts(*this, {id.internal, sizeof(id.internal)})[members.front()];
    std::memcpy(id.internal, leaders.data(), sizeof(id.internal));
    add_group(id, static_cast<int>(std::ranges::find(members, rank()) - members.begin()), length(members));
    return length(groups_) - 1;
  }

  void exchange(Stream stream, GroupId group, Exchange exchange) override {
    ncclComm_t communicator = groups_.at(group).communicator;
    cudaStream_t queue = processor_.native(stream);
    // ncclGroupEnd must be called whatever fails inside the group.
    ncclResult_t first_failure = ncclSuccess;
    const auto note = [&](ncclResult_t result) {
      if (first_failure == ncclSuccess && result != ncclInProgress) first_failure = result;
    };
    note(ncclGroupStart());
    for (const auto& [peer, floats] : exchange.sends)
      note(ncclSend(floats.data(), floats.size(), ncclFloat, peer, communicator, queue));
    for (const auto& [peer, floats] : exchange.receives)
      note(ncclRecv(floats.data(), floats.size(), ncclFloat, peer, communicator, queue));
    const ncclResult_t ended = ncclGroupEnd();
    settle(first_failure == ncclSuccess ? ended : first_failure, communicator, "a group of sends and receives");
  }

  void run_collective(Stream stream, GroupId group, Operation operation, Floats input, Floats output) override {
    const Group own = groups_.at(group);
    const std::size_t block = input.size() / own.size;
    cudaStream_t queue = processor_.native(stream);
    const auto call = [&](ncclResult_t result) { settle(result, own.communicator, operation_name(operation)); };
    switch (operation) {
      case Operation::all_reduce:
        return call(
            ncclAllReduce(input.data(), output.data(), input.size(), ncclFloat, ncclSum, own.communicator, queue));
      case Operation::all_gather:
        return call(
            ncclAllGather(&input[block * own.member], output.data(), block, ncclFloat, own.communicator, queue));
      case Operation::reduce_scatter:
        return call(ncclReduceScatter(input.data(), &output[block * own.member], block, ncclFloat, ncclSum,
                                      own.communicator, queue));
      case Operation::broadcast:
        return call(ncclBroadcast(input.data(), output.data(), input.size(), ncclFloat, 0, own.communicator, queue));
      case Operation::all_to_all: {
        // NCCL's own all-to-all and nccl-tests' sendrecv are also groups of ncclSend and ncclRecv.
        Exchange pairs;
        for (int peer = 0; peer < own.size; ++peer) {
          pairs.sends.push_back({peer, input.subspan(block * peer, block)});
          pairs.receives.push_back({peer, output.subspan(block * peer, block)});
        }
        return exchange(stream, group, std::move(pairs));
      }
      case Operation::send:
        return exchange(stream, group,
                        own.member == 0 ? Exchange{.sends = {{1, input}}} : Exchange{.receives = {{0, output}}});
      case Operation::ring_shift:
        return exchange(stream, group,
                        {{{(own.member + 1) % own.size, input}}, {{(own.member + own.size - 1) % own.size, output}}});
    }
  }

  void finish() override {
    for (deadline_.renew(); !processor_.idle(); deadline_.rest()) {
      for (const Group& group : groups_) {
        if (const ncclResult_t state = state_of(group.communicator); state != ncclInProgress && state != ncclSuccess)
          fail(describe(state, "a queued operation"));
      }
      if (deadline_.passed()) fail(deadline_.complaint("the GPU's queued operations"));
    }
  }

 private:
  struct Group {
    ncclComm_t communicator = nullptr;
    int member = 0;
    int size = 1;
  };

  static ncclResult_t state_of(ncclComm_t communicator) {
    ncclResult_t state = ncclSuccess;
    const ncclResult_t asked = ncclCommGetAsyncError(communicator, &state);
    return asked == ncclSuccess ? state : asked;
  }

  static std::string describe(ncclResult_t result, std::string_view call) {
    return fmt::format("NCCL failed in {}: {}. {}", call, ncclGetErrorString(result), ncclGetLastError(nullptr));
  }

  ncclUniqueId new_id_if(bool leads) {
    ncclUniqueId id{};
    if (leads) settle(ncclGetUniqueId(&id), nullptr, "ncclGetUniqueId");
    return id;
  }

  void add_group(const ncclUniqueId& id, int member, int size) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t& communicator = groups_.emplace_back(Group{nullptr, member, size}).communicator;
    const ncclResult_t result = ncclCommInitRankConfig(&communicator, size, id, member, &config);
    settle(result, communicator, "the joining of all ranks");
  }

  /// Polls until a non-blocking call has completed. Until then, neither its communicator nor its stream may be touched.
  void settle(ncclResult_t result, ncclComm_t communicator, std::string_view call) {
    for (deadline_.renew(); result == ncclInProgress; result = state_of(communicator)) {
      if (deadline_.passed()) fail(deadline_.complaint(std::string(call)));
      deadline_.rest();
    }
    if (result != ncclSuccess) fail(describe(result, call));
  }

  /// An abort waits for the GPU, where another communicator's kernel may spin until it is aborted too. So all aborts
  /// must begin together (github.com/pytorch/pytorch/issues/119797).
  void abort_all() {
    std::vector<Group> open = std::exchange(groups_, {});
    std::erase_if(open, [](const Group& group) { return group.communicator == nullptr; });
    if (open.empty()) return;
    if (version_code() >= first_with_grouped_aborts) {
      ncclGroupStart();
      for (const Group& group : open) ncclCommAbort(group.communicator);
      ncclGroupEnd();
      return;
    }
    ThreadGroup aborts;
    for (const Group& group : open) aborts.start([group] { ncclCommAbort(group.communicator); });
  }

  [[noreturn]] void fail(const std::string& message) {
    deadline_.note_failure(message);
    abort_all();
    throw RunError(message);
  }

  NcclPlace place_;
  Deadline& deadline_;
  CudaProcessor processor_;
  std::vector<Group> groups_;
};

}  // namespace

std::unique_ptr<Transport> make_nccl_transport(const NcclPlace& place, const Broadcast& broadcast, Deadline& deadline) {
  auto transport = std::make_unique<NcclTransport>(place, deadline);
  transport->join(broadcast);
  return transport;
}

}  // namespace steptime::validate
