#include <set>

#include "sim/analysis/exposure.hpp"
#include "validate/fit/findings.hpp"

namespace steptime::validate {
namespace {

/// What a calibration records of one measurement, besides its line.
struct Witness {
  Bytes largest_collective;
  sim::Exposures exposures;
};

Witness witness_of(const Measurement& measurement) {
  if (measurement.subject == Subject::step) {
    const sim::Prediction prediction = sim::predict(*measurement.scenario);
    return {prediction.largest_collective, sim::find_exposures(*measurement.scenario, prediction)};
  }
  const topologies::Cluster& cluster = measurement.platform().cluster;
  Witness witness{.exposures = {.gpu = cluster.gpu().name}};
  if (measurement.subject == Subject::collective) {
    witness.largest_collective = std::ranges::max(measurement.points, {}, &Point::size).size;
    if (cluster.spans_fabrics()) witness.exposures.transport = cluster.network->transport;
    witness.exposures[cluster.spans_fabrics() ? sim::Cause::network : sim::Cause::fabric] = 1;
  } else {
    witness.exposures[measurement.subject == Subject::matmuls     ? sim::Cause::matmuls
                      : measurement.subject == Subject::attention ? sim::Cause::attention
                                                                  : sim::Cause::memory] = 1;
  }
  return witness;
}

}  // namespace

sim::Calibration assemble_calibration(const Fit& fit) {
  sim::Calibration calibration;
  for (const FittedMeasurement& fitted : fit.measurements) {
    if (const auto& earlier = fitted.measurement->platform().calibration) calibration = *earlier;
  }
  calibration.warnings.insert(calibration.warnings.end(), fit.warnings.begin(), fit.warnings.end());
  for (const auto& [hardware, constant, before, after] : fit.constants) {
    if (after) calibration.parts[hardware].constants[std::string(constant->key())] = *after;
  }

  std::set<std::string> hosts(calibration.hosts.begin(), calibration.hosts.end());
  std::map<std::string, std::set<std::string>> libraries_by_gpu;
  std::map<sim::Hardware, sim::Extent> extents;
  std::map<Measurement::Question, Witness> witnesses;
  for (const FittedMeasurement& fitted : fit.measurements) {
    const Measurement& measurement = *fitted.measurement;
    const sim::Platform& platform = measurement.platform();
    hosts.insert(measurement.hosts.begin(), measurement.hosts.end());
    if (measurement.subject == Subject::memory) continue;
    const auto [known, is_new] = witnesses.try_emplace(measurement.question());
    if (is_new) {
      known->second = witness_of(measurement);
      const bool teaches_nothing =
          measurement.subject == Subject::step &&
          (measurement.scenario->model.has_stated_times() || platform.stated_constants.contains(sim::step_factor_key));
      if (!teaches_nothing) calibration.exposures.push_back(known->second.exposures);
    }
    const Bytes largest = known->second.largest_collective;
    if (largest == Bytes()) continue;
    // A GPU job may use gloo on the side, which does not mean that gloo replaces NCCL there.
    const topologies::Gpu& gpu = platform.cluster.gpu();
    const bool replaces_nccl = platform.collectives.on_hosts && (gpu.is_host() || !measurement.in_job);
    libraries_by_gpu[gpu.name].insert(replaces_nccl ? platform.collectives.library : "");
    for (const sim::Part part : {sim::Part::node, sim::Part::network}) {
      const std::optional<sim::Hardware> hardware = sim::hardware_of(platform, part);
      if (!hardware) continue;
      sim::Extent& measured = extents[*hardware];
      const sim::Extent used = sim::extent_of(platform, part, largest);
      measured = {.members = std::max(measured.members, used.members),
                  .rate = std::max(measured.rate, used.rate),
                  .largest_collective = std::max(measured.largest_collective, largest),
                  .rate_is_assumed =
                      measured.rate_is_assumed || (part == sim::Part::network && measurement.network_is_assumed)};
    }
  }
  for (const ConstantChange& change : fit.constants) {
    if (change.after) calibration.parts[change.hardware].measured = extents[change.hardware];
  }
  for (const auto& [gpu, libraries] : libraries_by_gpu) {
    calibration.libraries.erase(gpu);
    if (libraries.size() == 1 && !libraries.begin()->empty()) calibration.libraries[gpu] = *libraries.begin();
  }
  calibration.hosts.assign(hosts.begin(), hosts.end());
  return calibration;
}

}  // namespace steptime::validate
