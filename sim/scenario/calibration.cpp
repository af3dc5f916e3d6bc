#include "sim/scenario/calibration.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/section.hpp"
#include "sim/catalogs.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::sim {
namespace {

constexpr Count format_version = 2;

std::vector<std::string> read_names(const std::optional<Value>& list) {
  std::vector<std::string> names;
  for (const Value& name : list ? list->elements() : std::vector<Value>()) names.push_back(name.text());
  return names;
}

Extent read_extent(Section section) {
  section.allow_only({"members", "rate", "largest_collective", "rate_is_assumed"});
  return {.members = static_cast<int>(section.get("members", Count{0}).integer(0, 1 << 30)),
          .rate = section.get("rate", "0 B/s").quantity<Bandwidth>(),
          .largest_collective = section.get("largest_collective", "0 B").quantity<Bytes>(),
          .rate_is_assumed = section.get("rate_is_assumed", false).boolean()};
}

void read_part(const Value& entry, Calibration& calibration) {
  Section section({entry});
  section.allow_only({"part", "hardware", "library", "measured", "constants"});
  Hardware hardware{section.require("part").choice(hardware_parts), section.require("hardware").text()};
  if (hardware.part != Part::gpu) hardware.library = library_catalog().name_of(section.require("library", R"("nccl")"));
  const auto [place, is_new] =
      calibration.parts.emplace(hardware, CalibratedPart{read_extent(section.section("measured"))});
  if (!is_new) entry.fail("an earlier part has the same hardware; keep one");

  Names keys;
  for (const Constant& constant : calibrated_constants()) {
    if (constant.family().part == hardware.part) keys.push_back(constant.key());
  }
  for (const auto& [key, value] : section.require("constants").members()) {
    if (std::ranges::find(keys, key) == keys.end()) value.fail(unknown_name("constant", key, keys));
    place->second.constants[key] = std::ranges::find(calibrated_constants(), key, &Constant::key)->read(value);
  }
}

/// Version 1 had a single constant for matmuls, which held in fp32 too.
void upgrade_from_version_1(Calibration& calibration) {
  for (auto& [hardware, part] : calibration.parts) {
    if (const auto best = part.constants.find("cluster.gpu.kernels.best_matrix"); best != part.constants.end())
      part.constants["cluster.gpu.kernels.fp32_matrix"] = best->second;
    if (part.constants.contains(step_factor_key))
      calibration.warnings.push_back(fmt::format(
          "its step_factor for {} corrected an earlier release's predictions; calibrate again from the same steps",
          hardware.name));
  }
}

Exposures read_exposures(Section section) {
  section.allow_only({"gpu", "transport", "framework", "parameters", "step_time_s", "depends_on"});
  Exposures exposures{.gpu = section.require("gpu").text(),
                      .transport = section.require("transport").text(),
                      .framework = section.require("framework").text(),
                      .parameters = section.require("parameters").integer(0, Count{1} << 62),
                      .step_seconds = section.require("step_time_s").number(0, 1e9)};
  for (const auto& [name, share] : section.require("depends_on").members())
    exposures[share.stand_in("", name).choice(causes)] = share.number(0, 1);
  return exposures;
}

Json exposures_json(const Exposures& exposures) {
  Json shares = Json::object();
  for (std::size_t cause = 0; cause < cause_count; ++cause) {
    if (const double share = std::round(1000 * exposures.shares[cause]) / 1000; share > 0)
      shares[std::string(causes.name(static_cast<Cause>(cause)))] = share;
  }
  return {{"gpu", exposures.gpu},
          {"transport", exposures.transport},
          {"framework", exposures.framework},
          {"parameters", exposures.parameters},
          {"step_time_s", exposures.step_seconds},
          {"depends_on", shares}};
}

}  // namespace

std::string describe(const Hardware& hardware) {
  return hardware.library.empty() ? hardware.name : fmt::format("{} under {}", hardware.name, hardware.library);
}

std::optional<Hardware> hardware_of(const Platform& platform, Part part) {
  const topologies::Cluster& cluster = platform.cluster;
  const std::string& library = platform.collectives.library;
  if (part == Part::gpu) return Hardware{part, cluster.gpu().name};
  if (part == Part::node)
    return Hardware{part, fmt::format("{} {}", cluster.gpu().name, topologies::fabric_kinds.name(cluster.fabric.kind)),
                    library};
  if (!cluster.spans_fabrics()) return std::nullopt;
  return Hardware{part, cluster.network->transport, library};
}

