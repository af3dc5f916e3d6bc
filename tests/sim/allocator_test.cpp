#include <cstdlib>
#include <map>
#include <set>

#include "core/plain_text.hpp"
#include "core/text_file.hpp"
#include "sim/memory/caching_allocator.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

using DriverCall = std::tuple<std::string, Count, Count>;

/// Plays a real GPU's requests, and counts where the allocator answers otherwise than the GPU did.
class TracePlayer {
 public:
  explicit TracePlayer(std::vector<Json> events) : events_(std::move(events)) {
    allocator_.record_history([this](const AllocatorEvent& event) {
      using enum AllocatorEvent::Action;
      if (event.action == segment_alloc || event.action == segment_free)
        made_.emplace(event.action == segment_alloc ? "segment_alloc" : "segment_free", event.address,
                      event.size.count());
    });
  }

  const CachingAllocator& allocator() const { return allocator_; }

  int differences() {
    int differing = 0;
    for (std::size_t index = restore_segments(); index < events_.size(); ++index) {
      const std::string action = events_[index][0];
      const Count address = events_[index][1];
      if (action == "alloc") {
        differing +=
            allocator_.block(live_[address] = allocator_.allocate(size_at(index)).value()).address == address ? 0 : 1;
      } else if (action == "free") {
        allocator_.free(live_.extract(address).mapped());
      } else {
        recorded_.emplace(action, address, size_at(index).count());
        action == "segment_alloc" ? allocator_.place_next_segment(address) : allocator_.empty_cache();
        continue;
      }
      differing += std::exchange(made_, {}) == std::exchange(recorded_, {}) ? 0 : 1;
    }
    return differing + (made_ == recorded_ ? 0 : 1);
  }

 private:
  Bytes size_at(std::size_t index) const { return Bytes(events_[index][2].get<Count>()); }

  /// Returns the index of the first event after the starting state.
  std::size_t restore_segments() {
    std::map<Count, Bytes> segments;
    std::map<Count, Bytes> blocks;
    std::size_t index = 0;
    for (; events_[index][0] == "segment" || events_[index][0] == "block"; ++index)
      (events_[index][0] == "segment" ? segments : blocks)[events_[index][1]] = size_at(index);
    for (const auto& [address, size] : segments) {
      const std::vector<std::pair<Count, Bytes>> own(blocks.lower_bound(address),
                                                     blocks.lower_bound(address + size.count()));
      for (const int block : allocator_.restore(address, size, own)) live_[allocator_.block(block).address] = block;
    }
    return index;
  }

  std::vector<Json> events_;
  CachingAllocator allocator_{AllocatorKind::standard};
  std::map<Count, CachingAllocator::BlockId> live_;
  std::set<DriverCall> made_;
  std::set<DriverCall> recorded_;
};

}  // namespace

TEST_CASE("The allocator gives the segments and addresses that real GPUs did", "[allocator]") {
  const char* other = std::getenv("STEPTIME_TRACES");  // NOLINT(concurrency-mt-unsafe): no other thread runs.
  int traces = 0;
  for (const auto& file :
       std::filesystem::directory_iterator(other != nullptr ? other : "tests/data/allocator_traces")) {
    if (file.path().extension() == ".md") continue;
    CAPTURE(file.path().string());
    std::vector<Json> lines;
    for (const std::string& line : lines_of(read_text_file(file.path()))) {
      if (!line.empty()) lines.push_back(Json::parse(line));
    }
    TracePlayer player({lines.begin() + 1, lines.end()});
    CHECK(player.differences() == 0);
    CHECK(player.allocator().reserved().count() == lines.front()["final_reserved"].get<Count>());
    CHECK(player.allocator().allocated().count() == lines.front()["final_allocated"].get<Count>());
    ++traces;
  }
  CHECK(traces >= 2);
}

