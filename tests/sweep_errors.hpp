// Errors against the published sweeps of tests/data/nccl_sweeps.jsonl.
#pragma once

#include <map>
#include <string>

namespace steptime::testing {

/// From 128 MiB; above 64 KiB; the rest.
enum class Band { large, middle, small };

struct SweepErrors {
  /// By band and series, the mean of |predicted / measured - 1|.
  std::map<Band, std::map<std::string, double>> means;

  /// Over series, so that no large one dominates.
  double median(Band band) const;
};

SweepErrors measure_sweep_errors();

}  // namespace steptime::testing
