#pragma once

#include <span>
#include <vector>

#include "core/units.hpp"

namespace steptime {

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

}  // namespace steptime
