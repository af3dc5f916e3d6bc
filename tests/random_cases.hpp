// Seeded random clusters and jobs, for the tests and the benchmarks.
#pragma once

#include <vector>

#include <nlohmann/json.hpp>

#include "core/hashing.hpp"
#include "core/json.hpp"
#include "core/units.hpp"
#include "tests/namespaces.hpp"

namespace steptime::testing {

/// The same draws on every platform, which the standard distributions do not promise.
class Dice {
 public:
  explicit Dice(int seed) : seed_(seed) {}

  int between(int min, int max) { return min + static_cast<int>(hash_of(seed_, ++draws_) % (max - min + 1)); }
  bool one_in(int count) { return between(1, count) == 1; }
  Json pick(const std::vector<Json>& choices) { return choices[between(0, length(choices) - 1)]; }

 private:
  int seed_;
  int draws_ = 0;
};

/// A scenario's `cluster`, `seed` and `faults`, of any fabric and layout. Half of them have a slow link.
Json random_platform(Dice& dice, int max_ranks);

/// Such a platform, often with NVLink domains of several nodes, the last partly filled, and with nodes that differ.
Json random_uneven_platform(Dice& dice, int max_ranks);

/// A small job of any strategy on such a platform. Half of them have a slow rank, and some have experts, LoRA,
/// offload or a node of older GPUs.
Json random_scenario(Dice& dice);
/// Returns a job with expert parallelism, under any schedule, with any of the newer layers.
Json random_expert_scenario(Dice& dice);

}  // namespace steptime::testing
