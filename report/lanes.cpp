#include "report/lanes.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>

namespace steptime::report {
namespace {

constexpr int lane_width = 84;

char letter_of(const sim::Task& task) {
  if (!task.computes())
    return task.activity == sim::Activity::reduce ? 'R' : task.activity == sim::Activity::gather ? 'G' : '=';
  if (task.activity == sim::Activity::forward) return 'F';
  if (task.activity == sim::Activity::recompute) return 'r';
  return task.activity == sim::Activity::backward                                                   ? 'B'
         : task.activity == sim::Activity::optimizer || task.activity == sim::Activity::host_update ? 'O'
                                                                                                    : 'c';
}

/// One line of the timeline. Each column shows the activity that fills most of it. Where work is sparse, the share of
/// columns drawn equals the share of time that is busy.
class TextLane {
 public:
  TextLane(Duration full_width, int columns) : full_width_(std::max(full_width, Duration(1))), columns_(columns) {}

  void paint(char letter, Duration start, Duration end) {
    const double from = start / full_width_ * length(columns_);
    const double to = std::min(end / full_width_, 1.0) * length(columns_);
    for (auto column = static_cast<Count>(from); real(column) < to; ++column)
      columns_[column][letter] += std::min(to, real(column + 1)) - std::max(from, real(column));
  }

  std::string text() const {
    std::string line;
    double owed = 0;
    for (const std::map<char, double>& shares : columns_) {
      for (const auto& [letter, share] : shares) owed += share;
      const bool is_drawn = owed >= 0.5 && !shares.empty();
      line +=
          is_drawn ? std::ranges::max_element(shares, {}, [](const auto& entry) { return entry.second; })->first : ' ';
      owed -= is_drawn ? 1 : 0;
    }
    return line;
  }

 private:
  Duration full_width_;
  std::vector<std::map<char, double>> columns_;
};

}  // namespace

std::array<std::string, 2> lane_letters(const sim::Prediction& prediction, Rank rank, Duration full_width,
                                        int columns) {
  const sim::TaskList& tasks = prediction.job.programs[prediction.job.program_of_rank[rank]].tasks;
  const sim::Timeline& timeline = prediction.simulation.timeline;
  TextLane compute(full_width, columns);
  TextLane network(full_width, columns);
  for (sim::TaskId id = 0; id < length(tasks); ++id) {
    const auto& [start, underway, end] = timeline.of_rank(rank)[id];
    if (start == sim::never) continue;
    TextLane& lane = tasks[id].computes() ? compute : network;
    lane.paint('.', start, underway);
    if (underway != sim::never) lane.paint(letter_of(tasks[id]), underway, end);
  }
  return {compute.text(), network.text()};
}

std::string lanes_text(const sim::Prediction& prediction, Rank rank, Duration full_width) {
  const auto [compute, network] = lane_letters(prediction, rank, full_width, lane_width);
  return fmt::format("  compute |{}|\n  network |{}|\n", compute, network);
}

}  // namespace steptime::report
