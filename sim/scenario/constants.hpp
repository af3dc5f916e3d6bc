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
  /// A whole step's time may move it. The others need measurements of their own.
  bool shows_in_a_step = false;
};

class Constant {
 public:
  enum class Kind { share, factor, time, rate };
  /// Null where the platform has no such thing. `gpu_kind` matters only to a GPU's own constants.
  using Place = std::variant<std::nullptr_t, double*, Duration*, Bandwidth*>;
  using Finder = Place (*)(Platform&, int gpu_kind);

  constexpr Constant(std::string_view key, const ConstantFamily& family, Kind kind, Finder find)
      : key_(key), family_(family), kind_(kind), find_(find) {}

  /// Its path in a scenario.
  std::string_view key() const { return key_; }
  const ConstantFamily& family() const { return family_; }
  Kind kind() const { return kind_; }

  // Values are plain numbers, seconds or bytes a second.
  /// Nothing if the platform lacks it, or its scenario states it, so that no calibration may change it.
  std::optional<double> open_value(const Platform& platform) const;
  double value(const Platform& platform) const;
  /// The nearest that is physically possible: no share passes one.
  double bounded(double value) const;
  void set(Platform& platform, double value) const;

  /// As a scenario spells it.
  Json to_json(double value) const;
  double read(const Value& value) const;
  std::string to_text(double value) const;

 private:
  std::string_view key_;
  ConstantFamily family_;
  Kind kind_;
  Finder find_;
};

std::span<const Constant> calibrated_constants();

}  // namespace steptime::sim
