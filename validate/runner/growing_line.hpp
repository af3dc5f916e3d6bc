// A measurement line that gains points. It is recorded in instalments, so that a run that is killed loses little.
#pragma once

#include <nlohmann/json.hpp>

#include "validate/runner/experiments.hpp"
#include "validate/runner/waiting.hpp"

namespace steptime::validate {

class GrowingLine {
 public:
  /// The points go under `key`.
  GrowingLine(Observer& observer, Json line, std::string key)
      : observer_(observer), line_(std::move(line)), key_(std::move(key)) {}
  GrowingLine(const GrowingLine&) = delete;
  GrowingLine& operator=(const GrowingLine&) = delete;

  /// Records the remaining points, since what was measured before a failure is still good.
  ~GrowingLine() {
    try {
      flush();
    } catch (const std::exception&) {
      // The failure under way is the one to report.
    }
  }

  /// `place` holds the point's size or shape. The observed time is appended to it.
  void add(const std::vector<Count>& place, const Observation& observation) {
    observer_.observe(observation);
    Json point = place;
    point.push_back(seconds(observation.timing.time));
    line_[key_].push_back(std::move(point));
    line_["spreads"].push_back(std::round(observation.timing.spread * 1e4) / 1e4);
    if (instalment_.passed()) flush();
  }

  /// Notes that the host's launches set the time of the point of this size. Call this just before adding that point.
  void mark_launch_bound(Bytes size) { line_["launch_bound"].push_back(size.count()); }

  void flush() {
    if (!line_.contains(key_)) return;
    const Json finished = line_;
    line_.erase(key_);
    line_.erase("spreads");
    line_.erase("launch_bound");
    instalment_.renew();
    observer_.record(finished);
  }

 private:
  Observer& observer_;
  Json line_;
  std::string key_;
  Deadline instalment_{milliseconds(1000)};
};

}  // namespace steptime::validate
