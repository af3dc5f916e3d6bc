// Runs independent pieces of work on all cores.
#pragma once

#include <functional>
#include <thread>
#include <vector>

namespace steptime::inline core {

/// Threads that the destructor joins. It stands in for std::jthread, which Apple's standard library lacks.
class ThreadGroup {
 public:
  ThreadGroup() = default;
  ThreadGroup(const ThreadGroup&) = delete;
  ThreadGroup& operator=(const ThreadGroup&) = delete;
  ~ThreadGroup() {
    for (std::thread& thread : threads_) thread.join();
  }

  void start(std::function<void()> work) { threads_.emplace_back(std::move(work)); }

 private:
  std::vector<std::thread> threads_;
};

struct Workers {
  /// The number of threads. Zero means one per core.
  int threads = 0;
  /// Is called with the count of finished items and the total, on one thread at a time. It may throw to stop the work.
  std::function<void(int, int)> progress;

  /// Calls `work` with each index below `count`. If any calls throw, rethrows the exception of the lowest index.
  void for_each(int count, const std::function<void(int)>& work) const;
  Workers silent() const { return {threads, {}}; }
};

}  // namespace steptime::inline core
