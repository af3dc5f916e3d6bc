// Works out what a step's time depends on, from its one simulation.
//
// Compute and exposed communication share the step in proportion to their times, since a pipeline's bubble grows with
// both. Work that is hidden counts too, because it would show if it were somewhat slower: the host and hidden
// communication each take the fourth power of the share of the step for which they are busy.
#pragma once

#include "sim/analysis/prediction.hpp"

namespace steptime::sim {

/// The prediction must still hold its Job, and must not have hung.
Exposures find_exposures(const Scenario& scenario, const Prediction& prediction);

}  // namespace steptime::sim
