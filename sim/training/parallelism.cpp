#include "sim/training/parallelism.hpp"

namespace steptime::sim {

std::vector<Parallelism> Parallelism::layouts() const {
  using models::Axis;
  if (!mesh.separates_experts()) return {*this};
  const int holders = mesh.size(models::expert_parallel);
  const int copies = mesh.ranks() / stages() / holders;
  // The experts have as many replicas of their sharded state as the dense weights have.
  const int shards = framework.sharding == Sharding::none ? 1 : copies / mesh.size(Axis::replica);
  Parallelism experts = *this;
  experts.is_of_experts = true;
  experts.mesh = {{Axis::tensor, holders}, {Axis::data, copies}, {Axis::pipeline, stages()}};
  experts.mesh.unflatten(Axis::data, {{Axis::shard, shards}, {Axis::replica, copies / shards}});
  experts.mesh.unflatten(Axis::shard, {{Axis::reshard, options.reshard_after_forward ? shards : 1}});
  // torchtitan shards the next dimension where there are too few experts, which avoids padding.
  experts.options.padding = Padding::flat;
  experts.framework.broadcast_buffers = false;
  return {*this, experts};
}

}  // namespace steptime::sim
