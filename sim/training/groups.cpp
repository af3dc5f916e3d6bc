#include "sim/training/groups.hpp"

#include <set>

#include <fmt/format.h>

namespace steptime::sim {

Groups::Groups(const models::Mesh& mesh, const std::vector<int>& stage_of_chunk)
    : first_stage_(stage_of_chunk.front()), last_stage_(stage_of_chunk.back()) {
  std::vector<std::set<int>> next_stages(mesh.size(models::Axis::pipeline));
  for (int chunk = 1; chunk < length(stage_of_chunk); ++chunk)
    next_stages[stage_of_chunk[chunk - 1]].insert(stage_of_chunk[chunk]);
  for (int stage = 0; stage < length(next_stages); ++stage) {
    add_stage(mesh, stage);
    for (const int next : next_stages[stage]) {
      if (next == stage) continue;
      pairs_[{stage, next, false}] = add_pairs(fmt::format("stage {} to {}", stage, next), mesh, stage, next);
      pairs_[{next, stage, true}] = add_pairs(fmt::format("stage {} back to {}", next, stage), mesh, next, stage);
    }
  }
  if (first_stage_ != last_stage_) embedding_ = add_pairs("first and last stage", mesh, first_stage_, last_stage_);
}

Group Groups::along(models::Axes axes, int stage) const { return along_[stage].at(axes); }

void Groups::add_stage(const models::Mesh& mesh, int stage) {
  std::map<models::Axes, Group>& own = along_.emplace_back();
  const auto add = [&](std::string name, models::Axes axes) {
    own[axes] = std::nullopt;
    if (mesh.size(axes) == 1) return;
    own[axes] = length(communicators_);
    communicators_.emplace_back(std::move(name), mesh.size(axes), mesh.stage_groups(axes, stage));
  };
  // If `axes` span the same ranks as a related axis that contains them or lies in them, frameworks reuse its
  // communicator.
  const auto add_or_reuse = [&](std::string name, models::Axes axes, std::initializer_list<models::Axis> related) {
    for (const models::Axis other : related) {
      if (mesh.size(other) == mesh.size(axes)) own.try_emplace(axes, own.at(other));
    }
    if (!own.contains(axes)) add(std::move(name), axes);
  };
  add("shard group", models::Axis::shard);
  add("replicas", models::Axis::replica);
  add_or_reuse("reshard group", models::Axis::reshard, {models::Axis::shard});
  add_or_reuse("data group", models::data_parallel, {models::Axis::shard, models::Axis::replica});
  add("tensor group", models::Axis::tensor);
  add("context group", models::Axis::context);
}

int Groups::add_pairs(std::string name, const models::Mesh& mesh, int from, int to) {
  std::vector<Rank> members;
  for (const Rank rank : mesh.stage_ranks(from))
    members.insert(members.end(), {rank, rank + (to - from) * mesh.stride(models::Axis::pipeline)});
  communicators_.emplace_back(std::move(name), 2, std::move(members));
  return length(communicators_) - 1;
}

}  // namespace steptime::sim
