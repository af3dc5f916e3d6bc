#include "planning/time_to_train.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

Json tuning_job(const std::string& patch) {
  return with(json(R"({"model": "llama-3.2-1b", "cluster": {"gpu": "h100-sxm"},
      "training": {"sequence_length": 4096, "micro_batch": 2, "precision": {"master": "bf16"}}})"),
              patch);
}

double useful_seconds(const std::string& patch) { return seconds(predicted(tuning_job(patch)).time_at_peak); }

}  // namespace

TEST_CASE("The mean length sets the time, and the longest sets the memory", "[objective]") {
  const std::string rest = GENERATE(
      "{}", R"({"training": {"recompute": "full", "lora": {"rank": 8}, "loss": "chunked"}})",
      R"({"cluster": {"gpus_per_node": 4}, "parallel": {"strategy": "fsdp", "pipeline": 2, "tensor": 2}, "training": {"accumulation": 2}})");
  const Prediction varied = predicted(with(tuning_job(R"({"training": {"mean_sequence_length": 1024}})"), rest));
  const Prediction shortest = predicted(with(tuning_job(R"({"training": {"sequence_length": 1024}})"), rest));
  CHECK_THAT(seconds(varied.step_time), WithinRel(seconds(shortest.step_time), 0.01));
  CHECK_THAT(varied.tokens_per_second, WithinRel(shortest.tokens_per_second, 0.01));
  CHECK(varied.memory.peak_allocated() == predicted(with(tuning_job("{}"), rest)).memory.peak_allocated());
  CHECK_THROWS_WITH(scenario_of(tuning_job(R"({"training": {"mean_sequence_length": 4097}})")),
                    contains("cannot be above"));
}

TEST_CASE("Every model has the same operators at any length", "[objective]") {
  for (const char* model :
       {"gpt2", "gpt-oss-20b", "deepseek-v2-lite", "qwen3.5-0.8b", "gemma-2-2b", "nemotron-3-nano-30b-a3b"}) {
    Json job = tuning_job(R"({"training": {"sequence_length": 1024, "mean_sequence_length": 3}})");
    job["model"] = model;
    const Scenario scenario = scenario_of(job);
    CHECK(scenario.model.graph(scenario.training.workload).parameters() == scenario.model.graph({}).parameters());
  }
}

TEST_CASE("Packed samples cost what the same samples cost side by side", "[objective]") {
  CHECK_THAT(useful_seconds(R"({"training": {"packing": true, "mean_sequence_length": 512}})"),
             WithinRel(useful_seconds(R"({"training": {"sequence_length": 512, "micro_batch": 16}})"), 1e-6));
}

TEST_CASE("Padded samples, and packed ones without masks, cost their full length", "[objective]") {
  for (const char* keys : {R"("pad_to_length": true)", R"("packing": true, "mask_packed_samples": false)"})
    CHECK(useful_seconds(fmt::format(R"({{"training": {{"mean_sequence_length": 512, {}}}}})", keys)) ==
          useful_seconds("{}"));
  CHECK_THROWS_WITH(useful_seconds(R"({"training": {"packing": true, "objective": "dpo"}})"),
                    contains("cannot be packed"));
}

TEST_CASE("DPO runs pairs, and a reference pass that costs a third of a step's FLOPs", "[objective]") {
  const Prediction twice = predicted(tuning_job(R"({"training": {"micro_batch": 4}})"));
  const Prediction alone = predicted(tuning_job(R"({"training": {"objective": "dpo", "reference_model": false}})"));
  CHECK(alone.step_time == twice.step_time);
  CHECK(alone.tokens_per_second == twice.tokens_per_second);
  const Prediction dpo = predicted(tuning_job(R"({"training": {"objective": "dpo"}})"));
  CHECK_THAT(dpo.time_at_peak / twice.time_at_peak, WithinRel(4.0 / 3, 0.01));
  CHECK(dpo.memory.model_state - twice.memory.model_state == Bytes(2) * dpo.parameters);

  // Under LoRA the frozen base is its own reference.
  const auto state_under_lora = [](const char* objective) {
    return predicted(
               tuning_job(fmt::format(R"({{"training": {{"objective": "{}", "lora": {{"rank": 8}}}}}})", objective)))
        .memory.model_state;
  };
  CHECK(state_under_lora("dpo") == state_under_lora("language-model"));
}

TEST_CASE("A sharded reference model is gathered once more", "[objective]") {
  const auto gathered = [](const char* strategy, bool has_reference) {
    Json job =
        tuning_job(R"({"cluster": {"gpus_per_node": 4}, "training": {"objective": "dpo", "sequence_length": 64}})");
    job["parallel"] = {
        {"strategy", strategy},
        {strategy[0] == 'z' ? "reuse_elements" : "reshard_root", strategy[0] == 'z' ? Json(0) : Json(true)}};
    job["training"]["reference_model"] = has_reference;
    Bytes total;
    for (const IssuedCollective& each : collectives_of_rank(predicted(job), 0))
      total += each.operation == Operation::all_gather ? each.size : Bytes();
    return real(total.count());
  };
  for (const char* strategy : {"fsdp", "zero3"})
    CHECK_THAT(gathered(strategy, true) / gathered(strategy, false), WithinRel(1.5, 0.1));
}

TEST_CASE("A reward model has one score in place of the vocabulary's logits", "[objective]") {
  const Prediction reward =
      predicted(tuning_job(R"({"model": "llama-3-8b", "training": {"objective": "reward", "sequence_length": 64}})"));
  CHECK(reward.parameters == 8'030'261'248 - Count{128'256} * 4096 + 4096);
  CHECK_THROWS_WITH(scenario_of(tuning_job(R"({"model": "resnet50", "training": {"objective": "reward"}})")),
                    contains("reads tokens"));
}

TEST_CASE("A job without data says what it lacks, and keeps what it can say of scaling", "[objective]") {
  const auto report_of = [](const char* job) { return command({"run", "-"}, tuning_job(job).dump()).output; };
  CHECK_THAT(report_of(R"({"job": {"epochs": 2}})"), contains("give job.samples"));
  CHECK_THAT(report_of(R"({"job": {"critical_batch": 1000}})"), contains("Scaling"));
}

TEST_CASE("Epochs and the data set's size give the steps", "[objective]") {
  const auto steps = [](const std::string& patch) {
    const Scenario scenario = scenario_of(tuning_job(patch));
    return estimate_time_to_train(scenario, predict(scenario), {}).value().steps.value();
  };
  CHECK(steps(R"({"job": {"samples": 1000, "epochs": 3}})") == 1500);
  CHECK(
      steps(
          R"({"job": {"samples": 1000, "epochs": 3}, "training": {"packing": true, "mean_sequence_length": 1024}})") ==
      375);
  CHECK(steps(R"({"job": {"tokens": 1024000}, "training": {"mean_sequence_length": 1024}})") == 500);
  CHECK(steps(R"({"job": {"steps": 77}})") == 77);
  CHECK_THROWS_WITH(steps(R"({"job": {"samples": 1000}, "training": {"packing": true}})"),
                    contains("mean_sequence_length"));
  CHECK_THROWS_WITH(steps(R"({"job": {"samples": 1000, "steps": 5}})"), contains("one or the other"));
}

}  // namespace steptime::testing
