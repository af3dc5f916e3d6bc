#include <set>

#include <fmt/format.h>

#include "core/statistics.hpp"
#include "validate/fit/findings.hpp"

namespace steptime::validate {
namespace {

/// A constant that moves by more than this many prior sigmas gets a warning.
constexpr double surprising_move = 5;
/// The constants of memory decide whether other jobs fit, so they get one sooner.
constexpr double surprising_move_of_peaks = 2;
/// Families with a smaller sigma are judged by this one.
constexpr double min_sigma = 0.1;
/// A median relative error above this gets a warning. Published sweeps are fitted well within it.
constexpr double poor_fit = 0.3;
/// The max relative error that a fit should leave on any step time or peak.
constexpr double poor_step_fit = 0.05;

/// Returns the fitted hardware that runs on CPU hosts. Its defaults are only rough guesses, so no change to them is a
/// surprise.
std::set<sim::Hardware> hardware_of_hosts(const Fit& fit) {
  std::set<sim::Hardware> rough;
  for (const FittedMeasurement& fitted : fit.measurements) {
    const sim::Platform& platform = fitted.measurement->platform();
    for (const sim::Part part : sim::all_parts) {
      const bool is_host = part == sim::Part::gpu ? platform.cluster.gpu().is_host() : platform.collectives.on_hosts;
      if (const std::optional<sim::Hardware> hardware = sim::hardware_of(platform, part); hardware && is_host)
        rough.insert(*hardware);
    }
  }
  return rough;
}

std::optional<std::string> warning_of_missed_steps(const Fit& fit) {
  Count missed = 0;
  double worst = 0;
  for (const FittedMeasurement& fitted : fit.measurements) {
    if (fitted.measurement->subject != Subject::step) continue;
    const double error = relative_error(fitted.measurement->points.front(), fitted.after.front()).value_or(0);
    missed += std::abs(error) > poor_step_fit ? 1 : 0;
    if (std::abs(error) > std::abs(worst)) worst = error;
  }
  if (missed == 0) return std::nullopt;
  return fmt::format("the fit still misses {} by up to {:.0f}%, and so will its predictions; {}",
                     counted(missed, "step"), 100 * std::abs(worst),
                     worst > 0 ? "the job may have quicker links, or send less, than the scenario says"
                               : "check that the scenario describes the job");
}

std::optional<std::string> warning_of_missed_peaks(const Fit& fit) {
  const Count missed = std::ranges::count_if(fit.measurements, [](const FittedMeasurement& fitted) {
    const Point& point = fitted.measurement->points.front();
    return fitted.measurement->subject == Subject::memory &&
           std::abs(relative_error(point, fitted.after.front()).value_or(0)) > (point.ran_out ? 0 : poor_step_fit);
  });
  if (missed == 0) return std::nullopt;
  return fmt::format("the fit still misses the memory of {}; check that the scenario describes the job",
                     counted(missed, "run"));
}

}  // namespace

std::vector<std::string> find_warnings(const Fit& fit) {
  std::vector<std::string> warnings;
  const std::set<sim::Hardware> rough = hardware_of_hosts(fit);
  std::set<std::pair<sim::Hardware, std::string_view>> families;
  for (const auto& [hardware, constant, before, after] : fit.constants) {
    const sim::ConstantFamily& family = constant->family();
    if (!after || !families.emplace(hardware, family.name).second || rough.contains(hardware)) continue;
    const double sigmas = family.is_of_peaks ? surprising_move_of_peaks : surprising_move;
    if (std::abs(std::log(*after / before)) <= sigmas * std::max(family.prior_sigma, min_sigma)) continue;
    warnings.push_back(fmt::format(
        "{} of {} came out {:.2g} times what it was; {}", family.name, hardware.name, *after / before,
        family.is_of_peaks ? "the scenario may not describe the job, and other jobs on this GPU will be changed as much"
                           : "the hardware may be unhealthy or not as described, or the times not in seconds"));
  }
  if (families.empty()) warnings.emplace_back("the measurements determine no constant, so nothing changes");

  std::vector<double> misses;
  std::vector<double> errors;
  for (const FittedMeasurement& fitted : fit.measurements) {
    if (fitted.measurement->subject == Subject::memory) continue;
    for (std::size_t index = 0; index < fitted.after.size(); ++index) {
      errors.push_back(relative_error(fitted.measurement->points[index], fitted.after[index]).value_or(0));
      misses.push_back(std::abs(errors.back()));
    }
  }
  if (!misses.empty() && median(misses) > poor_fit) {
    warnings.push_back(fmt::format("half of the points are still over {:.0f}% off; {}", 100 * median(misses),
                                   median(errors) > 0 ? "they ran faster than the described hardware could"
                                                      : "check that the scenario describes them"));
  } else if (const std::optional<std::string> missed = warning_of_missed_steps(fit)) {
    warnings.push_back(*missed);
  }
  if (const std::optional<std::string> missed = warning_of_missed_peaks(fit)) warnings.push_back(*missed);
  return warnings;
}

}  // namespace steptime::validate
