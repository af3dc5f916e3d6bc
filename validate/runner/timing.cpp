#include "validate/runner/timing.hpp"

#include "core/statistics.hpp"
#include "sim/engine/program.hpp"
#include "validate/runner/team.hpp"
#include "validate/runner/waiting.hpp"

namespace steptime::validate {
namespace {

constexpr Duration longest_head_start = milliseconds(100);

struct Samples {
  /// Each sample's time per run, in seconds.
  std::vector<double> times;
  Duration host_time;
};

Samples take_samples(Transport& transport, int count, int runs, const std::function<void()>& enqueue,
                     const std::vector<Rank>& team) {
  Processor& processor = transport.processor();
  const Clock::time_point start = Clock::now();
  std::vector<Mark> marks{processor.mark(sim::compute_stream)};
  for (int sample = 0; sample < count; ++sample) {
    for (int run = 0; run < runs; ++run) enqueue();
    marks.push_back(processor.mark(sim::compute_stream));
  }
  Samples samples{{}, from_clock(Clock::now() - start) / (Count{count} * runs)};
  transport.finish();
  for (int sample = 0; sample < count; ++sample)
    samples.times.push_back(seconds(processor.between(marks[sample], marks[sample + 1])) / runs);
  processor.forget_marks();
  const std::vector<std::vector<double>> all = gather_numbers(transport, samples.times);
  for (Rank rank = 0; rank < length(all); ++rank) {
    if (team.empty() || std::ranges::count(team, rank) > 0)
      std::ranges::transform(all[rank], samples.times, samples.times.begin(), std::ranges::max);
  }
  return samples;
}

}  // namespace

Timing time_work(Transport& transport, const Effort& effort, const std::function<void()>& enqueue,
                 const std::vector<Rank>& team) {
  const Samples trial = take_samples(transport, 1, 1, enqueue, team);
  const double host_time = max_over_ranks(transport, seconds(trial.host_time));
  const double runs_ahead = seconds(longest_head_start) / (host_time * (effort.samples + 1));
  const int runs = static_cast<int>(
      std::clamp(std::min(seconds(effort.sample_time) / trial.times.front(), runs_ahead), 1.0, real(effort.max_runs)));
  const int all_runs = (effort.samples + 1) * runs;
  const Duration head_start = std::min(trial.host_time * all_runs, longest_head_start);
  transport.processor().pause(sim::compute_stream, head_start);
  Samples samples = take_samples(transport, effort.samples + 1, runs, enqueue, team);
  samples.times.erase(samples.times.begin());
  const double time = std::max(median(samples.times), 1e-9);
  const auto [quickest, slowest] = std::ranges::minmax(samples.times);
  return {.time = from_seconds(time),
          .spread = (slowest - quickest) / time,
          .host_time = samples.host_time,
          .runs = 1 + all_runs,
          .head_start = head_start / all_runs};
}

}  // namespace steptime::validate
