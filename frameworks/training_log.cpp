#include "frameworks/training_log.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "core/plain_text.hpp"
#include "core/statistics.hpp"
#include "frameworks/log_text.hpp"

namespace steptime::frameworks {
namespace {

using Lines = std::vector<std::string>;
/// A number for each step. A line that several ranks repeat counts once.
using Series = std::map<double, double>;

constexpr double mebibyte = 1 << 20;
constexpr double gibibyte = 1 << 30;
/// A clock's readings must lie this many ticks apart for their difference to be within 2%.
constexpr double min_ticks = 50;
/// NeMo's step time is a moving mean of this many steps.
constexpr double nemo_window = 5;

/// Collects what `read` finds in each line that has the marker: a step, and a number.
template <class Read>
Series series_of(const Lines& lines, std::string_view marker, Read read) {
  Series series;
  for (const std::string& line : lines) {
    if (!has(line, marker)) continue;
    const std::pair<std::optional<double>, std::optional<double>> point = read(line);
    if (point.first && point.second) series.try_emplace(*point.first, *point.second);
  }
  return series;
}

/// Returns the seconds per step between the readings of a clock that ticks every `tick` seconds. If the clock
/// starts again, as in a resumed run, only its last long stretch counts.
std::vector<double> times_between(const Series& clock, double tick) {
  std::vector<double> times;
  bool has_restarted = false;
  for (auto from = clock.upper_bound(0), to = from; to != clock.end(); ++to) {
    if (to != from && to->second < std::prev(to)->second) {
      from = to;
      has_restarted = true;
    }
    if (to->second - from->second < min_ticks * tick) continue;
    if (std::exchange(has_restarted, false)) times.clear();
    times.push_back((to->second - from->second) / (to->first - from->first));
    from = to;
  }
  return times;
}

std::vector<double> values_after(const Series& series, double step) {
  std::vector<double> values;
  for (auto each = series.upper_bound(step); each != series.end(); ++each) values.push_back(each->second);
  return values;
}

/// Drops the earlier runs from a log to which a restarted job has appended. Returns whether there were any.
bool keep_last_run(Lines& lines) {
  const auto is_report = [](const std::string& line) {
    return std::ranges::any_of(
        Names{"elapsed time per iteration", "train_step_timing in s", "tps: ", "CurrSamplesPerSec", "{'loss'"},
        [&](std::string_view sign) { return has(line, sign); });
  };
  const auto is_start = [](const std::string& line) {
    return std::ranges::any_of(
        Names{"-- arguments --", "Experiment configuration", "* Running training *", "Building device mesh"},
        [&](std::string_view sign) { return has(line, sign); });
  };
  const auto last_start = std::find_if(std::find_if(lines.rbegin(), lines.rend(), is_report), lines.rend(), is_start);
  const auto earlier_report = std::find_if(last_start, lines.rend(), is_report);
  if (earlier_report == lines.rend()) return false;
  lines.erase(lines.begin(), earlier_report.base());
  return true;
}

class LogReader {
 public:
  LogReader(Lines lines, std::string name) : lines_(std::move(lines)), name_(std::move(name)) {}

  TrainingLog read() && {
    if (keep_last_run(lines_)) note("holds several runs, of which the last that reports a step is read");
    log_.config = find_logged_config(lines_, {name_});
    read_job();
    // A job may print several tools' lines, so the most exact come first.
    for (const auto reader : {&LogReader::megatron_times, &LogReader::nemo_times, &LogReader::torchtitan_times,
                              &LogReader::callback_times, &LogReader::deepspeed_times, &LogReader::progress_times,
                              &LogReader::stamped_loss_times, &LogReader::mean_time}) {
      const std::vector<double> times = (this->*reader)();
      const double steady = times.empty() ? 0 : median(times);
      if (steady < 1e-6 || steady >= 1e6) continue;
      log_.step_time = from_seconds(steady);
      break;
    }
    read_peak();
    const bool has_failed = std::ranges::any_of(lines_, [](const std::string& line) {
      return has(line, "CUDA out of memory") || has(line, "HIP out of memory");
    });
    log_.ran_out = has_failed && !log_.step_time;
    if (has_failed && log_.step_time)
      note("the job ran out of memory later, so its true peak is higher than any that it reports");
    if (log_.ran_out) log_.peak.reset();
    if (log_.lack.empty()) log_.lack = "it reports too few steps after the first";
    return std::move(log_);
  }

