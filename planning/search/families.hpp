// The combinations of a framework with tensor, context and expert degrees that a search tries. search_space.hpp gives
// the rules.
#pragma once

#include "planning/search/search_terms.hpp"

namespace steptime::planning {

/// The choices that shape a micro-batch's passes most.
struct Family {
  int framework = 0;
  Count tensor = 1;
  Count context = 1;
  Count expert = 1;
  Count expert_tensor = 1;

  bool separates_experts() const { return expert > 1 || expert_tensor != tensor; }
};

std::vector<Family> list_families(const SearchTerms& terms);
/// Returns the divisors in ascending order.
std::vector<Count> divisors_of(Count whole);

}  // namespace steptime::planning
