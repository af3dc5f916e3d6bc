#include "validate/transports/mpi.hpp"

#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <mpi.h>

#include "validate/runner/host_transport.hpp"

namespace steptime::validate {
namespace {

/// Longer transfers are split, since MPI's counts are ints.
constexpr std::size_t max_floats = std::size_t{1} << 28;

void check(int result, std::string_view call) {
  if (result == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int size = 0;
  MPI_Error_string(result, text.data(), &size);
  throw RunError(fmt::format("{}: {}", call, text.data()));
}

class MpiWire : public Wire {
 public:
  explicit MpiWire(Duration deadline) : deadline_(deadline) {
    int provided = 0;
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided), "MPI_Init_thread");
    if (provided < MPI_THREAD_SERIALIZED) throw RunError("this MPI was built without support for threads");
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
  }

  /// After a failure, MPI_Finalize would wait for peers that may be gone. Exiting without it makes the launcher end the
  /// job.
  ~MpiWire() override {
    if (std::uncaught_exceptions() == 0) MPI_Finalize();
  }

  std::string name() const override { return "mpi"; }
  Rank rank() const override { return rank_; }
  int ranks() const override { return ranks_; }

  void carry(int tag, const Exchange& exchange) override {
    std::vector<MPI_Request> requests;
    std::vector<Rank> peers;
    const auto post = [&](const std::vector<Transfer>& transfers, auto call) {
      const std::scoped_lock lock(mutex_);
      for (const auto& [peer, floats] : transfers) {
        for (std::size_t first = 0; first < floats.size(); first += max_floats) {
          const auto count = static_cast<int>(std::min(max_floats, floats.size() - first));
          check(call(&floats[first], count, MPI_FLOAT, peer, tag, MPI_COMM_WORLD, &requests.emplace_back()),
                "a send or receive");
          peers.push_back(peer);
        }
      }
    };
    post(exchange.receives, MPI_Irecv);
    post(exchange.sends, MPI_Isend);

    for (const Deadline deadline(deadline_); !all_done(requests); deadline.rest()) {
      if (!deadline.passed()) continue;
      std::set<Rank> awaited;
      for (std::size_t index = 0; index < requests.size(); ++index) {
        if (!all_done({&requests[index], 1})) awaited.insert(peers[index]);
      }
      if (!awaited.empty()) throw RunError(deadline.complaint(fmt::format("rank {}", fmt::join(awaited, ", "))));
    }
  }

 private:
  bool all_done(std::span<MPI_Request> requests) {
    const std::scoped_lock lock(mutex_);
    int done = 0;
    check(MPI_Testall(length(requests), requests.data(), &done, MPI_STATUSES_IGNORE), "MPI_Testall");
    return done != 0;
  }

  Duration deadline_;
  Rank rank_ = 0;
  int ranks_ = 1;
  /// Serialises the MPI calls of the streams' threads. None of those calls blocks.
  std::mutex mutex_;
};

int count_ranks_on_host() {
  MPI_Comm host = MPI_COMM_NULL;
  check(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host), "MPI_Comm_split_type");
  int count = 1;
  MPI_Comm_size(host, &count);
  MPI_Comm_free(&host);
  return count;
}

}  // namespace

std::unique_ptr<Transport> make_mpi_transport(int ranks, Duration deadline) {
  auto wire = std::make_unique<MpiWire>(deadline);
  if (wire->ranks() != ranks) {
    throw RunError(
        fmt::format("the launcher started {}, but MPI sees {}; use this MPI's own mpirun, or srun --mpi=pmix",
                    counted(ranks, "rank"), wire->ranks()));
  }
  return std::make_unique<HostTransport>(std::move(wire), count_ranks_on_host());
}

}  // namespace steptime::validate
