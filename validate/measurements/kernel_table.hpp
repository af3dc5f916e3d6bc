// Tables of measured kernels: a CSV file with a row for each, or the same rows as objects in a measurement line.
// docs/calibration.md lists the columns.
#pragma once

#include "validate/measurements/importers.hpp"
#include "validate/measurements/measurement.hpp"

namespace steptime::validate {

/// Returns the rows' measurements, one for each subject and format, as copies of `common`. Throws InputError.
std::vector<Measurement> read_kernel_rows(const Value& rows, const Measurement& common);

bool is_kernel_table(std::string_view text);
/// Makes a line for each series and GPU. Rows of kernels that no training step launches are left out, with a note.
Imported import_kernel_table(const NamedText& file);

}  // namespace steptime::validate