TEST_CASE("A stream's free blocks serve no other stream until a retry releases them", "[allocator]") {
  CachingAllocator roomy(AllocatorKind::standard);
  CachingAllocator limited(AllocatorKind::standard, mebibytes(150));
  for (CachingAllocator* allocator : {&roomy, &limited}) {
    allocator->free(allocator->allocate(mebibytes(100)).value());
    CHECK(allocator->allocate(mebibytes(100), PoolStream::gather));
  }
  CHECK(roomy.reserved() == mebibytes(200));
  CHECK(limited.peak_reserved() == mebibytes(100));
  CHECK(limited.driver_work().retries == 1);
}

TEST_CASE("A block that another stream uses comes back when the host has waited for it", "[allocator]") {
  // With a lead of n, n freed blocks are outstanding when the next is asked for.
  const int lead = GENERATE(0, 1, 2);
  CachingAllocator allocator(AllocatorKind::standard);
  for (int unit = 0; unit < 10; ++unit) {
    allocator.free_when_done(allocator.allocate(mebibytes(100)).value());
    CHECK(allocator.allocated() == Bytes());
    allocator.limit_lead(lead);
  }
  CHECK(allocator.reserved() == mebibytes(100) * (lead + 1));
}

TEST_CASE("One live block pins a whole segment, but only its own expandable pages", "[allocator]") {
  const AllocatorKind kind = GENERATE(AllocatorKind::standard, AllocatorKind::expandable);
  CachingAllocator allocator(kind, mebibytes(160));
  allocator.free(allocator.allocate(mebibytes(100)).value());
  REQUIRE(allocator.allocate(mebibytes(10)));
  CHECK(allocator.allocate(mebibytes(120)).has_value() == (kind == AllocatorKind::expandable));
  // The 130 MiB take seven pages of 20.
  CHECK(allocator.reserved() == mebibytes(kind == AllocatorKind::expandable ? 140 : 100));
}

TEST_CASE("An expandable segment fills a hole before its end, and unmaps holes to grow", "[allocator]") {
  CachingAllocator allocator(AllocatorKind::expandable, mebibytes(120));
  const int first = allocator.allocate(mebibytes(60)).value();
  REQUIRE(allocator.allocate(mebibytes(25)));
  allocator.free(first);
  // The 15 MiB at the end would be the better fit.
  const int small = allocator.allocate(mebibytes(5)).value();
  CHECK(allocator.block(small).address == 0);
  allocator.free(small);
  CHECK(allocator.block(allocator.allocate(mebibytes(90)).value()).address == mebibytes(85).count());
  CHECK(allocator.reserved() == mebibytes(120));
}

TEST_CASE("Blocks never overlap or exceed the room, and an empty cache holds nothing", "[allocator]") {
  const int seed = GENERATE(range(0, 20));
  Dice dice(seed);
  const Bytes room = mebibytes(600);
  CachingAllocator allocator(seed % 2 == 0 ? AllocatorKind::standard : AllocatorKind::expandable, room);
  std::vector<CachingAllocator::BlockId> live;
  int faults = 0;
  for (int turn = 0; turn < 400; ++turn) {
    const Bytes size(dice.between(1, 1 << dice.between(8, 27)));
    if (const auto block = allocator.allocate(size, static_cast<PoolStream>(dice.between(0, 2)))) {
      live.push_back(*block);
      faults += allocator.block(*block).size < size ? 1 : 0;
    }
    if (dice.between(0, 9) < 7 && !live.empty()) {
      std::swap(live[dice.between(0, length(live) - 1)], live.back());
      turn % 3 == 0 ? allocator.free_when_done(live.back()) : allocator.free(live.back());
      live.pop_back();
    }
  }
  Count end = 0;
  Bytes total;
  for (const CachingAllocator::Segment& segment : allocator.segments()) {
    for (const CachingAllocator::Block& block : segment.blocks) {
      faults += std::exchange(end, block.address + block.size.count()) > block.address ? 1 : 0;
      total += block.size;
    }
  }
  CHECK(faults == 0);
  CHECK(total == allocator.reserved());
  CHECK(allocator.peak_reserved() <= room);
  for (const int block : live) allocator.free(block);
  allocator.empty_cache();
  CHECK(allocator.reserved() == Bytes());
}

}  // namespace steptime::testing
