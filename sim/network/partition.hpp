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
  /// Each class's lowest member, and each class's size. Classes are in the order of their lowest members.
  std::vector<int> representatives;
  std::vector<int> sizes;

  int count() const { return length(sizes); }
};

Partition partition_by(std::span<const int> colours);
/// Puts each of `count` things in a class of its own.
Partition singletons(int count);

struct LabelledEdge {
  int first;
  int second;
  Count label = 0;
};

/// Returns the coarsest stable refinement of `colours`, with the classes numbered in order of their lowest vertex.
std::vector<int> refine_colours(std::vector<int> colours, const std::vector<LabelledEdge>& edges);

}  // namespace steptime::sim
