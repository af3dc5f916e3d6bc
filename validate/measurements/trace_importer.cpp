// A collective in a job also waits for late ranks, so of the calls of one size the quickest is taken. Calls that
// overlap are taken to have shared the links evenly; that is an estimate, so where all did, their median is taken.
#include <map>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "core/statistics.hpp"
#include "validate/measurements/importers.hpp"
#include "validate/measurements/profiler_trace.hpp"

namespace steptime::validate {
namespace {

/// Returns each collective's duration, with every instant divided evenly among the collectives then under way.
std::vector<double> shared_durations(const std::vector<TracedCollective>& collectives) {
  struct Instant {
    int change = 0;
    /// The reading of a clock that runs N times slower while N collectives are under way.
    double shared_time = 0;
  };
  std::map<double, Instant> instants;
  for (const TracedCollective& collective : collectives) {
    ++instants[collective.start].change;
    --instants[collective.start + collective.duration].change;
  }
  int under_way = 0;
  double last = 0;
  double clock = 0;
  for (auto& [time, instant] : instants) {
    if (under_way > 0) clock += (time - last) / under_way;
    instant.shared_time = clock;
    under_way += instant.change;
    last = time;
  }
  std::vector<double> durations;
  durations.reserve(collectives.size());
  for (const TracedCollective& collective : collectives)
    durations.push_back(instants[collective.start + collective.duration].shared_time -
                        instants[collective.start].shared_time);
  return durations;
}

struct Placement {
  int nodes;
  int per_node;

  auto operator<=>(const Placement&) const = default;
};

std::optional<Placement> placement_of(const std::vector<Rank>& members, int ranks, int gpus_per_node) {
  std::set<int> nodes;
  for (const Rank rank : members) nodes.insert(rank / gpus_per_node);
  const int size = members.empty() ? ranks : length(members);
  const int count = members.empty() ? static_cast<int>(divide_up(ranks, gpus_per_node)) : length(nodes);
  return size % count == 0 ? std::optional(Placement{count, size / count}) : std::nullopt;
}

Json line_for(const ProfilerTrace& trace, const Placement& placement) {
  Json line{{"scenario", {{"cluster", {{"nodes", placement.nodes}, {"gpus_per_node", placement.per_node}}}}},
            {"in_job", true}};
  if (trace.backend == "nccl" || trace.backend == "gloo")
    line["scenario"]["collectives"] = {{"library", trace.backend}};
  if (!trace.device.empty() || trace.backend == "gloo") line["device"] = trace.device.empty() ? "cpu" : trace.device;
  if (!trace.host.empty()) line["hosts"].push_back(trace.host);
  return line;
}

std::string describe_left_out(int all, int unsupported, int without_size) {
  std::vector<std::string> parts;
  if (unsupported > 0)
    parts.push_back(
        fmt::format("{} are sends, receives, all-to-alls or in groups that it does not describe", unsupported));
  if (without_size > 0) parts.push_back(fmt::format("{} have no size (profile with record_shapes=True)", without_size));
  return fmt::format("of its {}, {}", counted(all, "collective"),
                     parts.empty() ? "none left its one rank" : fmt::format("{}", fmt::join(parts, " and ")));
}

struct Durations {
  std::vector<double> alone;
  std::vector<double> shared;

  double seconds() const { return (alone.empty() ? median(shared) : std::ranges::min(alone)) / 1e6; }
};

Imported measure_trace(const ProfilerTrace& trace, const NamedText& file, const TraceContext& context) {
  const int gpus_per_node = context.gpus_per_node.value_or(trace.devices > 0 ? trace.devices : trace.ranks);

  Imported imported;
  const auto note = [&](const std::string& text) { imported.notes.push_back(fmt::format("{}: {}", file.name, text)); };
  std::map<std::pair<Placement, Operation>, std::map<Bytes, Durations>> sweeps;
  const std::vector<double> shared = shared_durations(trace.collectives);
  int unsupported = 0;
  int without_size = 0;
  for (std::size_t index = 0; index < shared.size() && trace.ranks > 1; ++index) {
    const TracedCollective& collective = trace.collectives[index];
    const std::optional<Placement> placement = placement_of(collective.members, trace.ranks, gpus_per_node);
    if (!collective.operation || !placement) {
      ++unsupported;
    } else if (collective.size <= Bytes() || shared[index] <= 0) {
      ++without_size;
    } else {
      Durations& durations = sweeps[{*placement, *collective.operation}][collective.size];
      auto& samples = shared[index] > 0.99 * collective.duration ? durations.alone : durations.shared;
      samples.push_back(shared[index]);
    }
  }
  const std::string left_out = describe_left_out(length(shared), unsupported, without_size);
  if (sweeps.empty() && (!context.has_model || trace.steps.empty()))
    return {.flaw =
                shared.empty()
                    ? "it has no collectives. Its step time needs a --scenario with the model, and a profiler schedule"
                    : left_out};
  if (unsupported + without_size > 0) note(left_out + "; those are left out");
  if (!context.gpus_per_node && trace.ranks > 1)
    imported.notes.push_back(fmt::format("assuming up to {} per node in the traces; if not, give --scenario",
                                         counted(gpus_per_node, "rank")));

  for (const auto& [key, by_size] : sweeps) {
    Json line = line_for(trace, key.first);
    line["collective"] = operation_name(key.second);
    for (const auto& [size, durations] : by_size) line["points"].push_back({size.count(), durations.seconds()});
    imported.lines.emplace_back(std::move(line), Origin{file.name});
  }
  const std::optional<Placement> whole = placement_of({}, trace.ranks, gpus_per_node);
  if (trace.steps.empty() || !whole) return imported;
  std::vector<double> steps;
  steps.reserve(trace.steps.size());
  for (const auto& [start, end] : trace.steps) steps.push_back(end - start);
  const double step_time = median(steps) / 1e6;
  if (!context.has_model) {
    note(fmt::format("its steps take {}, which a --scenario with the model would put to use",
                     to_text(from_seconds(step_time))));
    return imported;
  }
  Json line = line_for(trace, *whole);
  line["step_time_s"] = step_time;
  Bytes total;
  for (const TracedCollective& collective : trace.collectives) total += collective.size;
  line["collective_bytes"] = without_size == 0 ? Json(total.count() / length(trace.steps)) : Json();
  imported.lines.emplace_back(std::move(line), Origin{file.name});
  return imported;
}

}  // namespace

Imported import_trace(const NamedText& file, const TraceContext& context) {
  ProfilerTrace trace = parse_profiler_trace(file);
  const std::string thin = file.name + ": this trace is too thin: ";
  if (trace.ranks == 0 && !trace.collectives.empty())
    throw InputError(thin + "it has no distributedInfo, so the count of ranks is unknown");
  trace.ranks = std::max(trace.ranks, 1);
  Imported imported = measure_trace(trace, file, context);
  if (!imported.flaw.empty()) imported.flaw.insert(0, thin);
  imported.trace = std::move(trace);
  return imported;
}

}  // namespace steptime::validate
