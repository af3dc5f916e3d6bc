#include <algorithm>

#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// Four buckets of one size, on eight ranks.
Json equal_buckets(const std::string& fault) {
  Json scenario =
      json(R"({"model": {"layers": [{"repeat": 4, "parameters": 1000000, "forward": "1 ms", "backward": "2 ms"}]},
      "cluster": "dgx-h100", "parallel": {"bucket_size": "1 MB"}})");
  scenario["faults"] = Json::array({json(fault)});
  return scenario;
}

}  // namespace

TEST_CASE("A skipped collective mixes the buckets after it, and then hangs the others", "[lockstep]") {
  const Outcome outcome =
      command({"run", "-", "--json"}, equal_buckets(R"({"kind": "skip_collective", "rank": 5, "index": 1})").dump());
  CHECK(outcome.status == 3);
  const Json answer = json(outcome.output);
  CHECK(answer["deadlock"]["culprits"] == json("[5]"));
  CHECK(answer["deadlock"]["waiting"] ==
        json(R"([{"op": "all_reduce", "bytes": 4000000, "subject": "bucket 3", "group": "replicas",
      "call": 3, "ranks": [0, 1, 2, 3, 4, 6, 7], "missing": [5]}])"));
  CHECK_THAT(
      outcome.errors,
      contains("rank 5 gave all_reduce of 3.81 MiB (bucket 2) and the others all_reduce of 3.81 MiB (bucket 1)"));
}

TEST_CASE("Swapped collectives of one size raise nothing, and are reported as mixed", "[lockstep]") {
  const Outcome outcome =
      command({"run", "-", "--json"}, equal_buckets(R"({"kind": "swap_collectives", "rank": 2, "index": 0})").dump());
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.errors, contains("silently mixed"));
  CHECK(json(outcome.output)["mixed_buffers"][0]["ranks"] == json("[2]"));
}

TEST_CASE("Two ranks that disagree are both candidates", "[lockstep]") {
  const Json scenario = with(equal_buckets(R"({"kind": "wrong_size", "rank": 1, "index": 2, "size": "1 kB"})"),
                             R"({"cluster": {"preset": "dgx-h100", "gpus_per_node": 2}})");
  const Outcome outcome = command({"run", "-"}, scenario.dump());
  CHECK(outcome.status == 3);
  CHECK_THAT(outcome.output, contains("Candidates  ranks 0-1 wait for each other"));
}

TEST_CASE("A fault must name a collective that its rank issues", "[lockstep]") {
  CHECK_THROWS_WITH(predicted(equal_buckets(R"({"kind": "skip_collective", "rank": 5, "index": 4})")),
                    contains("faults[0].index: expected at most 3"));
  CHECK_THROWS_WITH(predicted(equal_buckets(R"({"kind": "swap_collectives", "rank": 5, "index": 3})")),
                    contains("none to swap it with"));
}

TEST_CASE("In any job, a hang is laid at the faulty rank's door, and only a fault makes one", "[lockstep][slow]") {
  int hangs = 0;
  int certain = 0;
  for (int seed = 5000; seed < 5400; ++seed) {
    Dice dice(seed);
    Json scenario = random_scenario(dice);
    if (seed % 10 == 0) scenario["collectives"]["fidelity"] = "message";
    const Prediction healthy = predicted(scenario);
    const Rank rank = dice.between(0, length(healthy.job.program_of_rank) - 1);
    const std::vector<IssuedCollective> calls = collectives_of_rank(healthy, rank);
    if (calls.empty()) continue;
    Json fault{{"kind", dice.pick({"skip_collective", "swap_collectives", "wrong_size", "out_of_batches"})},
               {"rank", rank}};
    if (fault["kind"] != "out_of_batches") fault["index"] = dice.between(0, length(calls) - 1);
    if (fault["kind"] == "wrong_size") fault["size"] = "7 B";
    scenario["faults"].push_back(fault);
    CAPTURE(seed, scenario.dump());
    CHECK_FALSE(healthy.deadlock);
    CHECK(healthy.mismatches.empty());

    Prediction faulty;
    try {
      faulty = predicted(scenario);
    } catch (const InputError& error) {
      CHECK_THAT(error.what(), contains("none to swap it with"));
      continue;
    }
    if (fault["kind"] != "swap_collectives") REQUIRE(faulty.deadlock);
    const Timeline whole = predicted(with(scenario, R"({"collectives": {"folding": false}})")).simulation.timeline;
    for (Rank each = 0; each < whole.ranks.count(); ++each)
      REQUIRE(faulty.simulation.timeline.of_rank(each) == whole.of_rank(each));
    if (!faulty.deadlock) continue;
    ++hangs;
    certain += faulty.deadlock->is_certain ? 1 : 0;
    CHECK(std::ranges::count(faulty.deadlock->culprits, rank) == 1);
    if (faulty.deadlock->is_certain) CHECK(faulty.deadlock->culprits.size() == 1);
  }
  CAPTURE(hangs, certain);
  CHECK(certain > 0.8 * hangs);
}

}  // namespace steptime::testing
