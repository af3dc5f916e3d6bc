#include "sim/engine/noise.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/hashing.hpp"

namespace steptime::sim {
namespace {

double log_normal(double sigma, double normal) {
  return std::exp(static_cast<float>(sigma * normal - sigma * sigma / 2));
}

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
      factor_ *= log_normal(source.sigma, standard_normal(draw));
    } else if (uniform(draw) < source.probability) {
      if (source.kind == pause_at_start) late_start_ += source.duration;
      if (source.kind == pause_anywhere)
        pauses_.emplace_back(static_cast<int>(uniform(hash_of(draw)) * tasks), source.duration);
    }
  }
}

Duration RankNoise::duration_of(int task, Duration usual) {
  if (jitter_ == 0) return factor_ == 1 ? usual : usual.scaled(factor_);
  const int place = task % length(factors_);
  if (std::exchange(first_drawn_, task - place) != task - place) {
    for (int index = 0; index < length(factors_); ++index)
      factors_[index] = standard_normal(hash_of(seed_ + first_drawn_ + index));
    for (double& factor : factors_) factor = factor_ * log_normal(jitter_, factor);
  }
  return usual.scaled(factors_[place]);
}

Duration RankNoise::pause_before(int task) const {
  Duration total;
  for (const auto& [place, duration] : pauses_) total += place == task ? duration : Duration();
  return total;
}

}  // namespace steptime::sim
