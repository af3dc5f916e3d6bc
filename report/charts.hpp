// Charts of predictions.
#pragma once

#include "core/report.hpp"
#include "sim/analysis/prediction.hpp"

namespace steptime::report {

using NamedPredictions = std::vector<std::pair<std::string, const sim::Prediction*>>;

// These two charts have a bar for each prediction.
Chart time_chart(const NamedPredictions& predictions);
Chart peak_memory_chart(const NamedPredictions& predictions);

/// Charts the memory of the fullest rank over the step, by category.
Chart memory_over_step(const sim::Prediction& prediction);
Chart link_chart(const sim::Prediction& prediction);

std::string throughput_text(const sim::Prediction& prediction);
inline double in_gibibytes(Bytes size) { return size / gibibytes(1); }

/// Returns the TFLOP/s of one GPU that does `flops` in each step.
double tflops(double flops, const sim::Prediction& prediction);
std::string tflops_text(double flops, const sim::Prediction& prediction);
/// Returns text such as "MFU 41.2%, 407 TFLOP/s per GPU".
std::string utilisation_text(const sim::Prediction& prediction);

}  // namespace steptime::report
