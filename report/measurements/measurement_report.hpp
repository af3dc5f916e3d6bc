// The reports of `check` and `calibrate`.
#pragma once

#include "core/report.hpp"
#include "validate/fit/calibrate.hpp"
#include "validate/fit/comparison.hpp"

namespace steptime::report {

/// Returns text such as "all_reduce on 2 x 8 h100-sxm, nccl".
std::string describe(const validate::Measurement& measurement);

/// Marks the points whose relative error exceeds `tolerance`.
Report check_report(const std::vector<validate::Comparison>& comparisons, std::optional<double> tolerance);
Report fit_report(const validate::Fit& fit);

}  // namespace steptime::report