 private:
  void note(std::string_view text) { log_.notes.push_back(fmt::format("{}: {}", name_, text)); }

  void read_job() {
    std::optional<double> gpus = first_number(lines_, "using world size");
    if (!gpus) gpus = first_number(lines_, "dist_world_size");
    if (const auto stated = log_.config ? log_.config->document.member("world_size") : std::nullopt)
      gpus = stated->number(1, max_ranks);
    for (const std::string& line : lines_) {
      if (has(line, "Building device mesh with parallelism")) {
        gpus = 1;
        for (const char* axis : {" pp=", " dp_replicate=", " dp_shard=", " cp=", " tp="})
          *gpus *= number_after(line, axis).value_or(1);
      }
      for (const auto& [start, end] : {std::pair{"CUDA capacity: ", " with "}, {"GPU 0: ", " (UUID"}}) {
        if (const std::string_view rest = after(line, start); log_.device.empty() && has(rest, end))
          log_.device = excerpt(rest.substr(0, rest.find(end)));
      }
      for (const char* marker : {"global batch size", "distributed & accumulation)", "| global_batch_size"}) {
        if (const std::optional<double> batch = number_after(line, marker)) log_.global_batch = round_to_count(*batch);
      }
    }
    if (gpus && *gpus >= 1 && *gpus <= max_ranks) log_.gpus = static_cast<int>(*gpus);
  }

  /// While the batch ramps up, only the steps of the last size count.
  std::vector<double> megatron_times() {
    const Series times = series_of(lines_, "elapsed time per iteration", [&](std::string_view line) {
      const std::optional<double> batch = number_after(line, "global batch size");
      const std::optional<double> time = number_after(line, "elapsed time per iteration (ms)");
      return std::pair(
          batch && round_to_count(*batch) != log_.global_batch ? std::nullopt : number_after(line, "iteration "),
          time ? *time / 1000 : number_after(line, "elapsed time per iteration (s)"));
    });
    if (times.size() == 1) log_.lack = "its only report includes the warm-up";
    return times.empty() ? std::vector<double>() : values_after(times, times.begin()->first);
  }

  std::vector<double> nemo_times() {
    return values_after(series_of(lines_, "train_step_timing in s",
                                  [](std::string_view line) {
                                    return std::pair(number_after(line, "global_step"),
                                                     number_after(line, "train_step_timing in s"));
                                  }),
                        nemo_window - 1);
  }

  /// torchtitan's `tps` is the tokens per second and GPU since its last report.
  std::vector<double> torchtitan_times() {
    std::optional<double> tokens = first_number(lines_, "tokens per DP rank,");
    if (const std::optional<double> length = first_number(lines_, ", sequence length"); length && log_.global_batch)
      tokens = *length * real(*log_.global_batch);
    const bool has_batch = tokens && log_.gpus;
    const Series series = series_of(lines_, "ps: ", [&](std::string_view line) {
      const std::optional<double> rate = has(line, " tps:") ? number_after(line, " tps:") : number_after(line, " wps:");
      return std::pair(rate > 0 ? number_after(line, "step:") : std::nullopt,
                       has_batch ? *tokens / *log_.gpus / rate.value_or(1) : time_stamp(line));
    });
    if (!series.empty() && !has_batch) log_.lack = "it has neither the batch size nor the times of two steps";
    return has_batch ? values_after(series, 1) : times_between(series, 1e-3);
  }

