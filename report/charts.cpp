#include "report/charts.hpp"

#include <algorithm>

#include <fmt/format.h>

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
  Chart chart{.kind = Chart::Kind::bars, .x_title = "% of the step for which it is full", .full_scale = 100};
  const std::vector<sim::LinkTraffic>& links = prediction.simulation.traffic.links;
  const auto load_of = [&](const sim::LinkTraffic& link) { return 100 * utilisation(link, prediction.step_time); };
  // Links of one speed that are about equally busy share a bar.
  for (auto first = links.begin(); first != links.end();) {
    const auto end = std::find_if(first, links.end(), [&](const sim::LinkTraffic& link) {
      return link.nameplate != first->nameplate || load_of(*first) - load_of(link) > 1;
    });
    chart.labels.push_back(
        end - first == 1
            ? first->name
            : fmt::format(
                  "{}, and {}{} more", first->name,
                  end == links.end() && prediction.simulation.traffic.links_in_use > length(links) ? "at least " : "",
                  end - first - 1));
    chart.series_named("load").points.push_back({.y = load_of(*first)});
    first = end;
  }
  return chart;
}

double tflops(double flops, const sim::Prediction& prediction) {
  return prediction.step_time > Duration() ? flops / seconds(prediction.step_time) / 1e12 : 0;
}

std::string tflops_text(double flops, const sim::Prediction& prediction) {
  const double rate = tflops(flops, prediction);
  return rate < 100 ? fmt::format("{:.3g}", rate) : grouped_count(round_to_count(rate));
}

std::string utilisation_text(const sim::Prediction& prediction) {
  return fmt::format("MFU {}, {} TFLOP/s per GPU", percent(prediction.mfu),
                     tflops_text(prediction.flops.useful, prediction));
}

std::string throughput_text(const sim::Prediction& prediction) {
  return prediction.tokens_per_second > 0 ? short_count(prediction.tokens_per_second) + " tokens/s"
                                          : short_count(prediction.samples_per_second) + " samples/s";
}

}  // namespace steptime::report
