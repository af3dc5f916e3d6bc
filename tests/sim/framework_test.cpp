// Expected values follow from the sources that the frameworks' presets name.
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// Four layers of 100 million parameters on four ranks.
Json framework_case(const std::string& parallel, const std::string& training = "{}") {
  return {{"model",
           json(R"({"layers": [{"repeat": 4, "parameters": 100000000, "forward": "100 ms", "backward": "200 ms"}]})")},
          {"cluster",
           json(R"({"gpu": "h100-sxm", "nodes": 4, "network": {"transport": "ideal", "bandwidth": "10 GB/s"}})")},
          {"parallel", json(parallel)},
          {"training", with(json(R"({"optimizer": "none"})"), training)}};
}

/// Such as "all_gather:200/4", in megabytes.
std::string calls(const std::string& parallel, const std::string& training = "{}") {
  std::string text;
  for (const IssuedCollective& issued : collectives_of_rank(predicted(framework_case(parallel, training)), 0)) {
    text += (text.empty() ? "" : " ") + std::string(operation_name(issued.operation)) + ':' +
            std::to_string(issued.size.count() / 1'000'000) + '/' + std::to_string(issued.ranks);
  }
  return text;
}

double bytes_of_parameter(const std::string& parallel, const std::string& precision) {
  const Json scenario = framework_case(parallel, R"({"optimizer": "adamw", "precision": ")" + precision + "\"}");
  return real(predicted(scenario).memory.model_state.count()) / 4e8;
}

double milliseconds_under(const std::string& parallel) {
  return 1e3 * seconds(predicted(framework_case(parallel)).step_time);
}

}  // namespace

TEST_CASE("ZeRO follows DeepSpeed unless told otherwise", "[frameworks]") {
  CHECK(scenario_of(framework_case(R"({"strategy": "zero2"})")).parallel.framework.name == "deepspeed");
  CHECK_THROWS_WITH(scenario_of(framework_case(R"({"strategy": "zero3", "framework": "megatron"})")),
                    contains("its strategies are: ddp, zero1"));
}

TEST_CASE("DeepSpeed closes a bucket before it would overflow, and all-reduces it", "[frameworks]") {
  const std::string twice = R"({"accumulation": 2})";
  CHECK(calls(R"({"strategy": "zero1", "bucket_elements": 2.5e8})", twice) ==
        "all_reduce:400/4 all_reduce:400/4 all_gather:800/4");
  CHECK(calls(R"({"strategy": "zero2"})", twice) == "all_reduce:800/4 all_reduce:800/4 all_gather:800/4");
  CHECK(calls(R"({"strategy": "zero1", "shard_group": 2})") == "all_reduce:800/4 all_gather:800/2");
}

TEST_CASE("DeepSpeed's bucket takes its full size, twice with overlap, and on a lone rank too", "[frameworks]") {
  const auto megabytes = [](const Json& scenario) {
    return predicted(scenario).memory.at_peak[Category::buffers].count() / 1'000'000;
  };
  CHECK(megabytes(framework_case(R"({"strategy": "zero1"})")) == 1000);
  // With overlap no whole gradients are left, so the peak comes when the 800 MB in the bucket are flattened.
  CHECK(megabytes(framework_case(R"({"strategy": "zero1", "overlap": true})")) == 2000 + 800);
  CHECK(megabytes(with(framework_case(R"({"strategy": "zero2"})"), R"({"cluster": {"nodes": 1}})")) == 1000);
}

TEST_CASE("What DeepSpeed itself refuses gets a warning", "[frameworks]") {
  for (const char* parallel :
       {R"({"strategy": "zero2", "gradient_sync": "last"})", R"({"strategy": "zero3", "pipeline": 2})"})
    CHECK_THAT(command({"run", "-"}, framework_case(parallel).dump()).errors,
               contains("deepspeed itself refuses this"));
}

TEST_CASE("Resharding follows each framework's own meaning", "[frameworks]") {
  const std::string stage_3 = R"({"strategy": "zero3", "reuse_elements": 0)";
  CHECK(calls(stage_3 + R"(, "reshard_after_forward": 1})") == calls(stage_3 + "}"));
  CHECK(calls(R"({"strategy": "zero2", "framework": "fsdp1", "gradient_sync": "last"})", R"({"accumulation": 3})") ==
        calls(R"({"strategy": "zero2", "framework": "fsdp1"})"));
}

