#include <utility>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "frameworks/load.hpp"
#include "sim/analysis/prediction.hpp"
#include "validate/measurements/format.hpp"
#include "validate/measurements/line_reader.hpp"
#include "validate/measurements/line_scenarios.hpp"

namespace steptime::validate {
namespace {

/// Two jobs whose collectives differ in volume by more than this factor are not the same job.
constexpr double same_volume = 1.3;

Json without_results(Json line) {
  for (const char* key : {"points", "products", "traffic", "spreads", "launch_bound", "date", "host_launch_s"})
    line.erase(key);
  return line;
}

/// Appends the points of `later` to `earlier` if both are parts of one sweep, and returns whether it did. One run may
/// be recorded in instalments, and one log may run a separate test for each size.
bool absorb(DescribedLine& earlier, const DescribedLine& later) {
  if (earlier.measurements.size() != 1 || later.measurements.size() != 1) return false;
  std::vector<Point>& points = earlier.measurements.front().points;
  const Measurement& more = later.measurements.front();
  const auto is_repeat = [&](const Point& point) {
    return point.size == more.points.front().size && point.shape == more.points.front().shape;
  };
  if (earlier.measurements.front().subject != more.subject || std::ranges::any_of(points, is_repeat) ||
      without_results(earlier.line.json()) != without_results(later.line.json()))
    return false;
  points.insert(points.end(), more.points.begin(), more.points.end());
  earlier.absorbed.push_back(later.line);
  return true;
}

/// Returns the line with all that was supplied or assumed written into it, so that it means the same on its own.
Value self_contained(const Value& line, const DescribedLine& entry, bool has_step, bool network_is_assumed) {
  Json json = line.json();
  json["version"] = measurement_version;
  json["scenario"] = entry.settings.json(std::nullopt);
  json["scenario"].erase("calibration");
  json.erase("collective_bytes");
  if (!has_step) json.erase("step_time_s");
  if (network_is_assumed) json["network_is_assumed"] = true;
  return {std::move(json), line.origin()};
}

class EvidenceReader {
 public:
  EvidenceReader(const std::optional<Value>& site, const std::vector<std::string>& assignments)
      : scenarios_(site, assignments, [this](std::string message) { note(std::move(message)); }) {}

  void add_file(const NamedText& file, bool was_found) {
    Imported imported;
    try {
      imported = import_measurements(file, scenarios_.trace_context(), was_found);
    } catch (const UnknownFile& error) {
      if (!was_found) throw;
      return note(std::string(error.what()) + "; it is left out");
    } catch (const InputError& error) {
      if (!was_found) throw;
      evidence_.failures.emplace_back(error.what());
      return;
    }
    if (imported.trace) evidence_.traces.push_back(std::move(*imported.trace));
    auto& flaws = was_found ? found_flaws_ : flaws_;
    if (!imported.flaw.empty()) flaws.push_back(std::move(imported.flaw));
    for (std::string& message : imported.notes) note(std::move(message));
    const std::size_t first = entries_.size();
    for (const Value& written : imported.lines) {
      const Value line = in_newest_version(written);
      DescribedLine entry{line, read_line(line)};
      if (const std::string reason = text_of(line, "unrepresentative"); !reason.empty()) {
        ++unrepresentative_[reason];
      } else if (entries_.size() == first || !absorb(entries_.back(), entry)) {
        scenarios_.describe(entries_.emplace_back(std::move(entry)));
      }
    }
  }

  Evidence finish() && {
    keep_traces_of_one_job();
    if (!flaws_.empty() && evidence_.traces.empty()) throw InputError(flaws_.front());
    if (evidence_.traces.empty()) std::ranges::move(found_flaws_, std::back_inserter(evidence_.failures));
    for (const auto& [reason, count] : unrepresentative_)
      note(fmt::format("{} left out, because {}", counted(count, "line"), reason));
    scenarios_.supply_networks(entries_);
    for (DescribedLine& entry : entries_) {
      const std::size_t first = evidence_.measurements.size();
      for (Measurement& measurement : entry.measurements) complete(std::move(measurement), entry);
      keep_lines(entry, std::span(evidence_.measurements).subspan(first));
    }
    if (evidence_.measurements.empty() && !evidence_.failures.empty()) throw InputError(evidence_.failures.front());
    if (evidence_.measurements.empty() && evidence_.traces.empty())
      throw InputError(evidence_.notes.empty() ? "there are no measurements"
                                               : "no measurements are left: " + evidence_.notes.back());
    return std::move(evidence_);
  }

 private:
  void note(std::string message) {
    if (noted_.insert(message).second) evidence_.notes.push_back(std::move(message));
  }

  void keep_lines(const DescribedLine& entry, std::span<const Measurement> used) {
    if (used.empty()) return;
    const bool has_step = std::ranges::any_of(used, &Measurement::is_of_step);
    evidence_.lines.push_back(self_contained(entry.line, entry, has_step, used.front().network_is_assumed));
    for (const Value& line : entry.absorbed)
      evidence_.lines.push_back(self_contained(line, entry, has_step, used.front().network_is_assumed));
  }

