// The `message` fidelity: every slice of every step of a Schedule is a flow of its own. Nothing is folded or reused.
//
// A connection starts once both of its ends have entered the collective. It sends in order, and is free when its last
// byte has left; the data arrives one latency later. A rank leaves when it has sent and received everything. Receivers
// have room for all that is sent to them.
#pragma once

#include <memory>

#include "sim/network/network_model.hpp"
#include "sim/network/tuner.hpp"

namespace steptime::sim {

/// Keeps a reference to `tuner`.
std::unique_ptr<NetworkModel> make_message_network(const CollectiveTuner& tuner);

}  // namespace steptime::sim
