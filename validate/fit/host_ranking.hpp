// Ranks hosts against their peers, and against the prediction for their hardware.
//
// Tests are peers if they ran the same thing on the same kind and amount of hardware. They are compared at the largest
// size that all have, with the speed of their upper quartile. A host's network is as good as its best test, since
// either partner can slow one; its matrix rate is that of its slowest GPU.
#pragma once

#include "validate/fit/comparison.hpp"

namespace steptime::validate {

enum class HostTest { matrix, inside, network };
inline constexpr auto host_tests = vocabulary<HostTest>("test", "matrix", "inside", "network");

/// Speeds, as shares.
struct HostScore {
  double of_peers = 1;
  double of_prediction = 1;
  /// FLOPs or bus bytes a second.
  double rate = 0;
  std::optional<int> gpu_index;
  /// False for the products of host cores, which are shared with everything else.
  bool is_judged = true;
  /// All its slow tests were with hosts that may be slow themselves.
  bool may_be_partner = false;
};

struct HostHealth {
  std::string host;
  std::map<HostTest, HostScore> scores;

  /// The least of those that are judged.
  double worst(double HostScore::*share) const;
};

struct HostRanking {
  /// The worst first.
  std::vector<HostHealth> hosts;
  /// The shortfall beyond which a test is slow.
  double tolerance = 0;
  /// Slow tests of hosts that are each quick with others, which points at what lies between them.
  std::vector<std::vector<std::string>> slow_paths;

  bool is_slow(const HostHealth& host, double HostScore::*share) const { return host.worst(share) < 1 - tolerance; }
  bool passes() const;
};

/// Nothing unless all the measurements name their hosts, and they come from `health` or repeat a test on other hosts.
std::optional<HostRanking> rank_hosts(const std::vector<Comparison>& comparisons, double tolerance);

}  // namespace steptime::validate
