// Colour refinement (Weisfeiler and Leman, 1968; Grohe and others, "Dimension reduction via colour refinement", 2014).
//
// Splits classes of vertices until any two in a class have, for every label and class, equally many neighbours.
#pragma once

#include <vector>

#include "core/units.hpp"

namespace steptime {

struct LabelledEdge {
  int first;
  int second;
  Count label = 0;
};

/// The coarsest such classes inside those of `colours`, numbered in order of their lowest vertex.
std::vector<int> refine_colours(std::vector<int> colours, const std::vector<LabelledEdge>& edges);

}  // namespace steptime
