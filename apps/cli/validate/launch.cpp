#include "apps/cli/validate/launch.hpp"

#include <bit>
#include <csignal>
#include <cstdlib>
#include <random>
#include <set>
#include <sstream>

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include "core/file_writing.hpp"
#include "core/text_file.hpp"

namespace steptime::cli {
namespace {

struct LauncherVariables {
  const char *rank, *ranks, *local_rank, *job, *step;
  bool is_mpirun;
};

/// mpirun comes before srun, since it may use srun to start its own helpers. A batch script has SLURM_NTASKS too, but
/// only the tasks of a step have SLURM_STEP_NUM_TASKS.
constexpr std::array<LauncherVariables, 4> launchers{{
    {"STEPTIME_RANK", "STEPTIME_RANKS", "STEPTIME_RANK", "STEPTIME_JOB", "", false},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "PMIX_NAMESPACE", "", true},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "SLURM_JOB_ID", "", true},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_JOB_ID", "SLURM_STEP_ID", false},
}};

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

#ifdef __linux__
std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  std::ranges::transform(texts, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

pid_t spawn(std::vector<std::string> words, std::vector<std::string> settings) {
  words.insert(words.begin(), "steptime-validate");
  // The new settings come first, since getenv finds the first of a repeated name.
  for (char** setting = environ; *setting != nullptr; ++setting) settings.emplace_back(*setting);
  const std::vector<char*> arguments = pointers_to(words);
  const std::vector<char*> environment = pointers_to(settings);
  const pid_t child = fork();
  if (child < 0) throw validate::RunError("cannot start another process");
  if (child > 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  execve("/proc/self/exe", arguments.data(), environment.data());
  _exit(127);
}
#else
pid_t spawn(const std::vector<std::string>& /*words*/, const std::vector<std::string>& /*settings*/) {
  throw validate::RunError("a rank for each GPU can be started only on Linux");
}
#endif

}  // namespace

Launch find_launch() {
  for (const LauncherVariables& names : launchers) {
    const auto number = [](const char* name) {
      return static_cast<int>(std::strtol(variable(name).c_str(), nullptr, 10));
    };
    if (variable(names.rank).empty() || variable(names.local_rank).empty() || number(names.ranks) < 1) continue;
    return {{number(names.rank), number(names.ranks), number(names.local_rank)},
            names.is_mpirun,
            variable(names.job) + "-" + variable(names.step)};
  }
  return {};
}

int spawn_ranks(const std::vector<std::string>& words, int ranks, int gpus) {
  const std::string job = fmt::format("{:x}", std::random_device()());
  std::set<pid_t> children;
  for (Rank rank = 0; rank < ranks; ++rank) {
    std::vector settings{fmt::format("STEPTIME_RANK={}", rank), fmt::format("STEPTIME_RANKS={}", ranks),
                         "STEPTIME_JOB=" + job};
    if (ranks > gpus) {
      settings.insert(settings.end(), {fmt::format("NCCL_HOSTID=steptime-{}-{}", job, rank), "NCCL_P2P_DISABLE=1",
                                       "NCCL_SHM_DISABLE=1", "NCCL_NET=Socket", "NCCL_SOCKET_IFNAME=lo"});
    }
    children.insert(spawn(words, settings));
  }
  int first_failure = 0;
  for (int status = 0; !children.empty();) {
    const pid_t child = wait(&status);
    if (child < 0) break;
    children.erase(child);
    if (status == 0 || first_failure != 0) continue;
    first_failure = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
    for (const pid_t other : children) kill(other, SIGKILL);
  }
  if (first_failure < 0) throw validate::RunError(fmt::format("a rank was ended by signal {}", -first_failure));
  return first_failure;
}

FileBroadcast::FileBroadcast(const Launch& launch, const std::filesystem::path& folder, Duration deadline)
    : writes_(launch.place.rank == 0),
      path_(std::filesystem::absolute(folder / (".steptime-" + launch.job + "id"))),
      deadline_(deadline) {}

FileBroadcast::~FileBroadcast() {
  std::error_code ignored;
  if (writes_) std::filesystem::remove(path_, ignored);
}

void FileBroadcast::operator()(validate::Floats floats) const {
  if (writes_) {
    std::string text;
    for (const float word : floats) text += fmt::format("{}\n", std::bit_cast<std::uint32_t>(word));
    return write_text_file(path_, text);
  }
  std::error_code error;
  for (const validate::Deadline deadline(deadline_); !std::filesystem::exists(path_, error);) {
    if (deadline.passed())
      throw validate::RunError(
          deadline.complaint(fmt::format("rank 0 to write {}, in a folder that all hosts must share", path_.string())));
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    // NFS remembers that a file is missing until its folder is opened again.
    const std::filesystem::directory_iterator refresh(path_.parent_path(), error);
  }
  std::istringstream text(read_text_file(path_));
  for (float& word : floats) {
    std::uint32_t bits = 0;
    text >> bits;
    word = std::bit_cast<float>(bits);
  }
}

}  // namespace steptime::cli
