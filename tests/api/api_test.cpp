#include <steptime/steptime.hpp>

#include "core/parallel.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// Compute takes 0.3 s, and then a ring of N takes 2 (N - 1) / N x 0.1 s.
constexpr const char* linked_job =
    R"({"model": {"layers": [{"parameters": 500000000, "forward": "100 ms", "backward": "200 ms"}]},
    "cluster": {"gpu": "h100-sxm", "nodes": 2, "network": {"transport": "ideal", "bandwidth": "10 GB/s"}},
    "parallel": {"framework": "ideal"}, "training": {"optimizer": "none"}})";

}  // namespace

TEST_CASE("The installed interface gives the ring's time, on several threads at once", "[api]") {
  std::vector<Estimate> steps(4);
  Workers{4}.for_each(
      4, [&](int index) { steps[index] = estimate(linked_job, {"cluster.nodes=" + std::to_string(index + 2)}); });
  for (int nodes = 2; nodes < 6; ++nodes)
    CHECK_THAT(steps[nodes - 2].step_time.count(), WithinRel(0.3 + 0.2 * (nodes - 1) / nodes, 1e-6));
  CHECK(steps[0].fits);
  CHECK(steps[0].peak_allocated_bytes == json(steps[0].json)["memory"]["peak_allocated_bytes"]);
  CHECK(steps[0].json == execute({"run", "-", "--json"}, linked_job).output);
  CHECK(steps[0].report == command({"run", "-"}, linked_job).output);
}

TEST_CASE("The installed interface reports faults in standard ways", "[api]") {
  CHECK_THROWS_AS(estimate(linked_job, {"cluster.node=4"}), std::invalid_argument);
  CHECK_THROWS_WITH(estimate(linked_job, {R"(faults=[{"kind": "out_of_batches", "rank": 1}])"}),
                    contains("nothing moves"));
  CHECK_THAT(estimate(linked_job, {"parallel.prefetch=2"}).warnings.at(0), contains("has no effect"));
  const Execution refused = execute({"rnu"});
  CHECK(refused.status == 2);
  CHECK_THAT(refused.messages, contains(R"(did you mean "run"?)"));
}

}  // namespace steptime::testing
