// Runs every rank's Program as discrete events, on a clock that counts picoseconds.
//
// A task starts once its stream is free and its dependencies have ended. All events of an instant are applied before
// the network shares its links anew, so no result depends on their order.
#pragma once

#include "sim/engine/program.hpp"
#include "sim/engine/timeline.hpp"
#include "sim/network/network_model.hpp"

namespace steptime {

Timeline run_job(const Job& job, NetworkModel& network);

}  // namespace steptime
