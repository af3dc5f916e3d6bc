// The reports of `plan`, `compare`, and `run` with --advise or --measured.
#pragma once

#include "core/report.hpp"
#include "planning/advice.hpp"
#include "planning/contrast.hpp"
#include "planning/questions.hpp"
#include "planning/slowness.hpp"

namespace steptime {

/// Its `scenario`, and the main keys of `run`'s result.
Json result_json(const Result& result);
/// Such as "pytorch fsdp, tensor 2".
std::string describe_layout(const Result& result);
/// The parts of the step that differ most, as in "120 ms less recompute and 30 ms more exposed communication".
std::string describe_gap(const Result& one, const Result& other);

Report plan_report(const Plans& plans);

Report contrast_report(const Contrast& contrast);

void add_slowness(const Slowness& slowness, Report& report);

void add_advice(const std::vector<Advice>& advice, Report& report);

}  // namespace steptime
