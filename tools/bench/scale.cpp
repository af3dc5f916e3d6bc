#include <cstdlib>
#include <fstream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/json.hpp"
#include "core/unit_text.hpp"
#include "report/layout.hpp"
#include "tools/bench/benchmarks.hpp"
#include "tools/bench/process.hpp"

namespace steptime::bench {
namespace {

constexpr int scale_runs = 5;
constexpr const char* example_8b = "scenarios/llama-3-8b-fsdp.json";
constexpr const char* example_405b = "scenarios/llama-3.1-405b-megatron.json";

struct ScaleCase {
  std::string name;
  /// The words after the program's name.
  std::vector<std::string> words;
  const char* target = "1x";
  bool release_runs_it = true;
};

std::vector<std::string> run_words(std::string scenario, const std::vector<std::string>& changes) {
  std::vector<std::string> words{"run", std::move(scenario)};
  for (const std::string& change : changes) words.insert(words.end(), {"--set", change});
  return words;
}

std::vector<ScaleCase> scale_cases() {
  std::vector<ScaleCase> all;
  const auto add_8b = [&](const char* name, const char* change, int gpus, const char* target = "1x") {
    all.push_back({fmt::format("Llama 3 8B, {}, {} H100s", name, grouped_count(gpus)),
                   run_words(example_8b, {fmt::format("cluster.nodes={}", gpus / 8), change}), target});
  };
  add_8b("FSDP", "parallel.strategy=fsdp", 1024);
  add_8b("FSDP", "parallel.strategy=fsdp", 13'104);
  add_8b("FSDP", "parallel.strategy=fsdp", 131'072, "5x, half the memory");
  add_8b("HSDP", "parallel.shard_group=8", 1024);
  add_8b("HSDP", "parallel.shard_group=8", 131'072);
  add_8b("DDP", "parallel.strategy=ddp", 1024);
  add_8b("DDP", "parallel.strategy=ddp", 131'072, "20x");
  add_8b("a slow rank", R"(faults=[{"kind": "slow_rank", "rank": 5, "slowdown": 2}])", 16'384);
  add_8b("one step of jitter", R"(faults=[{"kind": "jitter", "sigma": 0.05}])", 16'384);
  all.back().words.insert(all.back().words.end(), {"--set", "steps=1"});
  all.insert(
      all.end(),
      {{"Llama 3.1 405B, 16,384 H100s", run_words(example_405b, {"parallel.virtual_stages=1"})},
       {"the same, interleaved", run_words(example_405b, {"parallel.virtual_stages=8"})},
       {"Llama 3 70B, jitter, 1,024 H100s", run_words("tools/bench/scenarios/jitter.json", {}), "6x"},
       {"405B, partly filled racks, 2,496 GB200s", run_words("tools/bench/scenarios/partial-racks.json", {}), "15x"},
       {"DeepSeek-V3, DualPipe, 2,048 H100s", run_words("tools/bench/scenarios/dualpipe.json", {}), "", false},
       {"an all-to-all of 131,072 H100s",
        {"collective", example_8b, "--op", "all_to_all", "--sizes", "1GiB", "--set", "cluster.nodes=16384"},
        "",
        false}});
  return all;
}

ProcessCost cost_of(const std::string& program, std::vector<std::string> words, int runs) {
  words.insert(words.begin(), program);
  return measure_process(std::move(words), runs);
}

std::string from_environment(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): there is one thread.
  return value == nullptr ? otherwise : value;
}

/// Times every measured run once, and the slowest again.
std::string slowest_measured_run(const std::string& release) {
  const std::string file = from_environment("STEPTIME_BENCH_RUNS", "tests/data/training_runs.jsonl");
  const std::string scenario = "build/bench-scenario.json";
  std::vector<std::pair<Duration, Json>> runs;
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    Json run = Json::parse(line);
    std::ofstream(scenario) << run.at("scenario");
    runs.emplace_back(cost_of(STEPTIME_PROGRAM, run_words(scenario, {}), 1).wall_time, std::move(run));
  }
  const Json& slowest = std::ranges::max_element(runs, {}, &std::pair<Duration, Json>::first)->second;
  std::ofstream(scenario) << slowest.at("scenario");
  const Duration longest = cost_of(STEPTIME_PROGRAM, run_words(scenario, {}), scale_runs).wall_time;
  const Duration example =
      cost_of(release + "/build/bin/steptime", run_words(release + '/' + example_405b, {}), scale_runs).wall_time;
  return fmt::format(
      "The slowest of {} in {}, one of {}, takes {}: {:.2f} times the release's own 405B example, at {} (target 2)\n",
      counted(length(runs), "run"), file, slowest.value("series", "no series"), to_text(longest), longest / example,
      to_text(example));
}

}  // namespace

std::string scale() {
  const std::string release = "build/release";
  std::vector<Row> rows{{"work", "time", "memory", "the release's time", "memory", "faster by", "target"}};
  for (const ScaleCase& each : scale_cases()) {
    const ProcessCost own = cost_of(STEPTIME_PROGRAM, each.words, scale_runs);
    Row& row =
        rows.emplace_back(Row{each.name, to_text(own.wall_time), to_text(own.peak_memory), "", "", "", each.target});
    if (!each.release_runs_it) continue;
    const ProcessCost old = cost_of(release + "/build/bin/steptime", each.words, scale_runs);
    row[3] = to_text(old.wall_time);
    row[4] = to_text(old.peak_memory);
    row[5] = fmt::format("{:.1f}x", old.wall_time / own.wall_time);
  }
  return "The whole process, median of five runs\n" + table(rows, "<>>>>><") + slowest_measured_run(release);
}

}  // namespace steptime::bench
