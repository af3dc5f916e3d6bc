#include "models/mesh.hpp"

#include "tests/support.hpp"

namespace steptime::testing {

TEST_CASE("A mesh has the groups of Megatron's own example", "[mesh]") {
  // The docstring of initialize_model_parallel: 16 GPUs, tensor 2 and pipeline 4.
  const Mesh mesh{{Axis::tensor, 2}, {Axis::data, 2}, {Axis::pipeline, 4}};
  CHECK(mesh.stage_groups(Axis::data, 0) == std::vector{0, 2, 1, 3});
  CHECK(mesh.stage_groups(Axis::data, 3) == std::vector{12, 14, 13, 15});
  CHECK(mesh.stage_groups(Axis::tensor, 1) == std::vector{4, 5, 6, 7});
  CHECK(mesh.stride(Axis::pipeline) == 4);
  CHECK(mesh.coordinate(9, Axis::pipeline) == 2);
}

TEST_CASE("A mesh takes its axes in any order, and groups along axes that are not neighbours", "[mesh]") {
  // A rank is t + 2 p + 4 c + 8 d.
  const Mesh mesh{{Axis::tensor, 2}, {Axis::pipeline, 2}, {Axis::context, 2}, {Axis::data, 2}};
  CHECK(mesh.stage_ranks(1) == std::vector{2, 3, 6, 7, 10, 11, 14, 15});
  CHECK(mesh.stage_groups({Axis::tensor, Axis::data}, 1) == std::vector{2, 3, 10, 11, 6, 7, 14, 15});
}

TEST_CASE("Shards may cut across context and data", "[mesh]") {
  Mesh mesh{{Axis::tensor, 2}, {Axis::context, 2}, {Axis::data, 3}};
  mesh.unflatten(data_parallel, {{Axis::shard, 3}, {Axis::replica, 2}});
  const Communicator shards("", 3, mesh.stage_groups(Axis::shard, 0));
  CHECK(shards.group_count() == 4);
  CHECK(shards.members(3) == std::vector{7, 9, 11});
  CHECK(shards.group_of(9) == 3);
  CHECK(shards.place_of(9) == 1);
  CHECK_THROWS_AS(mesh.unflatten({Axis::tensor, Axis::data}, {}), InternalError);
  CHECK_THROWS_AS(mesh.unflatten(Axis::shard, {{Axis::reshard, 2}}), InternalError);
}

}  // namespace steptime::testing
