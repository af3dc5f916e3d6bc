// Gives each line a whole scenario. From the top, its layers are --set, its own, the site's and what is assumed.
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/section.hpp"
#include "sim/scenario/overrides.hpp"
#include "topologies/importers/importers.hpp"
#include "validate/measurements/format.hpp"
#include "validate/measurements/importers.hpp"
#include "validate/measurements/line_reader.hpp"
#include "validate/measurements/network_guess.hpp"

namespace steptime {
namespace {

struct Entry {
  Value line;
  std::vector<Measurement> measurements;
  std::vector<Value> layers;
};

std::string text_of(const Value& line, std::string_view key) {
  const std::optional<Value> value = line.member(key);
  return value && !value->is_null() ? value->spelling() : "";
}

/// One run may be recorded in instalments, and one log may run a test for each size.
bool continues(const Value& earlier, const Value& later) {
  const auto essence = [](Json line) {
    for (const char* key : {"points", "products", "traffic", "spreads", "date", "host_launch_s"}) line.erase(key);
    return line;
  };
  return essence(earlier.json()) == essence(later.json());
}

bool absorb(Entry& earlier, const Entry& later) {
  if (earlier.measurements.size() != 1 || later.measurements.size() != 1) return false;
  std::vector<Point>& points = earlier.measurements.front().points;
  const Measurement& more = later.measurements.front();
  const auto is_repeat = [&](const Point& point) {
    return point.size == more.points.front().size && point.shape == more.points.front().shape;
  };
  if (earlier.measurements.front().subject != more.subject || std::ranges::any_of(points, is_repeat) ||
      !continues(earlier.line, later.line))
    return false;
  points.insert(points.end(), more.points.begin(), more.points.end());
  return true;
}

class EvidenceReader {
 public:
  EvidenceReader(const std::optional<Value>& site, const std::vector<std::string>& assignments)
      : assignments_(assignments) {
    if (!site) return;
    Reading reading;
    site_layers_ = with_overrides(*site, assignments);
    const Cluster cluster = read_platform(site_layers_, reading).cluster;
    site_gpu_ = cluster.gpu().name;
    context_ = {cluster.nodes.front().gpus, any_states(site_layers_, "model")};
    if (!cluster.network) return;
    site_network_.emplace(Json{{"cluster", {{"network", reading.resolved->at("cluster").at("network")}}}},
                          site->origin());
  }

  void add_file(NamedText file) {
    Imported imported = import_measurements(std::move(file), context_);
    for (std::string& message : imported.notes) note(std::move(message));
    const std::size_t first = entries_.size();
    for (const Value& line : imported.lines) {
      Entry entry{line, read_line(line)};
      if (const std::string reason = text_of(line, "unrepresentative"); !reason.empty()) {
        ++unrepresentative_[reason];
      } else if (entries_.size() == first || !absorb(entries_.back(), entry)) {
        entry.layers = layers_of(line);
        entries_.push_back(std::move(entry));
      }
    }
  }

  Evidence finish() && {
    for (const auto& [reason, count] : unrepresentative_)
      note(fmt::format("{} left out, because {}", counted(count, "line"), reason));
    if (entries_.empty())
      throw InputError(evidence_.notes.empty() ? "there are no measurements"
                                               : "no measurements are left: " + evidence_.notes.back());
    supply_networks();
    for (Entry& entry : entries_) {
      for (Measurement& measurement : entry.measurements) complete(std::move(measurement), entry);
    }
    return std::move(evidence_);
  }

 private:
  void note(std::string message) {
    if (std::ranges::count(evidence_.notes, message) == 0) evidence_.notes.push_back(std::move(message));
  }

