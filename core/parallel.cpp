#include "core/parallel.hpp"

#include <algorithm>
#include <exception>
#include <map>
#include <mutex>

namespace steptime::inline core {

void Workers::for_each(int count, const std::function<void(int)>& work) const {
  std::mutex mutex;
  int next = 0;
  int done = 0;
  std::map<int, std::exception_ptr> failures;
  const auto serve = [&] {
    for (std::unique_lock lock(mutex); next < count && failures.empty();) {
      const int index = next++;
      lock.unlock();
      try {
        work(index);
        lock.lock();
        progress(static_cast<double>(++done) / count);
      } catch (...) {
        if (!lock.owns_lock()) lock.lock();
        failures[index] = std::current_exception();
      }
    }
  };
  {
    const int wanted = threads > 0 ? threads : static_cast<int>(std::thread::hardware_concurrency());
    ThreadGroup helpers;
    for (int helper = 1; helper < std::min(wanted, count); ++helper) helpers.start(serve);
    serve();
  }
  if (!failures.empty()) std::rethrow_exception(failures.begin()->second);
}

}  // namespace steptime::inline core
