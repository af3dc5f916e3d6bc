#include "sim/scenario/scenario.hpp"

#include "frameworks/load.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

Json plain() {
  return json(
      R"({"model": "gpt2", "cluster": {"preset": "dgx-a100", "nodes": 2}, "training": {"sequence_length": 512}})");
}

Reading reading_of(const Json& scenario, const std::vector<std::string>& assignments = {}) {
  Reading reading;
  load_scenario(scenario_settings(Value(scenario, {"job.json"}), assignments), reading);
  return reading;
}

}  // namespace

TEST_CASE("Bad input names the file, the path and what was expected", "[scenario]") {
  using Case = std::pair<const char*, const char*>;
  for (const auto& [patch, message] : {
           Case(R"({"trainig": {}})", R"(job.json: trainig: unknown key "trainig"; did you mean "training"?)"),
           {R"({"cluster": {"network": {"bandwith": "1 GB/s"}}})",
            R"(cluster.network.bandwith: unknown key "bandwith"; did you mean "bandwidth"?)"},
           {R"({"cluster": {"network": {"bandwidth": 400}}})", R"(such as "400 Gbit/s")"},
           {R"({"cluster": {"nodes": 0}})", "cluster.nodes: expected a whole number from 1"},
           {R"({"cluster": {"nodes": "2"}})", "without quotes"},
           {R"({"cluster": {"gpu": "h100"}})",
            R"(cluster.gpu: unknown GPU "h100"; did you mean "h100-nvl" or "h100-pcie" or "h100-sxm"?)"},
           {R"({"cluster": {"gpu": {"memory": "80G"}}})", R"(such as "80 GiB")"},
           {R"({"training": {"batch_size": 4}})", R"(did you mean "micro_batch"?)"},
           {R"({"parallel": {"strategy": "hsdp"}})", R"(a smaller "shard_group")"},
           {R"({"collectives": {"algorithm": "nvls"}})", "NVLS needs an nvswitch fabric, and Hopper"},
           {R"({"model": {"preset": "llama-3-8b", "num_key_value_heads": 5}})", "5 key-value heads do not divide"},
           {R"({"model_type": "gpt2"})", "is a model's config, not a scenario"},
           {R"({"parallel": {"strategy": "fdsp"}})", R"(did you mean "fsdp"?)"},
           {R"({"parallel": {"strategy": "fsdp", "shard_group": 6}})",
            "parallel.shard_group: 6 does not divide the 16 ranks"},
           {R"({"parallel": {"strategy": "zero2", "framework": "megatron"}})", "megatron does not run zero2"},
           {R"({"parallel": {"offload": "all"}})", "parallel.offload: only sharded parameters"},
           {R"({"training": {"sequence_length": null}})", "training.sequence_length: is missing"},
           {R"({"training": {"global_batch": 40}})", "the nearest that do are 32 and 48"},
           {R"({"training": {"global_batch": 32, "accumulation": 3}})", "a global_batch of 32 needs 2"},
           {R"({"training": {"precision": "fp8"}})", "a100-sxm-80gb has no fp8"},
           {R"({"training": {"attention": "flash-3"}})", "flash-3 needs Hopper"},
           {R"({"faults": [{"kind": "slow_rank", "rank": 16, "slowdown": 2}]})",
            "faults[0].rank: expected a whole number from 0 to 15"},
           {R"({"version": 2})", "a newer one is needed"},
       }) {
    CHECK_THROWS_WITH(reading_of(with(plain(), patch)), contains(message));
  }
}

TEST_CASE("A key that would be ignored gets a warning", "[scenario]") {
  using Warnings = std::vector<std::string>;
  CHECK(reading_of(plain()).warnings.empty());
  CHECK(texts_of(reading_of(with(plain(), R"({"parallel": {"prefetch": 2}})")).warnings) ==
        Warnings{"job.json: parallel.prefetch: has no effect under pytorch ddp"});
  CHECK(texts_of(reading_of(plain(), {"model=resnet18"}).warnings) ==
        Warnings{"job.json: training.sequence_length: has no effect on this model"});
}

TEST_CASE("null brings back a default, but in a model's config it is a value", "[scenario]") {
  CHECK((*reading_of(plain(), {"training.global_batch=null"}).resolved)["training"]["accumulation"] == 1);
  CHECK_THROWS_WITH(reading_of(plain(), {"training.globl_batch=null"}), contains("global_batch"));
  CHECK((*reading_of(plain(), {"model=mistral-7b", "model.sliding_window=null"}).resolved)["model"] ==
        json(R"({"preset": "mistral-7b", "sliding_window": null})"));
}

TEST_CASE("A config's keys that change nothing get a warning only where the user may be misled", "[scenario]") {
  const auto warning = [](const std::string& model) {
    const std::vector<std::string> warnings = texts_of(reading_of(plain(), {"model=" + model}).warnings);
    return warnings.empty() ? "" : warnings.front();
  };
  CHECK(warning(R"({"model_type": "llama", "rope_theta": 1})").empty());
  CHECK_THAT(warning(R"({"preset": "llama-3-8b", "rope_theta": 1})"), contains("has no effect"));
  CHECK_THAT(warning(R"({"model_type": "llama", "hiden_size": 64, "transformers_version": "5"})"),
             contains("hidden_size"));
  CHECK_THAT(warning(R"({"model_type": "llama", "quantization_config": {}})"), contains("not modelled"));
}

TEST_CASE("An assignment replaces, extends and removes", "[scenario]") {
  const Json faulty = with(plain(), R"({"faults": [{"kind": "slow_rank", "rank": 1, "slowdown": 2}]})");
  const Json resolved =
      *reading_of(faulty, {"cluster.nodes=null", "model.n_layer=2", "cluster.gpu=h100-sxm", "cluster.gpu.memory=40 GiB",
                           "faults[0].slowdown=3", R"(training.precision={"compute": "fp16"})"})
           .resolved;
  CHECK(resolved["cluster"]["nodes"] == 1);
  CHECK(resolved["model"] == json(R"({"preset": "gpt2", "n_layer": 2})"));
  CHECK(resolved["cluster"]["gpu"] == json(R"({"preset": "h100-sxm", "memory": "40 GiB"})"));
  CHECK(resolved["faults"][0] == json(R"({"kind": "slow_rank", "rank": 1, "slowdown": 3})"));
  CHECK(resolved["training"]["precision"]["compute"] == "fp16");
  CHECK_THROWS_WITH(reading_of(plain(), {"cluster.node=4"}),
                    contains(R"(--set: cluster.node: unknown key "node"; did you mean "nodes"?)"));
  CHECK_THROWS_WITH(reading_of(plain(), {"cluster.nodes"}), contains("expected path=value"));
  CHECK_THROWS_WITH(reading_of(faulty, {"faults[1].rank=0"}), contains("expected an index into a list of 1"));
}

TEST_CASE("A resolved scenario means the same, and resolves to itself", "[scenario]") {
  const int seed = GENERATE(range(2000, 2060));
  Dice dice(seed);
  const Json scenario = seed == 2000 ? plain() : random_scenario(dice);
  CAPTURE(scenario.dump());
  const Json resolved = *reading_of(scenario).resolved;
  CHECK(nlohmann::json(*reading_of(resolved).resolved) == nlohmann::json(resolved));
  CHECK(predicted(resolved).step_time == predicted(scenario).step_time);
  CHECK(collectives_of(predicted(resolved)) == collectives_of(predicted(scenario)));
}

}  // namespace steptime::testing
