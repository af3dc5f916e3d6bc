#include <fmt/format.h>

#include "core/hashing.hpp"
#include "frameworks/export.hpp"
#include "planning/advice.hpp"
#include "planning/search/contrast.hpp"
#include "planning/search/questions.hpp"
#include "planning/search/search_space.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

Settings small_llama(const std::vector<std::string>& changes = {}) {
  return scenario_settings(
      Value(
          json(
              R"({"model": {"model_type": "llama", "num_hidden_layers": 5, "hidden_size": 2048, "num_attention_heads": 16, "intermediate_size": 5504},
      "cluster": {"gpu": {"preset": "a100-sxm-40gb", "memory": "6 GiB"}, "gpus_per_node": 2, "nodes": 2, "network": {"bandwidth": "50 Gbit/s"}},
      "training": {"sequence_length": 2048, "global_batch": 8}})"),
          {"test"}),
      changes);
}

Settings small_experts(const std::vector<std::string>& changes) {
  return scenario_settings(
      Value(
          json(
              R"({"model": {"model_type": "qwen3_moe", "num_hidden_layers": 7, "hidden_size": 1024, "num_attention_heads": 8,
      "num_key_value_heads": 2, "num_experts": 4, "num_experts_per_tok": 2, "vocab_size": 32000},
      "cluster": {"gpu": {"preset": "h100-sxm", "memory": "6 GiB"}, "gpus_per_node": 4, "nodes": 2, "network": {"bandwidth": "100 Gbit/s"}},
      "training": {"global_batch": 8}})"),
          {"test"}),
      changes);
}

/// A sample takes 0.3 s of one GPU, and the network is all but free.
Settings steady_job(const std::vector<std::string>& changes = {}) {
  return scenario_settings(
      Value(json(R"({"model": {"layers": [{"parameters": 1000000, "forward": "100 ms", "backward": "200 ms"}]},
      "cluster": {"gpu": "h100-sxm", "nodes": 2, "network": {"transport": "ideal", "bandwidth": "10 TB/s"}},
      "training": {"optimizer": "none", "micro_batch": 1, "global_batch": 64},
      "job": {"samples": 640000, "deadline": "4 h", "price_per_gpu_hour": 3}})"),
            {"test"}),
      changes);
}

}  // namespace

TEST_CASE("No configuration beats its bounds, so a search finds what an exhaustive one does", "[search][slow]") {
  const int seed = GENERATE(range(0, STEPTIME_IS_SANITIZED != 0 ? 1 : 3));
  const auto pick = [&](int use, const std::vector<std::string>& values) {
    return values[hash_of(seed, use) % values.size()];
  };
  const Settings settings = small_llama({"cluster.network.bandwidth=" + pick(0, {"10 Gbit/s", "200 Gbit/s"}),
                                         "cluster.gpu.memory=" + pick(1, {"5 GiB", "7 GiB", "12 GiB"}),
                                         "training.kernels=" + pick(2, {"unfused", "fused", "compiled"}),
                                         "training.attention=" + pick(3, {"flash", "eager"}), "training.loss=fused",
                                         "parallel.offload=none"});
  const SearchTerms terms = settle_terms(settings, {});
  Duration quickest = milliseconds(1'000'000);
  const SearchSpace space = map_space(terms, true, {});
  for (const Configuration& each : space.open) {
    CAPTURE(seed, each.changes());
    const Result result = brief_result(terms.settings.with(each.changes()));
    REQUIRE(result.prediction.global_batch == 8);
    REQUIRE(each.estimate.min_time <= result.step_time());
    REQUIRE(each.estimate.min_memory <= result.prediction.memory.peak_allocated());
    if (result.prediction.memory.is_viable()) quickest = std::min(quickest, result.step_time());
  }
  const Ranking ranking = search(settings, {.max_results = 2});
  CAPTURE(compact_text(settings.json()), ranking.simulated, ranking.untried);
  CHECK(seconds(std::ranges::min(ranking.best, {}, &Result::step_time).step_time()) == seconds(quickest));
  CHECK(ranking.too_slow > 0);
}

