#include "report/lanes.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>

namespace steptime::report {
namespace {

constexpr int lane_width = 84;
constexpr int max_stretches = 2500;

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

/// Calls `paint` with a task, a letter, a start and an end, for each task of the lane and for each wait before one.
void visit_lane(const sim::Prediction& prediction, Rank rank, bool computes, const auto& paint) {
  const sim::TaskList& tasks = prediction.job.programs[prediction.job.program_of_rank[rank]].tasks;
  const sim::Timeline& timeline = prediction.simulation.timeline;
  for (sim::TaskId id = 0; id < length(tasks); ++id) {
    const auto& [start, underway, end] = timeline.of_rank(rank)[id];
    if (start == sim::never || tasks[id].computes() != computes) continue;
    paint(tasks[id], '.', start, std::min(underway, timeline.end));
    if (underway != sim::never) paint(tasks[id], letter_of(tasks[id]), underway, std::min(end, timeline.end));
  }
}

std::string name_of(const sim::Task& task, bool is_wait) {
  const std::optional<sim::Collective> call = task.call();
  const std::string_view activity = sim::activities.name(task.activity);
  if (task.computes()) return is_wait ? "waiting for the host" : fmt::format("{} of {}", activity, task.subject);
  return fmt::format("{}{} of {} ({})", is_wait ? "waiting for other ranks in the " : "",
                     !call                                             ? "copy"
                     : std::holds_alternative<sim::Receive>(task.work) ? "receive"
                                                                       : operation_name(call->operation),
                     task.subject, activity);
}

/// Merges the stretches of one letter that are at most `gap` apart. Without a gap, it merges only those of one name.
std::vector<Report::Stretch> merged(const std::vector<Report::Stretch>& stretches, double gap) {
  std::vector<Report::Stretch> fewer;
  std::map<char, std::size_t> latest;
  for (const Report::Stretch& next : stretches) {
    const auto found = latest.find(next.letter);
    Report::Stretch* open = found != latest.end() ? &fewer[found->second] : nullptr;
    if (open != nullptr && next.start <= open->end + gap && (gap > 0 || next.first == open->last)) {
      open->end = std::max(open->end, next.end);
      open->busy += next.busy;
      open->last = next.last;
    } else {
      latest[next.letter] = fewer.size();
      fewer.push_back(next);
    }
  }
  return fewer;
}

}  // namespace

void add_lane(const sim::Prediction& prediction, Rank rank, bool computes, std::string name, Report::Lanes& timeline) {
  std::map<std::string, int> numbers;
  for (const std::string& known : timeline.task_names) numbers.emplace(known, length(numbers));
  std::vector<Report::Stretch> stretches;
  visit_lane(prediction, rank, computes, [&](const sim::Task& task, char letter, Duration start, Duration end) {
    if (end <= start) return;
    const auto [entry, is_new] = numbers.try_emplace(name_of(task, letter == '.'), length(numbers));
    if (is_new) timeline.task_names.push_back(entry->first);
    stretches.push_back({seconds(start), seconds(end), seconds(end - start), letter, entry->second, entry->second});
  });
  std::ranges::stable_sort(stretches, {}, &Report::Stretch::start);
  stretches = merged(stretches, 0);
  for (int doublings = 0; length(stretches) > max_stretches; ++doublings)
    stretches = merged(stretches, std::ldexp(timeline.seconds * 1e-6, doublings));
  if (!stretches.empty()) timeline.lanes.emplace_back(std::move(name), std::move(stretches));
}

std::string lanes_text(const sim::Prediction& prediction, Rank rank, Duration full_width) {
  const auto letters = [&](bool computes) {
    TextLane lane(full_width, lane_width);
    visit_lane(prediction, rank, computes, [&](const sim::Task& /*task*/, char letter, Duration start, Duration end) {
      lane.paint(letter, start, end);
    });
    return lane.text();
  };
  return fmt::format("  compute |{}|\n  network |{}|\n", letters(true), letters(false));
}

}  // namespace steptime::report