Extent extent_of(const Platform& platform, Part part, Bytes largest_collective) {
  if (part == Part::gpu) return {};
  const topologies::Cluster& cluster = platform.cluster;
  std::map<int, int> gpus_by_domain;
  int max_gpus = 0;
  for (const topologies::Node& node : cluster.nodes)
    max_gpus = std::max(max_gpus, gpus_by_domain[cluster.domain_of(node)] += node.gpus);
  if (part == Part::node) return {max_gpus, cluster.fabric.bandwidth, largest_collective};
  return {length(gpus_by_domain),
          cluster.network->bandwidth * cluster.network->nics_per_node / cluster.nodes.front().gpus, largest_collective};
}

Calibration read_calibration(const Value& document) {
  Section section({document});
  if (const std::optional<Value> format = section.find("format"); !format || format->spelling() != calibration_format) {
    document.fail("is not a calibration; `steptime calibrate` makes one from measurements");
  }
  section.require("version", "1").expect_version(format_version);
  section.allow_only({"format", "version", "description", "libraries", "hosts", "sources", "warnings", "parts",
                      "exposures", "measurements"});
  Calibration calibration{document.origin().name};
  if (const std::optional<Value> libraries = section.find("libraries")) {
    for (const auto& [gpu, name] : libraries->members()) calibration.libraries[gpu] = library_catalog().name_of(name);
  }
  calibration.warnings = read_names(section.find("warnings"));
  calibration.hosts = read_names(section.find("hosts"));
  calibration.sources = read_names(section.find("sources"));
  for (const Value& entry : section.require("parts").elements()) read_part(entry, calibration);
  if (const std::optional<Value> list = section.find("exposures")) {
    for (const Value& entry : list->elements()) calibration.exposures.push_back(read_exposures(Section({entry})));
  }
  if (const std::optional<Value> list = section.find("measurements")) calibration.measurements = list->elements();
  if (section.require("version").json() == 1) upgrade_from_version_1(calibration);
  return calibration;
}

Json calibration_json(const Calibration& calibration) {
  Json json{{"format", calibration_format}, {"version", format_version}};
  if (!calibration.libraries.empty()) json["libraries"] = calibration.libraries;
  json["hosts"] = calibration.hosts;
  json["sources"] = calibration.sources;
  if (!calibration.warnings.empty()) json["warnings"] = calibration.warnings;
  json["parts"] = Json::array();
  for (const auto& [hardware, part] : calibration.parts) {
    Json entry{{"part", hardware_parts.name(hardware.part)}, {"hardware", hardware.name}};
    if (hardware.part != Part::gpu) {
      entry["library"] = hardware.library;
      entry["measured"] = {{"members", part.measured.members},
                           {"rate", exact_text(part.measured.rate)},
                           {"largest_collective", fmt::format("{} B", part.measured.largest_collective.count())}};
      if (part.measured.rate_is_assumed) entry["measured"]["rate_is_assumed"] = true;
    }
    entry["constants"] = Json::object();
    for (const Constant& constant : calibrated_constants()) {
      if (const auto fitted = part.constants.find(constant.key()); fitted != part.constants.end())
        entry["constants"][fitted->first] = constant.to_json(fitted->second);
    }
    json["parts"].push_back(std::move(entry));
  }
  for (const Exposures& each : calibration.exposures) json["exposures"].push_back(exposures_json(each));
  for (const Value& line : calibration.measurements) json["measurements"].push_back(line.json());
  return json;
}

void apply(const Calibration& calibration, Platform& platform) {
  for (const auto& [hardware, part] : calibration.parts) {
    if (hardware_of(platform, hardware.part) != hardware) continue;
    const bool shares_hold =
        !part.measured.rate_is_assumed || part.measured.rate == extent_of(platform, hardware.part, {}).rate;
    for (const Constant& constant : calibrated_constants()) {
      if (constant.kind() == Constant::Kind::share && !shares_hold) continue;
      const auto fitted = part.constants.find(constant.key());
      if (fitted != part.constants.end() && constant.open_value(platform)) constant.set(platform, fitted->second);
    }
  }
}

}  // namespace steptime::sim
