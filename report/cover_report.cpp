#include "report/cover_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

namespace steptime {
namespace {

Names names_of(const std::vector<Part>& some) {
  Names names;
  for (const Part part : some) names.push_back(hardware_parts.name(part));
  return names;
}

}  // namespace

std::string cover_text(const CalibrationCover& cover) {
  if (cover.file.empty()) return "none; the constants are the presets'";
  std::string text = cover.calibrated.empty()
                         ? cover.file + " holds nothing that this job uses"
                         : fmt::format("{} for {}", cover.file, fmt::join(names_of(cover.calibrated), ", "));
  if (!cover.uncalibrated.empty())
    text += fmt::format("; defaults for {}", fmt::join(names_of(cover.uncalibrated), ", "));
  if (!cover.extrapolations.empty()) text += fmt::format("; extrapolates {}", fmt::join(cover.extrapolations, " and "));
  return cover.differences.empty() ? text : text + "; the hardware differs";
}

Json cover_json(const CalibrationCover& cover) {
  return {{"calibrated", !cover.calibrated.empty()},   {"file", cover.file.empty() ? Json() : Json(cover.file)},
          {"parts", names_of(cover.calibrated)},       {"extrapolations", cover.extrapolations},
          {"hardware_differences", cover.differences}, {"warnings", cover.warnings}};
}

std::vector<std::string> cover_warnings(const CalibrationCover& cover) {
  std::vector<std::string> warnings;
  warnings.reserve(cover.warnings.size() + cover.differences.size());
  for (const std::string& warning : cover.warnings)
    warnings.push_back(fmt::format("{}: when it was fitted, {}", cover.file, warning));
  for (const std::string& difference : cover.differences)
    warnings.push_back(fmt::format("{}: the hardware differs: {}", cover.file, difference));
  return warnings;
}

}  // namespace steptime
