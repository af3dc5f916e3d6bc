// The constants that a calibration may replace. All others keep their presets' values.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <variant>

#include "core/spelling.hpp"
#include "core/value.hpp"

namespace steptime::sim {

struct Platform;

/// What a constant describes: a GPU's kernels, collectives inside a node, or those between nodes.
enum class Part { gpu, node, network };
inline constexpr auto hardware_parts = vocabulary<Part>("part", "gpu", "node", "network");
inline constexpr std::array all_parts{Part::gpu, Part::node, Part::network};

/// Constants that a fit scales by one factor.
struct ConstantFamily {
  std::string_view name;
  Part part;
  /// How far clusters are expected to differ from the default: the standard deviation of the factor's logarithm.
  double prior_sigma;
  /// Whether a measured step time may move this family. The other families need measurements of their own.
  bool shows_in_a_step = false;
  /// Whether the family is fitted to peaks of memory, and not to times.
  bool is_of_peaks = false;
};

class Constant {
 public:
  enum class Kind { share, factor, time, rate, size };
  /// Points to a constant in a Platform, or is null if the platform lacks it. A Finder's `gpu_kind` matters only to a
  /// GPU's own constants.
  using Place = std::variant<std::nullptr_t, double*, Duration*, Bandwidth*, Bytes*>;
  using Finder = Place (*)(Platform&, int gpu_kind);

  constexpr Constant(std::string_view key, const ConstantFamily& family, Kind kind, Finder find)
      : key_(key), family_(family), kind_(kind), find_(find) {}

  /// Returns the constant's path in a scenario.
  std::string_view key() const { return key_; }
  const ConstantFamily& family() const { return family_; }
  Kind kind() const { return kind_; }

  // Values are plain numbers, seconds, bytes, or bytes per second.
  /// Returns the value if a calibration may change it, and nothing if the platform lacks it or the scenario states it.
  std::optional<double> open_value(const Platform& platform) const;
  double value(const Platform& platform) const;
  /// Clamps `value` to what is physically possible. For example, no share exceeds 1.
  double bounded(double value) const;
  void set(Platform& platform, double value) const;

  /// Returns `value` as a scenario spells it.
  Json to_json(double value) const;
  double read(const Value& value) const;
  std::string to_text(double value) const;

 private:
  std::string_view key_;
  ConstantFamily family_;
  Kind kind_;
  Finder find_;
};

inline constexpr std::string_view step_factor_key = "cluster.gpu.kernels.step_factor";

std::span<const Constant> calibrated_constants();

}  // namespace steptime::sim