  /// Liger's callback times each step, and LLaMA-Factory's trainer_log.jsonl has the time so far.
  std::vector<double> callback_times() {
    const Series times = series_of(lines_, "'step_time_sec'", [](std::string_view line) {
      return std::pair(number_after(line, "'step'"), number_after(line, "'step_time_sec'"));
    });
    if (!times.empty()) return values_after(times, times.begin()->first);
    return times_between(series_of(lines_, R"("elapsed_time")",
                                   [](std::string_view line) {
                                     return std::pair(number_after(line, R"("current_steps")"),
                                                      clock_seconds(after(after(line, R"("elapsed_time")"), "\"")));
                                   }),
                         1);
  }

  std::vector<double> deepspeed_times() {
    return times_between(series_of(lines_, "CurrSamplesPerSec",
                                   [](std::string_view line) {
                                     return std::pair(number_after(line, "global_step="), time_stamp(line));
                                   }),
                         1e-3);
  }

  /// Trainer's bar has no description, and has the total that the log announces. Its evaluations' bars are shorter in
  /// time.
  std::vector<double> progress_times() {
    std::map<double, Series> bars;
    for (const std::string& line : lines_) {
      const std::size_t start = line.find("%|");
      if (start == std::string::npos) continue;
      const std::string_view before =
          std::string_view(line).substr(0, line.find_last_not_of("0123456789 ", start - 1) + 1);
      if (before.size() > 1 && before.ends_with(':') &&
          std::isalpha(static_cast<unsigned char>(before[before.size() - 2])) != 0)
        continue;
      const std::string_view counts = after(std::string_view(line).substr(start + 2), "| ");
      const std::optional<double> step = leading_number(counts);
      const std::optional<double> total = number_after(counts, "/");
      if (const std::optional<double> time = clock_seconds(after(counts, " [")); step && total && time)
        bars[*total][*step] = std::max(bars[*total][*step], *time);
    }
    if (const std::optional<double> total = first_number(lines_, "Total optimization steps"))
      return times_between(bars[*total], 1);
    const auto longest =
        std::ranges::max_element(bars, {}, [](const auto& bar) { return bar.second.rbegin()->second; });
    return longest == bars.end() ? std::vector<double>() : times_between(longest->second, 1);
  }

  /// LLaMA-Factory stamps each loss with the time and a rounded epoch. The losses lie a whole number of steps apart.
  std::vector<double> stamped_loss_times() {
    const Series epochs = series_of(lines_, "{'loss'", [](std::string_view line) {
      return std::pair(time_stamp(line), number_after(line, "'epoch'"));
    });
    const std::optional<double> steps = first_number(lines_, "Total optimization steps");
    const std::optional<double> total_epochs = first_number(lines_, "Num Epochs");
    if (epochs.size() < 2 || !steps || !(total_epochs > 0)) return {};
    const double span = epochs.rbegin()->second - epochs.begin()->second;
    const double interval = std::round(span * *steps / *total_epochs / real(length(epochs) - 1));
    if (span < min_ticks * 0.01 || interval < 1) return {};
    Series clock;
    for (const auto& [time, epoch] : epochs) clock.emplace(interval * real(length(clock) + 1), time);
    return times_between(clock, 1);
  }

  /// Trainer rounds its steps per second to three decimals.
  std::vector<double> mean_time() {
    const std::optional<double> runtime = first_number(lines_, "train_runtime");
    const std::optional<double> steps = first_number(lines_, R"("global_step")");
    const std::optional<double> rate = first_number(lines_, "train_steps_per_second");
    if (!(runtime && steps > 0) && !(rate >= min_ticks * 0.001)) {
      if (rate) log_.lack = "its train_steps_per_second is rounded too far; give trainer_state.json";
      return {};
    }
    note("has only the mean of the whole run, which includes warm-up, evaluations and checkpoints");
    return {runtime && steps > 0 ? *runtime / *steps : 1 / rate.value()};
  }

