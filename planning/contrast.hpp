// Two scenarios, side by side.
//
// They are compared by the time of their whole runs if both give their data, and otherwise by throughput. It is too
// close to call where their likely ranges overlap, unless they differ only in their `job`. Where they run the same
// kernels, the ranges apply only to the parts of a step that differ.
#pragma once

#include <array>

#include "planning/result.hpp"

namespace steptime::planning {

struct Contrast {
  struct Difference {
    std::string key;
    /// Empty where a side has no such key.
    std::array<std::string, 2> values;
  };

  std::array<std::string, 2> names;
  std::array<Result, 2> sides;

  /// Seconds for the whole run, or else for a token or a sample.
  std::array<double, 2> times() const;
  /// With the defaults filled in.
  std::vector<Difference> differences() const;
  // The side that wins, or nothing if it is too close to call. One that does not fit cannot win.
  std::optional<int> quicker() const;
  /// Nothing also without both costs.
  std::optional<int> cheaper() const;
  /// The price of one of the second side's GPU-hours at which both cost the same, over the first side's price.
  double break_even_ratio() const;
};

}  // namespace steptime::planning
