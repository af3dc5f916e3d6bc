#include <numeric>
#include <random>
#include <set>

#include "tests/random_cases.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// Two layers of 16 experts of width 128 on a hidden size of 256, of which each of 512 tokens chooses 2.
Json small_experts(const std::string& patch = "{}") {
  return with(json(R"({
      "model": {"model_type": "mixtral", "num_hidden_layers": 2, "hidden_size": 256, "intermediate_size": 128,
                "num_attention_heads": 4, "num_key_value_heads": 4, "vocab_size": 1024, "num_local_experts": 16},
      "cluster": {"preset": "dgx-h100", "nodes": 2},
      "parallel": {"framework": "megatron", "strategy": "zero1", "expert": 8},
      "training": {"sequence_length": 512, "routing": "balanced", "clip_gradients": false}})"),
              patch);
}

constexpr Count expert_parameters = Count{2} * 16 * 3 * 256 * 128;
constexpr Count token_bytes = Count{256} * 2;

}  // namespace

TEST_CASE("Autocast leaves grouped experts in the format of their weights", "[experts]") {
  const Json job = small_experts(R"({"parallel": {"framework": null, "strategy": "ddp", "expert": null}})");
  const auto flops_in = [&](NumberFormat format, const std::string& patch) {
    const Scenario scenario = scenario_of(with(job, patch));
    double flops = 0;
    const models::Graph graph = scenario.model.graph(scenario.training.workload);
    for (const auto& block : graph.blocks) {
      for (const models::Operator& op : block.operators) {
        for (const models::Kernel& kernel : op.forward)
          flops += models::work_of(kernel).format == format ? models::work_of(kernel).flops : 0;
      }
    }
    return flops;
  };
  // Each of 512 tokens visits 2 of the 16 experts.
  const double forward = 2.0 * 512 * real(expert_parameters) * 2 / 16;
  CHECK(flops_in(NumberFormat::fp32, "{}") == forward);
  CHECK(flops_in(NumberFormat::tf32, R"({"training": {"allow_tf32": true}})") == forward);
  CHECK(flops_in(NumberFormat::fp32, R"({"training": {"experts": "sequential"}})") == 0);
  CHECK(flops_in(NumberFormat::fp32, R"({"training": {"precision": {"master": "bf16"}}})") == 0);
  CHECK(flops_in(NumberFormat::fp32, R"({"parallel": {"strategy": "fsdp"}})") == 0);
}

TEST_CASE("A token reaches as many parts of the experts as random routing does", "[experts]") {
  const auto routing = GENERATE(values<models::Routing>({{256, 8}, {256, 8, 8, 4}, {160, 6, 8, 3}}));
  const Count parts = GENERATE(2, 8, 32);
  std::mt19937 random(parts);
  std::vector<Count> groups(routing.groups);
  std::vector<Count> experts(routing.experts / routing.groups * routing.groups_per_token);
  std::iota(groups.begin(), groups.end(), 0);
  std::iota(experts.begin(), experts.end(), 0);
  const Count group_size = routing.experts / routing.groups;
  constexpr int tokens = 2000;
  double reached = 0;
  for (int token = 0; token < tokens; ++token) {
    std::shuffle(groups.begin(), groups.end(), random);
    std::shuffle(experts.begin(), experts.end(), random);
    std::set<Count> own;
    for (const Count slot : std::span(experts).first(routing.per_token))
      own.insert((groups[slot / group_size] * group_size + slot % group_size) * parts / routing.experts);
    reached += real(std::ssize(own)) / tokens;
  }
  CHECK_THAT(routing.parts_reached(parts), WithinRel(reached, 0.02));
}

