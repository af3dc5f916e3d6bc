// The answer of `plan --frontier` and `plan --within-budget`. Both functions need a ranking that is not empty.
#pragma once

#include "core/report.hpp"
#include "planning/search/questions.hpp"

namespace steptime::report {

/// Names the recommended cluster, and says why it is the one.
std::string frontier_answer(const planning::Plans& plans);
void show_frontier(const planning::Plans& plans, Report& report);

}  // namespace steptime::report