  void read_peak() {
    const auto raise = [&](std::optional<double> size, double unit) {
      if (size > 0 && *size * unit < 1e15)
        log_.peak = std::max(log_.peak.value_or(Bytes()), Bytes(round_to_count(*size * unit)));
    };
    double last_report = 0;
    for (const std::string& line : lines_) {
      // Several ranks' reports may share a line.
      for (std::string_view rest = line; has(rest, "max allocated:"); rest = after(rest, "max allocated:"))
        raise(number_after(rest, "max allocated:"), mebibyte);
      raise(number_after(line, "mem-max-allocated-gigabytes"), 1e9);
      raise(number_after(line, "MaxMemAllocated"), gibibyte);
      raise(number_after(line, "total_peak_memory_allocated_MB"), mebibyte);
      if (has(line, "iterations) memory"))
        last_report = std::max(last_report, number_after(line, "(after").value_or(0));
      if (has(line, "step:") && has(line, "GiB(")) {
        raise(number_after(line, "memory:"), gibibyte);
        log_.is_reserved = true;
      }
    }
    if (last_report != 1 || !log_.peak) return;
    // A peak that the optimizer's new state set says nothing of a step, which adds its activations to that state.
    if (real(log_.peak->count()) < 1.01 * mebibyte * first_number(lines_, "| allocated:").value_or(0)) {
      log_.peak.reset();
      return note("its only memory report is of the first iteration, when the optimizer's state had just been made");
    }
    note("reports memory only after the first iteration, and later ones may peak higher");
  }

  Lines lines_;
  std::string name_;
  TrainingLog log_;
};

}  // namespace

Json TrainingLog::results() const {
  Json json = Json::object();
  if (step_time) json["step_time_s"] = seconds(*step_time);
  if (peak)
    json.update({{"peak_memory_bytes", peak->count()}, {"memory_kind", is_reserved ? "reserved" : "allocated"}});
  if (ran_out) json["out_of_memory"] = true;
  return json;
}

std::string TrainingLog::summary() const {
  if (ran_out) return "the job ran out of memory";
  return fmt::format("{}; {}", step_time ? "a step takes " + to_text(*step_time) : "no step time, since " + lack,
                     peak ? fmt::format("the peak is {} {}", to_text(*peak), is_reserved ? "reserved" : "allocated")
                          : "no peak of memory is reported");
}

std::optional<TrainingLog> read_training_log(const NamedText& file) {
  const Names signs{"elapsed time per iteration",
                    "-- arguments --",
                    "train_step_timing in s",
                    "Experiment configuration *",
                    "tps: ",
                    "wps: ",
                    "[titan] ",
                    "CurrSamplesPerSec=",
                    "* Running training *",
                    "{'loss': ",
                    R"("current_steps":)",
                    R"("log_history":)",
                    "train_runtime",
                    "s/it]",
                    "it/s]",
                    "CUDA out of memory."};
  // A config's comments may quote a log.
  const bool is_config = std::ranges::any_of(Names{".yaml", ".yml", ".toml", ".py", ".sh"},
                                             [&](std::string_view ending) { return file.name.ends_with(ending); });
  if (is_config || std::ranges::none_of(signs, [&](std::string_view sign) { return has(file.text, sign); }) ||
      has(file.text, R"("scenario":)") || has(file.text, R"("cluster":)") || has(file.text, export_mark))
    return std::nullopt;
  return LogReader(at_place(file.name, [&] { return lines_of(without_colours(file.text)); }), file.name).read();
}

Json cluster_of_gpus(int gpus, std::optional<int> gpus_per_node, std::vector<std::string>& notes) {
  constexpr int usual_node = 8;
  const int per_node =
      std::gcd(gpus, gpus <= gpus_per_node.value_or(usual_node) ? gpus : gpus_per_node.value_or(usual_node));
  if (!gpus_per_node && gpus > 1)
    notes.push_back(
        fmt::format("the log's {} GPUs are taken as {} of {}", gpus, counted(gpus / per_node, "node"), per_node));
  return {{"nodes", gpus / per_node}, {"gpus_per_node", per_node}};
}

}  // namespace steptime::frameworks
