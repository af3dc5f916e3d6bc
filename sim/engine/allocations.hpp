// A step's memory in two forms: every allocation and free, as PyTorch's allocator would see them, and quick sums of
// those.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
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
  temporaries,
  workspaces
};
inline constexpr auto categories =
    vocabulary<Category>("category", "parameters", "gradients", "optimizer", "activations", "logits", "gathered",
                         "buffers", "temporaries", "workspaces");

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

/// The stream that is current at an allocation, from whose pool a caching allocator takes the memory. Frameworks have
/// side streams for gathering parameters and for reducing gradients.
enum class PoolStream : std::uint8_t { compute, gather, reduce };
inline constexpr std::size_t pool_streams = 3;

enum class AllocatorKind { standard, expandable };
inline constexpr auto allocator_kinds = vocabulary<AllocatorKind>("allocator", "default", "expandable");

/// The number of one of a Program's `splits`.
using SplitId = int;
inline constexpr SplitId one_tensor = -1;

struct Allocation {
  AllocationId id = 0;
  Bytes size;
  Category category = Category::temporaries;
  PoolStream stream = PoolStream::compute;
  /// How the size is divided among several tensors that are allocated and freed together.
  SplitId split = one_tensor;

  bool exists() const { return size > Bytes(); }
};

struct MemoryEvent {
  enum class Kind : std::uint8_t {
    allocate,
    free,
    free_when_done,  ///< Another stream may still use the memory, as Tensor.record_stream declares.
    keep,            ///< The first step allocates the memory here, and it is never freed.
    limit_lead       ///< The host waits until the GPU has reached the point `lead` such events back.
  };

  Allocation allocation;
  Kind kind = Kind::allocate;
  int lead = 0;
};

/// The allocations and frees of one step, in the order that the host makes them.
class AllocationLog {
 public:
  /// Events that every micro-batch repeats. Their ids count from zero.
  using SharedEvents = std::shared_ptr<const std::vector<MemoryEvent>>;
  enum class Repeats { included, left_out };

  /// Adds an event that happens when the host has begun to issue `tasks` tasks.
  void add(const MemoryEvent& event, int tasks);
  /// Adds the events from `first` up to `end`, with `first_id` added to their ids.
  void add(const SharedEvents& events, int first, int end, AllocationId first_id, int tasks);
  /// Says whether the next events belong to a micro-batch that only repeats what earlier ones have done.
  void set_repeating(bool is_repeating) { is_repeating_ = is_repeating; }

  /// Calls `visit(event, tasks)`. Where repeats are left out, it still gets their frees of what the framework
  /// allocated, and so may get a free without its allocation.
  template <class Visitor>
  void for_each(const Visitor& visit, Repeats repeats = Repeats::included) const {
    using enum MemoryEvent::Kind;
    for (const Run& run : runs_) {
      const bool is_left_out = run.is_repeat && repeats == Repeats::left_out;
      if (is_left_out && run.source != own) continue;
      for (int index = run.first; index < run.end; ++index) {
        MemoryEvent event = run.source == own ? own_[index] : (*shared_[run.source])[index];
        event.allocation.id += run.first_id;
        if (!is_left_out || event.kind == free || event.kind == free_when_done) visit(event, run.tasks);
      }
    }
  }

 private:
  static constexpr int own = -1;

  /// A run of the events in `shared_[source]`, or in `own_`.
  struct Run {
    AllocationId first_id;
    int source;
    int first;
    int end;
    int tasks;
    bool is_repeat;
  };

  void add(const Run& run);

  std::vector<SharedEvents> shared_;
  std::deque<MemoryEvent> own_;
  std::deque<Run> runs_;
  bool is_repeating_ = false;
};

}  // namespace steptime::sim
