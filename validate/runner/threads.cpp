#include "validate/runner/threads.hpp"

#include <fmt/format.h>

#include "core/parallel.hpp"

namespace steptime::validate {
namespace {

class ThreadWire : public Wire {
 public:
  ThreadWire(Mailboxes& office, Rank rank) : office_(office), rank_(rank) {}

  std::string name() const override { return "threads"; }
  Rank rank() const override { return rank_; }
  int ranks() const override { return office_.ranks(); }
  void carry(int tag, const Exchange& exchange) override { office_.carry(rank_, tag, exchange); }

 private:
  Mailboxes& office_;
  Rank rank_;
};

}  // namespace

void Mailboxes::close(const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  if (closed_because_.empty()) closed_because_ = reason;
  for (std::condition_variable& news : news_) news.notify_all();
}

void Mailboxes::fail(std::unique_lock<std::mutex>& lock, const std::string& reason) {
  if (closed_because_.empty()) closed_because_ = reason;
  for (std::condition_variable& news : news_) news.notify_all();
  // Wait for copies in progress, since the throw destroys the caller's buffers and messages.
  while (being_copied_ > 0) {
    lock.unlock();
    std::this_thread::yield();
    lock.lock();
  }
  throw RunError(closed_because_);
}

void Mailboxes::carry(Rank rank, int tag, const Exchange& exchange) {
  std::deque<Message> messages;
  std::unique_lock lock(mutex_);
  const auto await = [&](Rank peer, auto has_happened) {
    const Deadline deadline(deadline_);
    const bool in_time =
        news_[rank].wait_until(lock, deadline.end(), [&] { return !closed_because_.empty() || has_happened(); });
    if (!in_time || !closed_because_.empty()) fail(lock, deadline.complaint(fmt::format("rank {}", peer)));
  };

  for (const auto& [peer, floats] : exchange.sends) {
    boxes_[{rank, peer, tag}].push_back(&messages.emplace_back(Message{floats}));
    news_[peer].notify_all();
  }
  for (const auto& [peer, floats] : exchange.receives) {
    std::deque<Message*>& box = boxes_[{peer, rank, tag}];
    await(peer, [&] { return !box.empty(); });
    Message& message = *box.front();
    box.pop_front();
    if (message.floats.size() != floats.size()) {
      fail(lock, fmt::format("rank {} sent {} numbers, and rank {} expected {}", peer, message.floats.size(), rank,
                             floats.size()));
    }
    ++being_copied_;
    lock.unlock();
    std::ranges::copy(message.floats, floats.begin());
    lock.lock();
    --being_copied_;
    message.taken = true;
    news_[peer].notify_all();
  }
  for (std::size_t index = 0; index < messages.size(); ++index)
    await(exchange.sends[index].peer, [&] { return messages[index].taken; });
}

void run_on_threads(int ranks, Duration deadline, const std::function<void(Transport&)>& work) {
  Mailboxes office(ranks, deadline);
  std::once_flag failed;
  std::exception_ptr failure;
  {
    ThreadGroup threads;
    for (Rank rank = 0; rank < ranks; ++rank) {
      threads.start([&, rank] {
        try {
          HostTransport transport(std::make_unique<ThreadWire>(office, rank), ranks);
          work(transport);
        } catch (const std::exception& error) {
          std::call_once(failed, [&] { failure = std::current_exception(); });
          office.close(error.what());
        }
      });
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace steptime::validate