TEST_CASE("The bounds hold with experts and context parallelism", "[search][slow]") {
  const SearchTerms terms = settle_terms(small_experts({"training.sequence_length=4096"}), {});
  const SearchSpace space = map_space(terms, true, {});
  std::set<std::string> keys;
  for (std::size_t draw = 0; draw < 150; ++draw) {
    const Configuration& each = space.open[hash_of(draw) % space.open.size()];
    CAPTURE(each.changes());
    const Result result = brief_result(terms.settings.with(each.changes()));
    REQUIRE(result.scenario.refusals.empty());
    REQUIRE(each.estimate.min_time <= result.step_time());
    REQUIRE(each.estimate.min_memory <= result.prediction.memory.peak_allocated());
    for (const std::string& change : each.changes()) keys.insert(key_of(change));
  }
  for (const char* key : {"expert", "context", "virtual_stages", "stage_layers", "expert_overlap", "schedule"})
    CHECK(keys.contains(std::string("parallel.") + key));
}

TEST_CASE("A plan is at least as quick as NVIDIA's layout for Llama 3 70B", "[search][slow]") {
  const Settings job = scenario_settings(
      Value(json(R"({"model": "llama-3-70b", "cluster": {"preset": "dgx-h100", "nodes": 8}, "software": "megatron",
      "training": {"sequence_length": 8192, "global_batch": 128}})"),
            {"test"}));
  // The layout is that of the series nemo-eos-h100 in tests/data/training_runs.jsonl.
  const Result published =
      brief_result(job.with({R"(parallel={"strategy": "zero1", "overlap": true, "tensor": 4, "pipeline": 4,
      "virtual_stages": 5, "context": 2, "sequence_parallel": true, "tensor_overlap": true})"}));
  const std::vector<Result> best = search(job, {.effort = 0.3}).best;
  CHECK(std::ranges::min(best, {}, &Result::step_time).step_time() <= published.step_time());
  for (const Result& each : best) CHECK(each.scenario.training.reduce == published.scenario.training.reduce);
}

TEST_CASE("Of two plans that the model cannot tell apart, the one with memory to spare wins", "[search]") {
  // Only the micro-batch is free. Doubling it saves a little time, and doubles the activations.
  const Settings settings = small_llama({"cluster.gpu.memory=40 GiB", "cluster.nodes=1", "cluster.gpus_per_node=1",
                                         "software=megatron", "parallel.strategy=ddp", "training.recompute=none",
                                         "training.offload_activations=0", "training.global_batch=16"});
  const Result larger = brief_result(settings.with({"training.micro_batch=16"}));
  const Bytes capacity = larger.prediction.memory.peak_allocated().scaled(1.2);
  const std::vector<Result> best = search(settings.with({"cluster.gpu.memory=" + to_text(capacity)}), {}).best;
  CHECK(best.at(1).scenario.training.workload.samples == 16);
  CHECK(best.at(1).step_time() < best.at(0).step_time());
  CHECK(best.at(0).step_time() <= best.at(1).step_time().scaled(1.03));
  CHECK(best.at(0).prediction.memory.headroom() > capacity.scaled(0.3));
}

TEST_CASE("A plan offers what changes the training, and never takes it", "[search][slow]") {
  // 8.2 billion weights take 16 GB in bf16, and their Adam states fit neither the GPU nor this host.
  const Plans plans = plan_quickest(scenario_settings(Value(json(R"({"model": "qwen3-8b", "software": "trl",
      "cluster": {"gpu": {"preset": "rtx-4090", "memory": "16 GiB"}, "host_memory": "8 GiB"},
      "training": {"sequence_length": 1024, "global_batch": 1}})"),
                                                            {"test"})),
                                    {});
  CHECK(plans.ranking.best.empty());
  REQUIRE(plans.alternatives.size() == 1);
  CHECK(plans.alternatives.front().concession.name == "QLoRA");
  CHECK(plans.alternatives.front().result.fits());
  CHECK(plans.alternatives.front().result.scenario.software.name() == "trl");
}