TEST_CASE("Each dispatch has its own collectives, and experts are reduced in groups of their own", "[experts]") {
  // An all-to-all carries 512 x 2 rows of 512 bytes, after 16 counts of 8 bytes from each of 8 ranks. A rank's 2 x 2
  // experts are reduced in fp32 with the one other rank that has them.
  const std::string layer = "all_gather:1024/8 all_to_all:524288/8 all_to_all:524288/8 ";
  const std::string backward = "all_to_all:524288/8 all_to_all:524288/8 ";
  CHECK_THAT(collectives_of(predicted(small_experts())),
             contains(layer + layer + backward + backward) &&
                 contains(fmt::format("reduce_scatter:{}/2", expert_parameters / 8 * 4)));
  CHECK_THAT(collectives_of(predicted(small_experts(R"({"parallel": {"expert_dispatch": "all-gather"}})"))),
             contains(fmt::format("all_gather:{0}/8 reduce_scatter:{0}/8", token_bytes * 512 * 8)));
  CHECK_THAT(collectives_of(predicted(small_experts(R"({"parallel": {"expert": 4, "expert_tensor": 2}})"))),
             contains("all_to_all:524288/4 all_gather:1048576/2 reduce_scatter:1048576/2 all_to_all:524288/4"));
  // Two of 16 experts are in different nodes 8 times in 15, and are always on different ranks.
  CHECK_THAT(collectives_of(predicted(small_experts(R"({"parallel": {"expert": 16, "expert_dispatch": "deepep"}})"))),
             contains(fmt::format("all_to_all:{}/2 all_to_all:524288/8", std::llround(512 * token_bytes * 23 / 15.0))));
  // A capacity needs no counts, and the fullest rank sets the size.
  CHECK(collectives_of(predicted(small_experts(R"({"training": {"capacity_factor": 1.25}})")))
            .starts_with("all_to_all:655360/8"));
  CHECK_THAT(collectives_of(predicted(small_experts(R"({"training": {"routing": 1.5}})"))),
             contains("all_to_all:786432/8"));
}

TEST_CASE("The collectives have the order and the sizes of PyTorch's over gloo", "[experts]") {
  const Json oracle = data("expert_collectives.json");
  for (const Json& each : oracle["cases"])
    CHECK(collectives_of(predicted(each["scenario"])) == each["collectives"].get<std::string>());
}

TEST_CASE("Expert parallelism divides the experts' weights, and leaves a sharded optimizer as it was", "[experts]") {
  const Prediction whole = predicted(small_experts(R"({"parallel": {"expert": 1}})"));
  const Prediction split = predicted(small_experts());
  CHECK(split.parameters == whole.parameters);
  CHECK(whole.memory.at_peak[Category::parameters] - split.memory.at_peak[Category::parameters] ==
        Bytes(2 * expert_parameters * 7 / 8));
  CHECK(split.memory.at_peak[Category::optimizer] == Bytes(12 * whole.parameters / 16));
  const Prediction sharded = predicted(small_experts(R"({"parallel": {"framework": "pytorch", "strategy": "fsdp"}})"));
  CHECK(sharded.memory.at_peak[Category::parameters] == Bytes(4 * whole.parameters / 16));
}

TEST_CASE("Uneven routing and padding cost time and memory, but are no useful work", "[experts]") {
  const Prediction even = predicted(small_experts(R"({"training": {"micro_batch": 64}})"));
  for (const std::string setting : {R"("routing": "learned")", R"("routing": 2)", R"("capacity_factor": 2)"}) {
    CAPTURE(setting);
    const Prediction uneven = predicted(small_experts(R"({"training": {"micro_batch": 64, )" + setting + "}}"));
    CHECK(uneven.breakdown.compute > even.breakdown.compute);
    CHECK(uneven.memory.peak_allocated() > even.memory.peak_allocated());
    CHECK_THAT(seconds(uneven.time_at_peak), WithinRel(seconds(even.time_at_peak), 1e-6));
  }
}

TEST_CASE("The host waits for the counts in each layer's forward pass, unless there is a capacity", "[experts]") {
  const auto waits = [](const std::string& patch) {
    return std::ranges::count_if(predicted(small_experts(patch)).job.programs.front().tasks, &Task::holds_host);
  };
  CHECK(waits("{}") == 2);
  CHECK(waits(R"({"training": {"recompute": "full"}})") == 4);
  CHECK(waits(R"({"training": {"capacity_factor": 1}})") == 0);
}

TEST_CASE("Paired micro-batches hide all but the first and last exchanges", "[experts]") {
  // Attention and the experts each take far longer here than an exchange. Of 16 micro-batches, one forward pass and one
  // backward pass have no partner.
  const Json job = small_experts(R"({"training": {"sequence_length": 32768, "accumulation": 16, "capacity_factor": 1},
                                     "model": {"intermediate_size": 8192}})");
  const auto exposed = [](const Json& scenario) {
    return seconds(predicted(scenario).breakdown.exposed_by_activity.at(Activity::expert));
  };
  CHECK_THAT(exposed(with(job, R"({"parallel": {"expert_overlap": true}})")), WithinRel(exposed(job) / 16, 0.05));
}

