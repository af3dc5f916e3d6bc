// What an answer says besides its figures is true.
#include <fmt/format.h>

#include "planning/advice.hpp"
#include "planning/search/contrast.hpp"
#include "report/bottleneck_report.hpp"
#include "sim/analysis/bottleneck.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

Settings fsdp_on_h100s(const std::vector<std::string>& changes = {}) {
  return scenario_settings(Value::from_file("scenarios/llama-3-8b-fsdp.json"), changes);
}

}  // namespace

TEST_CASE("Free communication saves no more than the explanation says", "[explanations]") {
  int claims = 0;
  for (const char* model : {"phi-3-mini", "llama-3.2-1b", "qwen3-8b"}) {
    for (const char* layout :
         {R"({"strategy": "fsdp"})", R"({"strategy": "zero3"})", R"({"strategy": "fsdp", "tensor": 2})",
          R"({"strategy": "zero1", "framework": "megatron", "pipeline": 2})"}) {
      const Json job{{"model", model},
                     {"cluster", "dgx-a100"},
                     {"parallel", json(layout)},
                     {"training", {{"sequence_length", 4096}, {"accumulation", 16}}}};
      const Prediction prediction = predicted(job);
      const std::string text = explanation_of(scenario_of(job), prediction);
      const std::size_t claim = text.find("at most ");
      if (claim == std::string::npos) continue;
      ++claims;
      const Json free = with(
          job,
          R"({"cluster": {"preset": "dgx-a100", "fabric": {"bandwidth": "100000 GB/s"}}, "collectives": {"library": "ideal"}})");
      CAPTURE(job.dump());
      CHECK(100 * (1 - predicted(free).step_time / prediction.step_time) <= std::stod(text.substr(claim + 8)));
    }
  }
  CHECK(claims >= 6);
}

TEST_CASE("Advice is dropped only for a warning at its own key, or if the software cannot run it", "[explanations]") {
  const auto advice_on = [](const std::vector<std::string>& changes) {
    std::string text;
    for (const Advice& each : advise(fsdp_on_h100s(changes), {})) text += each.changes.front() + ' ';
    return text;
  };
  CHECK_THAT(advice_on({"model=llama-3.2-1b", "cluster.nodes=2", "cluster.gpus_per_node=1", "parallel.tensor=2",
                        "parallel.sequence_parallel=true", "parallel.tensor_overlap=true", "training.accumulation=2"}),
             contains("parallel.tensor=1 "));
  CHECK_THAT(advice_on({"cluster.nodes=1", "model=llama-3.2-1b"}), contains("fp8"));
  CHECK_THAT(advice_on({"cluster.nodes=1", "model=llama-3.2-1b", "software=torchtitan"}), !contains("fp8"));
}

TEST_CASE("Whole gradients under Trainer are explained by its own setting", "[explanations]") {
  const Settings job = fsdp_on_h100s(
      {"model=llama-3-70b", "software=transformers", "training.accumulation=2", "training.recompute=full"});
  CHECK_THAT(explain_bottleneck(brief_result(job)), contains("sync_each_batch"));
}

TEST_CASE("A job is told from itself with more work, and not from another GPU's that is as near", "[explanations]") {
  const auto quicker = [](const std::string& change) {
    return Contrast{{}, {brief_result(fsdp_on_h100s()), brief_result(fsdp_on_h100s({change}))}}.quicker();
  };
  CHECK(quicker("training.recompute=full") == 0);
  CHECK_FALSE(quicker("training.optimizer=adamw").has_value());
  CHECK_FALSE(quicker("cluster.gpu=h200-sxm").has_value());
}

TEST_CASE("A job is tight where the allocator has little room to spare, and a plan avoids that for free",
          "[explanations]") {
  const Outcome run = command({"run", "scenarios/llama-3-8b-fsdp.json", "--set", "training.sequence_length=12288",
                               "--set", "training.loss=unfused"});
  CHECK_THAT(run.output, contains("fits tightly"));
  CHECK_THAT(run.errors, contains("memory is tight"));

  const Json rows =
      json(command({"plan", "scenarios/llama-3-8b-plan.json", "--json", "--effort", "0.3"}).output)["candidates"];
  for (const Json& row : rows) {
    if (rows[0]["memory"]["tight"] == true && row["memory"]["tight"] == false)
      CHECK(row["step_time_s"].get<double>() >= 1.03 * rows[0]["step_time_s"].get<double>());
  }
}

TEST_CASE("A search counts what it cannot simulate, and proposes only what the software runs", "[explanations][slow]") {
  const auto plan = [](const std::string& patch) {
    const Json job = json(R"({"model": "llama-3.2-1b", "cluster": {"gpu": "a100-sxm-80gb", "gpus_per_node": 4},
        "training": {"sequence_length": 512, "global_batch": 8}})");
    return json(command({"plan", "-", "--json", "--top", "50"}, with(job, patch).dump()).output);
  };
  const Json too_many_tasks = plan(R"({"parallel": {"strategy": "ddp", "framework": "pytorch"},
      "training": {"micro_batch": 1, "global_batch": 4000000, "recompute": "none"}})");
  CHECK(too_many_tasks["search"]["refused"] == 1);
  CHECK_THAT(too_many_tasks["answer"].get<std::string>(), contains("more tasks than the limit"));

  for (const auto& [patch, allowed] : std::map<std::string, std::string>{
           {R"({"training": {"lora": {"rank": 8, "base": "nf4"}}})", "pytorch deepspeed"},
           {R"({"parallel": {"offload": "optimizer"}})", "deepspeed megatron"},
           {R"({"parallel": {"offload": "all"}})", "pytorch deepspeed"},
           {R"({"software": "torchtitan"})", "pytorch"}}) {
    const Json candidates = plan(patch)["candidates"];
    CAPTURE(patch);
    CHECK(!candidates.empty());
    for (const Json& each : candidates)
      CHECK_THAT(allowed, contains(each["scenario"]["parallel"]["framework"].get<std::string>()));
  }
}

}  // namespace steptime::testing