TEST_CASE("The bounds hold under every pipeline schedule", "[search]") {
  for (const auto& [schedule, make] : pipeline_schedules()) {
    const SearchTerms terms = settle_terms(
        small_llama({fmt::format("parallel.schedule={}", schedule), "software=torchtitan", "parallel.pipeline=2"}), {});
    int ran = 0;
    const SearchSpace space = map_space(terms, true, {});
    for (const Configuration& each : space.open) {
      CAPTURE(schedule, each.changes());
      std::optional<Result> result;
      try {
        result = brief_result(terms.settings.with(each.changes()));
      } catch (const InputError& error) {
        CHECK_THAT(error.what(), contains("micro-batches"));
        continue;
      }
      ++ran;
      REQUIRE(each.estimate.min_time <= result->step_time());
      REQUIRE(each.estimate.min_memory <= result->prediction.memory.peak_allocated());
    }
    CHECK(ran > 0);
  }
}

TEST_CASE("A strategy that the software runs is planned, even if no search lists it", "[search]") {
  const Ranking ranking = search(small_llama({"software=megatron", "parallel.strategy=fsdp"}), {.max_results = 1});
  CHECK(ranking.best.at(0).scenario.parallel.strategy == Strategy::fsdp);
}

TEST_CASE("A search keeps what the scenario states, unless it is freed", "[search][slow]") {
  const Settings settings =
      small_llama({"parallel.framework=deepspeed", "training.recompute=full", "training.micro_batch=1"});
  for (const Result& each : search(settings, {}).best) {
    CHECK(each.scenario.parallel.framework.name == "deepspeed");
    CHECK(each.scenario.parallel.stages() * each.scenario.parallel.mesh.size(Axis::tensor) == 1);
    CHECK(each.scenario.training.recomputation.kind == Recompute::full);
    CHECK(each.scenario.training.workload.samples == 1);
  }
  CHECK(search(settings.with({"cluster.gpu.memory=40 GiB"}), {.free = {"recompute"}})
            .best.at(0)
            .scenario.training.recomputation.kind == Recompute::none);
  CHECK_THROWS_WITH(search(settings, {.free = {"recompte"}}), contains(R"(did you mean "recompute"?)"));
  for (const Result& each : search(small_llama({"parallel.framework=ideal"}), {}).best)
    CHECK(each.scenario.parallel.framework.name != "ideal");
  CHECK(search(small_llama({"cluster.gpu.memory=2 GiB"}), {}).best.empty());
}

TEST_CASE("A pinned shard group of one node stays in one node under tensor parallelism", "[search]") {
  const Outcome outcome =
      command({"plan", "-", "--json"}, R"({"model": "small-llama", "cluster": {"preset": "dgx-h100", "nodes": 2},
      "parallel": {"strategy": "fsdp", "shard_group": "node", "tensor": 2, "pipeline": 1},
      "training": {"sequence_length": 64, "global_batch": 8}})");
  CHECK(json(outcome.output)["candidates"].at(0)["scenario"]["parallel"]["shard_group"] == 8 / 2);
}

TEST_CASE("A framework that a DeepSpeed file implies can be freed", "[search]") {
  const auto frameworks = [](const std::string& freed) {
    const Json plans = json(
        command({"plan", "-", "--json", "--exhaustive", "--top", "100", "--free", freed}, R"({"model": "small-llama",
        "cluster": {"gpu": "h100-sxm", "gpus_per_node": 2}, "training": {"sequence_length": 64, "global_batch": 2, "recompute": "none"},
        "parallel": {"deepspeed_config": {"zero_optimization": {"stage": 1}}}})")
            .output);
    std::set<std::string> names;
    for (const Json& candidate : plans["candidates"])
      names.insert(candidate["scenario"]["parallel"]["framework"].get<std::string>());
    return names;
  };
  CHECK(frameworks("strategy") == std::set<std::string>{"deepspeed"});
  CHECK(frameworks("strategy,framework").contains("pytorch"));
}

TEST_CASE("The winner that plan writes runs from its own folder, as planned", "[search][slow]") {
  const ScratchFolder folder;
  folder.write("in/model/config.json", R"({"model_type": "gpt2", "n_layer": 2})");
  const std::string job = folder.write(
      "in/job.json",
      R"({"model": "model", "cluster": "dgx-a100", "training": {"sequence_length": 512, "global_batch": 16}})");
  const auto plan_on = [&](const char* threads) {
    return command({"plan", job, "-o", folder.path("best.json"), "--json", "-j", threads}).output;
  };
  const Json plans = json(plan_on("1"));
  CHECK(json(plan_on("3")) == plans);
  const Outcome outcome = command({"run", folder.path("best.json"), "--json"});
  CHECK(outcome.errors.empty());
  CHECK(json(outcome.output)["step_time_s"] == plans["candidates"][0]["step_time_s"]);
  CHECK(command({"plan", job, "-o", job}).status == 2);
}

