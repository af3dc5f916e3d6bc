#pragma once

#include <array>

#include "core/spelling.hpp"
#include "core/units.hpp"

namespace steptime {

enum class Category { parameters, gradients, optimizer, activations, logits, gathered, buffers, temporaries };
inline constexpr auto categories = vocabulary<Category>("category", "parameters", "gradients", "optimizer",
                                                        "activations", "logits", "gathered", "buffers", "temporaries");

struct MemoryUse {
  std::array<Bytes, categories.words.size()> sizes{};

  Bytes& operator[](Category category) { return sizes[static_cast<std::size_t>(category)]; }
  Bytes operator[](Category category) const { return sizes[static_cast<std::size_t>(category)]; }
  bool operator==(const MemoryUse&) const = default;

  MemoryUse operator+(MemoryUse other) const {
    for (std::size_t index = 0; index < sizes.size(); ++index) other.sizes[index] += sizes[index];
    return other;
  }

  Bytes total() const {
    Bytes sum;
    for (const Bytes size : sizes) sum += size;
    return sum;
  }
};

/// A run of allocations and frees, reduced to what it leaves behind and to its highest point. Both count from its
/// start.
struct Footprint {
  MemoryUse change;
  MemoryUse peak;

  void allocate(Category category, Bytes size) {
    change[category] += size;
    if (change.total() > peak.total()) peak = change;
  }

  void free(Category category, Bytes size) { change[category] -= size; }

  void append(const Footprint& later) {
    if (const MemoryUse high = change + later.peak; high.total() > peak.total()) peak = high;
    change = change + later.change;
  }
};

}  // namespace steptime
