// Runs independent pieces of work on all cores.
#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "core/progress.hpp"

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
  Progress progress;

  /// Calls `work` with each index below `count`. If any calls throw, rethrows the exception of the lowest index.
  void for_each(int count, const std::function<void(int)>& work) const;
  /// The calling thread alone, for work that is itself one of many pieces.
  static Workers alone() { return {1}; }
  Workers stage(std::string_view name) const { return {threads, progress.stage(name)}; }
  Workers silent() const { return {threads, {}}; }
};

}  // namespace steptime::inline core
