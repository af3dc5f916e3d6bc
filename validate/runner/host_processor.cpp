#include "validate/runner/host_processor.hpp"

#include <cstdlib>
#include <numeric>

#include <fmt/format.h>
#include <unistd.h>

namespace steptime::validate {
namespace {

/// The share of the host's memory that ranks may use. The rest is left to the OS, which would kill a process rather
/// than refuse an allocation.
constexpr double usable_memory = 0.6;

}  // namespace

HostProcessor::HostProcessor(int sharers)
    : capacity_((Bytes(sysconf(_SC_PAGESIZE)) * sysconf(_SC_PHYS_PAGES)).scaled(usable_memory / sharers)) {}

HostProcessor::~HostProcessor() {
  drain();
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  for (Worker& worker : workers_) {
    worker.has_work.notify_one();
    worker.thread.join();
  }
}

HostProcessor::Worker& HostProcessor::worker_of(Stream stream) {
  while (length(workers_) <= stream) {
    Worker& worker = workers_.emplace_back();
    worker.thread = std::thread([this, &worker] { serve(worker); });
  }
  return workers_[stream];
}

void HostProcessor::serve(Worker& worker) {
  std::unique_lock lock(mutex_);
  while (true) {
    worker.has_work.wait(lock, [&] { return closing_ || !worker.queue.empty(); });
    if (closing_) return;
    const std::function<void()> work = std::move(worker.queue.front());
    worker.queue.pop_front();
    if (!failure_) {
      lock.unlock();
      try {
        work();
        lock.lock();
      } catch (...) {
        lock.lock();
        if (!failure_) failure_ = std::current_exception();
        marked_.notify_all();
      }
    }
    if (--unfinished_ == 0) drained_.notify_all();
  }
}

void HostProcessor::enqueue(Stream stream, std::function<void()> work) {
  Worker& worker = worker_of(stream);
  const std::scoped_lock lock(mutex_);
  worker.queue.push_back(std::move(work));
  ++unfinished_;
  worker.has_work.notify_one();
}

void HostProcessor::drain() {
  std::unique_lock lock(mutex_);
  drained_.wait(lock, [&] { return unfinished_ == 0; });
}

void HostProcessor::finish() {
  drain();
  if (failure_) std::rethrow_exception(failure_);
}

bool HostProcessor::idle() {
  const std::scoped_lock lock(mutex_);
  return unfinished_ == 0;
}

Buffer HostProcessor::allocate(Count floats) {
  const Bytes size = float_size * floats;
  auto* const data = size <= memory().free ? static_cast<float*>(std::malloc(size.count() + 1)) : nullptr;
  if (data == nullptr) {
    throw InputError(fmt::format("no room for another {}: this rank may use {} of the host's memory, and holds {}",
                                 to_text(size), to_text(capacity_), to_text(used_)));
  }
  // Touch every page, since pages that were never written take no memory.
  std::fill_n(data, floats, 1.0F);
  used_ += size;
  return {Floats(data, floats), [this, size](float* old) {
            drain();
            std::free(old);
            used_ -= size;
          }};
}

void HostProcessor::copy(Stream stream, Floats from, Floats to) {
  enqueue(stream, [=] { std::ranges::copy(from, to.begin()); });
}

void HostProcessor::add(Stream stream, Floats from, Floats to) {
  enqueue(stream, [=] { std::ranges::transform(from, to, to.begin(), std::plus()); });
}

void HostProcessor::fill(Stream stream, Floats floats, const TestData& data) {
  enqueue(stream, [=] {
    for (Count index = 0; index < std::ssize(floats); ++index) floats[index] = data.at(index);
  });
}

void HostProcessor::compare(Stream stream, Floats floats, const TestData& expected) {
  enqueue(stream, [=, this] {
    Count wrong = 0;
    for (Count index = 0; index < std::ssize(floats); ++index) wrong += floats[index] == expected.at(index) ? 0 : 1;
    wrong_ += wrong;
  });
}

void HostProcessor::fill_matrix(Stream stream, Floats storage, NumberFormat format, Count first) {
  ensure(format == NumberFormat::fp32, "the host multiplies in fp32");
  enqueue(stream, [=] {
    for (Count index = 0; index < std::ssize(storage); ++index) storage[index] = matrix_element(first + index);
  });
}

void HostProcessor::multiply(Stream stream, const MatmulCall& matmul) {
  enqueue(stream, [matmul] {
    const auto [rows, inner, columns] = matmul.shape;
    for (Count row = 0; row < rows; ++row) {
      const Floats left = matmul.left.subspan(row * inner, inner);
      for (Count column = 0; column < columns; ++column) {
        matmul.result[row * columns + column] =
            std::transform_reduce(left.begin(), left.end(), matmul.right.begin() + column * inner, 0.0F);
      }
    }
  });
}

void HostProcessor::pause(Stream stream, Duration duration) {
  enqueue(stream, [&overslept = worker_of(stream).overslept, duration] {
    const Clock::time_point end = Clock::now() + to_clock(duration) - overslept;
    std::this_thread::sleep_until(end);
    overslept = Clock::now() - end;
  });
}

Mark HostProcessor::mark(Stream stream) {
  std::unique_lock lock(mutex_);
  const Mark mark = length(marks_);
  marks_.emplace_back();
  lock.unlock();
  enqueue(stream, [this, mark] {
    const std::scoped_lock inner_lock(mutex_);
    marks_[mark] = Clock::now();
    marked_.notify_all();
  });
  return mark;
}

void HostProcessor::wait(Stream stream, Mark mark) {
  enqueue(stream, [this, mark] {
    std::unique_lock lock(mutex_);
    marked_.wait(lock, [&] { return marks_[mark] || failure_; });
  });
}

Duration HostProcessor::between(Mark earlier, Mark later) {
  return from_clock(marks_.at(later).value() - marks_.at(earlier).value());
}

}  // namespace steptime::validate