  void keep_traces_of_one_job() {
    std::vector<ProfilerTrace>& traces = evidence_.traces;
    std::ranges::stable_sort(traces, {}, &ProfilerTrace::rank);
    const auto clashes = [](const ProfilerTrace& one, const ProfilerTrace& other) {
      return one.rank == other.rank || one.ranks != other.ranks;
    };
    const auto clash = std::ranges::adjacent_find(traces, clashes);
    if (clash != traces.end())
      note(fmt::format("{} and {} are not of different ranks of one job, so ranks are not compared", clash->file,
                       std::next(clash)->file));
    if (traces.size() < 2 || clash != traces.end()) traces.clear();
  }

  std::shared_ptr<const sim::Scenario> scenario_of(const DescribedLine& entry, bool is_of_step) {
    std::shared_ptr<const sim::Scenario>& known = known_scenarios_[{entry.spelling(), is_of_step}];
    if (!known) {
      sim::Reading reading;
      known = std::make_shared<const sim::Scenario>(
          is_of_step ? frameworks::load_scenario(entry.settings, reading)
                     : sim::Scenario{.platform = sim::read_platform(entry.settings, reading)});
    }
    return known;
  }

  /// Returns why a traced step cannot belong to the job that --scenario describes, or an empty string if it can.
  std::string mismatch_with_job(const DescribedLine& entry) {
    if (!entry.may_be_site_job) return "it ran on other hardware";
    const Value stated = entry.line.member("collective_bytes").value();
    if (stated.is_null()) return {};
    const auto [known, is_new] = volumes_.try_emplace(scenario_of(entry, true));
    auto& [scenario, expected] = *known;
    if (is_new) {
      for (const sim::IssuedCollective& issued : sim::collectives_of_rank(sim::predict(*scenario), 0))
        expected += issued.size;
    }
    const Bytes traced(stated.integer(0, Count{1} << 53));
    if (std::max(traced, expected) <= std::min(traced, expected).scaled(same_volume)) return {};
    return fmt::format("its collectives move {} per step, and the scenario's {}", to_text(traced), to_text(expected));
  }

  void compare_with_log(const Value& line, std::string_view key, std::string_view what, Count described) {
    if (const std::optional<Value> logged = line.member(key); logged && logged->json() != described)
      note(fmt::format("{}: its {} is {} and the scenario's is {}, so they may not be the same job", line.origin().name,
                       what, logged->spelling(), described));
  }

  void complete(Measurement measurement, const DescribedLine& entry) {
    if (measurement.subject == Subject::step && entry.line.member("collective_bytes")) {
      if (const std::string cause = mismatch_with_job(entry); !cause.empty())
        return note(
            fmt::format("{}: its step time is left out, as not of the scenario's job: {}", measurement.source, cause));
    }
    measurement.scenario = scenario_of(entry, measurement.is_of_step());
    const topologies::Cluster& cluster = measurement.platform().cluster;
    if (measurement.is_of_step()) {
      compare_with_log(entry.line, "logged_gpus", "count of GPUs", cluster.ranks());
      compare_with_log(entry.line, "logged_global_batch", "global batch", measurement.scenario->global_batch());
    }
    if (measurement.points.front().ran_out) measurement.points.front().value = real(cluster.gpu().memory.count());
    const bool multiplies = measurement.subject == Subject::matmuls || measurement.subject == Subject::attention;
    if (multiplies && cluster.gpu().peak(measurement.format) == FlopRate())
      entry.line.fail(fmt::format("{} has no {}", cluster.gpu().name, number_formats.name(measurement.format)));
    if (measurement.subject == Subject::collective) {
      if (cluster.ranks() == 1)
        entry.line.fail("has one rank, so its collective sent nothing; give its cluster's nodes and gpus_per_node");
      mark_launch_bound(measurement, entry.line);
    }
    evidence_.measurements.push_back(std::move(measurement));
  }

  Evidence evidence_;
  LineScenarios scenarios_;
  std::vector<DescribedLine> entries_;
  std::set<std::string> noted_;
  std::map<std::pair<std::string, bool>, std::shared_ptr<const sim::Scenario>> known_scenarios_;
  /// For each scenario, the total bytes of one rank's collectives in a step.
  std::map<std::shared_ptr<const sim::Scenario>, Bytes> volumes_;
  std::map<std::string, int> unrepresentative_;
  /// Why traces gave no measurements: `flaws_` for files that the user named, `found_flaws_` for those found in a
  /// folder.
  std::vector<std::string> flaws_;
  std::vector<std::string> found_flaws_;
};

}  // namespace

Evidence read_evidence(std::vector<NamedText> files, const std::optional<Value>& site,
                       const std::vector<std::string>& assignments, const std::set<std::string>& found) {
  EvidenceReader reader(site, assignments);
  for (NamedText& file : files) {
    const bool was_found = found.contains(file.name);
    reader.add_file(std::exchange(file, {}), was_found);
  }
  return std::move(reader).finish();
}

}  // namespace steptime::validate
