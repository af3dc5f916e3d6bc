// The part of `run`'s report that is about the whole training run.
#pragma once

#include "planning/time_to_train.hpp"

namespace steptime {

std::string job_text(const Scenario& scenario, const Prediction& prediction, const TimeToTrain& job,
                     std::size_t indent);
Json job_json(const TimeToTrain& job);

}  // namespace steptime
