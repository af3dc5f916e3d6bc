#include "tests/random_cases.hpp"

namespace steptime::testing {
namespace {

/// The config of a mixture of experts. Under GLM's family, it has a shared expert and a first layer that is dense.
Json small_mixture(Dice& dice) {
  Json config{{"hidden_size", 512},       {"intermediate_size", 688}, {"num_attention_heads", 8},
              {"num_key_value_heads", 2}, {"vocab_size", 8003},       {"num_experts_per_tok", 2}};
  config.update(dice.pick({{{"model_type", "mixtral"}, {"num_local_experts", 4}},
                           {{"model_type", "glm4_moe"}, {"n_routed_experts", 8}, {"moe_intermediate_size", 128}}}));
  return config;
}

}  // namespace

Json random_platform(Dice& dice, int max_ranks) {
  const int gpus = dice.pick({1, 1, 2, 3, 4, 8}).get<int>();
  const int nodes = dice.between(gpus == 1 ? 2 : 1, max_ranks / std::max(gpus, 2));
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

Json random_uneven_platform(Dice& dice, int max_ranks) {
  Json platform = random_platform(dice, max_ranks);
  Json& cluster = platform["cluster"];
  const int gpus = cluster["gpus_per_node"];
  cluster["network"]["nics_per_node"] = dice.pick({1, gpus, gpus, 2 * gpus});
  // A slow link needs a network, and so more than one domain.
  if (const int nodes = dice.between(2, 6); nodes < cluster["nodes"].get<int>() && !dice.one_in(3))
    cluster["fabric"] = {{"kind", "nvswitch"}, {"domain", gpus * nodes}};
  if (dice.one_in(3)) {
    cluster["overrides"] = Json::array({{{"nodes", dice.between(0, cluster["nodes"].get<int>() - 1)},
                                         {"nics_per_node", dice.between(1, 3)},
                                         {"bandwidth", "40 Gbit/s"}}});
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
  const auto degree_up_to = [&](int max, int whole) {
    const int degree = dice.between(1, max);
    return whole % degree == 0 && degree != 3 ? degree : 1;
  };
  const bool splits_model = dice.one_in(2);
  const int tensor = degree_up_to(splits_model ? 2 : 1, ranks);
  const int pipeline = splits_model && ranks / tensor % 3 == 0 ? 3 : degree_up_to(splits_model ? 4 : 1, ranks / tensor);
  const int context = degree_up_to(splits_model ? 2 : 1, ranks / tensor / pipeline);
  const int shard_group = divisor_of(ranks / tensor / pipeline);
  scenario["model"] = {{"preset", "small-llama"},
                       {"num_hidden_layers", std::max(4, 2 * pipeline - 1)},
                       {"tie_word_embeddings", dice.one_in(2)}};
  const Json stack = dice.pick({{"pytorch", "ddp"},
                                {"pytorch", "fsdp"},
                                {"pytorch", "zero1"},
                                {"fsdp1", "fsdp"},
                                {"deepspeed", "zero1"},
                                {"deepspeed", "zero2"},
                                {"deepspeed", "zero3"},
                                {"megatron", "ddp"},
                                {"megatron", "zero1"}});
  scenario["parallel"] = {{"framework", stack[0]},
                          {"strategy", stack[1]},
                          {"tensor", tensor},
                          {"pipeline", pipeline},
                          {"context", context},
                          {"virtual_stages", dice.between(1, 2)},
                          {"sequence_parallel", dice.one_in(2)},
                          {"tensor_overlap", dice.one_in(2)},
                          {"reuse_elements", dice.pick({0, 1e6, 1e9})},
                          {"prefetch_elements", dice.pick({0, 1e6, 5e7})},
                          {"shard_group", shard_group},
                          {"bucket_size", dice.pick({"1 MiB", "25 MiB"})},
                          {"overlap", !dice.one_in(5)},
                          {"prefetch", dice.between(0, 2)},
                          {"reshard_after_forward", divisor_of(shard_group)},
                          {"reshard_root", dice.one_in(2)},
                          {"reshard_after_backward", dice.one_in(2)},
                          {"gradient_sync", dice.pick({"every", "last", "shard"})}};
  if (dice.one_in(6)) scenario["parallel"]["framework"] = "ideal";
  scenario["training"] = {
      {"sequence_length", dice.pick({64, 2048})},
      {"accumulation", dice.between(1, 3)},
      {"precision", {{"compute", dice.pick({"bf16", "fp32"})}, {"reduce", dice.pick({"bf16", "fp32"})}}},
      {"recompute", dice.pick({"none", "full", "per-op", "attention", 0.5})},
      {"attention", context == 1 && dice.one_in(2) ? "eager" : "flash"},
      {"loss", dice.pick({"unfused", "fused", "chunked"})},
      {"kernels", dice.pick({"unfused", "fused", "compiled"})},
      {"optimizer", dice.pick({"adamw", "adamw-foreach", "sgd", "none"})},
      {"clip_gradients", dice.one_in(2)}};
  if (dice.one_in(3))
    scenario["collectives"]["algorithm"] = dice.pick({"tree", "halving-doubling", "hierarchical", "parameter-server"});
  if (dice.one_in(2))
    scenario["faults"].push_back({{"kind", "slow_rank"}, {"rank", dice.between(0, ranks - 1)}, {"slowdown", 2}});
  if (dice.one_in(4)) {
    scenario["model"].erase("preset");
    scenario["model"].update(small_mixture(dice));
  }
  if (tensor == 1 && dice.one_in(3))
    scenario["training"]["lora"] = {{"rank", dice.pick({4, 16})}, {"base", dice.pick({"bf16", "int8", "nf4"})}};
  if (stack[1] != "ddp" && dice.one_in(3)) {
    const bool shards_parameters = stack[1] == "fsdp" || stack[1] == "zero3";
    scenario["parallel"]["offload"] = shards_parameters && dice.one_in(2) ? "all" : "optimizer";
  }
  if (scenario["cluster"]["nodes"] > 1 && dice.one_in(4))
    scenario["cluster"]["overrides"] = Json::array({{{"nodes", {1}}, {"gpu", "a100-sxm-80gb"}}});
  return scenario;
}

Json random_expert_scenario(Dice& dice) {
  Json scenario = Json::parse(
      R"({"cluster": {"gpu": "h100-sxm", "network": {"transport": "infiniband", "bandwidth": "400 Gbit/s"}}, "training": {"sequence_length": 512},
      "model": {"num_hidden_layers": 4, "hidden_size": 256, "moe_intermediate_size": 64, "num_attention_heads": 4,
                "num_key_value_heads": 4, "vocab_size": 1000, "num_experts_per_tok": 2}})");
  scenario["cluster"].update({{"nodes", dice.pick({4, 8})}, {"gpus_per_node", dice.pick({2, 4})}});
  scenario["model"].update(
      dice.pick({{{"model_type", "deepseek_v3"}, {"n_routed_experts", 16}, {"first_k_dense_replace", 1}},
                 {{"model_type", "qwen3_next"}, {"num_experts", 8}},
                 {{"model_type", "nemotron_h"}, {"hybrid_override_pattern", "ME*E"}}}));
  const Json stack = dice.pick(
      {{"megatron", "zero1"}, {"megatron", "fsdp"}, {"pytorch", "fsdp"}, {"pytorch", "ddp"}, {"deepspeed", "zero2"}});
  const std::string schedule = dice.pick({"1f1b", "1f1b", "gpipe", "zero-bubble", "dualpipe"});
  const std::string dispatch = dice.pick({"all-to-all", "all-gather", "deepep", "hybridep"});
  const int splits = dispatch.starts_with("all") ? dice.between(1, 2) : 1;
  scenario["parallel"] = {{"framework", stack[0]},
                          {"strategy", stack[1]},
                          {"tensor", dice.between(1, 2)},
                          {"sequence_parallel", true},
                          {"pipeline", dice.between(1, 2)},
                          {"schedule", schedule},
                          {"virtual_stages", schedule == "dualpipe" ? 2
                                             : schedule == "gpipe"  ? 1
                                                                    : dice.between(1, 2)},
                          {"expert", 4 / splits},
                          {"expert_tensor", splits},
                          {"expert_dispatch", dispatch},
                          {"expert_overlap", (schedule == "1f1b" || schedule == "dualpipe") && !dice.one_in(3)},
                          {"overlap", dice.one_in(2)}};
  const Json recompute = dice.pick({"none", "full", "per-op", Json::array({"moe", "layernorm"}),
                                    Json::array({"moe_act", "mla_up_proj", "core_attn"})});
  scenario["training"].update(
      {{"accumulation", dice.pick({4, 6})},
       {"recompute", recompute},
       {"experts", dice.pick({"grouped", "sequential"})},
       {"optimizer", dice.pick({"adamw", "muon"})},
       {"multi_token_layers", dice.between(0, 1)},
       {"offload_activations", recompute == "none" || recompute == "full" ? dice.pick({0, 0.5, 1}) : Json(0)}});
  if (dice.one_in(3))
    scenario["faults"].push_back({{"kind", "slow_rank"}, {"rank", dice.between(0, 7)}, {"slowdown", 2}});
  return scenario;
}

}  // namespace steptime::testing
