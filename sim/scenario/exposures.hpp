// What a step's time depends on. The range, the comparison of two jobs and a calibration's evidence all rest on it.
#pragma once

#include <array>
#include <string>

#include "core/spelling.hpp"
#include "core/units.hpp"

namespace steptime::sim {

/// Something that may be slower or quicker on a real cluster than its constants say. The last two stand for all that a
/// software stack does unlike the model, in any job and in a mixture of experts.
enum class Cause { matmuls, attention, memory, host, fabric, network, offload, stack, experts };
inline constexpr auto causes = vocabulary<Cause>("cause", "matmuls", "attention", "memory", "host", "fabric", "network",
                                                 "offload", "stack", "experts");
inline constexpr std::size_t cause_count = causes.words.size();

/// For each Cause, the per cent by which a time grows if that cause takes one per cent longer.
struct Exposures {
  std::array<double, cause_count> shares{};
  // These say whose causes they are. The last two are empty where no network or no framework took part.
  std::string gpu;
  std::string transport;
  std::string framework;
  // These two are zero unless the time is that of a step.
  Count parameters = 0;
  double step_seconds = 0;

  double& operator[](Cause cause) { return shares.at(static_cast<std::size_t>(cause)); }

  /// Whether the cause at this index errs alike in both.
  bool shares_cause(const Exposures& other, std::size_t index) const {
    const auto cause = static_cast<Cause>(index);
    if (cause == Cause::network) return transport == other.transport;
    return gpu == other.gpu && (cause < Cause::stack || framework == other.framework);
  }
};

}  // namespace steptime::sim