TEST_CASE("The inverse questions have the answers that arithmetic gives", "[search][slow]") {
  // 192,000 GPU-seconds in four hours need 13.3 GPUs, and the next count that divides the batch is 16.
  CHECK(plan_fewest_gpus(steady_job(), {}).ranking.best.at(0).gpus() == 16);
  CHECK(plan_fewest_gpus(steady_job({"job.deadline=1 min"}), {}).ranking.best.empty());

  // No cluster of up to 20 GPUs has a rank 20. The answer is the next that divides the batch, and it says why.
  const Plans faulty = plan_fewest_gpus(
      steady_job({"cluster.nodes=32", R"(faults=[{"kind": "slow_rank", "rank": 20, "slowdown": 1.1}])"}), {});
  CHECK(faulty.ranking.best.at(0).gpus() == 32);
  CHECK(faulty.ranking.notes.back().starts_with("1 GPU left out: "));

  // Two ranks all-reduce 4 MB after 0.3 s. At 75%, that may take 0.1 s.
  const Plans slowest = plan_min_bandwidth(
      steady_job({"training.global_batch=2", "parallel.framework=pytorch", "parallel.strategy=ddp"}), {}, 0.75);
  CHECK_THAT(real(slowest.ranking.best.at(0).scenario.platform.cluster.network->bandwidth.count()),
             WithinRel(4e7, 0.011));

  const Result largest = plan_largest_batch(small_llama({"cluster.gpu.memory=40 GiB"})).ranking.best.at(0);
  CHECK(largest.fits());
  CHECK_FALSE(brief_result(largest.settings.with({fmt::format("training.micro_batch={}",
                                                              largest.scenario.training.workload.samples + 1)}))
                  .prediction.memory.is_viable());

  // Stated times are the same on any GPU, so only the cheaper is on the frontier.
  const Plans frontier = plan_frontier(steady_job(), {}, {"h100-sxm=3", "t4=1.5"}, {4});
  REQUIRE(frontier.ranking.best.size() == 2);
  for (const Result& each : frontier.ranking.best) {
    const bool is_cheap = each.scenario.platform.cluster.gpu().name == "t4";
    CHECK_THAT(each.time_to_train->cost.value(), WithinRel((is_cheap ? 1.5 : 3) * 192000 / 3600, 1e-4));
    CHECK(frontier.is_on_frontier(each) == is_cheap);
  }
}

TEST_CASE("A recommendation heeds the range, the deadline and the budget", "[search][slow]") {
  // The work is 192,000 GPU-seconds: 3.33 hours on 16 GPUs, whose range of over 5% misses 3.5 hours.
  const Settings hurried = steady_job({"job.deadline=3.5 h"});
  const Plans fewest = plan_fewest_gpus(hurried, {});
  CHECK(fewest.ranking.best.at(0).gpus() == 16);
  CHECK(fewest.ranking.best.at(0).time_to_train->deadline == Outlook::may_miss);
  CHECK(fewest.without_risk.value().gpus() == 32);

  // Each step's 4 MB all-reduce takes about 0.3 s at this rate, and beside it 64 / N samples take 0.3 s each. So the
  // run costs about 160 x (1 + N / 64): 180 on 8 GPUs, 240 on 32 and 320 on 64.
  const Settings costly = steady_job({"cluster.network.bandwidth=25 MB/s", "parallel.strategy=ddp",
                                      "parallel.framework=pytorch", "job.deadline=null"});
  const auto within = [&](const std::string& budget) {
    return plan_within_budget(costly.with({"job.budget=" + budget}), {}, {8, 32, 64}).recommended().gpus();
  };
  CHECK(within("1000") == 64);
  CHECK(within("300") == 32);
  CHECK(within("100") == 8);
  const auto on_time = [&](const std::string& deadline) {
    return plan_frontier(costly.with({"job.deadline=" + deadline}), {}, {"h100-sxm=3"}, {8, 32, 64})
        .recommended()
        .gpus();
  };
  CHECK(on_time("12 h") == 8);
  CHECK(on_time("4 h") == 32);
  CHECK(on_time("1 min") == 64);
}

