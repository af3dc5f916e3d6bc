// How a job's ranks divide among the parallelisms, as in PyTorch's DeviceMesh.
//
// An axis has a size and a stride, and a rank's coordinate on it is rank / stride mod size. The group of a rank along
// some axes is the ranks that differ from it only on those axes. The same ranks can be factored in more than one way:
// context x data is also shard x replica, and tensor x context x data begins with expert_tensor x expert.
#pragma once

#include <array>
#include <initializer_list>
#include <vector>

#include "core/units.hpp"

namespace steptime::models {

enum class Axis {
  tensor,         ///< Its ranks hold different features of each layer.
  context,        ///< Its ranks read different parts of each sequence.
  data,           ///< Its ranks read different samples.
  pipeline,       ///< Its ranks hold different layers.
  shard,          ///< Its ranks hold one copy of the sharded model state between them.
  replica,        ///< Its ranks hold the same shard.
  reshard,        ///< The part of the shard axis over which parameters stay split after forward, as in hpZ.
  expert_tensor,  ///< Its ranks hold different features of each expert.
  expert,         ///< Its ranks hold different experts.
  expert_near,    ///< The part of the expert axis that is inside an NVLink domain.
  expert_far      ///< The part of the expert axis that crosses NVLink domains.
};
inline constexpr int axis_count = static_cast<int>(Axis::expert_far) + 1;

/// A set of axes, all from one factoring of the ranks.
class Axes {
 public:
  constexpr Axes(Axis axis) : bits_(1U << static_cast<int>(axis)) {}
  constexpr Axes(std::initializer_list<Axis> axes) {
    for (const Axis axis : axes) bits_ |= Axes(axis).bits_;
  }

  constexpr bool contains(Axis axis) const { return (bits_ & Axes(axis).bits_) != 0; }
  auto operator<=>(const Axes&) const = default;

 private:
  unsigned bits_ = 0;
};

/// The ranks that hold the same part of the model, and so sum their gradients.
inline constexpr Axes data_parallel{Axis::context, Axis::data};
/// The ranks that hold one copy of a layer's experts between them.
inline constexpr Axes expert_parallel{Axis::expert_tensor, Axis::expert};

class Mesh {
 public:
  struct Dimension {
    Axis axis;
    int size;
  };

  /// A mesh of one rank.
  Mesh() = default;
  /// Neighbouring ranks differ on the first of `dimensions`. An axis that is left out has size one, but experts
  /// are split as the dense weights are.
  Mesh(std::initializer_list<Dimension> dimensions);
  /// Factors the neighbouring axes `whole` into the new axes `parts`, whose product must divide the size of `whole`.
  void unflatten(Axes whole, std::initializer_list<Dimension> parts);

  int ranks() const { return ranks_; }
  int size(Axes axes) const;
  /// The distance between the nearest two members of a group along `axes`.
  int stride(Axes axes) const;
  int coordinate(Rank rank, Axis axis) const { return rank / extent(axis).stride % extent(axis).size; }

  /// Whether experts are divided among the ranks otherwise than the dense weights are.
  bool separates_experts() const { return size(Axis::expert) > 1 || size(Axis::expert_tensor) != size(Axis::tensor); }

  /// The ranks of one pipeline stage, in ascending order.
  std::vector<Rank> stage_ranks(int stage) const;
  /// The ranks of one pipeline stage, listed group after group along `axes`.
  std::vector<Rank> stage_groups(Axes axes, int stage) const;

 private:
  struct Extent {
    int size = 1;
    int stride = 1;
  };

  const Extent& extent(Axis axis) const { return extents_[static_cast<int>(axis)]; }
  /// Returns the stride that a further dimension would have.
  int lay_out(std::initializer_list<Dimension> dimensions, int stride);
  /// Returns the extents of those `axes` that have more than one rank.
  std::vector<Extent> extents_of(Axes axes) const;

  std::array<Extent, axis_count> extents_;
  int ranks_ = 1;
};

}  // namespace steptime::models