TEST_CASE("Jobs with experts end, free what they allocate, and fold exactly", "[experts]") {
  const int seed = GENERATE(range(0, 80));
  Dice dice(seed);
  const Json job = random_expert_scenario(dice);
  CAPTURE(seed, job.dump());
  const Scenario scenario = scenario_of(job);
  const Prediction prediction = predict(scenario);
  REQUIRE_FALSE(prediction.deadlock);
  for (const Program& program : prediction.job.programs) {
    MemoryUse held = program.resident;
    for (const Task& task : program.tasks) held = held + task.memory.change;
    CHECK(held == program.resident);
  }
  CHECK(predicted(with(job, R"({"collectives": {"folding": false}})")).step_time == prediction.step_time);
}

TEST_CASE("A bad layout of experts gets the nearest valid one", "[experts]") {
  for (const auto& [patch, message] : std::map<std::string, std::string>{
           {R"({"parallel": {"expert": 6}})", "the nearest that do are 4 and 8"},
           {R"({"parallel": {"expert": 16, "pipeline": 2}})", "8 GPUs of one stage; the nearest that does is 8"},
           {R"({"parallel": {"shard_group": 4}})", "4 GPUs of one replica"},
           {R"({"parallel": {"expert_tensor": 4}})", "the nearest that does is 2"},
           {R"({"parallel": {"tensor": 2}})", "needs sequence_parallel"},
           {R"({"parallel": {"framework": "deepspeed", "strategy": "zero3"}})", "no expert parallelism under zero3"},
           {R"({"parallel": {"pipeline": 2, "schedule": "gpipe", "expert_overlap": true}})", "gpipe pairs no passes"},
           {R"({"model": "gpt2"})", "the model has no experts"}})
    CHECK_THROWS_WITH(scenario_of(small_experts(patch)), contains(message));
}

TEST_CASE("Frozen experts have no state, and dropped tokens are not forwarded", "[experts]") {
  const Prediction frozen = predicted(small_experts(R"({"training": {"frozen": ["experts"]}})"));
  CHECK(frozen.trainable_parameters == frozen.parameters - expert_parameters);
  CHECK(frozen.memory.at_peak[Category::optimizer] == Bytes(12 * frozen.trainable_parameters / 16));
  const Json dropping =
      small_experts(R"({"parallel": {"expert_dispatch": "hybridep"}, "training": {"capacity_factor": 0.5}})");
  CHECK(collectives_of(predicted(dropping)).starts_with(fmt::format("all_to_all:{}/8", 512 * token_bytes)));
}

TEST_CASE("A key of experts that has no effect says why", "[experts]") {
  for (const auto& [patch, message] : std::map<std::string, std::string>{
           {R"({"parallel": {"expert": 1, "expert_overlap": true}})", "without expert parallelism"},
           {R"({"training": {"routing": 100}})", "is taken as 8"},
           {R"({"training": {"routing": 2, "capacity_factor": 1}})", "no effect with a capacity_factor"},
           {R"({"training": {"recompute": ["mlp"]}})", "mlp has no effect"}})
    CHECK_THAT(command({"run", "-"}, small_experts(patch).dump()).errors, contains(message));
}

TEST_CASE("One NVLink domain beats nodes of eight for gpt-oss-120b", "[experts]") {
  // NVIDIA's Megatron-Bridge runs of 64 GPUs took 5.14 s on GB200 NVL72, and 5.42 s on B300.
  const Json job =
      json(R"({"model": "gpt-oss-120b", "training": {"sequence_length": 4096, "micro_batch": 4, "routing": "balanced"},
      "parallel": {"framework": "megatron", "strategy": "zero1", "overlap": true, "expert": 64, "expert_dispatch": "hybridep"}})");
  CHECK(predicted(with(job, R"({"cluster": {"preset": "gb200-nvl72", "nodes": 16}})")).step_time <
        predicted(with(job, R"({"cluster": {"gpu": "b300", "nodes": 8, "gpus_per_node": 8,
            "network": {"transport": "infiniband", "nics_per_node": 8, "bandwidth": "800 Gbit/s"}}})"))
            .step_time);
}

}  // namespace steptime::testing
