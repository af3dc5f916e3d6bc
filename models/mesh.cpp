#include "models/mesh.hpp"

#include <algorithm>

#include "core/errors.hpp"

namespace steptime::models {

Mesh::Mesh(std::initializer_list<Dimension> dimensions) : ranks_(lay_out(dimensions, 1)) {
  extents_[static_cast<int>(Axis::expert_tensor)] = extent(Axis::tensor);
}

int Mesh::lay_out(std::initializer_list<Dimension> dimensions, int stride) {
  for (const auto& [axis, size] : dimensions) {
    extents_[static_cast<int>(axis)] = {size, stride};
    stride *= size;
  }
  return stride;
}

void Mesh::unflatten(Axes whole, std::initializer_list<Dimension> parts) {
  const int first = stride(whole);
  const int end = first * size(whole);
  ensure(std::ranges::all_of(extents_of(whole), [&](const Extent& each) { return each.stride * each.size <= end; }),
         "only neighbouring axes are factored again");
  ensure(end % lay_out(parts, first) == 0, "the parts of an axis divide it");
}

std::vector<Mesh::Extent> Mesh::extents_of(Axes axes) const {
  std::vector<Extent> extents;
  for (int axis = 0; axis < axis_count; ++axis) {
    if (axes.contains(static_cast<Axis>(axis)) && extents_[axis].size > 1) extents.push_back(extents_[axis]);
  }
  return extents;
}

int Mesh::size(Axes axes) const {
  int ranks = 1;
  for (int axis = 0; axis < axis_count; ++axis)
    ranks *= axes.contains(static_cast<Axis>(axis)) ? extents_[axis].size : 1;
  return ranks;
}

int Mesh::stride(Axes axes) const {
  int nearest = ranks_;
  for (const Extent& each : extents_of(axes)) nearest = std::min(nearest, each.stride);
  return nearest;
}

std::vector<Rank> Mesh::stage_ranks(int stage) const {
  const auto [stages, run] = extent(Axis::pipeline);
  std::vector<Rank> members;
  members.reserve(ranks_ / stages);
  for (Rank first = stage * run; first < ranks_; first += stages * run) {
    for (Rank rank = first; rank < first + run; ++rank) members.push_back(rank);
  }
  return members;
}

std::vector<Rank> Mesh::stage_groups(Axes axes, int stage) const {
  const std::vector<Extent> extents = extents_of(axes);
  std::vector<int> offsets{0};
  for (const Extent& each : extents) {
    for (int index = 0, inner = length(offsets); index < inner * (each.size - 1); ++index)
      offsets.push_back(offsets[index] + each.stride);
  }
  std::sort(offsets.begin(), offsets.end());

  std::vector<Rank> members;
  for (const Rank rank : stage_ranks(stage)) {
    const bool is_first_member =
        std::ranges::all_of(extents, [&](const Extent& each) { return rank / each.stride % each.size == 0; });
    if (!is_first_member) continue;
    for (const int offset : offsets) members.push_back(rank + offset);
  }
  return members;
}

}  // namespace steptime::models
