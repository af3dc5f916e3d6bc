// PyTorch's CUDA caching allocator, with its default settings or with expandable segments.
//
// A request is rounded up to 512 bytes, and takes the smallest free block of its stream's small pool (up to 1 MiB) or
// large pool. Otherwise a segment is added: 2 MiB for a small request, 20 MiB for one under 10 MiB, and else the
// request rounded up to 2 MiB. The rest of a block is split off if it is at least 512 bytes (small) or over 1 MiB
// (large). A freed block merges with its free neighbours. If the GPU has no room for a segment, the allocator waits for
// all streams, releases every wholly free segment, and tries once more.
//
// With expandable segments, each pool has one range of addresses, which is mapped in pages of 2 MiB (small) or 20 MiB
// (large) where it is needed. A retry unmaps all whole free pages.
//
// Source: PyTorch, c10/cuda/CUDACachingAllocator.cpp at 8e68c2a. The default rules on one stream are checked against
// traces of real GPUs. Several streams, record_stream, retries and expandable segments are not.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sim/engine/allocations.hpp"

namespace steptime::sim {

/// An entry of the allocator's history. The actions have the names of PyTorch's memory snapshots.
struct AllocatorEvent {
  enum class Action {
    alloc,
    free_requested,
    free_completed,
    segment_alloc,
    segment_free,
    segment_map,
    segment_unmap,
    oom
  };

  Action action;
  Count address;
  Bytes size;
  PoolStream stream;
};

/// What the allocator has asked of the driver.
struct DriverWork {
  int retries = 0;
  /// The calls that reserved or released memory, and the bytes that they moved.
  Count calls = 0;
  Bytes size;
};

class CachingAllocator {
 public:
  using BlockId = int;

  struct Block {
    enum class State : std::uint8_t { free, live, unmapped };

    Count address = 0;
    Bytes size;
    int pool = 0;
    /// The neighbours within the segment.
    BlockId before = none;
    BlockId after = none;
    State state = State::free;
  };

  /// A segment, or a run of mapped pages, with its blocks in order.
  struct Segment {
    PoolStream stream;
    bool is_small;
    std::vector<Block> blocks;
  };

  /// The allocator may reserve `room` bytes, or any amount without it.
  explicit CachingAllocator(AllocatorKind kind, std::optional<Bytes> room = {}) : kind_(kind), room_(room) {}

  /// Returns nothing if the GPU is out of memory.
  std::optional<BlockId> allocate(Bytes request, PoolStream stream = PoolStream::compute);
  void free(BlockId block);
  /// Frees a block that another stream may still be using, as after Tensor.record_stream.
  void free_when_done(BlockId block);
  /// Marks a point in the GPU's work, and makes the host wait for the point that is `lead` marks back. The blocks that
  /// were freed before that point can then be used again.
  void limit_lead(int lead);
  /// Waits for all streams, and releases all that is free, as torch.cuda.empty_cache does.
  void empty_cache();

  /// Takes over a segment of the compute stream from a snapshot, with the addresses and sizes of its live blocks in
  /// order. Returns those blocks.
  std::vector<BlockId> restore(Count address, Bytes size, std::span<const std::pair<Count, Bytes>> live);
  /// The next segment gets this address. Addresses otherwise rise, so ties go to the older segment.
  void place_next_segment(Count address) { next_address_ = address; }
  void record_history(std::function<void(const AllocatorEvent&)> observer) { observer_ = std::move(observer); }

  const Block& block(BlockId id) const { return blocks_[id]; }
  std::vector<Segment> segments() const;
  Bytes allocated() const { return allocated_; }
  Bytes reserved() const { return reserved_; }
  Bytes peak_reserved() const { return peak_reserved_; }
  const DriverWork& driver_work() const { return driver_; }

 private:
  static constexpr BlockId none = -1;

  /// The free blocks of one size. They are listed by falling address, so the best fit is the last.
  struct SizeClass {
    Bytes size;
    /// The index of their list in `lists_`.
    int list;
  };

  struct Pool {
    /// The sizes that have a free block, from the smallest. A step has few sizes, and many blocks of each.
    std::vector<SizeClass> free;
    /// The unmapped blocks of an expandable segment, by address.
    std::vector<BlockId> unmapped;
  };

  bool is(BlockId id, Block::State state) const { return id != none && blocks_[id].state == state; }
  bool has_room_for(Bytes size) const { return !room_ || reserved_ + size <= *room_; }
  void note(AllocatorEvent::Action action, const Block& block) const;
  void call_driver(AllocatorEvent::Action action, const Block& block);

  BlockId add_block(const Block& block);
  void list(BlockId id);
  void unlist(BlockId id);
  void drop_if_empty(Pool& pool, std::vector<SizeClass>::iterator sized);
  /// Cuts an unlisted block after `size` bytes, and returns the rest.
  BlockId split(BlockId id, Bytes size);
  /// Gives an unlisted block a state, and joins it with the neighbours that have that state. The result is unlisted.
  BlockId merge_as(BlockId id, Block::State state);

  // Each of these three returns an unlisted free block of at least `size`, or none.
  BlockId best_fit(int pool, Bytes size);
  BlockId add_segment(int pool, Bytes size);
  BlockId expand(int pool, Bytes size);
  void unmap_pages(BlockId id);
  void complete_frees(Count before_mark);

  AllocatorKind kind_;
  std::optional<Bytes> room_;
  std::vector<Block> blocks_;
  std::vector<BlockId> spare_ids_;
  std::vector<std::vector<BlockId>> lists_;
  std::vector<int> spare_lists_;
  /// Each stream has a large pool and then a small one.
  std::array<Pool, 2 * pool_streams> pools_;
  /// The blocks that wait for another stream, each with the count of marks before it was freed.
  std::deque<std::pair<Count, BlockId>> waiting_;
  Count marks_ = 0;
  Count next_address_ = 0;
  Bytes allocated_;
  Bytes reserved_;
  Bytes peak_reserved_;
  DriverWork driver_;
  std::function<void(const AllocatorEvent&)> observer_;
};

}  // namespace steptime::sim
