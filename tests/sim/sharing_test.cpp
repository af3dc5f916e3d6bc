#include "sim/network/event_queue.hpp"
#include "sim/network/partition.hpp"
#include "sim/network/shared_links.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

struct TestFlow {
  std::vector<LinkUse> uses;
  Count bytes;
  Count cap = 1'000'000;
};

/// In seconds, for flows that all start at once.
std::vector<double> finish_times(const std::vector<Count>& capacities, const std::vector<TestFlow>& flows) {
  SharedLinks links;
  for (const Count capacity : capacities) links.add_link(Bandwidth(capacity));
  for (const TestFlow& flow : flows) {
    links.start(links.add_flow(flow.uses), Work{flow.bytes} * picoseconds_per_second, Bandwidth(flow.cap), {});
  }
  std::vector<double> times(flows.size());
  EventQueue<int> events;
  for (Duration now; now != never; now = events.next_time()) {
    while (events.next_time() == now) {
      if (const int flow = events.pop(); links.try_finish(flow, now)) times[flow] = seconds(now);
    }
    for (const auto& [time, flow] : links.share(now)) events.push(time, flow);
  }
  return times;
}

constexpr LinkUse first_link{0, unit_weight};
constexpr LinkUse second_link{1, unit_weight};

}  // namespace

TEST_CASE("A flow speeds up when its rival finishes", "[network]") {
  // Both run at 5 until the first has sent its 10, at 2 s. The other has 20 left, at 10.
  CHECK(finish_times({10}, {{{first_link}, 10}, {{first_link}, 30}}) == std::vector{2.0, 4.0});
}

TEST_CASE("What a capped flow cannot use goes to the others", "[network]") {
  CHECK(finish_times({10}, {{{first_link}, 8}, {{first_link}, 20, 2}}) == std::vector{1.0, 10.0});
}

TEST_CASE("A flow that is held back on one link leaves more on another", "[network]") {
  // The link of 4 gives 2 each to the last two, so the first gets 10 - 2.
  CHECK(finish_times({10, 4}, {{{first_link}, 8}, {{first_link, second_link}, 4}, {{second_link}, 4}}) ==
        std::vector{1.0, 2.0, 2.0});
}

TEST_CASE("Links are shared by connection", "[network]") {
  // Three connections and one make four, so each runs at 3.
  CHECK(finish_times({12}, {{{{0, 3 * unit_weight}}, 3}, {{first_link}, 3}}) == std::vector{1.0, 1.0});
}

TEST_CASE("Colour refinement runs until nothing splits", "[network]") {
  // A path of seven is symmetric about its middle, and its ends split the others off one by one.
  const std::vector<LabelledEdge> path{{0, 1}, {1, 2}, {2, 3}, {3, 4}, {4, 5}, {5, 6}};
  CHECK(refine_colours({1, 0, 0, 0, 0, 0, 1}, path) == std::vector{0, 1, 2, 3, 2, 1, 0});
  CHECK(refine_colours({0, 0, 0, 0}, {{0, 1, 5}, {2, 3, 6}}) == std::vector{0, 0, 1, 1});
  // Vertices 3 and 4 get a weight of 2 in all from one class, and vertex 5 gets none.
  CHECK(refine_colours({0, 0, 0, 1, 1, 1}, {{0, 3, 0, 1}, {1, 3, 0, 1}, {2, 4, 0, 2}}) ==
        std::vector{0, 0, 0, 1, 1, 2});
}

}  // namespace steptime::testing
