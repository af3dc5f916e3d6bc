// Waiting for peers, but not for ever.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <string>
#include <thread>

#include "core/unit_text.hpp"

namespace steptime::validate {

using Clock = std::chrono::steady_clock;

inline Clock::duration to_clock(Duration duration) { return std::chrono::nanoseconds(duration.count() / 1000); }
inline Duration from_clock(Clock::duration duration) {
  return nanoseconds(std::chrono::duration_cast<std::chrono::nanoseconds>(duration).count());
}

/// A deadline that passes once nothing has made progress for `limit`. Any thread may use it.
class Deadline {
 public:
  explicit Deadline(Duration limit) : limit_(limit) {}

  void renew() { renewed_ = Clock::now(); }
  Duration waited() const { return from_clock(Clock::now() - renewed_.load()); }
  bool passed(Duration grace = {}) const { return waited() > limit_ + grace; }
  Clock::time_point end() const { return renewed_.load() + to_clock(limit_); }

  /// Sleeps between polls for a hundredth of the wait so far, which frees the core and delays the caller by at most 1%.
  void rest() const {
    const Duration nap = std::min(waited() / 100, microseconds(500));
    if (nap < microseconds(10)) return std::this_thread::yield();
    std::this_thread::sleep_for(to_clock(nap));
  }

  std::string complaint(const std::string& awaited) const {
    return "gave up after waiting " + to_text(limit_) + " for " + awaited +
           ". A peer is missing or stuck; if it is only slow, raise --deadline";
  }

  /// Keeps the cause of a failure for the watchdog, in case cleaning up after the failure never ends.
  void note_failure(const std::string& cause) {
    const std::scoped_lock lock(mutex_);
    if (failure_.empty()) failure_ = cause;
  }

  std::string failure() const {
    const std::scoped_lock lock(mutex_);
    return failure_;
  }

 private:
  Duration limit_;
  std::atomic<Clock::time_point> renewed_ = Clock::now();
  mutable std::mutex mutex_;
  std::string failure_;
};

}  // namespace steptime::validate
