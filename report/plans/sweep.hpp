// A table of what-ifs. Its rows are JSON throughout, so that other processes can compute them.
#pragma once

#include "core/parallel.hpp"
#include "core/report.hpp"
#include "frameworks/load.hpp"

namespace steptime::report {

/// Returns the JSON of `run` for one row, or else an `error`, along with the `varied` keys and the `warnings`.
Json sweep_row(const Settings& settings, const std::vector<std::string>& changes);
/// Adds what only the rows together show: `scaling_efficiency`, and the `defaults` that differ between them.
/// Throws InputError if every row has an error.
Json finish_sweep(Json rows);
/// Computes every row in the grid of `axes`, and then calls `finish_sweep`.
Json run_sweep(const Settings& settings, const std::vector<std::string>& axes, const Workers& workers);

/// Returns the rows' errors and warnings, without repeats.
std::vector<std::string> sweep_warnings(const Json& rows);
/// Returns one flat object for each row, with units in its keys.
Json sweep_records(const Json& rows);
std::string sweep_csv(const Json& rows);
Report sweep_report(const Json& rows);

}  // namespace steptime::report
