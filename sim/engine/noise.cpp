#include "sim/engine/noise.hpp"

#include <algorithm>
#include <cmath>

#include "core/hashing.hpp"

namespace steptime::sim {
namespace {

double log_normal(double sigma, Seed draw) { return std::exp(sigma * standard_normal(draw) - sigma * sigma / 2); }

}  // namespace

RankNoise::RankNoise(const Noise& noise, int step, Rank rank, int tasks) : seed_(hash_of(noise.seed, step, rank)) {
  using enum NoiseSource::Kind;
  std::vector<Seed> draws;
  for (const NoiseSource& source : noise.sources) {
    if (!source.touches(rank)) continue;
    // The draw does not depend on the source's place in the list, so removing one source leaves the others' draws.
    Seed draw = hash_of(seed_, source.kind, source.duration.count(), source.rank.has_value(),
                        round_to_count(source.sigma * 1e9));
    // Identical sources must still get independent draws.
    while (std::ranges::count(draws, draw) > 0) draw = hash_of(draw, source.kind);
    draws.push_back(draw);
    if (source.kind == jitter) {
      jitter_ = std::hypot(jitter_, source.sigma);
    } else if (source.kind == uneven_sequences) {
      factor_ *= log_normal(source.sigma, draw);
    } else if (uniform(draw) < source.probability) {
      if (source.kind == pause_at_start) late_start_ += source.duration;
      if (source.kind == pause_anywhere)
        pauses_.emplace_back(static_cast<int>(uniform(hash_of(draw)) * tasks), source.duration);
    }
  }
}

Duration RankNoise::duration_of(int task, Duration usual) const {
  if (jitter_ == 0 && factor_ == 1) return usual;
  return usual.scaled(factor_ * (jitter_ > 0 ? log_normal(jitter_, hash_of(seed_, task)) : 1));
}

Duration RankNoise::pause_before(int task) const {
  Duration total;
  for (const auto& [place, duration] : pauses_) total += place == task ? duration : Duration();
  return total;
}

}  // namespace steptime::sim