TEST_CASE("Advice for a job that does not fit has nothing to spare, and departs least first", "[search][slow]") {
  const Settings settings =
      scenario_settings(Value(json(R"({"model": "qwen3-8b", "cluster": {"gpu": "rtx-4090", "host_memory": "32 GiB"},
      "training": {"sequence_length": 4096, "micro_batch": 2, "accumulation": 8}})"),
                              {"test"}));
  const std::vector<Advice> advice = advise(settings, {});
  // A full fine-tune has 131 GB of state, which is more than the GPU and the host have together.
  REQUIRE(advice.at(0).departure == Departure::adapters);
  CHECK(advice.back().departure == Departure::quantized_adapters);
  for (const Advice& each : advice) {
    CAPTURE(each.changes);
    const Result changed = brief_result(settings.with(each.changes));
    CHECK(changed.prediction.memory.is_viable());
    CHECK(changed.prediction.global_batch == 16);
    for (const char* key : {"training.recompute", "training.loss", "training.kernels", "training.allocator"}) {
      std::vector<std::string> fewer = each.changes;
      if (std::erase_if(fewer, [&](const std::string& change) { return key_of(change) == key; }) == 0) continue;
      const MemoryReport memory = brief_result(settings.with(fewer)).prediction.memory;
      CHECK((!memory.is_viable() || memory.is_tight()));
    }
  }
}

TEST_CASE("A search chooses nothing that the software's own settings cannot express", "[search][slow]") {
  for (const std::string software : {"megatron", "torchtitan", "trl", "axolotl", "llama-factory"}) {
    const SearchTerms terms = settle_terms(scenario_settings(Value(json(R"({"model": "llama-3-8b",
        "cluster": {"preset": "dgx-a100", "nodes": 2}, "training": {"sequence_length": 4096, "global_batch": 16}})"),
                                                                   {"test"}),
                                                             {"software=" + software}),
                                           {});
    const SearchSpace space = map_space(terms, true, {});
    for (std::size_t draw = 0; draw < 40; ++draw) {
      const Settings settings = terms.settings.with(space.open[hash_of(draw) % space.open.size()].changes());
      Reading reading;
      const Scenario scenario = frameworks::load_scenario(settings, reading);
      CAPTURE(compact_text(settings.json()));
      const std::vector<std::string> left_out = frameworks::launch_files(settings, scenario, reading).front().left_out;
      CAPTURE(left_out);
      CHECK(left_out.empty());
      CHECK(scenario.refusals.empty());
      CHECK(reading.warnings.empty());
    }
  }
}

TEST_CASE("The bounds hold for LoRA, whose casts differ between strategies", "[search][slow]") {
  const SearchTerms terms =
      settle_terms(small_llama({"training.lora.rank=8", "software=trl", "training.micro_batch=1"}), {});
  const SearchSpace space = map_space(terms, true, {});
  for (const Configuration& each : space.open) {
    CAPTURE(each.changes());
    const Result result = brief_result(terms.settings.with(each.changes()));
    REQUIRE(each.estimate.min_time <= result.step_time());
    REQUIRE(each.estimate.min_memory <= result.prediction.memory.peak_allocated());
  }
}

TEST_CASE("A search neither lowers the master weights nor sidesteps a pinned key", "[search]") {
  // Axolotl keeps bf16 weights, except under DeepSpeed.
  const Settings zero3 = small_llama({"software=axolotl", "parallel.strategy=zero3", "training.micro_batch=1"});
  for (const Result& each : search(zero3, {.free = {"strategy"}, .effort = 0.1}).best)
    CHECK(each.scenario.training.master == NumberFormat::fp32);
  for (const Result& each : search(small_llama({"parallel.virtual_stages=2"}), {.effort = 0.1}).best)
    CHECK(each.scenario.parallel.pipeline.virtual_stages == 2);
  CHECK_THROWS_WITH(search(small_llama({"parallel.expert=2"}), {}), contains("has no experts"));
  CHECK_THROWS_WITH(search(small_llama({"software=trl", "parallel.tensor=2"}), {}), contains("not planned with it"));
}

