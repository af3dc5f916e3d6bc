// The `threads` transport: every rank is a thread of this process.
#pragma once

#include <map>

#include "validate/runner/host_transport.hpp"

namespace steptime::validate {

inline constexpr int max_threads = 256;

/// Carries messages between threads. The receiver copies straight out of the sender's buffer.
class Mailboxes {
 public:
  Mailboxes(int ranks, Duration deadline) : deadline_(deadline), news_(ranks) {}

  int ranks() const { return length(news_); }
  /// Does the work of Wire::carry for one rank.
  void carry(Rank rank, int tag, const Exchange& exchange);
  /// Makes every call, now or later, throw RunError with the first reason given.
  void close(const std::string& reason);

 private:
  struct Message {
    Floats floats;
    bool taken = false;
  };

  [[noreturn]] void fail(std::unique_lock<std::mutex>& lock, const std::string& reason);

  Duration deadline_;
  std::mutex mutex_;
  /// One condition per rank, signalled when a letter arrives for that rank or one that it sent is taken.
  std::vector<std::condition_variable> news_;
  /// The letters not yet received, keyed by sender, receiver and tag.
  std::map<std::array<int, 3>, std::deque<Message*>> boxes_;
  int being_copied_ = 0;
  std::string closed_because_;
};

/// Runs `work` once for each rank. If one rank throws, the others stop at their next exchange, and this rethrows that
/// exception.
void run_on_threads(int ranks, Duration deadline, const std::function<void(Transport&)>& work);

}  // namespace steptime::validate
