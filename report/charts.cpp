#include "report/charts.hpp"

#include <algorithm>

#include "report/sections.hpp"

namespace steptime::report {
namespace {

constexpr int memory_samples = 400;

void drop_empty_series(Chart& chart) {
  std::erase_if(chart.series, [](const Chart::Series& series) {
    return std::ranges::all_of(series.points, [](const Chart::Point& point) { return point.y == 0; });
  });
}

void add_memory(const sim::MemoryUse& memory, double x, Chart& chart) {
  for (std::size_t index = 0; index < sim::categories.words.size(); ++index)
    chart.series_named(std::string(sim::categories.words[index]))
        .points.push_back({x, in_gibibytes(memory.sizes[index])});
}

}  // namespace

Chart time_chart(const NamedPredictions& predictions) {
  Chart chart{Chart::Kind::bars, "seconds per step"};
  for (const auto& [label, prediction] : predictions) {
    chart.labels.push_back(label);
    for (const auto& [name, time] : prediction->breakdown.parts())
      chart.series_named(name).points.push_back({.y = seconds(time)});
  }
  drop_empty_series(chart);
  return chart;
}

Chart peak_memory_chart(const NamedPredictions& predictions) {
  Chart chart{Chart::Kind::bars, "GiB allocated at the peak"};
  for (const auto& [label, prediction] : predictions) {
    chart.labels.push_back(label);
    add_memory(prediction->memory.at_peak, 0, chart);
  }
  drop_empty_series(chart);
  return chart;
}

Chart memory_over_step(const sim::Prediction& prediction) {
  const Rank rank = prediction.fullest_rank;
  const sim::Program& program = prediction.job.programs[prediction.job.program_of_rank[rank]];
  const std::vector<sim::Span>& spans = prediction.simulation.timeline.of_rank(rank);
  const Duration step = std::max(prediction.step_time, Duration(1));
  // The step is split into equal segments. This keeps the peak memory of each segment in which a compute task begins.
  std::map<int, sim::MemoryUse> highest;
  sim::MemoryUse level = program.resident;
  for (sim::TaskId id = 0; id < length(program.tasks); ++id) {
    const sim::Task& task = program.tasks[id];
    if (!task.computes()) continue;
    sim::MemoryUse& sample =
        highest[std::min(memory_samples - 1, static_cast<int>(spans[id].start / step * memory_samples))];
    if (const sim::MemoryUse peak = level + task.memory.peak; peak.total() > sample.total()) sample = peak;
    level = level + task.memory.change;
  }
  highest[memory_samples] = level;

  Chart chart{Chart::Kind::areas, "seconds", "GiB"};
  for (const auto& [sample, memory] : highest) add_memory(memory, seconds(step) * sample / memory_samples, chart);
  drop_empty_series(chart);
  const double room = in_gibibytes(prediction.memory.room());
  chart.series.push_back({"room on the GPU", {{0, room}, {seconds(step), room}}, true});
  return chart;
}

Chart link_chart(const sim::Prediction& prediction) {
  Chart chart{Chart::Kind::bars, "% of the step for which it is full"};
  for (const sim::LinkTraffic& link : prediction.simulation.traffic.links) {
    chart.labels.push_back(link.name);
    chart.series_named("load").points.push_back({.y = 100 * utilisation(link, prediction.step_time)});
  }
  return chart;
}

std::string throughput_text(const sim::Prediction& prediction) {
  return prediction.tokens_per_second > 0 ? short_count(prediction.tokens_per_second) + " tokens/s"
                                          : short_count(prediction.samples_per_second) + " samples/s";
}

}  // namespace steptime::report