  std::vector<Value> layers_of(const Value& line) {
    const Value own = line.member("scenario").value_or(Value(Json::object(), line.origin()));
    std::vector<Value> layers = with_overrides(own, assignments_);
    const std::optional<Value> executor = line.member("executor");
    if (executor && executor->choice(executors) == Executor::schedule && !any_states(layers, "collectives.library"))
      layers.emplace_back(Json{{"collectives", {{"library", "schedule"}}}}, line.origin());
    if (names_gpu({own})) return layers;

    const std::string device = text_of(line, "device");
    const std::optional<std::string> gpu = gpu_preset_of(device);
    if (!site_layers_.empty()) {
      if (gpu && *gpu != site_gpu_ && *gpu != "cpu")
        note(fmt::format(R"(the measurements name "{}", and are taken for the scenario's {})", device, site_gpu_));
      layers.push_back(site_layers_.back());
    } else if (!names_gpu(layers)) {
      if (!gpu) {
        line.fail(
            device.empty()
                ? "does not say what it was measured on; describe the cluster with --scenario"
                : fmt::format(
                      R"(no preset matches the GPU "{}"; name the nearest of `steptime list gpus` with --set cluster.gpu=NAME, or give --scenario)",
                      device));
      }
      note(fmt::format(R"(taking "{}" for {}, with its usual fabric; if not, give --scenario)", device, *gpu));
      layers.emplace_back(Json{{"cluster", {{"gpu", *gpu}}}}, line.origin());
    }
    return layers;
  }

  void supply_networks() {
    // By GPUs a node, GPU and transport.
    std::map<std::tuple<int, std::string, std::string>, std::vector<Entry*>> alike;
    for (Entry& entry : entries_) {
      if (!lacks_network(entry.layers)) continue;
      if (site_network_) {
        entry.layers.push_back(*site_network_);
        continue;
      }
      const Section cluster = Section(entry.layers).section("cluster", "preset");
      const std::optional<Value> gpus = cluster.peek("gpus_per_node");
      alike[{gpus ? gpus->integer(1, 1024) : 1, cluster.peek("gpu").value().spelling(),
             text_of(entry.line, "network_transport")}]
          .push_back(&entry);
    }
    for (const auto& [kind, entries] : alike) {
      std::vector<UnexplainedSweep> sweeps;
      for (const Entry* entry : entries) {
        const Measurement& first = entry->measurements.front();
        if (first.subject == Subject::collective)
          sweeps.push_back({entry->layers, first.operation, std::ranges::max(first.points, {}, &Point::size)});
      }
      if (sweeps.empty()) continue;
      const Value guess = guess_network(sweeps, std::get<int>(kind), std::get<2>(kind));
      const Json& network = guess.json()["cluster"]["network"];
      note(
          fmt::format("{} does not describe its network; assuming {} x {} {} a node, the slowest that could have "
                      "carried it. If not, give --scenario",
                      entries.front()->line.origin().name, network["nics_per_node"].get<int>(),
                      network["bandwidth"].get<std::string>(), network["transport"].get<std::string>()));
      for (Entry* entry : entries) entry->layers.push_back(guess);
    }
  }

  static bool lacks_network(const std::vector<Value>& layers) {
    const Section cluster = Section(layers).section("cluster", "preset");
    const std::optional<Value> nodes = cluster.peek("nodes");
    return nodes && nodes->spelling() != "1" && !cluster.peek("preset") &&
           !any_states(layers, "cluster.network.bandwidth") && !any_states(layers, "cluster.fabric.domain");
  }

  void complete(Measurement measurement, const Entry& entry) {
    Reading reading;
    if (measurement.subject == Subject::step || measurement.subject == Subject::memory) {
      measurement.scenario = read_scenario(entry.layers, reading);
    } else {
      measurement.scenario.platform = read_platform(entry.layers, reading);
    }
    const Cluster& cluster = measurement.scenario.platform.cluster;
    if (measurement.subject == Subject::products && cluster.gpu().peak(measurement.format) == FlopRate())
      entry.line.fail(fmt::format("{} has no {}", cluster.gpu().name, number_formats.name(measurement.format)));
    if (measurement.subject == Subject::collective) {
      if (cluster.ranks() == 1)
        entry.line.fail("has one rank, so its collective sent nothing; give its cluster's nodes and gpus_per_node");
      mark_launch_bound(measurement, entry.line);
    }
    evidence_.measurements.push_back(std::move(measurement));
  }

  const std::vector<std::string>& assignments_;
  std::vector<Value> site_layers_;
  std::string site_gpu_;
  std::optional<Value> site_network_;
  TraceContext context_;
  std::vector<Entry> entries_;
  std::map<std::string, int> unrepresentative_;
  Evidence evidence_;
};

}  // namespace

Evidence read_evidence(std::vector<NamedText> files, const std::optional<Value>& site,
                       const std::vector<std::string>& assignments) {
  EvidenceReader reader(site, assignments);
  for (NamedText& file : files) reader.add_file(std::move(file));
  return std::move(reader).finish();
}

}  // namespace steptime
