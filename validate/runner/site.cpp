#include "validate/runner/site.hpp"

#include <cstdlib>
#include <set>

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include "sim/scenario/scenario.hpp"
#include "topologies/catalogs.hpp"
#include "validate/runner/team.hpp"

namespace steptime::validate {
namespace {

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

/// Returns the choice that an NCCL environment variable forces, or "auto". A list or an exclusion forces nothing.
std::string forced_by(const char* variable, const Names& choices) {
  const char* value = std::getenv(variable);
  for (const std::string_view choice : choices) {
    if (value != nullptr && same_name(value, choice)) return std::string(choice);
  }
  return "auto";
}

std::string forced_algorithm() { return forced_by("NCCL_ALGO", {"ring", "tree"}); }
std::string forced_protocol() { return forced_by("NCCL_PROTO", topologies::protocols.names()); }

}  // namespace

Site::Site(Transport& transport, Value scenario, std::vector<std::string> assignments)
    : transport_(transport), scenario_(std::move(scenario)), assignments_(std::move(assignments)) {
  for (const std::string& host : gather_texts(transport, host_name())) {
    if (hosts_.empty() || host != hosts_.back()) {
      if (std::ranges::count(hosts_, host) > 0) {
        throw InputError(fmt::format(
            "the ranks on {} are not neighbours; launch with mpirun --map-by slot, or srun --distribution=block",
            host));
      }
      hosts_.push_back(host);
      ranks_of_host_.push_back(0);
    }
    ++ranks_of_host_.back();
  }
  const std::vector<std::string> serials = gather_texts(transport, host_name() + transport.processor().serial());
  if (transport.processor().is_gpu()) {
    // Where Slurm hides a host's other GPUs from a task, NCCL cannot find NVLink (github.com/NVIDIA/nccl/issues/1066).
    if (max_over_ranks(transport, transport.processor().visible_gpus()) < std::ranges::max(ranks_of_host_))
      unrepresentative_ = "a rank could not see its host's other GPUs, as under --gpus-per-task, which hides NVLink";
    if (std::set(serials.begin(), serials.end()).size() < serials.size())
      unrepresentative_ = "several ranks shared one GPU";
  }

  const std::vector<std::string> choices = gather_texts(transport, forced_algorithm() + forced_protocol());
  if (transport.processor().is_gpu() && std::ranges::count(choices, choices.front()) < transport.ranks())
    throw InputError(
        "NCCL_ALGO or NCCL_PROTO differs between the ranks, which would hang NCCL; pass them on with mpirun -x");

  name_gpu();
  written_assignments_ = assignments_;
  sim::Reading reading;
  const topologies::Cluster cluster = sim::read_platform(written_settings(), reading).cluster;
  if (gpu_.empty()) gpu_ = cluster.gpu().name;
  if (transport.processor().is_gpu() && gpu_ != cluster.gpu().name) {
    notes_.push_back(fmt::format("the GPU here is {}, so the scenario's {} is replaced", gpu_, cluster.gpu().name));
    assignments_.push_back("cluster.gpu=" + gpu_);
    assignments_.emplace_back("cluster.fabric=null");
  }
  resize(cluster);
  if (!unrepresentative_.empty()) notes_.push_back(unrepresentative_ + ", so this checks only the data");
}

void Site::name_gpu() {
  // All ranks must come to the same scenario, even where their GPUs differ.
  const std::string device = gather_texts(transport_, transport_.processor().name()).front();
  gpu_ = topologies::gpu_preset_of(device).value_or("");
  if (sim::names_gpu(sim::scenario_settings(scenario_, assignments_))) return;
  if (gpu_.empty()) {
    throw InputError(fmt::format(
        R"(no preset matches the GPU "{}"; name the nearest of `steptime list gpus` with --set cluster.gpu=NAME)",
        device));
  }
  assignments_.push_back("cluster.gpu=" + gpu_);
}

void Site::resize(const topologies::Cluster& cluster) {
  std::vector<int> ranks_of_node;
  ranks_of_node.reserve(cluster.nodes.size());
  for (const topologies::Node& node : cluster.nodes) ranks_of_node.push_back(node.gpus);
  if (ranks_of_node == ranks_of_host_) return;
  if (hosts_.size() == 1 && cluster.ranks() == transport_.ranks()) {
    const std::string pretence = fmt::format("one host played {} nodes", cluster.nodes.size());
    if (!transport_.processor().is_gpu()) return notes_.push_back(pretence);
    if (unrepresentative_.empty()) unrepresentative_ = pretence;
    return;
  }
  const int per_host = ranks_of_host_.front();
  if (std::ranges::count(ranks_of_host_, per_host) < length(hosts_))
    throw InputError(
        "the hosts have different numbers of ranks, and the scenario does not; launch equally many on each");
  if (cluster.ranks() > 1) {
    notes_.push_back(fmt::format("the scenario has {}; measuring the {} here, of {} each",
                                 counted(cluster.ranks(), "rank"), counted(length(hosts_), "node"),
                                 counted(per_host, "rank")));
  }
  assignments_.push_back(fmt::format("cluster.nodes={}", hosts_.size()));
  assignments_.push_back(fmt::format("cluster.gpus_per_node={}", per_host));
  invents_network_ = hosts_.size() > 1 && !cluster.network;
  if (!invents_network_) return;
  // Only the shapes of the Schedules depend on this placeholder. It is not recorded, so `calibrate` infers a network.
  assignments_.emplace_back(R"(cluster.network={"bandwidth": "1 Gbit/s"})");
}

bool Site::has_model() const { return written_settings().stated("model").has_value(); }

Settings Site::written_settings() const { return sim::scenario_settings(scenario_, written_assignments_); }

Settings Site::settings(Executor executor, const std::vector<std::string>& more_assignments) const {
  std::vector<std::string> assignments = assignments_;
  const auto assign = [&](std::string_view key, const std::string& value) {
    assignments.push_back(fmt::format("collectives.{}={}", key, value));
  };
  if (executor == Executor::library) {
    assign("library", transport_.name());
    assign("algorithm", forced_algorithm());
    assign("protocol", forced_protocol());
  } else {
    assign("library", transport_.processor().is_gpu() ? "schedule" : transport_.name());
    assign("protocol", "simple");
  }
  assignments.insert(assignments.end(), more_assignments.begin(), more_assignments.end());
  return sim::scenario_settings(scenario_, assignments);
}

Json Site::line(Json scenario) const {
  Json line{{"version", measurement_version},
            {"scenario", std::move(scenario)},
            {"hosts", hosts_},
            {"device", transport_.processor().name()},
            {"date", fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr)))}};
  if (!unrepresentative_.empty()) line["unrepresentative"] = unrepresentative_;
  return line;
}

Json Site::line(const sim::Reading& reading, Executor executor) const {
  Json scenario = *reading.resolved;
  scenario.erase("calibration");
  if (invents_network_) scenario["cluster"].erase("network");
  Json json = line(std::move(scenario));
  json["executor"] = executors.name(executor);
  json["gpus_per_thread"] = 1;
  if (!transport_.library_version().empty()) json[transport_.name()] = transport_.library_version();
  return json;
}

}  // namespace steptime::validate
