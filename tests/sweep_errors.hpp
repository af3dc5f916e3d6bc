// Errors against the published sweeps of tests/data/nccl_sweeps.jsonl.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "tests/namespaces.hpp"
#include "validate/measurements/measurement.hpp"

namespace steptime::testing {

/// From 128 MiB; above 64 KiB; the rest.
enum class Band { large, middle, small };

struct SweepErrors {
  /// By band and series, the mean of |predicted / measured - 1|.
  std::map<Band, std::map<std::string, double>> means;

  /// Over series, so that no large one dominates.
  double median(Band band) const;
  void add(const std::string& series, const std::vector<Measurement>& sweeps);
};

SweepErrors measure_sweep_errors();

/// By series.
std::map<std::string, std::vector<Measurement>> published_sweeps();

/// Of the sweeps that a calibration on the others of their series did not see.
struct CalibratedErrors {
  SweepErrors before, after;
};

using Choice = std::function<bool(const Measurement& sweep, const std::vector<Measurement>& series)>;
CalibratedErrors measure_calibrated_errors(const Choice& is_known);
/// In a series that has a run on two nodes.
bool is_on_two_nodes_or_fewer(const Measurement& sweep, const std::vector<Measurement>& series);

}  // namespace steptime::testing
