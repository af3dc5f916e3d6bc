// Turns a model and a Policy into one steady-state training step.
#pragma once

#include "sim/training/passes.hpp"
#include "sim/training/step_context.hpp"

namespace steptime {

/// `passes` are those of `graph` on `roofline`.
Program build_step(const Graph& graph, const Passes& passes, const Policy& policy, const Training& training,
                   const Groups& groups, const Roofline& roofline);

}  // namespace steptime
