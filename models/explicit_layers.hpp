// A model given as a list of layers with their times, for teaching and for models that have no builder.
#pragma once

#include <string>
#include <vector>

#include "models/graph.hpp"
#include "models/workload.hpp"

namespace steptime::models {

/// A layer that is one tensor and one FSDP unit. Times and activations are per micro-batch.
struct ExplicitLayer {
  Count parameters = 0;
  Duration forward;
  Duration backward;
  Bytes activations;
};

using ExplicitLayers = std::vector<ExplicitLayer>;

Graph build_graph(const ExplicitLayers& layers, const Workload& workload, const Mesh& mesh);
std::string describe(const ExplicitLayers& layers);

}  // namespace steptime::models
