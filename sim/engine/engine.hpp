// Runs every rank's Program as discrete events, on a clock that counts picoseconds.
//
// A task starts once its stream is free and its dependencies have ended. The host issues tasks in order, and runs as
// far ahead of the GPU as it can: a collective starts no sooner than the host gets to it, and compute ends no sooner
// than the host has issued it all. Compute that ran beside collectives is then lengthened, by each one's
// slowdown of the time that they shared. Sends and receives mostly wait, and do not count.
//
// All events of an instant are applied before the network shares its links anew, so no result depends on their order.
#pragma once

#include "sim/engine/noise.hpp"
#include "sim/engine/program.hpp"
#include "sim/engine/timeline.hpp"
#include "sim/network/network_model.hpp"
#include "sim/network/tuner.hpp"

namespace steptime::sim {

Timeline run_job(const Job& job, const std::map<Collective, CollectivePlan>& plans, NetworkModel& network,
                 const Noise& noise = {}, int step = 0);

}  // namespace steptime::sim
