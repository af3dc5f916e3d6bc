// Constants fitted to measurements, each with the hardware that it holds for.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "sim/scenario/constants.hpp"
#include "sim/scenario/exposures.hpp"

namespace steptime::sim {

inline constexpr std::string_view calibration_format = "steptime-calibration";

/// Platforms whose parts have the same Hardware share those parts' constants.
struct Hardware {
  Part part = Part::gpu;
  /// The name of a GPU, of a GPU and its fabric, or of a network's transport.
  std::string name;
  /// The library that runs the collectives. It is empty for Part::gpu.
  std::string library;

  auto operator<=>(const Hardware&) const = default;
};

std::string describe(const Hardware& hardware);

/// Returns nothing for Part::network if the cluster uses no network.
std::optional<Hardware> hardware_of(const Platform& platform, Part part);

/// How much of a part was used.
struct Extent {
  /// The number of GPUs in one NVLink domain, or of NVLink domains that a network joins.
  int members = 0;
  /// The nameplate rate of a GPU's ports, or of its share of the NICs.
  Bandwidth rate;
  Bytes largest_collective;
  /// Whether `rate` was only assumed. Efficiencies that were fitted as shares of it then hold for no other rate.
  bool rate_is_assumed = false;
};

Extent extent_of(const Platform& platform, Part part, Bytes largest_collective);

struct CalibratedPart {
  Extent measured;
  /// The fitted values, by Constant::key.
  std::map<std::string, double, std::less<>> constants;
};

struct Calibration {
  /// The file's name, as messages show it.
  std::string file;
  /// The collective library by GPU name, where the machines ran a library for host buffers and no other. That library
  /// is then the default of `collectives.library`.
  std::map<std::string, std::string> libraries;
  std::vector<std::string> hosts;
  /// The files of measurements.
  std::vector<std::string> sources;
  /// The fit's warnings, which are repeated wherever the calibration is used.
  std::vector<std::string> warnings;
  std::map<Hardware, CalibratedPart> parts;
  /// What each measured step, and each fitted rate, bears witness to. The range narrows by these.
  std::vector<Exposures> exposures;
  /// The measurement lines, each with its whole scenario, so that they can be fitted again.
  std::vector<Value> measurements;
};

/// Throws InputError.
Calibration read_calibration(const Value& document);
Json calibration_json(const Calibration& calibration);

/// Replaces the constants of the parts whose hardware matches, except the constants that the scenario states.
void apply(const Calibration& calibration, Platform& platform);

}  // namespace steptime::sim
