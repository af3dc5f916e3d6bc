#include "sim/memory/caching_allocator.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/errors.hpp"

namespace steptime::sim {
namespace {

using BlockState = CachingAllocator::Block::State;
using HistoryAction = AllocatorEvent::Action;

constexpr Bytes min_block{512};
constexpr Bytes largest_small = mebibytes(1);
constexpr Bytes small_segment = mebibytes(2);
constexpr Bytes large_segment = mebibytes(20);
/// A request of this size gets a segment of its own.
constexpr Bytes min_unshared = mebibytes(10);
/// The addresses that an expandable segment sets aside.
constexpr Bytes address_range = large_segment * (Count{1} << 20);

Bytes rounded_up(Bytes size, Bytes unit) { return Bytes(round_up(size.count(), unit.count())); }
bool is_small_pool(int pool) { return pool % 2 == 1; }
PoolStream stream_of_pool(int pool) { return static_cast<PoolStream>(pool / 2); }
Bytes page_of(int pool) { return is_small_pool(pool) ? small_segment : large_segment; }

}  // namespace

std::optional<CachingAllocator::BlockId> CachingAllocator::allocate(Bytes request, PoolStream stream) {
  const Bytes size = std::max(min_block, rounded_up(request, min_block));
  const int pool = 2 * static_cast<int>(stream) + (size <= largest_small ? 1 : 0);
  const bool expands = kind_ == AllocatorKind::expandable;
  const auto grow = [&] { return expands ? expand(pool, size) : add_segment(pool, size); };
  BlockId id = best_fit(pool, size);
  if (id == none) id = grow();
  if (id == none) {
    ++driver_.retries;
    empty_cache();
    id = grow();
  }
  if (id == none) {
    note(HistoryAction::oom, {.size = size, .pool = pool});
    return std::nullopt;
  }
  const Bytes rest = blocks_[id].size - size;
  if (is_small_pool(pool) || expands ? rest >= min_block : rest > largest_small) list(split(id, size));
  blocks_[id].state = BlockState::live;
  allocated_ += blocks_[id].size;
  note(HistoryAction::alloc, blocks_[id]);
  return id;
}

void CachingAllocator::free(BlockId block) {
  allocated_ -= blocks_[block].size;
  note(HistoryAction::free_requested, blocks_[block]);
  note(HistoryAction::free_completed, blocks_[block]);
  list(merge_as(block, BlockState::free));
}

void CachingAllocator::free_when_done(BlockId block) {
  allocated_ -= blocks_[block].size;
  note(HistoryAction::free_requested, blocks_[block]);
  waiting_.emplace_back(marks_, block);
}

void CachingAllocator::limit_lead(int lead) { complete_frees(++marks_ - lead); }

void CachingAllocator::complete_frees(Count before_mark) {
  for (; !waiting_.empty() && waiting_.front().first < before_mark; waiting_.pop_front()) {
    note(HistoryAction::free_completed, blocks_[waiting_.front().second]);
    list(merge_as(waiting_.front().second, BlockState::free));
  }
}

void CachingAllocator::empty_cache() {
  limit_lead(0);
  for (Pool& pool : pools_) {
    std::vector<BlockId> cached;
    for (const SizeClass& sized : pool.free) std::ranges::copy(lists_[sized.list], std::back_inserter(cached));
    for (const BlockId id : cached) {
      if (kind_ == AllocatorKind::expandable) {
        unmap_pages(id);
      } else if (blocks_[id].before == none && blocks_[id].after == none) {
        unlist(id);
        call_driver(HistoryAction::segment_free, blocks_[id]);
        blocks_[id].size = {};
        spare_ids_.push_back(id);
      }
    }
  }
}

std::vector<CachingAllocator::BlockId> CachingAllocator::restore(Count address, Bytes size,
                                                                 std::span<const std::pair<Count, Bytes>> live) {
  BlockId rest = add_block({.address = address, .size = size, .pool = size == small_segment ? 1 : 0});
  peak_reserved_ = std::max(peak_reserved_, reserved_ += size);
  std::vector<BlockId> ids;
  for (const auto& [start, taken] : live) {
    ensure(rest != none && start >= blocks_[rest].address, "a segment's blocks are in order");
    if (start > blocks_[rest].address) list(std::exchange(rest, split(rest, Bytes(start - blocks_[rest].address))));
    ids.push_back(std::exchange(rest, blocks_[rest].size > taken ? split(rest, taken) : none));
    blocks_[ids.back()].state = BlockState::live;
    allocated_ += blocks_[ids.back()].size;
  }
  if (rest != none) list(rest);
  return ids;
}

std::vector<CachingAllocator::Segment> CachingAllocator::segments() const {
  std::vector<Segment> found;
  for (const Block& first : blocks_) {
    const bool begins_run = first.before == none || is(first.before, BlockState::unmapped);
    if (first.size == Bytes() || first.state == BlockState::unmapped || !begins_run) continue;
    Segment& segment = found.emplace_back(Segment{stream_of_pool(first.pool), is_small_pool(first.pool), {first}});
    for (BlockId id = first.after; id != none && !is(id, BlockState::unmapped); id = blocks_[id].after)
      segment.blocks.push_back(blocks_[id]);
  }
  std::ranges::sort(found, {}, [](const Segment& each) { return each.blocks.front().address; });
  return found;
}

void CachingAllocator::note(HistoryAction action, const Block& block) const {
  if (observer_) observer_({action, block.address, block.size, stream_of_pool(block.pool)});
}

void CachingAllocator::call_driver(HistoryAction action, const Block& block) {
  reserved_ +=
      action == HistoryAction::segment_alloc || action == HistoryAction::segment_map ? block.size : -block.size;
  peak_reserved_ = std::max(peak_reserved_, reserved_);
  ++driver_.calls;
  driver_.size += block.size;
  note(action, block);
}

CachingAllocator::BlockId CachingAllocator::add_block(const Block& block) {
  if (spare_ids_.empty()) {
    blocks_.push_back(block);
    return length(blocks_) - 1;
  }
  const BlockId id = spare_ids_.back();
  spare_ids_.pop_back();
  blocks_[id] = block;
  return id;
}

void CachingAllocator::list(BlockId id) {
  const Block& block = blocks_[id];
  Pool& pool = pools_[block.pool];
  const auto address_of = [&](BlockId each) { return blocks_[each].address; };
  if (block.state == BlockState::unmapped) {
    pool.unmapped.insert(std::ranges::lower_bound(pool.unmapped, block.address, {}, address_of), id);
    return;
  }
  auto sized = std::ranges::lower_bound(pool.free, block.size, {}, &SizeClass::size);
  if (sized == pool.free.end() || sized->size != block.size) {
    if (spare_lists_.empty()) {
      spare_lists_.push_back(length(lists_));
      lists_.emplace_back();
    }
    sized = pool.free.insert(sized, {block.size, spare_lists_.back()});
    spare_lists_.pop_back();
  }
  std::vector<BlockId>& alike = lists_[sized->list];
  if (alike.empty() || address_of(alike.back()) > block.address) return alike.push_back(id);
  alike.insert(std::ranges::lower_bound(alike, block.address, std::greater(), address_of), id);
}

void CachingAllocator::unlist(BlockId id) {
  const Block& block = blocks_[id];
  Pool& pool = pools_[block.pool];
  if (block.state == BlockState::unmapped) {
    std::erase(pool.unmapped, id);
    return;
  }
  const auto sized = std::ranges::lower_bound(pool.free, block.size, {}, &SizeClass::size);
  std::vector<BlockId>& alike = lists_[sized->list];
  alike.erase(std::find(alike.rbegin(), alike.rend(), id).base() - 1);
  drop_if_empty(pool, sized);
}

void CachingAllocator::drop_if_empty(Pool& pool, std::vector<SizeClass>::iterator sized) {
  if (!lists_[sized->list].empty()) return;
  spare_lists_.push_back(sized->list);
  pool.free.erase(sized);
}

CachingAllocator::BlockId CachingAllocator::split(BlockId id, Bytes size) {
  Block rest = blocks_[id];
  rest.address += size.count();
  rest.size -= size;
  rest.before = id;
  const BlockId rest_id = add_block(rest);
  if (rest.after != none) blocks_[rest.after].before = rest_id;
  blocks_[id].size = size;
  blocks_[id].after = rest_id;
  return rest_id;
}

CachingAllocator::BlockId CachingAllocator::merge_as(BlockId id, BlockState state) {
  const auto absorb_next = [&](BlockId first) {
    const BlockId second = blocks_[first].after;
    blocks_[first].size += std::exchange(blocks_[second].size, {});
    const BlockId after = blocks_[first].after = blocks_[second].after;
    if (after != none) blocks_[after].before = first;
    spare_ids_.push_back(second);
  };
  blocks_[id].state = state;
  if (is(blocks_[id].after, state)) {
    unlist(blocks_[id].after);
    absorb_next(id);
  }
  if (is(blocks_[id].before, state)) {
    id = blocks_[id].before;
    unlist(id);
    absorb_next(id);
  }
  return id;
}

CachingAllocator::BlockId CachingAllocator::best_fit(int pool, Bytes size) {
  std::vector<SizeClass>& free = pools_[pool].free;
  auto sized = std::ranges::lower_bound(free, size, {}, &SizeClass::size);
  if (sized == free.end()) return none;
  BlockId best = lists_[sized->list].back();
  if (kind_ == AllocatorKind::standard || !is(blocks_[best].after, BlockState::unmapped)) {
    lists_[sized->list].pop_back();
    drop_if_empty(pools_[pool], sized);
    return best;
  }
  // A block that could grow counts as that much larger, so holes are filled before the end of the range. The search
  // goes on only while each next block is better.
  const auto reach = [&](BlockId id) {
    const BlockId after = blocks_[id].after;
    return blocks_[id].size + (is(after, BlockState::unmapped) ? blocks_[after].size : Bytes());
  };
  for (int place = length(lists_[sized->list]) - 1; place > 0 || ++sized != free.end();) {
    place = (place > 0 ? place : length(lists_[sized->list])) - 1;
    const BlockId next = lists_[sized->list][place];
    if (reach(next) >= reach(best)) break;
    best = next;
  }
  unlist(best);
  return best;
}

CachingAllocator::BlockId CachingAllocator::add_segment(int pool, Bytes size) {
  const Bytes whole = size < min_unshared ? page_of(pool) : rounded_up(size, small_segment);
  if (!has_room_for(whole)) return none;
  const BlockId id = add_block({.address = next_address_, .size = whole, .pool = pool});
  next_address_ = checked_sum(next_address_, whole.count());
  call_driver(HistoryAction::segment_alloc, blocks_[id]);
  return id;
}

CachingAllocator::BlockId CachingAllocator::expand(int pool, Bytes size) {
  const auto start_of_run = [&](BlockId id) {
    return is(blocks_[id].before, BlockState::free) ? blocks_[id].before : id;
  };
  const auto is_long_enough = [&](BlockId unmapped) {
    Bytes run;
    for (BlockId id = start_of_run(unmapped); run < size && id != none && !is(id, BlockState::live);
         id = blocks_[id].after)
      run += blocks_[id].size;
    return run >= size;
  };
  const std::vector<BlockId>& holes = pools_[pool].unmapped;
  if (std::ranges::none_of(holes, is_long_enough)) {
    const Bytes range = rounded_up(size, address_range);
    list(add_block({.address = next_address_, .size = range, .pool = pool, .state = BlockState::unmapped}));
    next_address_ = checked_sum(next_address_, range.count());
  }
  BlockId id = start_of_run(*std::ranges::find_if(holes, is_long_enough));
  while (!is(id, BlockState::free) || blocks_[id].size < size) {
    const BlockId hole = is(id, BlockState::free) ? blocks_[id].after : id;
    const Bytes missing = size - (hole == id ? Bytes() : blocks_[id].size);
    const Bytes pages = std::min(rounded_up(missing, page_of(pool)), blocks_[hole].size);
    if (!has_room_for(pages)) return none;
    unlist(hole);
    if (pages < blocks_[hole].size) list(split(hole, pages));
    call_driver(HistoryAction::segment_map, blocks_[hole]);
    list(id = merge_as(hole, BlockState::free));
  }
  unlist(id);
  return id;
}

void CachingAllocator::unmap_pages(BlockId id) {
  const Count page = page_of(blocks_[id].pool).count();
  const Count start = blocks_[id].address;
  const Count first = round_up(start, page);
  const Count end = (start + blocks_[id].size.count()) / page * page;
  if (first >= end) return;
  unlist(id);
  if (first > start) list(std::exchange(id, split(id, Bytes(first - start))));
  if (blocks_[id].size > Bytes(end - first)) list(split(id, Bytes(end - first)));
  call_driver(HistoryAction::segment_unmap, blocks_[id]);
  list(merge_as(id, BlockState::unmapped));
}

}  // namespace steptime::sim