TEST_CASE("A framework gets no model parallelism that it lacks, unless the scenario states it", "[search]") {
  const auto tensor_degrees = [](const Settings& settings) {
    std::set<std::string> degrees;
    const SearchSpace space = map_space(settle_terms(settings, {}), true, {});
    for (const Configuration& each : space.open)
      degrees.insert(*std::ranges::find(*each.pass_changes, "parallel.tensor", key_of));
    return degrees;
  };
  const Settings settings = small_llama({"parallel.framework=deepspeed", "parallel.strategy=zero2"});
  CHECK(tensor_degrees(settings) == std::set<std::string>{"parallel.tensor=1"});
  CHECK(tensor_degrees(settings.with({"parallel.tensor=2"})) == std::set<std::string>{"parallel.tensor=2"});
}

TEST_CASE("A question sees what the files that a scenario names have in them", "[search]") {
  const ScratchFolder folder;
  const std::string site =
      folder.write("site.json", R"({"gpu": "h100-sxm", "nodes": 2, "network": {"bandwidth": "1 GB/s"},
      "overrides": [{"nodes": 0, "bandwidth": "1 MB/s"}]})");
  const Settings uneven = steady_job({"cluster=" + site});
  CHECK_THROWS_WITH(plan_min_bandwidth(uneven, {}, 0.75), contains("one rate for all nodes"));
  CHECK_THROWS_WITH(plan_fewest_gpus(uneven, {}), contains("equal nodes"));

  const auto largest_batch = [](const std::string& config) {
    const Settings settings =
        small_llama({"cluster.gpu.memory=40 GiB", "training.global_batch=null", "parallel.deepspeed_config=" + config});
    return plan_largest_batch(settings).ranking.global_batch;
  };
  // Four ranks make a batch of 8 in two micro-batches.
  CHECK(largest_batch(R"({"train_batch_size": 8})") == largest_batch(R"({"gradient_accumulation_steps": 2})"));
}

TEST_CASE("Advice gains what it says, at the same batch", "[search]") {
  const Settings settings = small_llama({"cluster.gpu.memory=40 GiB", "cluster.network.bandwidth=5 Gbit/s",
                                         "training.global_batch=null", "training.accumulation=4"});
  const Result present = brief_result(settings);
  const std::vector<Advice> advice = advise(settings, {});
  CHECK(std::ranges::count(advice, std::vector<std::string>{"parallel.gradient_sync=last"}, &Advice::changes) == 1);
  for (const Advice& each : advice) {
    const Result changed = brief_result(settings.with(each.changes));
    CHECK(changed.prediction.global_batch == present.prediction.global_batch);
    CHECK_THAT(each.gain, WithinAbs(present.step_time() / changed.step_time() - 1, 1e-12));
  }
  CHECK_THAT(command({"run", "scenarios/llama-2-7b-ddp-too-big.json", "--advise"}).output,
             contains("parallel.strategy="));
}

TEST_CASE("A comparison calls only what is clear, and finds the break-even price", "[search]") {
  const auto against = [](const std::vector<std::string>& changes) {
    return Contrast{{}, {brief_result(steady_job()), brief_result(steady_job(changes))}};
  };
  const Contrast doubled = against({"cluster.nodes=4"});
  CHECK(doubled.quicker() == 1);
  CHECK_FALSE(doubled.cheaper());
  CHECK_THAT(doubled.break_even_ratio(), WithinRel(1.0, 1e-5));
  CHECK(doubled.differences().front().key == "cluster.nodes");

  const Contrast slower = against({"model.layers[0].forward=130 ms", "job.price_per_gpu_hour=1"});
  CHECK(slower.quicker() == 0);
  CHECK_FALSE(against({"model.layers[0].forward=103 ms"}).quicker());
  CHECK(slower.cheaper() == 1);
  CHECK_THAT(slower.break_even_ratio(), WithinRel(1 / 1.1, 1e-5));
}

}  // namespace steptime::testing
