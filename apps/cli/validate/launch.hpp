// Finds out how this process was launched, and starts more ranks of this program.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "validate/transports/nccl.hpp"

namespace steptime::cli {

struct Launch {
  validate::NcclPlace place;
  bool by_mpirun = false;
  /// An id that is the same on all of a job's ranks, and different for the next job.
  std::string job;

  bool is_alone() const { return place.ranks == 1; }
};

/// Reads what mpirun, srun or spawn_ranks left in the environment.
Launch find_launch();

/// Runs this program again as `ranks` processes on this host, and returns the exit status of the first that fails. With
/// more ranks than GPUs, NCCL is told that each rank is on a host of its own, since it refuses ranks that share a GPU.
int spawn_ranks(const std::vector<std::string>& words, int ranks, int gpus);

/// Passes rank 0's floats through a file that all ranks can see, for jobs that have no MPI.
class FileBroadcast {
 public:
  FileBroadcast(const Launch& launch, const std::filesystem::path& folder, Duration deadline);
  FileBroadcast(const FileBroadcast&) = delete;
  FileBroadcast& operator=(const FileBroadcast&) = delete;
  /// Removes the file, so this object must live until all ranks have joined.
  ~FileBroadcast();

  void operator()(validate::Floats floats) const;

 private:
  bool writes_;
  std::filesystem::path path_;
  Duration deadline_;
};

}  // namespace steptime::cli
