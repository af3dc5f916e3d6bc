// Every configuration that a search's terms allow.
//
// Tensor groups stay inside one fabric. A pipeline has up to 16 stages, or any count that divides the layers. A shard
// group fills whole nodes, or divides one.
#pragma once

#include "core/parallel.hpp"
#include "planning/search/search_terms.hpp"

namespace steptime::planning {

struct Configuration {
  /// The assignments that turn SearchTerms::settings into this configuration.
  std::vector<std::string> changes;
  /// The guesses for configurations of one kind are likely to be off in the same way.
  std::string kind;
  Duration min_time;
  Duration likely_time;
  Bytes min_memory;
};

struct SearchSpace {
  std::vector<Configuration> open;
  /// The number of configurations that are left out because they cannot fit in memory.
  Count too_large = 0;
  /// The min memory that any of the too large configurations needs.
  std::optional<Bytes> min_memory;
  /// The number of configurations that are left out because they cannot be run, and why the first of them cannot.
  Count refused = 0;
  std::string first_refusal;
};

/// With `keeps_all`, no configuration is left out for its memory.
SearchSpace map_space(const SearchTerms& terms, bool keeps_all, const Workers& workers);

inline void keep_min(std::optional<Bytes>& min, std::optional<Bytes> other) {
  if (other && (!min || *other < *min)) min = other;
}

}  // namespace steptime::planning
