// Constants fitted to measurements, each with the hardware that it holds for.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "sim/scenario/constants.hpp"

namespace steptime::sim {

inline constexpr std::string_view calibration_format = "steptime-calibration";

/// Platforms whose parts have the same Hardware share those parts' constants.
struct Hardware {
  Part part = Part::gpu;
  /// A GPU, a GPU and its fabric, or a network's transport.
  std::string name;
  /// What runs the collectives; empty for a GPU.
  std::string library;

  auto operator<=>(const Hardware&) const = default;
};

std::string describe(const Hardware& hardware);

/// Nothing for a network that is absent.
std::optional<Hardware> hardware_of(const Platform& platform, Part part);

/// How much of a part was used.
struct Extent {
  /// The GPUs on one fabric, or the fabrics that a network joins.
  int members = 0;
  /// The nameplate rate of a GPU's ports, or of its share of the NICs.
  Bandwidth rate;
  Bytes largest_collective;
  /// Nothing gave the rate, so shares of it hold for no other.
  bool rate_is_assumed = false;
};

Extent extent_of(const Platform& platform, Part part, Bytes largest_collective);

struct CalibratedPart {
  Extent measured;
  /// By Constant::key.
  std::map<std::string, double, std::less<>> constants;
};

struct Calibration {
  /// As messages name it.
  std::string file;
  /// By GPU, where the machines ran a library for hosts and no other. It is then the default of `collectives.library`.
  std::map<std::string, std::string> libraries;
  std::vector<std::string> hosts;
  /// The files of measurements.
  std::vector<std::string> sources;
  /// What the fit warned of, which is repeated wherever it is used.
  std::vector<std::string> warnings;
  std::map<Hardware, CalibratedPart> parts;
};

/// Throws InputError.
Calibration read_calibration(const Value& document);
Json calibration_json(const Calibration& calibration);

/// Replaces the constants of the parts whose hardware matches, but for those that the scenario states.
void apply(const Calibration& calibration, Platform& platform);

}  // namespace steptime::sim
