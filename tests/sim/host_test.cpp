#include <fmt/format.h>

#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// The host's microseconds for one more layer, in the job that tools/oracles/host_costs.py ran for `measured`.
double modelled_layer(const Json& measured) {
  const std::map<std::string, std::string> stacks{
      {"plain", R"({"strategy": "ddp"})"},
      {"dtensor", R"({"strategy": "ddp", "tensor": 2, "sequence_parallel": false})"},
      {"fsdp2", R"({"strategy": "fsdp"})"},
      {"fsdp1", R"({"strategy": "fsdp", "framework": "fsdp1"})"},
      {"zero1", R"({"strategy": "zero1"})"},
      {"zero2", R"({"strategy": "zero2"})"},
      {"zero3", R"({"strategy": "zero3"})"}};
  const auto on_host = [&](int layers) {
    Json scenario = json(
        R"({"cluster": {"gpus_per_node": 8, "gpu": {"preset": "h100-sxm", "kernels": {"hook_factor": 1, "spread": 0}}},
        "training": {"sequence_length": 8, "precision": {"compute": "bf16", "master": "bf16"}, "optimizer": "none"}})");
    scenario["parallel"] = json(stacks.at(measured["stack"]));
    if (measured["stack"] == "plain") scenario["cluster"]["gpus_per_node"] = 1;
    scenario["model"] = json(fmt::format(
        measured["family"] == "gpt2"
            ? fmt::runtime(R"({{"preset": "gpt2", "n_layer": {}, "attn_pdrop": 0, "resid_pdrop": 0}})")
        : measured["family"] == "qwen3" ? fmt::runtime(R"({{"preset": "qwen3-0.6b", "num_hidden_layers": {}}})")
                                        : fmt::runtime(R"({{"preset": "llama-3.2-1b", "num_hidden_layers": {}}})"),
        layers));
    if (measured.contains("lora")) scenario["training"]["lora"]["rank"] = 8;
    const Prediction prediction = predicted(scenario);
    Duration total;
    for (const Task& task : prediction.job.programs.front().tasks) total += task.host_time;
    return 1e6 * seconds(total);
  };
  return (on_host(10) - on_host(2)) / 8;
}

double measured_layer(const Json& measured) {
  return measured["forward_us"].get<double>() + measured["backward_us"].get<double>();
}

}  // namespace

TEST_CASE("The host's time for a layer follows the real frameworks' on a CPU", "[compute]") {
  const Json cases = data("host_costs.json")["cases"];
  for (const Json& measured : cases) {
    if (measured.contains("recompute")) continue;
    CAPTURE(measured.dump());
    const Json plain = *std::ranges::find_if(cases, [&](const Json& each) {
      return each["stack"] == "plain" && each["family"] == measured["family"] &&
             each.contains("lora") == measured.contains("lora");
    });
    if (measured == plain) {
      // On a GPU the host launches kernels too, which makes every model's layer slower by about the same factor.
      // GPT-2's falls short by a quarter, as its many views are not counted.
      CHECK_THAT(modelled_layer(plain) / measured_layer(plain),
                 WithinRel(modelled_layer(cases[0]) / measured_layer(cases[0]), 0.33));
    } else {
      CHECK_THAT(modelled_layer(measured) - modelled_layer(plain),
                 WithinRel(measured_layer(measured) - measured_layer(plain), 0.33));
    }
  }
}

TEST_CASE("CUDA graphs leave the host only the operators whose shapes the router decides", "[compute]") {
  const auto waiting = [](const std::string& patch) {
    return predicted(with(json(R"({"model": {"preset": "qwen3-30b-a3b", "num_hidden_layers": 4}, "cluster": "dgx-h100",
        "parallel": {"strategy": "zero1", "framework": "megatron", "expert": 8}, "training": {"sequence_length": 256, "optimizer": "none"}})"),
                          patch))
        .breakdown.waiting_for_host;
  };
  const Duration captured = waiting(R"({"training": {"cuda_graphs": true}})");
  CHECK(captured < waiting("{}"));
  CHECK(waiting(R"({"training": {"cuda_graphs": true, "capacity_factor": 1}})") < captured / 10);
}

}  // namespace steptime::testing
