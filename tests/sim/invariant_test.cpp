#include <fmt/format.h>

#include "sim/scenario/scenario.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// What a key is set to, to see whether anything overflows.
std::vector<std::string> extremes_of(const Json& rule) {
  const std::string kind = rule.value("$ref", "");
  if (kind.ends_with("/time")) return {"0 s", "1 ps", "100 d", "1e9 d"};
  if (kind.ends_with("/size")) return {"0 B", "1 B", "9e18 B"};
  if (kind.ends_with("/rate")) return {"1 B/s", "9e18 B/s"};
  return {"0", "1e-300", "1", "1e6", "1e9", "1e15", "9e18", "1e300"};
}

void collect_keys(const Json& schema, const Json& rule, const std::string& path, std::map<std::string, Json>& keys) {
  if (!path.empty() && !rule.contains("properties") && !rule.contains("anyOf")) keys.emplace(path, rule);
  if (rule.contains("$ref"))
    collect_keys(schema, schema[Json::json_pointer(rule["$ref"].get<std::string>().substr(1))], path, keys);
  for (const Json& option : rule.value("anyOf", Json::array())) collect_keys(schema, option, path, keys);
  const Json members = rule.value("properties", Json::object());
  for (const auto& member : members.items())
    collect_keys(schema, member.value(), path + (path.empty() ? "" : ".") + member.key(), keys);
}

/// The total length of the union of some intervals.
double covered_seconds(std::vector<std::pair<Duration, Duration>> intervals) {
  std::ranges::sort(intervals);
  Duration total;
  Duration reached;
  for (const auto& [start, end] : intervals) {
    total += std::max(end, reached) - std::max(start, reached);
    reached = std::max(end, reached);
  }
  return seconds(total);
}

/// Works out the mean rank's idle time from the definition in breakdown.hpp, rank by rank and by another method.
double idle_seconds(const Prediction& prediction) {
  const Job& job = prediction.job;
  double sum = 0;
  for (Rank rank = 0; rank < length(job.program_of_rank); ++rank) {
    const TaskList& tasks = job.programs[job.program_of_rank[rank]].tasks;
    std::vector<std::pair<Duration, Duration>> occupied;
    for (std::size_t index = 0; index < tasks.size(); ++index) {
      const Span& span = prediction.simulation.timeline.of_rank(rank)[index];
      occupied.emplace_back(tasks[index].computes() ? span.start : span.underway, span.end);
      if (tasks[index].computes()) sum += seconds(span.underway - span.start);
    }
    sum += seconds(prediction.step_time) - covered_seconds(occupied);
  }
  return sum / length(job.program_of_rank);
}

}  // namespace

TEST_CASE("More bandwidth never slows a lone collective", "[invariants]") {
  const int seed = GENERATE(range(0, 120));
  Dice dice(seed);
  Json platform = random_platform(dice, 32);
  platform["collectives"]["algorithm"] =
      dice.pick({"auto", "auto", "ring", "tree", "halving-doubling", "hierarchical", "parameter-server"});
  const Operation operation = operations.parse(operations.words.at(dice.between(0, length(operations.words) - 1)));
  const Bytes size(Count{1} << dice.between(8, 32));
  const Json::json_pointer rate(dice.one_in(3) ? "/cluster/gpu/link_bandwidth" : "/cluster/network/bandwidth");
  platform["cluster"]["gpu"] = {{"preset", "h100-sxm"}};
  CAPTURE(seed, platform.dump(), operation_name(operation), size.count(), rate.to_string());
  double before = HUGE_VAL;
  for (const int gigabytes : {1, 5, 6, 50, 2000}) {
    platform[rate] = fmt::format("{} GB/s", gigabytes);
    const double time = collective_seconds(platform, operation, size);
    CHECK(time <= before);
    before = time;
  }
}

TEST_CASE("No collective beats the links into its ranks' nodes", "[invariants]") {
  const int seed = GENERATE(range(200, 280));
  Dice dice(seed);
  Json platform = random_platform(dice, 32);
  platform["collectives"]["algorithm"] = dice.pick({"auto", "ring", "tree", "halving-doubling", "hierarchical"});
  const Json& cluster = platform["cluster"];
  const double nodes = cluster["nodes"];
  const Bytes size(Count{1} << dice.between(20, 32));
  const double into_node = real(parse_quantity<Bandwidth>(cluster["network"]["bandwidth"].get<std::string>()).count()) *
                           cluster["network"]["nics_per_node"].get<double>();
  CAPTURE(seed, platform.dump(), size.count());
  // A node must hear the other nodes' share to gather it, and twice that to all-reduce (Patarasuk and Yuan, 2009).
  const double bound = real(size.count()) * (nodes - 1) / nodes / into_node;
  CHECK(collective_seconds(platform, Operation::all_gather, size) >= bound * (1 - 1e-6));
  CHECK(collective_seconds(platform, Operation::all_reduce, size) >= 2 * bound * (1 - 1e-6));
}

