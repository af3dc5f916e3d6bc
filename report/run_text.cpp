#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "report/assumptions.hpp"
#include "report/cover_report.hpp"
#include "report/job_report.hpp"
#include "report/layout.hpp"
#include "report/link_report.hpp"
#include "report/lockstep_report.hpp"
#include "report/run_report.hpp"
#include "report/straggler_report.hpp"

namespace steptime {
namespace {

constexpr std::size_t indent = 12;

std::string labelled(const std::vector<Row>& lines) {
  std::string text;
  for (const Row& line : lines) text += paragraph(line[0], line[1], indent);
  return text;
}

std::string headline(const Scenario& scenario, const Prediction& prediction, const StepRange& range) {
  const int ranks = scenario.platform.cluster.ranks();
  const std::string text =
      paragraph("Step time",
                fmt::format("{}{} ({})", to_text(prediction.step_time),
                            prediction.memory.fits() ? "" : ", if it fitted", describe_range(range)),
                indent);
  std::vector<std::string> rates;
  if (prediction.tokens_per_second > 0) {
    rates.push_back(fmt::format("{} tokens/s ({} a GPU)", short_count(prediction.tokens_per_second),
                                short_count(prediction.tokens_per_second / ranks)));
  }
  rates.push_back(short_count(prediction.samples_per_second) + " samples/s");
  if (prediction.mfu > 0) rates.push_back("MFU " + percent(prediction.mfu));
  const StepSeries& steps = prediction.simulation.steps;
  return text + (prediction.steps_differ() ? paragraph("", spread_text(steps), indent) : "") +
         paragraph("Throughput", fmt::format("{}", fmt::join(rates, ", ")), indent);
}

void add_time_rows(const Prediction& prediction, std::vector<Row>& rows) {
  const auto add = [&](std::string name, Duration time) {
    const double share = time / prediction.step_time;
    if (time > Duration() && share >= 0.0005) {
      rows.push_back({rows.empty() ? "Time" : "", std::move(name), to_text(time), percent(share), bar(share)});
    }
  };
  for (const auto& [name, time] : prediction.breakdown.parts()) add(name, time);
}

void add_memory_rows(const MemoryReport& memory, std::vector<Row>& rows) {
  const std::size_t first = rows.size();
  const auto add = [&](std::string_view name, Bytes size) {
    const double share = size / memory.capacity;
    rows.push_back(
        {rows.size() == first ? "Memory    " : "", std::string(name), to_text(size), percent(share), bar(share)});
  };
  for (std::size_t index = 0; index < categories.words.size(); ++index) {
    const Bytes size = memory.at_peak.sizes[index];
    if (size * 1000 > memory.peak_allocated()) add(categories.words[index], size);
  }
  add("peak allocated", memory.peak_allocated());
}

std::string gpu_verdict(const MemoryReport& memory) {
  if (!memory.fits_gpu()) {
    return fmt::format("does not fit in {}, of which the runtime takes {}", to_text(memory.capacity),
                       to_text(memory.context));
  }
  if (memory.is_squeezed()) {
    return fmt::format("fits in {} with {} to spare, but is tight: with more room, the allocator would reserve {}",
                       to_text(memory.capacity), to_text(memory.headroom()), to_text(memory.reserved_with_room));
  }
  return fmt::format("fits in {} with {} to spare ({} reserved, {} in nvidia-smi)", to_text(memory.capacity),
                     to_text(memory.headroom()), to_text(memory.peak_reserved), to_text(memory.peak_device()));
}

std::string memory_verdict(const MemoryReport& memory) {
  if (memory.on_host == Bytes()) return gpu_verdict(memory);
  return fmt::format("{}; offload takes {} of a node's {}", gpu_verdict(memory), to_text(memory.on_host),
                     memory.host_capacity ? to_text(*memory.host_capacity) : "memory");
}

std::string list_collectives(const Prediction& prediction) {
  std::vector<Row> rows{{"start", "time", "operation", "size", "ranks", "algorithm", "protocol", "of"}};
  for (const auto& [subject, operation, size, ranks, plan, span] : collectives_of_rank(prediction, 0)) {
    rows.push_back({to_text(span.start), to_text(span.end - span.start), std::string(operation_name(operation)),
                    to_text(size), grouped_count(ranks), std::string(plan.method.algorithm->name),
                    std::string(protocols.name(plan.encoding.protocol)), subject});
  }
  return "\nCollectives of rank 0\n" + table(rows, ">><>><<<", "  ");
}

}  // namespace

std::vector<std::string> run_warnings(const Prediction& prediction) {
  std::vector<std::string> warnings = cover_warnings(prediction.calibration);
  for (const Mixup& mixup : prediction.mixups) warnings.push_back(describe(mixup));
  if (const MemoryReport& memory = prediction.memory; memory.is_tight()) {
    warnings.push_back(
        fmt::format("only {} of {} is spare; fragmentation may slow the allocator or run the job out of memory",
                    to_text(memory.headroom()), to_text(memory.capacity)));
  }
  if (const MemoryReport& memory = prediction.memory; memory.on_host > Bytes() && !memory.host_capacity) {
    warnings.push_back(fmt::format("offload takes {} on a node; give cluster.host_memory to have that checked",
                                   to_text(memory.on_host)));
  }
  return warnings;
}

std::vector<std::string> run_warnings(const Reading& reading, const Prediction& prediction) {
  std::vector<std::string> warnings = texts_of(reading.warnings);
  std::ranges::move(run_warnings(prediction), std::back_inserter(warnings));
  return warnings;
}

std::string run_text(const AnalysedRun& run, const RunReportOptions& options) {
  const auto& [scenario, prediction, bottleneck, range, job, stragglers] = run;
  if (prediction.deadlock) {
    return labelled(list_assumptions(scenario, prediction)) + '\n' +
           deadlock_text(*prediction.deadlock, prediction.simulation.timeline.end, indent);
  }
  std::vector<Row> rows;
  add_time_rows(prediction, rows);
  if (!rows.empty()) rows.emplace_back();
  add_memory_rows(prediction.memory, rows);
  const std::string stage = scenario.policy.stages() > 1
                                ? fmt::format("stage {}, the fullest, ",
                                              scenario.policy.mesh.coordinate(prediction.fullest_rank, Axis::pipeline))
                                : "";
  return labelled(list_assumptions(scenario, prediction)) + '\n' + headline(scenario, prediction, range) + '\n' +
         table(rows, "<<>><") + paragraph("", stage + memory_verdict(prediction.memory), indent) + '\n' +
         paragraph("Bottleneck", bottleneck.explanation, indent) +
         (stragglers ? paragraph("Stragglers", stragglers_text(scenario, prediction, *stragglers), indent) : "") +
         (job ? '\n' + labelled(job_lines(scenario, prediction, *job)) : "") +
         (options.collectives ? list_collectives(prediction) : "") +
         (options.links ? links_text(prediction.simulation.traffic, prediction.step_time) : "");
}

}  // namespace steptime
