// The reports of `check` and `calibrate`.
#pragma once

#include "report/page.hpp"
#include "validate/fit/calibrate.hpp"

namespace steptime {

/// Such as "all_reduce on 2 x 8 h100-sxm under nccl".
std::string describe(const Measurement& measurement);

/// Marks the points that are further off than `tolerance`, which is a share.
std::string check_text(const std::vector<Comparison>& comparisons, std::optional<double> tolerance);
Json check_json(const std::vector<Comparison>& comparisons);

Page check_page(const std::vector<Comparison>& comparisons);

std::string fit_text(const Fit& fit);
Json fit_json(const Fit& fit);
Page fit_page(const Fit& fit);

}  // namespace steptime
