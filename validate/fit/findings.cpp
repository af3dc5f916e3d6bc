#include "validate/fit/findings.hpp"

#include <set>

#include <fmt/format.h>

#include "core/statistics.hpp"
#include "sim/analysis/prediction.hpp"

namespace steptime {
namespace {

/// In doubts.
constexpr double surprising_move = 5;
/// Published sweeps are fitted well within this.
constexpr double poor_fit = 0.3;

Bytes largest_collective(const Measurement& measurement) {
  if (measurement.subject == Subject::step) return predict(*measurement.scenario).largest_collective;
  return measurement.subject == Subject::collective ? std::ranges::max(measurement.points, {}, &Point::size).size
                                                    : Bytes();
}

/// The defaults for hosts are only round guesses, so no change to them is a surprise.
std::set<Hardware> hardware_of_hosts(const Fit& fit) {
  std::set<Hardware> rough;
  for (const FittedMeasurement& fitted : fit.measurements) {
    const Platform& platform = fitted.measurement->platform();
    for (const Part part : all_parts) {
      const bool is_host = part == Part::gpu ? platform.cluster.gpu().is_host() : platform.collectives.on_hosts;
      if (const std::optional<Hardware> hardware = hardware_of(platform, part); hardware && is_host)
        rough.insert(*hardware);
    }
  }
  return rough;
}

}  // namespace

std::vector<std::string> find_warnings(const Fit& fit) {
  std::vector<std::string> warnings;
  const std::set<Hardware> rough = hardware_of_hosts(fit);
  std::set<std::pair<Hardware, std::string_view>> families;
  for (const auto& [hardware, constant, before, after] : fit.constants) {
    const ConstantFamily& family = constant->family();
    if (!after || !families.emplace(hardware, family.name).second || rough.contains(hardware)) continue;
    if (std::abs(std::log(*after / before)) <= surprising_move * family.doubt) continue;
    warnings.push_back(
        fmt::format("{} of {} came out {:.2g} times what it was; the hardware may be unhealthy or not as described, or "
                    "the times not in seconds",
                    family.name, hardware.name, *after / before));
  }
  if (families.empty()) warnings.emplace_back("the measurements determine no constant, so nothing changes");

  std::vector<double> misses;
  std::vector<double> errors;
  for (const FittedMeasurement& fitted : fit.measurements) {
    for (std::size_t index = 0; index < fitted.after.size(); ++index) {
      errors.push_back(relative_error(fitted.measurement->points[index], fitted.after[index]).value_or(0));
      misses.push_back(std::abs(errors.back()));
    }
  }
  if (median(misses) > poor_fit) {
    warnings.push_back(fmt::format("half of the points are still over {:.0f}% off; {}", 100 * median(misses),
                                   median(errors) > 0 ? "they ran faster than the described hardware could"
                                                      : "check that the scenario describes them"));
  }
  return warnings;
}

Calibration assemble_calibration(const Fit& fit) {
  Calibration calibration;
  for (const FittedMeasurement& fitted : fit.measurements) {
    if (const auto& earlier = fitted.measurement->platform().calibration) calibration = *earlier;
  }
  calibration.warnings.insert(calibration.warnings.end(), fit.warnings.begin(), fit.warnings.end());
  for (const auto& [hardware, constant, before, after] : fit.constants) {
    if (after) calibration.parts[hardware].constants[std::string(constant->key())] = *after;
  }

  std::set<std::string> hosts(calibration.hosts.begin(), calibration.hosts.end());
  std::map<std::string, std::set<std::string>> libraries_by_gpu;
  std::map<Hardware, Extent> extents;
  std::map<Measurement::Question, Bytes> largest_collectives;
  for (const FittedMeasurement& fitted : fit.measurements) {
    const Measurement& measurement = *fitted.measurement;
    const Platform& platform = measurement.platform();
    hosts.insert(measurement.hosts.begin(), measurement.hosts.end());
    const auto [known, is_new] = largest_collectives.try_emplace(measurement.question());
    if (is_new) known->second = largest_collective(measurement);
    const Bytes largest = known->second;
    if (largest == Bytes()) continue;
    // A job on GPUs may use gloo on the side, and is no less NCCL's for that.
    const Gpu& gpu = platform.cluster.gpu();
    const bool replaces_nccl = platform.collectives.on_hosts && (gpu.is_host() || !measurement.in_job);
    libraries_by_gpu[gpu.name].insert(replaces_nccl ? platform.collectives.library : "");
    for (const Part part : {Part::node, Part::network}) {
      const std::optional<Hardware> hardware = hardware_of(platform, part);
      if (!hardware) continue;
      Extent& measured = extents[*hardware];
      const Extent used = extent_of(platform, part, largest);
      measured = {std::max(measured.members, used.members), std::max(measured.rate, used.rate),
                  std::max(measured.largest_collective, largest),
                  measured.rate_is_assumed || (part == Part::network && measurement.network_is_assumed)};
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

}  // namespace steptime
