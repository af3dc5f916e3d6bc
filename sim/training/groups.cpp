#include "sim/training/groups.hpp"

#include <set>

#include <fmt/format.h>

namespace steptime::sim {

Groups::Groups(const std::vector<Parallelism>& layouts, const std::vector<int>& stage_of_chunk)
    : first_stage_(stage_of_chunk.front()), last_stage_(stage_of_chunk.back()) {
  const models::Mesh& mesh = layouts.front().mesh;
  std::vector<std::set<int>> next_stages(mesh.size(models::Axis::pipeline));
  for (int chunk = 1; chunk < length(stage_of_chunk); ++chunk)
    next_stages[stage_of_chunk[chunk - 1]].insert(stage_of_chunk[chunk]);
  for (int stage = 0; stage < length(next_stages); ++stage) {
    for (const Parallelism& layout : layouts) add_stage(layout, stage);
    for (const int next : next_stages[stage]) {
      if (next == stage) continue;
      pairs_[{stage, next, false}] = add_pairs(fmt::format("stage {} to {}", stage, next), mesh, stage, next);
      pairs_[{next, stage, true}] = add_pairs(fmt::format("stage {} back to {}", next, stage), mesh, next, stage);
    }
  }
  if (first_stage_ != last_stage_) embedding_ = add_pairs("first and last stage", mesh, first_stage_, last_stage_);
}

void Groups::add_stage(const Parallelism& layout, int stage) {
  const models::Mesh& mesh = layout.mesh;
  std::map<models::Axes, Group>& own = along_[layout.is_of_experts ? 1 : 0].emplace_back();
  const auto add = [&](const std::string& name, models::Axes axes) {
    own[axes] = std::nullopt;
    if (mesh.size(axes) == 1) return;
    own[axes] = length(communicators_);
    communicators_.emplace_back((layout.is_of_experts ? "experts' " : "") + name, mesh.size(axes),
                                mesh.stage_groups(axes, stage));
  };
  // If `axes` span the same ranks as a related axis that contains them or lies in them, frameworks reuse its
  // communicator.
  const auto add_or_reuse = [&](const std::string& name, models::Axes axes,
                                std::initializer_list<models::Axis> related) {
    for (const models::Axis other : related) {
      if (mesh.size(other) == mesh.size(axes)) own.try_emplace(axes, own.at(other));
    }
    if (!own.contains(axes)) add(name, axes);
  };
  add("shard group", models::Axis::shard);
  add("replicas", models::Axis::replica);
  add_or_reuse("reshard group", models::Axis::reshard, {models::Axis::shard});
  add_or_reuse("data group", models::data_parallel, {models::Axis::shard, models::Axis::replica});
  add("tensor group", models::Axis::tensor);
  add("context group", models::Axis::context);
  if (!mesh.separates_experts()) return;
  add("expert group", models::Axis::expert);
  add("expert-tensor group", models::Axis::expert_tensor);
  add("expert and expert-tensor group", models::expert_parallel);
  add("expert group in an NVLink domain", models::Axis::expert_near);
  add("expert group across NVLink domains", models::Axis::expert_far);
  // One kernel serves both levels. Its SMs are charged once, to the outer level.
  std::optional<OwnKernels> kernels = layout.dispatch_kernels;
  for (const Group level : {own.at(models::Axis::expert_far), own.at(models::Axis::expert_near)}) {
    if (!level || !kernels) continue;
    communicators_[*level].own_kernels = kernels;
    kernels->compute_share = 0;
  }
}

int Groups::add_pairs(std::string name, const models::Mesh& mesh, int from, int to) {
  std::vector<Rank> members;
  for (const Rank rank : mesh.stage_ranks(from))
    members.insert(members.end(), {rank, rank + (to - from) * mesh.stride(models::Axis::pipeline)});
  communicators_.emplace_back(std::move(name), 2, std::move(members));
  return length(communicators_) - 1;
}

}  // namespace steptime::sim
