// The reports of `plan`, `compare`, and `run` with --advise or --measured.
#pragma once

#include "core/report.hpp"
#include "planning/advice.hpp"
#include "planning/search/contrast.hpp"
#include "planning/search/questions.hpp"
#include "planning/slowness.hpp"

namespace steptime::report {

/// Returns the JSON of `run` for this result, plus its `scenario` and `gpus`.
Json result_json(const planning::Result& result);
/// Returns text such as "pytorch fsdp, tensor 2".
std::string describe_layout(const planning::Result& result);
/// Returns text such as "megatron zero1 TP4 PP8".
std::string brief_layout(const planning::Result& result);
/// Returns text such as " TP: the tensor degree." for each of the initials that the results' brief layouts have.
std::string explain_initials(const std::vector<planning::Result>& results);
/// Names the parts of the step that differ most, as in "120 ms less recompute, 30 ms more exposed communication".
std::string describe_gap(const planning::Result& one, const planning::Result& other);

Report plan_report(const planning::Plans& plans);

Report contrast_report(const planning::Contrast& contrast);

void add_slowness(const planning::Slowness& slowness, Report& report);

void add_advice(const planning::Result& job, const std::vector<planning::Advice>& advice, Report& report);

}  // namespace steptime::report
