// Colour refinement (Weisfeiler and Leman, 1968; Grohe and others, "Dimension reduction via colour refinement", 2014).
//
// Splits classes of vertices until any two in a class have, for every label and class, equally many neighbours.
#pragma once

#include <span>
#include <vector>

#include "core/units.hpp"

namespace steptime::sim {

/// Things sorted into classes that provably behave alike, so that each class is simulated once.
struct Partition {
  std::vector<int> class_of;
  /// By class: its lowest member, and how many it has. Classes are in the order of their lowest members.
  std::vector<int> representatives;
  std::vector<int> sizes;

  int count() const { return length(sizes); }
};

Partition partition_by(std::span<const int> colours);
/// Each thing in a class of its own.
Partition singletons(int count);

struct LabelledEdge {
  int first;
  int second;
  Count label = 0;
};

/// The coarsest such classes inside those of `colours`, numbered in order of their lowest vertex.
std::vector<int> refine_colours(std::vector<int> colours, const std::vector<LabelledEdge>& edges);

}  // namespace steptime::sim
