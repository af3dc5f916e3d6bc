#include "apps/cli/validate/session.hpp"

#include <atomic>
#include <cstring>

#include <fmt/format.h>

#include "core/parallel.hpp"
#include "validate/runner/team.hpp"
#include "validate/runner/threads.hpp"
#include "validate/transports/mpi.hpp"

namespace steptime::cli {
namespace {

#ifdef STEPTIME_HAS_MPI
constexpr bool has_mpi = true;
#else
constexpr bool has_mpi = false;
#endif
#ifdef STEPTIME_HAS_NCCL
constexpr bool has_nccl = true;
#else
constexpr bool has_nccl = false;
#endif

/// Ends the process if a call that cannot be polled, such as MPI_Init or a launch into a full queue, blocks past the
/// deadline.
class Watchdog {
 public:
  Watchdog(const validate::Deadline& deadline, std::string awaited, const Console& console) {
    watcher_.start([this, &deadline, &console, what = std::move(awaited)] {
      // The grace period lets code that polls the deadline fail first, since it can say more and clean up.
      for (; !is_dismissed_; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
        if (!deadline.passed(milliseconds(3000))) continue;
        console.say((deadline.failure().empty() ? deadline.complaint(what) : deadline.failure()) + " (ended by force)");
        std::_Exit(static_cast<int>(ExitStatus::failed));
      }
    });
  }
  ~Watchdog() { is_dismissed_ = true; }

 private:
  std::atomic<bool> is_dismissed_ = false;
  ThreadGroup watcher_;
};

std::unique_ptr<validate::Transport> start_mpi(const Session& session, const Console& console) {
  if constexpr (has_mpi) {
    const validate::Deadline deadline(session.deadline);
    const Watchdog watchdog(deadline, "all ranks to start MPI", console);
    return validate::make_mpi_transport(session.launch.place.ranks, session.deadline);
  }
  throw validate::RunError("this build has no MPI; use --transport threads, or build where mpicxx is on the PATH");
}

void run_on_nccl(const Session& session, const Console& console,
                 const std::function<void(validate::Transport&)>& work) {
  const std::unique_ptr<validate::Transport> mpi =
      has_mpi && session.launch.by_mpirun && !session.launch.is_alone() ? start_mpi(session, console) : nullptr;
  std::optional<FileBroadcast> file;
  const auto broadcast = [&](validate::Floats floats) {
    if (mpi) {
      const std::string own(reinterpret_cast<const char*>(floats.data()), floats.size_bytes());
      std::memcpy(floats.data(), validate::gather_texts(*mpi, own).front().data(), own.size());
    } else if (!session.launch.is_alone()) {
      file.emplace(session.launch, session.folder, session.deadline)(floats);
    }
  };
  validate::Deadline deadline(session.deadline);
  const Watchdog watchdog(deadline, "a call to CUDA or NCCL", console);
  if constexpr (has_nccl) {
    const std::unique_ptr<validate::Transport> transport =
        validate::make_nccl_transport(session.launch.place, broadcast, deadline);
    file.reset();
    work(*transport);
  }
}

}  // namespace

Names built_transports() {
  Names names;
  if (has_nccl) names.emplace_back("nccl");
  if (has_mpi) names.emplace_back("mpi");
  names.emplace_back("threads");
  return names;
}

int require_gpus() {
  if constexpr (has_nccl) return validate::count_gpus();
  throw validate::RunError(
      fmt::format("this build cannot use a GPU, because it found no CUDA and NCCL. {}", validate::advice_without_gpu));
}

void run_session(const Session& session, const Console& console,
                 const std::function<void(validate::Transport&)>& work) {
  switch (session.transport) {
    case TransportKind::nccl:
      return run_on_nccl(session, console, work);
    case TransportKind::mpi:
      return work(*start_mpi(session, console));
    case TransportKind::threads:
      return validate::run_on_threads(session.ranks, session.deadline, work);
  }
}

}  // namespace steptime::cli
