// One step time is one number, and slow kernels and slow links both lengthen it.
#pragma once

#include "validate/fit/calibrate.hpp"

namespace steptime::validate {

/// Where a fit had only steps on one count of ranks to go by, and either the GPUs or the links alone could account for
/// the first one's time: a warning that says how slow or fast each would have to be.
std::optional<std::string> find_rival_causes(const Fit& fit);

}  // namespace steptime::validate
