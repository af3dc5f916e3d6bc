#include <filesystem>

#include <fmt/format.h>

#include "core/file_writing.hpp"
#include "core/unit_text.hpp"
#include "report/layout.hpp"
#include "tools/bench/benchmarks.hpp"
#include "tools/bench/process.hpp"

namespace steptime::bench {
namespace {

using Command = std::vector<std::string>;

struct Growing {
  const char* what;
  int usual;
  /// It may write an input, or a folder of them, at `file`.
  Command (*command)(int size, const std::string& file);
};

/// Copies of `part`, each with its number for {0}.
std::string numbered(const char* part, int count, const char* between = ",\n") {
  std::string text;
  for (int index = 0; index < count; ++index)
    text += (index > 0 ? between : "") + fmt::format(fmt::runtime(part), index);
  return text;
}

Command on_llama(const char* verb, const Command& options) {
  Command words{verb, "scenarios/llama-3-8b-fsdp.json"};
  words.insert(words.end(), options.begin(), options.end());
  return words;
}

Command with_setting(const char* key, int value) {
  return on_llama("run", {"--set", fmt::format("{}={}", key, value)});
}

Command on_file(const char* verb, const std::string& file, const std::string& text) {
  write_text_file(file, text);
  return {verb, file};
}

std::string trace_of(int rank, int ranks, int events) {
  constexpr const char* event = R"({{"ph": "X", "cat": "kernel", "name": "gemm", "tid": 7, "ts": 1{0:07}0, "dur": 5}})";
  return fmt::format(R"({{"distributedInfo": {{"backend": "nccl", "rank": {}, "world_size": {}}},
      "deviceProperties": [{}], "traceEvents": [{},
      {{"ph": "X", "cat": "kernel", "name": "ncclKernel_AllReduce", "tid": 8, "ts": 1, "dur": 5000,
        "args": {{"Collective name": "allreduce", "dtype": "Float", "In msg nelems": 1000000}}}}]}})",
                     rank, ranks, numbered(R"({{"name": "NVIDIA H100 80GB HBM3"}})", 8), numbered(event, events));
}

std::vector<Growing> growing_jobs() {
  using File = const std::string&;
  return {
      {"nodes", 128, [](int size, File) { return with_setting("cluster.nodes", size); }},
      {"layers", 126, [](int size, File) { return with_setting("model.num_hidden_layers", size); }},
      {"micro-batches", 64, [](int size, File) { return with_setting("training.accumulation", size); }},
      {"micro-batches in a pipeline of 8", 64,
       [](int size, File) {
         return on_llama("run", {"--set", R"(parallel={"strategy": "zero1", "framework": "megatron", "pipeline": 8})",
                                 "--set", fmt::format("training.accumulation={}", size)});
       }},
      {"steps under jitter", 31,
       [](int size, File) {
         return on_llama(
             "run", {"--set", R"(faults=[{"kind": "jitter", "sigma": 0.05}])", "--set", fmt::format("steps={}", size)});
       }},
      {"rows of a sweep", 200,
       [](int size, File) {
         return on_llama("sweep", {"--threads", "1", "--vary", fmt::format("seed=1..{}", size)});
       }},
      {"labels in a config.json", 9000,
       [](int size, File file) {
         return on_file(
             "model", file,
             fmt::format(R"({{"model_type": "vit", "id2label": {{{}}}}})", numbered(R"("{0}": "class {0}")", size)));
       }},
      {"leaves in a topology.conf", 200,
       [](int size, File file) {
         return on_file("topology", file, numbered("SwitchName=s{0} Nodes=r{0}n[1-16]", size, "\n"));
       }},
      {"measurement lines", 200,
       [](int size, File file) {
         return on_file(
             "check", file,
             numbered(
                 R"({{"scenario": {{"cluster": "dgx-h100"}}, "collective": "all_reduce", "points": [[1024, 2e-5]], "run": {0}}})",
                 size, "\n"));
       }},
      {"events in a trace", 100'000, [](int size, File file) { return on_file("check", file, trace_of(0, 8, size)); }},
      {"ranks, with a trace of each", 256, [](int size, File folder) {
         std::filesystem::create_directory(folder);
         for (int rank = 0; rank < size; ++rank)
           write_text_file(fmt::format("{}/{}.json", folder, rank), trace_of(rank, size, 100));
         return Command{"check", folder};
       }}};
}

}  // namespace

std::string growth() {
  const std::string file = (std::filesystem::path(STEPTIME_PROGRAM).parent_path() / "growth-input").string();
  std::vector<Row> rows{{"", "usual", "time", "memory", "ten times: time", "memory"}};
  for (const auto& [what, usual, command] : growing_jobs()) {
    Row& row = rows.emplace_back(Row{what, grouped_count(usual)});
    for (const int size : {usual, 10 * usual}) {
      Command words = command(size, file);
      words.insert(words.begin(), STEPTIME_PROGRAM);
      const ProcessCost cost = measure_process(words, 3);
      row.insert(row.end(), {to_text(cost.wall_time), to_text(cost.peak_memory)});
      std::filesystem::remove_all(file);
    }
  }
  return "The whole process, median of three runs\n" + table(rows, "<>>>>>");
}

}  // namespace steptime::bench
