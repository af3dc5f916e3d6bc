// The `threads` transport: every rank is a thread of this process.
#pragma once

#include <map>

#include "validate/runner/host_transport.hpp"

namespace steptime::validate {

inline constexpr int max_threads = 256;

/// Carries messages between threads. The receiver copies straight out of the sender's buffer.
class PostOffice {
 public:
  PostOffice(int ranks, Duration deadline) : deadline_(deadline), news_(ranks) {}

  int ranks() const { return length(news_); }
  /// As Wire::carry, for one rank.
  void carry(Rank rank, int tag, const Exchange& exchange);
  /// Makes every call, now or later, throw RunError with the first reason given.
  void close(const std::string& reason);

 private:
  struct Letter {
    Floats floats;
    bool taken = false;
  };

  [[noreturn]] void fail(std::unique_lock<std::mutex>& lock, const std::string& reason);

  Duration deadline_;
  std::mutex mutex_;
  /// By rank: a letter has come for it, or one of its own was taken.
  std::vector<std::condition_variable> news_;
  /// By sender, receiver and tag.
  std::map<std::array<int, 3>, std::deque<Letter*>> boxes_;
  int being_copied_ = 0;
  std::string closed_because_;
};

/// Runs `work` once for each rank. If one throws, the others stop at their next exchange, and this throws the same.
void run_on_threads(int ranks, Duration deadline, const std::function<void(Transport&)>& work);

}  // namespace steptime::validate
