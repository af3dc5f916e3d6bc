// The reports of `plan`, `compare`, and `run` with --advise or --measured.
#pragma once

#include "planning/advice.hpp"
#include "planning/contrast.hpp"
#include "planning/questions.hpp"
#include "planning/slowness.hpp"
#include "report/page.hpp"

namespace steptime {

/// Its `scenario`, and the main keys of `run`'s result.
Json forecast_json(const Forecast& forecast);
/// Such as "pytorch fsdp, tensor 2".
std::string describe_layout(const Forecast& forecast);
/// The parts of the step that differ most, as in "120 ms less recompute and 30 ms more exposed communication".
std::string describe_gap(const Forecast& one, const Forecast& other);

Page plan_page(const Plans& plans);
Json plan_json(const Plans& plans);

Page contrast_page(const Contrast& contrast);
Json contrast_json(const Contrast& contrast);

void add_slowness(const Slowness& slowness, Page& page);
Json slowness_json(const Slowness& slowness);

void add_advice(const std::vector<Advice>& advice, Page& page);
Json advice_json(const std::vector<Advice>& advice);

}  // namespace steptime
