// Tests and benchmarks use the names of every folder without its namespace.
#pragma once

// clang-format off
namespace steptime::models {}
namespace steptime::topologies {}
namespace steptime::sim {}
namespace steptime::frameworks {}
namespace steptime::planning {}
namespace steptime::validate {}
namespace steptime::report {}
namespace steptime::lessons {}
namespace steptime::cli {}
// clang-format on

namespace steptime::testing {

using namespace models;
using namespace topologies;
using namespace sim;
using namespace frameworks;
using namespace planning;
using namespace validate;
using namespace report;
using namespace lessons;
using namespace cli;

}  // namespace steptime::testing
