// The `message` fidelity: every slice of every step of a Schedule is a flow of its own. Nothing is folded or reused.
//
// A connection starts once both of its ends have entered the collective. It sends in order, and is free when its last
// byte has left; the data arrives one latency later. A rank leaves when it has sent and received everything.
//
// As in NCCL, a connection has eight slots at its receiver. A slot holds one slice, or several thin slices of one step,
// and is free again once the receiver's own send of it has arrived. So a slow hop holds back the hops before it. A
// receiver that passes nothing on frees its slots at once.
#pragma once

#include <memory>

#include "sim/network/network_model.hpp"
#include "sim/network/tuner.hpp"

namespace steptime::sim {

/// Keeps a reference to `tuner`.
std::unique_ptr<NetworkModel> make_message_network(const CollectiveTuner& tuner);

}  // namespace steptime::sim
