#include <fmt/format.h>

#include "core/unit_text.hpp"
#include "report/layout.hpp"
#include "tools/bench/benchmarks.hpp"
#include "tools/bench/process.hpp"

namespace steptime::bench {

std::string scale() {
  struct Case {
    const char* name;
    const char* setting;
    int gpus;
    const char* target;
  };
  constexpr const char* fsdp = "parallel.strategy=fsdp";
  constexpr const char* hsdp = "parallel.shard_group=8";
  constexpr const char* ddp = "parallel.strategy=ddp";
  std::vector<Row> rows{{"Llama 3 8B", "H100s", "time", "memory", "against the row above", "target"}};
  std::pair<int, Duration> previous;
  for (const auto& [name, setting, gpus, target] : {Case{"FSDP", fsdp, 1024, "50 ms"},
                                                    {"FSDP", fsdp, 13'104, "15x for 10x the ranks"},
                                                    {"FSDP", fsdp, 131'072, "2 s, 1 GiB, 15x for 10x the ranks"},
                                                    {"HSDP", hsdp, 1024, ""},
                                                    {"HSDP", hsdp, 131'072, ""},
                                                    {"DDP", ddp, 1024, ""},
                                                    {"DDP", ddp, 131'072, ""}}) {
    const ProcessCost cost = measure_process({STEPTIME_PROGRAM, "run", "scenarios/llama-3-8b-fsdp.json", "--set",
                                              fmt::format("cluster.nodes={}", gpus / 8), "--set", setting},
                                             5);
    const bool grows = previous.first > 0 && gpus > previous.first;
    rows.push_back({name, grouped_count(gpus), to_text(cost.wall_time), to_text(cost.peak_memory),
                    grows ? fmt::format("{:.1f}x for {:.1f}x the ranks", cost.wall_time / previous.second,
                                        real(gpus) / previous.first)
                          : "",
                    target});
    previous = {gpus, cost.wall_time};
  }
  std::vector<Row> largest{{"Llama 3.1 405B on 16,384 H100s", "time", "memory", "target"}};
  for (const int virtual_stages : {1, 8}) {
    const ProcessCost cost = measure_process({STEPTIME_PROGRAM, "run", "scenarios/llama-3.1-405b-megatron.json",
                                              "--set", fmt::format("parallel.virtual_stages={}", virtual_stages)},
                                             5);
    largest.push_back({virtual_stages == 1 ? "tensor 8, pipeline 16" : "the same, interleaved", to_text(cost.wall_time),
                       to_text(cost.peak_memory), "1 s, 1 GiB"});
  }
  std::vector<Row> faulty{{"Llama 3 8B under FSDP on 16,384 H100s", "time", "memory", "target"}};
  for (const auto& [name, fault, target] :
       {std::array{"one slow rank, and again with it mended", R"({"kind": "slow_rank", "rank": 5, "slowdown": 2})",
                   "1 s"},
        {"one step with jitter on every rank", R"({"kind": "jitter", "sigma": 0.05})", "5 s"}}) {
    const std::string steps =
        std::string_view(fault).find("jitter") == std::string_view::npos ? "steps=null" : "steps=1";
    const ProcessCost cost =
        measure_process({STEPTIME_PROGRAM, "run", "scenarios/llama-3-8b-fsdp.json", "--set", "cluster.nodes=2048",
                         "--set", fmt::format("faults=[{}]", fault), "--set", steps},
                        5);
    faulty.push_back({name, to_text(cost.wall_time), to_text(cost.peak_memory), target});
  }
  return "The whole process, median of five runs\n" + table(rows, "<>>><<") + '\n' + table(largest, "<>><") + '\n' +
         table(faulty, "<>><");
}

}  // namespace steptime::bench
