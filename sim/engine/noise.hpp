// What makes one step differ from the next. Every draw is a hash of the seed, the step, the rank and what it is for.
//
// Jitter multiplies each compute task's time by exp(sigma z - sigma^2 / 2), with z standard normal, so that its mean is
// unchanged. Uneven sequences do the same with one draw for the rank's whole step. A pause holds up the host.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "core/hashing.hpp"
#include "topologies/cluster.hpp"

namespace steptime::sim {

struct NoiseSource {
  enum class Kind { jitter, uneven_sequences, pause_at_start, pause_anywhere };

  Kind kind = Kind::jitter;
  /// The one rank that has the noise. If it is absent, every rank does.
  std::optional<Rank> rank;
  double sigma = 0;
  /// The probability of a pause, per rank and step.
  double probability = 0;
  Duration duration;

  bool touches(Rank other) const { return rank.value_or(other) == other; }
};

struct Noise {
  std::vector<NoiseSource> sources;
  Seed seed = 0;
  /// The number of steps to simulate. By default it is as many as the spread of step times needs.
  std::optional<int> steps;
};

/// One rank's draws for one step.
class RankNoise {
 public:
  /// The rank has `tasks` compute tasks, which the other functions number from zero.
  RankNoise(const Noise& noise, int step, Rank rank, int tasks);

  Duration duration_of(int task, Duration usual);
  Duration pause_before(int task) const;
  /// Returns the time before which the host issues nothing.
  Duration late_start() const { return late_start_; }

 private:
  Seed seed_;
  double factor_ = 1;
  double jitter_ = 0;
  /// The factors of a few tasks in a row, from `first_drawn_` on. Drawn together, they keep the processor's pipeline
  /// full.
  std::array<double, 32> factors_{};
  int first_drawn_ = -1;
  Duration late_start_;
  std::vector<std::pair<int, Duration>> pauses_;
};

}  // namespace steptime::sim
