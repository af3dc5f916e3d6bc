// Independent pieces of work, on all cores.
#pragma once

#include <functional>
#include <thread>
#include <vector>

namespace steptime::inline core {

/// Threads that are joined when this goes, as those of std::jthread would be if Apple's library had it.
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
  /// Zero for one on each core.
  int threads = 0;
  /// Hears how many of how many are done, on one thread at a time. It may throw, to stop the work.
  std::function<void(int, int)> progress;

  /// Calls `work` with each number below `count`. If any calls throw, so does this, as the lowest of them did.
  void for_each(int count, const std::function<void(int)>& work) const;
  Workers silent() const { return {threads, {}}; }
};

}  // namespace steptime::inline core
