// Independent pieces of work, on all cores.
#pragma once

#include <functional>

namespace steptime {

struct Workers {
  /// Zero for one on each core.
  int threads = 0;
  /// Hears how many of how many are done, on one thread at a time. It may throw, to stop the work.
  std::function<void(int, int)> progress;

  /// Calls `work` with each number below `count`. If any calls throw, so does this, as the lowest of them did.
  void for_each(int count, const std::function<void(int)>& work) const;
  Workers silent() const { return {threads, {}}; }
};

}  // namespace steptime
