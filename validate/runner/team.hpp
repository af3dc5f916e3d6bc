// What ranks tell one another besides the data under test. Every rank calls each of these at once.
#pragma once

#include "validate/runner/transport.hpp"

namespace steptime::validate {

/// Returns every rank's `own`, in rank order. All ranks must give equally many numbers. Finishes all queued work.
std::vector<std::vector<double>> gather_numbers(Transport& transport, const std::vector<double>& own);
std::vector<std::string> gather_texts(Transport& transport, const std::string& own);

double max_over_ranks(Transport& transport, double own);
inline double min_over_ranks(Transport& transport, double own) { return -max_over_ranks(transport, -own); }

/// Throws RunError on every rank if Processor::compare has found a wrong element on any rank.
void demand_right_data(Transport& transport, const std::string& subject);

}  // namespace steptime::validate
