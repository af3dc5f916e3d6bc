#include "tests/support.hpp"

#include <fstream>
#include <random>
#include <sstream>

#include <fmt/format.h>

#include "cli/command_line.hpp"
#include "sim/analysis/collective_sweep.hpp"

namespace steptime::testing {

Json json(const std::string& text) { return parse_json(text, "test"); }

Json with(Json base, const std::string& patch) {
  base.merge_patch(json(patch));
  return base;
}

Json data(const std::string& name) { return Value::from_file("tests/data/" + name).json(); }

Scenario scenario_of(const Json& scenario) {
  Reading reading;
  return read_scenario({Value(scenario, {"test"})}, reading);
}

Platform platform_of(const Json& scenario) {
  Reading reading;
  return read_platform({Value(scenario, {"test"})}, reading);
}

Prediction predicted(const Json& scenario) { return predict(scenario_of(scenario)); }

std::string collectives_of(const Prediction& prediction) {
  std::string text;
  for (const Task& task : prediction.job.programs.front().tasks) {
    if (!task.collective) continue;
    text +=
        fmt::format("{}{}:{}/{}", text.empty() ? "" : " ", operations.name(task.collective->operation),
                    task.collective->size.count(), prediction.job.communicators[task.collective->communicator].size);
  }
  return text;
}

double collective_seconds(const Json& scenario, Operation operation, Bytes size) {
  return seconds(sweep_collective(platform_of(scenario), operation, {size}).points.front().time);
}

Outcome command(const std::vector<std::string>& words, const std::string& input) {
  std::istringstream in(input);
  std::ostringstream out;
  std::ostringstream errors;
  const int status = run_command_line(words, {in, out, errors});
  return {status, out.str(), errors.str()};
}

ScratchFolder::ScratchFolder()
    : path_(std::filesystem::temp_directory_path() / fmt::format("steptime-test-{:x}", std::random_device()())) {
  std::filesystem::create_directory(path_);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchFolder::write(const std::string& name, const std::string& text) const {
  std::filesystem::create_directories((path_ / name).parent_path());
  std::ofstream(path_ / name, std::ios::binary) << text;
  return path(name);
}

Json random_scenario(Dice& dice) {
  const int nodes = dice.between(1, 6);
  const int gpus = dice.pick({1, 2, 3, 4, 8}).get<int>();
  const int ranks = nodes * gpus;
  const auto divisor_of = [&](int whole) {
    int divisor = dice.between(1, whole);
    while (whole % divisor != 0) ++divisor;
    return divisor;
  };
  const int shard_group = divisor_of(ranks);

  Json scenario{{"model", {{"preset", "small-llama"}, {"tie_word_embeddings", dice.one_in(2)}}},
                {"cluster",
                 {{"gpu", "a100-sxm-80gb"},
                  {"nodes", nodes},
                  {"gpus_per_node", gpus},
                  {"fabric", dice.pick({"nvswitch", "nvswitch", "mesh", "cube-mesh", "pcie", "pcie-no-p2p"})},
                  {"network",
                   {{"transport", dice.pick({"infiniband", "efa", "tcp", "ideal"})},
                    {"nics_per_node", dice.pick({1, 2, 4, 8})},
                    {"bandwidth", dice.pick({"10 Gbit/s", "100 Gbit/s"})},
                    {"layout", dice.pick({"rail", "rail", "switch"})},
                    {"nodes_per_leaf", dice.between(1, 3)},
                    {"oversubscription", dice.pick({1, 2, 4})}}}}},
                {"parallel",
                 {{"strategy", dice.pick({"ddp", "fsdp", "fsdp", "zero1", "zero2", "zero3"})},
                  {"shard_group", shard_group},
                  {"bucket_size", dice.pick({"1 MiB", "25 MiB"})},
                  {"overlap", !dice.one_in(5)},
                  {"prefetch", dice.between(0, 2)},
                  {"reshard_after_forward", divisor_of(shard_group)},
                  {"reshard_root", dice.one_in(2)},
                  {"reshard_after_backward", dice.one_in(2)},
                  {"gradient_sync", dice.pick({"every", "last", "shard"})}}},
                {"training",
                 {{"sequence_length", dice.pick({64, 2048})},
                  {"accumulation", dice.between(1, 3)},
                  {"precision", {{"compute", dice.pick({"bf16", "fp32"})}, {"reduce", dice.pick({"bf16", "fp32"})}}},
                  {"recompute", dice.pick({"none", "full", "per-op", "attention", 0.5})},
                  {"attention", dice.pick({"flash", "eager"})},
                  {"optimizer", dice.pick({"adamw", "adamw-foreach", "sgd", "none"})},
                  {"clip_gradients", dice.one_in(2)}}},
                {"faults", Json::array()}};
  if (dice.one_in(4)) scenario["parallel"]["framework"] = "ideal";
  if (dice.one_in(2))
    scenario["faults"].push_back({{"kind", "slow_rank"}, {"rank", dice.between(0, ranks - 1)}, {"slowdown", 2}});
  if (nodes > 1 && dice.one_in(2)) {
    scenario["faults"].push_back(
        {{"kind", "slow_link"}, {"node", dice.between(0, nodes - 1)}, {"nic", 0}, {"slowdown", 3}});
  }
  return scenario;
}

}  // namespace steptime::testing
