// Ranks hosts against their peers, and against the prediction for their hardware.
//
// Tests are peers if they ran the same thing on the same kind and amount of hardware. They are compared at the largest
// size that most of them have, against the speed of their upper quartile. A host's network is as good as its best test,
// since either partner can slow a test; its matmul rate is that of its slowest GPU.
#pragma once

#include "validate/fit/comparison.hpp"

namespace steptime::validate {

enum class HostTest { matrix, inside, network };
inline constexpr auto host_tests = vocabulary<HostTest>("test", "matrix", "inside", "network");

/// A host's speed in one test, as a share of its peers' speed and of the predicted speed.
struct HostScore {
  double of_peers = 1;
  double of_prediction = 1;
  /// The measured rate, in FLOP/s or in bytes per second of bus bandwidth.
  double rate = 0;
  std::optional<int> gpu_index;
  /// False for matmuls on CPU cores, which are shared with everything else on the host.
  bool is_judged = true;
  /// True if every slow network test of this host was with a partner that may be slow itself.
  bool may_be_partner = false;
};

struct HostHealth {
  std::string host;
  std::map<HostTest, HostScore> scores;

  /// Returns the min of `share` over the scores that are judged, or 1 if there are none.
  double worst(double HostScore::*share) const;
};

struct HostRanking {
  /// The hosts, sorted with the slowest first.
  std::vector<HostHealth> hosts;
  /// A test is slow if its speed falls short by more than this share.
  double tolerance = 0;
  /// The hosts of each slow network test in which no host is slow by itself. That points at the path between them.
  std::vector<std::vector<std::string>> slow_paths;

  bool is_slow(const HostHealth& host, double HostScore::*share) const { return host.worst(share) < 1 - tolerance; }
  bool passes() const;
};

/// Returns nullopt unless all the measurements name their hosts, and they either come from `health` or repeat a test on
/// other hosts.
std::optional<HostRanking> rank_hosts(const std::vector<Comparison>& comparisons, double tolerance);

}  // namespace steptime::validate