TEST_CASE("DeepSpeed's stage 3 keeps what it soon needs again, and prefetches whole tensors", "[frameworks]") {
  const std::string gather = "all_gather:200/4 ";
  const std::string forward = gather + gather + gather + gather;
  CHECK(calls(R"({"strategy": "zero3"})") == forward + "reduce_scatter:800/4");
  // Between the third layer's two uses lie 2e8 elements, and between the second's 4e8.
  CHECK(calls(R"({"strategy": "zero3", "reuse_elements": 3e8})") == forward + gather + gather + "reduce_scatter:800/4");
  CHECK(calls(R"({"strategy": "zero3", "prefetch_elements": 1.5e8})") ==
        gather + "all_gather:400/4 " + gather + "reduce_scatter:800/4");
  CHECK(calls(R"({"strategy": "zero3", "persistent_elements": 1e8})") == "reduce_scatter:800/4 all_gather:800/4");
  // A gather takes 15 ms and the scatter 60. Without room to prefetch, every gather is exposed.
  CHECK_THAT(milliseconds_under(R"({"strategy": "zero3"})"), WithinRel(1200 + 15 + 60.0, 1e-6));
  CHECK_THAT(milliseconds_under(R"({"strategy": "zero3", "live_elements": 1e8})"),
             WithinRel(1200 + 4 * 15 + 60.0, 1e-6));
}

TEST_CASE("With hpZ, only a step's first gathers cross the whole shard group", "[frameworks]") {
  const Prediction prediction = predicted(framework_case(
      R"({"strategy": "zero3", "reuse_elements": 0, "reshard_after_forward": 2})", R"({"accumulation": 2})"));
  std::map<int, int> gathers_by_ranks;
  for (const IssuedCollective& issued : collectives_of_rank(prediction, 0))
    gathers_by_ranks[issued.ranks] += issued.operation == Operation::all_gather ? 1 : 0;
  CHECK(gathers_by_ranks == std::map<int, int>{{2, 12}, {4, 4}});
  CHECK(prediction.memory.at_peak[Category::gathered] >= Bytes(800'000'000 / 2));
}

TEST_CASE("Megatron's model state is that of its guide to the distributed optimizer", "[frameworks]") {
  const std::string distributed = R"({"framework": "megatron", "strategy": "zero1"})";
  CHECK(bytes_of_parameter(R"({"framework": "megatron"})", "bf16") == 18);
  CHECK(bytes_of_parameter(distributed, "bf16") == 6 + 12 / 4.0);
  CHECK(bytes_of_parameter(distributed, "fp32") == 8 + 8 / 4.0);
  // In fp16 the guide counts the fp32 gradients, which live during the update.
  const Json half = framework_case(distributed, R"({"optimizer": "adamw", "precision": "fp16"})");
  CHECK(predicted(half).memory.peak_allocated() == Bytes(400'000'000) * (4 + 16 / 4));
}

TEST_CASE("Megatron reduces once, in fp32, and may hide both collectives", "[frameworks]") {
  const std::string start = R"({"framework": "megatron", "strategy": "zero1")";
  CHECK(calls(start + "}", R"({"accumulation": 3})") == "reduce_scatter:1600/4 all_gather:800/4");
  // For each layer, a gather takes 15 ms and a scatter 30.
  CHECK_THAT(milliseconds_under(start + "}"), WithinRel(1200 + 4 * 45.0, 1e-6));
  CHECK_THAT(milliseconds_under(start + R"(, "overlap": true, "overlap_gather": false})"),
             WithinRel(1200 + 30 + 4 * 15.0, 1e-6));
  CHECK_THAT(milliseconds_under(start + R"(, "overlap": true})"), WithinRel(1200 + 45.0, 1e-6));
}

TEST_CASE("FSDP1 pads each unit once, and unpacks nothing", "[frameworks]") {
  const Json second = json(R"({"model": "gpt2", "cluster": {"gpu": "h100-sxm", "gpus_per_node": 7},
      "parallel": {"strategy": "fsdp"}, "training": {"sequence_length": 1024}})");
  const Prediction first = predicted(with(second, R"({"parallel": {"framework": "fsdp1"}})"));
  // A layer of GPT-2 has 12 h^2 + 13 h parameters.
  CHECK(collectives_of_rank(first, 0).at(1).size == Bytes(2) * round_up(12 * 768 * 768 + 13 * 768, 7));
  CHECK(first.breakdown.compute_by_activity.at(Activity::copy) <
        predicted(second).breakdown.compute_by_activity.at(Activity::copy));
}

}  // namespace steptime::testing