TEST_CASE("A step keeps its bounds, its parts add up, and its memory returns to where it began", "[invariants]") {
  const int seed = GENERATE(range(1000, 1200));
  Dice dice(seed);
  const Json scenario = random_scenario(dice);
  CAPTURE(seed, scenario.dump());
  const Prediction prediction = predicted(scenario);
  CHECK(prediction.mfu > 0);
  CHECK(prediction.mfu < 1);
  for (const LinkTraffic& link : prediction.simulation.traffic.links)
    CHECK(link.payload / link.nameplate <= prediction.step_time);

  const Breakdown& breakdown = prediction.breakdown;
  CHECK_THAT(seconds(breakdown.idle), WithinAbs(idle_seconds(prediction), 1e-10));
  CHECK(breakdown.longest_compute <= prediction.step_time);
  Duration parts;
  for (const auto& [name, time] : breakdown.parts()) {
    CHECK(time >= Duration());
    parts += time;
  }
  CHECK_THAT(seconds(parts), WithinAbs(seconds(prediction.step_time), 1e-10));

  CHECK(prediction.memory.model_state <= prediction.memory.peak_allocated());
  for (const Program& program : prediction.job.programs) {
    MemoryUse held = program.resident;
    Bytes lowest;
    for (const Task& task : program.tasks)
      lowest = std::min(lowest, std::ranges::min((held = held + task.memory.change).sizes));
    CHECK(lowest == Bytes());
    CHECK(held == program.resident);
  }
}

TEST_CASE("Each allocation is made once and freed once, and replaying them gives the peak", "[invariants]") {
  const int seed = GENERATE(range(1200, 1300));
  Dice dice(seed);
  const Json scenario = random_scenario(dice);
  CAPTURE(seed, scenario.dump());
  const BuiltJob prediction = build_job(scenario_of(scenario));
  const Program& program = prediction.job.programs[prediction.job.program_of_rank[prediction.fullest_rank]];
  std::set<AllocationId> seen;
  std::map<AllocationId, Bytes> live;
  Bytes held = program.resident.total();
  Bytes peak = held;
  int faults = 0;
  program.allocations.for_each([&](const MemoryEvent& event, int /*tasks*/) {
    const Allocation& allocation = event.allocation;
    if (event.kind == MemoryEvent::Kind::limit_lead) return;
    if (event.kind == MemoryEvent::Kind::allocate || event.kind == MemoryEvent::Kind::keep) {
      faults += seen.insert(allocation.id).second ? 0 : 1;
      if (event.kind == MemoryEvent::Kind::allocate)
        peak = std::max(peak, held += live[allocation.id] = allocation.size);
      return;
    }
    faults += live[allocation.id] == allocation.size ? 0 : 1;
    live.erase(allocation.id);
    held -= allocation.size;
  });
  CHECK(faults == 0);
  CHECK(live.empty());
  CHECK(peak == prediction.memory.peak_allocated());
}

TEST_CASE("FSDP2 gathers into a buffer on the all-gather's stream, and unpacks on the compute stream", "[invariants]") {
  // PyTorch 2.13, _fsdp_collectives.py: foreach_all_gather and foreach_all_gather_copy_out.
  const BuiltJob prediction = build_job(scenario_of(json(R"({"model": "small-llama", "parallel": {"strategy": "fsdp"},
      "cluster": {"gpu": "h100-sxm", "gpus_per_node": 2}, "training": {"sequence_length": 64}})")));
  std::map<PoolStream, int> gathered;
  prediction.job.programs.front().allocations.for_each([&](const MemoryEvent& event, int /*tasks*/) {
    if (event.kind == MemoryEvent::Kind::allocate && event.allocation.category == Category::gathered)
      ++gathered[event.allocation.stream];
  });
  // The root is gathered once, and each of the four layers twice.
  CHECK(gathered == std::map<PoolStream, int>{{PoolStream::compute, 9}, {PoolStream::gather, 9}});
}

TEST_CASE("At the extremes of every key, a run is refused or its figures are sane", "[extremes][slow]") {
  const std::string base = R"({"model": {"preset": "small-llama", "num_hidden_layers": 1},
      "cluster": {"preset": "dgx-a100", "nodes": 2, "gpus_per_node": 2}, "training": {"sequence_length": 64},
      "parallel": {"strategy": "zero3"}, "job": {"tokens": "1B", "node_mtbf": "100 d", "checkpoint_time": "60 s"}})";
  const Json schema = json(command({"schema"}).output);
  std::map<std::string, Json> keys;
  collect_keys(schema, schema, "", keys);
  REQUIRE(keys.size() > 100);
  // These make a job as large as they say, and have tests of their limits.
  for (const char* key : {"cluster.nodes", "training.accumulation", "training.global_batch", "steps"})
    CHECK(keys.erase(key) == 1);
  for (const auto& [key, rule] : keys) {
    for (const std::string& value : extremes_of(rule)) {
      const Outcome outcome = command({"run", "-", "--json", "--set", fmt::format("{}={}", key, value)}, base);
      CAPTURE(key, value, outcome.errors);
      CHECK((outcome.status == 0 || outcome.status == 2));
      if (outcome.status != 0) continue;
      const Json figures = leaves_of(json(outcome.output));
      CHECK(figures["step_time_s"] > 0);
      for (const auto& figure : figures.items()) {
        if (figure.value().is_number() && figure.value() < 0) CHECK(figure.key() == "memory.headroom_bytes");
      }
    }
  }
}

}  // namespace steptime::testing
