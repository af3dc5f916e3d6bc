// The `flow` fidelity: each phase of a collective, on each bundle of channels, is one flow.
//
// A flow's rate is that of its heaviest connection, so collectives share a link per connection. Its cap is the rate at
// which it would take its Pace's time, so latency slows a flow without holding bandwidth that others could use.
// A collective begins when the last member enters, and ends for all when its last flow does. If no
// rival can be on its links meanwhile, its end is known as it begins.
#pragma once

#include <memory>

#include "sim/network/flow_graph.hpp"

namespace steptime::sim {

/// Keeps a reference to `graph`.
std::unique_ptr<NetworkModel> make_flow_network(const FlowGraph& graph);

}  // namespace steptime::sim
