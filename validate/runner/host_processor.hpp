// The host as a Processor: plain memory, and a thread for each stream.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "validate/runner/processor.hpp"
#include "validate/runner/waiting.hpp"

namespace steptime::validate {

class HostProcessor : public Processor {
 public:
  /// `sharers` ranks divide the host's memory between them.
  explicit HostProcessor(int sharers);
  ~HostProcessor() override;

  /// If `work` throws, all later work on every stream is dropped.
  void enqueue(Stream stream, std::function<void()> work);
  /// Waits for all work, and rethrows the first exception that any of it threw.
  void finish();
  /// Returns whether all work is done or dropped.
  bool idle();

  std::string name() const override { return "cpu"; }
  std::string serial() const override { return {}; }
  ProcessorMemory memory() const override { return {used_, capacity_ - used_}; }
  Buffer allocate(Count floats) override;
  void copy(Stream stream, Floats from, Floats to) override;
  void add(Stream stream, Floats from, Floats to) override;
  void fill(Stream stream, Floats floats, const TestData& data) override;
  void compare(Stream stream, Floats floats, const TestData& expected) override;
  void fill_matrix(Stream stream, Floats storage, NumberFormat format, Count first) override;
  void multiply(Stream stream, const MatmulCall& matmul) override;
  void pause(Stream stream, Duration duration) override;
  Mark mark(Stream stream) override;
  void wait(Stream stream, Mark mark) override;
  Duration between(Mark earlier, Mark later) override;
  std::optional<bool> has_reached(Mark mark) override { return marks_.at(mark).has_value(); }
  void forget_marks() override { marks_.clear(); }
  Count wrong_elements() override { return wrong_; }

 private:
  struct Worker {
    std::deque<std::function<void()>> queue;
    std::condition_variable has_work;
    /// The time by which earlier pauses overslept. Later pauses make up for it.
    Clock::duration overslept{};
    std::thread thread;
  };

  Worker& worker_of(Stream stream);
  void serve(Worker& worker);
  void drain();

  Bytes capacity_;
  Bytes used_;
  std::atomic<Count> wrong_ = 0;

  std::mutex mutex_;
  std::condition_variable drained_;
  std::condition_variable marked_;
  std::deque<Worker> workers_;
  std::vector<std::optional<Clock::time_point>> marks_;
  Count unfinished_ = 0;
  std::exception_ptr failure_;
  bool closing_ = false;
};

}  // namespace steptime::validate
