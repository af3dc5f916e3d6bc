// Colour refinement (Weisfeiler and Leman, 1968; Grohe and others, "Dimension reduction via colour refinement", 2014).
//
// Splits classes of vertices until any two in a class have neighbours of the same classes under the same labels, and
// get the same total weight from each.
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
  /// Returns the distinct classes of `members`, sorted.
  std::vector<int> classes_of(std::vector<int> members) const;
};

Partition partition_by(std::span<const int> colours);
/// Puts each of `count` things in a class of its own.
Partition singletons(int count);

struct LabelledEdge {
  int first;
  int second;
  int label = 0;
  /// What the second vertex gets from the first. The first gets nothing.
  Count weight = 0;
};

/// Returns the coarsest stable refinement of `colours`, with the classes numbered in order of their lowest vertex.
std::vector<int> refine_colours(std::vector<int> colours, const std::vector<LabelledEdge>& edges);

}  // namespace steptime::sim
