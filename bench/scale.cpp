#include <fmt/format.h>

#include "bench/benchmarks.hpp"
#include "bench/process.hpp"
#include "core/unit_text.hpp"
#include "report/layout.hpp"

namespace steptime::bench {

std::string scale() {
  struct Case {
    const char* strategy;
    int gpus;
    const char* target;
  };
  std::vector<Row> rows{{"Llama 3 8B", "H100s", "time", "memory", "against the row above", "target"}};
  std::pair<int, Duration> previous;
  for (const auto& [strategy, gpus, target] : {Case{"fsdp", 1024, "50 ms"},
                                               {"fsdp", 13'104, "15x for 10x the ranks"},
                                               {"fsdp", 131'072, "2 s, 1 GiB, 15x for 10x the ranks"},
                                               {"hsdp", 1024, ""},
                                               {"hsdp", 131'072, ""}}) {
    const ProcessCost cost =
        measure_process({STEPTIME_PROGRAM, "run", fmt::format("scenarios/llama-3-8b-{}.json", strategy), "--set",
                         fmt::format("cluster.nodes={}", gpus / 8), "--set", "training.global_batch=null"},
                        7);
    const bool grows = previous.first > 0 && gpus > previous.first;
    rows.push_back({strategy, grouped_count(gpus), to_text(cost.wall_time), to_text(cost.peak_memory),
                    grows ? fmt::format("{:.1f}x for {:.1f}x the ranks", cost.wall_time / previous.second,
                                        real(gpus) / previous.first)
                          : "",
                    target});
    previous = {gpus, cost.wall_time};
  }
  return "The whole process, median of 7 runs\n" + table(rows, "<>>><<");
}

}  // namespace steptime::bench
