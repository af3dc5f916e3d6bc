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
    /// The key's value on each side. It is empty where a side has no such key.
    std::array<std::string, 2> values;
  };

  std::array<std::string, 2> names;
  std::array<Result, 2> sides;

  /// Returns each side's seconds for the whole run, or else per token or per sample.
  std::array<double, 2> times() const;
  /// Returns the keys whose values differ once the defaults are filled in.
  std::vector<Difference> differences() const;
  // These two return the index of the side that wins, or nothing if it is too close to call. A side that does not fit
  // in memory cannot win.
  std::optional<int> quicker() const;
  /// Also returns nothing unless both sides have a cost in one currency.
  std::optional<int> cheaper() const;
  bool shares_currency() const;
  /// Returns the second side's price per GPU-hour over the first side's, at which both sides cost the same.
  double break_even_ratio() const;
};

}  // namespace steptime::planning
