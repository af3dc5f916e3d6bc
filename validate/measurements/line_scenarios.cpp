#include "validate/measurements/line_scenarios.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/section.hpp"
#include "sim/scenario/scenario.hpp"
#include "topologies/catalogs.hpp"
#include "validate/measurements/format.hpp"
#include "validate/measurements/network_guess.hpp"

namespace steptime::validate {
namespace {

std::string generation_of(const std::string& gpu) { return text_of(topologies::gpu_catalog().load(gpu), "generation"); }

bool is_whole_job(const Value& line) { return line.json().value("is_whole_job", Json()) == true; }

Value without_job(const Value& scenario) {
  Json rest = scenario.json();
  for (const char* key : {"software", "model", "parallel", "training", "job", "not_modelled"}) rest.erase(key);
  return {std::move(rest), scenario.origin()};
}

/// Returns the name of the first system that NVIDIA builds around a GPU, if there is one.
std::optional<std::string_view> reference_system(const std::string& gpu) {
  const Catalog systems = topologies::system_catalog();
  for (const std::string_view name : systems.names()) {
    if (name.starts_with("dgx") && text_of(systems.load(name), "gpu") == gpu) return name;
  }
  return std::nullopt;
}

bool lacks_network(const Settings& settings) {
  const Section cluster = Section(settings).section("cluster", "preset");
  const std::optional<Value> nodes = cluster.peek("nodes");
  return nodes && nodes->spelling() != "1" && !cluster.peek("preset") &&
         !settings.stated("cluster.network.bandwidth") && !settings.stated("cluster.fabric.domain");
}

}  // namespace

std::string text_of(const Value& line, std::string_view key) {
  const std::optional<Value> value = line.member(key);
  return value && !value->is_null() ? value->spelling() : "";
}

std::string DescribedLine::spelling() const { return compact_text(settings.json(std::nullopt)); }

LineScenarios::LineScenarios(const std::optional<Value>& site, std::vector<std::string> assignments, Note note)
    : assignments_(std::move(assignments)), note_(std::move(note)) {
  if (!site) {
    const Settings stated = sim::scenario_settings(Value(Json::object(), {}), assignments_);
    const Section cluster = Section(stated).section("cluster", "preset");
    if (const std::optional<Value> gpus = cluster.peek("gpus_per_node")) {
      context_.gpus_per_node = gpus->integer(1, 1024);
    } else if (const std::optional<Value> name = cluster.peek("preset");
               name && topologies::system_catalog().find(name->spelling())) {
      context_.gpus_per_node =
          topologies::system_catalog().load(name->spelling()).json().at("gpus_per_node").get<int>();
    }
    return;
  }
  sim::Reading reading;
  const Settings settings = sim::scenario_settings(*site, assignments_);
  const topologies::Cluster cluster = sim::read_platform(settings, reading).cluster;
  site_ = settings.root();
  site_gpu_ = cluster.gpu();
  context_ = {cluster.nodes.front().gpus, settings.stated("model").has_value()};
  if (const std::optional<Value> file = site_->member("calibration"))
    site_calibration_.emplace(Json{{"calibration", file->json()}}, site->origin());
  if (cluster.network)
    site_network_.emplace(Json{{"cluster", {{"network", reading.resolved->at("cluster").at("network")}}}},
                          site->origin());
}

void LineScenarios::describe(DescribedLine& entry) const {
  const Value& line = entry.line;
  const Value own = line.member("scenario").value_or(Value(Json::object(), line.origin()));
  entry.settings = sim::scenario_settings(own, assignments_);
  // Naming a system replaces the cluster, but a job keeps the count of GPUs that it ran on.
  for (const char* key : {"cluster.nodes", "cluster.gpus_per_node"}) {
    const std::optional<Value> count = is_whole_job(line) ? sim::scenario_settings(own).stated(key) : std::nullopt;
    if (count && !entry.settings.stated(key))
      entry.settings = entry.settings.with({fmt::format("{}={}", key, count->spelling())});
  }
  const std::optional<Value> executor = line.member("executor");
  if (executor && executor->choice(executors) == Executor::schedule && !entry.settings.stated("collectives.library"))
    entry.settings = entry.settings.over(Value(Json{{"collectives", {{"library", "schedule"}}}}, line.origin()));
  if (!sim::names_gpu(sim::scenario_settings(own))) supply_gpu(entry);
  if (site_calibration_) entry.settings = entry.settings.over(*site_calibration_);
}

void LineScenarios::supply_gpu(DescribedLine& entry) const {
  const std::string device = text_of(entry.line, "device");
  const std::optional<std::string> gpu = topologies::gpu_preset_of(device);
  // A device's name is often too vague to tell the variants of a GPU apart, and any node has a host.
  const bool only_hosts = gpu == topologies::host_gpu && !site_gpu_.is_host();
  if (site_ && (!gpu || only_hosts || generation_of(*gpu) == generation_of(site_gpu_.name))) {
    if (gpu && gpu != site_gpu_.name && !only_hosts)
      note_(fmt::format(R"(the measurements name "{}", and are taken for the scenario's {})", device, site_gpu_.name));
    entry.settings = entry.settings.over(is_whole_job(entry.line) ? without_job(*site_) : *site_);
    entry.may_be_site_job = !only_hosts;
    return;
  }
  if (sim::names_gpu(entry.settings)) return;
  if (device.empty())
    entry.line.fail(
        "does not say what it was measured on; describe the cluster with --scenario, or give --set cluster.gpu=NAME");
  if (!gpu) {
    entry.line.fail(fmt::format(R"(no preset matches the GPU "{}"; name the nearest of `steptime list gpus` )"
                                "with --set cluster.gpu=NAME, or give --scenario",
                                device));
  }
  if (gpu != topologies::host_gpu) {
    note_(
        fmt::format(R"(taking "{}" for {}, with its usual fabric; {})", device, *gpu,
                    site_ ? "the scenario has " + site_gpu_.name + ", and so is not used" : "if not, give --scenario"));
  }
  entry.settings = entry.settings.over(Value(Json{{"cluster", {{"gpu", *gpu}}}}, entry.line.origin()));
}

void LineScenarios::supply_networks(std::vector<DescribedLine>& entries) const {
  // The lines that lack a network, grouped by GPUs per node, GPU and transport.
  std::map<std::tuple<int, std::string, std::string>, std::vector<DescribedLine*>> alike;
  for (DescribedLine& entry : entries) {
    if (!lacks_network(entry.settings)) continue;
    const Section cluster = Section(entry.settings).section("cluster", "preset");
    const std::optional<Value> gpu = cluster.peek("gpu");
    const std::optional<Value> gpus = cluster.peek("gpus_per_node");
    const bool is_elsewhere =
        gpu && gpu->is_text() && gpu->text() != site_gpu_.name && gpu->text() != topologies::host_gpu;
    if (site_network_ && !is_elsewhere) {
      entry.settings = entry.settings.over(*site_network_);
    } else {
      alike[{gpus ? gpus->integer(1, 1024) : 1, gpu ? gpu->spelling() : "", text_of(entry.line, "network_transport")}]
          .push_back(&entry);
    }
  }
  for (const auto& [kind, group] : alike)
    assume_network(group, std::get<int>(kind), std::get<1>(kind), std::get<2>(kind));
}

void LineScenarios::assume_network(const std::vector<DescribedLine*>& entries, int gpus_per_node,
                                   const std::string& gpu, const std::string& transport) const {
  std::vector<UnexplainedSweep> sweeps;
  std::map<std::tuple<std::string, Operation, Bytes>, std::size_t> places;
  for (const DescribedLine* entry : entries) {
    const Measurement& first = entry->measurements.front();
    if (first.subject != Subject::collective) continue;
    const Point largest = std::ranges::max(first.points, {}, &Point::size);
    const auto [place, is_new] = places.try_emplace({entry->spelling(), first.operation, largest.size}, sweeps.size());
    if (is_new) sweeps.push_back({entry->settings, first.operation, largest});
    // Among repeats of a sweep, only the quickest constrains the network.
    double& time = sweeps[place->second].largest.value;
    time = std::min(time, largest.value);
  }
  if (const auto system = sweeps.empty() ? reference_system(gpu) : std::nullopt) {
    const Json network = topologies::system_catalog().load(*system).json().at("network");
    for (DescribedLine* entry : entries) {
      if (!is_whole_job(entry->line)) continue;
      note_(fmt::format("{} does not describe its network; assuming a {}'s. If not, give --scenario",
                        entry->line.origin().name, *system));
      entry->settings = entry->settings.over(Value(Json{{"cluster", {{"network", network}}}}, entry->line.origin()));
      for (Measurement& measurement : entry->measurements) measurement.network_is_assumed = true;
    }
  }
  if (sweeps.empty()) return;
  if (const std::optional<Value> rack = guess_rack(sweeps, gpu)) {
    note_(fmt::format(
        "{} is too quick for these nodes' NICs; assuming the NVLink domains of a {}. If not, give --scenario",
        entries.front()->line.origin().name, rack->json()["cluster"]["preset"].get<std::string>()));
    for (DescribedLine* entry : entries) entry->settings = entry->settings.over(*rack);
    return;
  }
  const Value guess = guess_network(sweeps, gpus_per_node, transport);
  const Json& network = guess.json()["cluster"]["network"];
  note_(
      fmt::format("{} does not describe its network; assuming {} x {} {} per node, the slowest that could have "
                  "carried it. If not, give --scenario",
                  entries.front()->line.origin().name, network["nics_per_node"].get<int>(),
                  network["bandwidth"].get<std::string>(), network["transport"].get<std::string>()));
  for (DescribedLine* entry : entries) {
    entry->settings = entry->settings.over(guess);
    for (Measurement& measurement : entry->measurements) measurement.network_is_assumed = true;
  }
}

}  // namespace steptime::validate
