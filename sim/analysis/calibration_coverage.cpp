#include "sim/analysis/calibration_coverage.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace steptime::sim {
namespace {

/// Rates change little over this factor in size.
constexpr Count nearby_sizes = 4;

void compare_extents(Part part, const Extent& measured, const Extent& used, CalibrationCoverage& coverage) {
  const bool is_node = part == Part::node;
  if (used.members > measured.members) {
    coverage.extrapolations.push_back(
        fmt::format("from {} to {}", grouped_count(measured.members),
                    is_node ? counted(used.members, "GPU") + " per node" : counted(used.members, "node")));
  }
  if (used.members > 1 && used.largest_collective / nearby_sizes > measured.largest_collective) {
    coverage.extrapolations.push_back(
        fmt::format("from collectives of {} to {} {}", to_text(measured.largest_collective),
                    to_text(used.largest_collective), is_node ? "in a node" : "on the network"));
  }
  if (used.members > 1 && used.rate != measured.rate) {
    coverage.differences.push_back(fmt::format(
        "it {} {} of {} per GPU, and these have {}; {}", measured.rate_is_assumed ? "assumed" : "was measured on",
        is_node ? "links" : "NICs", to_text(measured.rate), to_text(used.rate),
        measured.rate_is_assumed ? "only its latencies apply, so calibrate again with --scenario"
                                 : "its constants are kept"));
  }
}

}  // namespace

CalibrationCoverage assess_calibration(const Platform& platform, Bytes largest_collective, bool computes) {
  if (!platform.calibration) return {};
  const Calibration& calibration = *platform.calibration;
  CalibrationCoverage coverage{.file = calibration.file, .warnings = calibration.warnings};
  for (const Part part : all_parts) {
    const std::optional<Hardware> hardware = hardware_of(platform, part);
    if (!hardware || (part == Part::gpu ? !computes : platform.cluster.ranks() == 1)) continue;
    const Extent used = extent_of(platform, part, largest_collective);
    if (const auto match = calibration.parts.find(*hardware); match != calibration.parts.end()) {
      const Count of_memory = std::ranges::count_if(calibrated_constants(), [&](const Constant& constant) {
        return constant.family().is_of_peaks && match->second.constants.contains(constant.key());
      });
      coverage.has_memory = coverage.has_memory || of_memory > 0;
      const bool has_only_memory = of_memory > 0 && of_memory == std::ssize(match->second.constants);
      (has_only_memory ? coverage.uncalibrated : coverage.calibrated).push_back(part);
      compare_extents(part, match->second.measured, used, coverage);
      continue;
    }
    if (used.members != 1) coverage.uncalibrated.push_back(part);
    std::vector<std::string> others;
    for (const auto& [other, constants] : calibration.parts) {
      if (other.part == part) others.push_back(describe(other));
    }
    if (others.empty()) continue;
    coverage.differences.push_back(fmt::format("its {} is {}, and this one is {}, so the defaults apply",
                                               hardware_parts.name(part), fmt::join(others, " or "),
                                               describe(*hardware)));
  }
  return coverage;
}

}  // namespace steptime::sim
