// A step's memory in two forms: every allocation and free, as PyTorch's allocator would see them, and quick sums of
// those.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "core/spelling.hpp"
#include "core/units.hpp"

namespace steptime::sim {

using TaskId = int;
using StreamId = int;
inline constexpr StreamId compute_stream = 0;

enum class Category : std::uint8_t {
  parameters,
  gradients,
  optimizer,
  activations,
  logits,
  gathered,
  buffers,
  temporaries
};
inline constexpr auto categories = vocabulary<Category>("category", "parameters", "gradients", "optimizer",
                                                        "activations", "logits", "gathered", "buffers", "temporaries");

struct MemoryUse {
  std::array<Bytes, categories.words.size()> sizes{};

  Bytes& operator[](Category category) { return sizes[static_cast<std::size_t>(category)]; }
  Bytes operator[](Category category) const { return sizes[static_cast<std::size_t>(category)]; }
  bool operator==(const MemoryUse&) const = default;

  MemoryUse operator+(MemoryUse other) const {
    for (std::size_t index = 0; index < sizes.size(); ++index) other.sizes[index] += sizes[index];
    return other;
  }

  Bytes total() const {
    Bytes sum;
    for (const Bytes size : sizes) sum += size;
    return sum;
  }
};

/// A run of allocations and frees, reduced to what it leaves behind and to its highest point. Both count from its
/// start.
struct Footprint {
  MemoryUse change;
  MemoryUse peak;
  /// The totals of those two.
  Bytes net;
  Bytes highest;

  bool operator==(const Footprint&) const = default;

  void allocate(Category category, Bytes size) {
    change[category] += size;
    net += size;
    if (net <= highest) return;
    highest = net;
    peak = change;
  }

  void free(Category category, Bytes size) {
    change[category] -= size;
    net -= size;
  }

  void append(const Footprint& later) {
    if (net + later.highest > highest) {
      highest = net + later.highest;
      peak = change + later.peak;
    }
    net += later.net;
    for (std::size_t index = 0; index < change.sizes.size(); ++index) change.sizes[index] += later.change.sizes[index];
  }
};

/// No two allocations of a step have the same id, even where micro-batches repeat them.
using AllocationId = Count;

struct Allocation {
  AllocationId id = 0;
  Category category = Category::temporaries;
  Bytes size;
  /// The stream that is current at the allocation. A caching allocator takes the memory from that stream's pool.
  StreamId stream = compute_stream;

  bool exists() const { return size > Bytes(); }
};

struct MemoryEvent {
  enum class Kind : std::uint8_t { allocate, free };

  Kind kind = Kind::allocate;
  Allocation allocation;
  /// Tasks on other streams that may still use the memory after it is freed, as Tensor.record_stream declares.
  std::vector<TaskId> last_uses;
};

/// The allocations and frees of one step, in the order that the host makes them.
class AllocationLog {
 public:
  /// Events that every micro-batch repeats. Their ids count from zero.
  using SharedEvents = std::shared_ptr<const std::vector<MemoryEvent>>;

  /// Adds an event that happens when the host has begun to issue `tasks` tasks.
  void add(const MemoryEvent& event, int tasks);
  /// Adds the events from `first` up to `end`, with `first_id` added to their ids.
  void add(const SharedEvents& events, int first, int end, AllocationId first_id, int tasks);
  void for_each(const std::function<void(const MemoryEvent& event, int tasks)>& visit) const;

 private:
  static constexpr int own = -1;

  /// A run of the events in `shared_[source]`, or in `own_`.
  struct Run {
    int source;
    int first;
    int end;
    int tasks;
    AllocationId first_id;
  };

  /// A MemoryEvent in 24 bytes, since a step may have millions. Its last uses are the next ones in `last_uses_`.
  struct PackedEvent {
    AllocationId id;
    Bytes size;
    StreamId stream;
    std::uint16_t last_uses;
    Category category;
    MemoryEvent::Kind kind;
  };

  void add(const Run& run);

  std::vector<SharedEvents> shared_;
  std::deque<PackedEvent> own_;
  std::vector<TaskId> last_uses_;
  std::deque<Run> runs_;
};

}  // namespace steptime::sim
