// Warns when a fit cannot tell slow kernels from slow links, since both lengthen a step.
#pragma once

#include "validate/fit/calibrate.hpp"

namespace steptime::validate {

/// Returns a warning if the fit had only steps at one world size to go by, and either the GPUs or the links alone could
/// account for the first step's time. The warning says how slow or fast each would have to be.
std::optional<std::string> find_rival_causes(const Fit& fit);

}  // namespace steptime::validate
