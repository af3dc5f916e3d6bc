#include "tests/random_cases.hpp"

namespace steptime::testing {

Json random_platform(Dice& dice, int most_ranks) {
  const int gpus = dice.pick({1, 1, 2, 3, 4, 8}).get<int>();
  const int nodes = dice.between(gpus == 1 ? 2 : 1, most_ranks / std::max(gpus, 2));
  const int per_leaf = dice.between(1, 4);
  const Json network{{"transport", dice.pick({"infiniband", "infiniband", "efa", "tcp", "ideal"})},
                     {"nics_per_node", dice.pick({1, 2, 4})},
                     {"bandwidth", dice.pick({"10 Gbit/s", "100 Gbit/s"})},
                     {"layout", dice.pick({"rail", "fat-tree", "switch"})},
                     {"routing", dice.pick({"adaptive", "adaptive", "ecmp"})},
                     {"nodes_per_leaf", per_leaf},
                     {"levels", dice.between(2, 3)},
                     {"nodes_per_pod", 2 * per_leaf},
                     {"oversubscription", dice.pick({1, 2, 4})}};
  Json platform{{"cluster",
                 {{"gpu", "h100-sxm"},
                  {"nodes", nodes},
                  {"gpus_per_node", gpus},
                  {"fabric", dice.pick({"nvswitch", "nvswitch", "nvswitch", gpus > 4 ? "cube-mesh" : "mesh", "pcie",
                                        "pcie-no-p2p"})},
                  {"placement", dice.pick({"packed", "scattered"})},
                  {"network", network}}},
                {"seed", dice.between(0, 1000)},
                {"faults", Json::array()}};
  if (nodes > 1 && dice.one_in(2)) {
    Json& fault = platform["faults"].emplace_back(
        Json{{"kind", "slow_link"}, {"node", dice.between(0, nodes - 1)}, {"slowdown", dice.pick({1.5, 2, 4})}});
    if (dice.one_in(2)) fault["nic"] = 0;
  }
  return platform;
}

Json random_scenario(Dice& dice) {
  Json scenario = random_platform(dice, 32);
  const int ranks = scenario["cluster"]["nodes"].get<int>() * scenario["cluster"]["gpus_per_node"].get<int>();
  const auto divisor_of = [&](int whole) {
    int divisor = dice.between(1, whole);
    while (whole % divisor != 0) --divisor;
    return divisor;
  };
  const int shard_group = divisor_of(ranks);
  scenario["model"] = {{"preset", "small-llama"}, {"tie_word_embeddings", dice.one_in(2)}};
  scenario["parallel"] = {{"strategy", dice.pick({"ddp", "fsdp", "fsdp", "zero1", "zero2", "zero3"})},
                          {"shard_group", shard_group},
                          {"bucket_size", dice.pick({"1 MiB", "25 MiB"})},
                          {"overlap", !dice.one_in(5)},
                          {"prefetch", dice.between(0, 2)},
                          {"reshard_after_forward", divisor_of(shard_group)},
                          {"reshard_root", dice.one_in(2)},
                          {"reshard_after_backward", dice.one_in(2)},
                          {"gradient_sync", dice.pick({"every", "last", "shard"})}};
  if (dice.one_in(4)) scenario["parallel"]["framework"] = "ideal";
  scenario["training"] = {
      {"sequence_length", dice.pick({64, 2048})},
      {"accumulation", dice.between(1, 3)},
      {"precision", {{"compute", dice.pick({"bf16", "fp32"})}, {"reduce", dice.pick({"bf16", "fp32"})}}},
      {"recompute", dice.pick({"none", "full", "per-op", "attention", 0.5})},
      {"attention", dice.pick({"flash", "eager"})},
      {"optimizer", dice.pick({"adamw", "adamw-foreach", "sgd", "none"})},
      {"clip_gradients", dice.one_in(2)}};
  if (dice.one_in(3))
    scenario["collectives"]["algorithm"] = dice.pick({"tree", "halving-doubling", "hierarchical", "parameter-server"});
  if (dice.one_in(2))
    scenario["faults"].push_back({{"kind", "slow_rank"}, {"rank", dice.between(0, ranks - 1)}, {"slowdown", 2}});
  return scenario;
}

}  // namespace steptime::testing
