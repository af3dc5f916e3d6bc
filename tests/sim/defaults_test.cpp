// What a scenario leaves unsaid is what the real software does.
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

Json llama_with(const std::string& patch) {
  return with(json(R"({"model": "llama-3-8b", "cluster": "dgx-h100", "training": {"sequence_length": 1024}})"), patch);
}

}  // namespace

TEST_CASE("fp32 multiplies matrices without tensor cores, and convolves with them", "[defaults]") {
  const auto at_peak = [](const char* model, const char* precision) {
    Json job = llama_with(R"({"cluster": {"gpu": "a100-sxm-80gb"}})");
    job["model"] = model;
    job["training"]["precision"] = precision;
    return predicted(job).time_at_peak;
  };
  // An A100 has 19.5 TFLOP/s of fp32, and 156 of TF32. ResNet's one linear layer is 0.05% of its FLOPs.
  CHECK_THAT(at_peak("gpt2-xl", "fp32") / at_peak("gpt2-xl", "tf32"), WithinRel(156 / 19.5, 1e-3));
  CHECK_THAT(at_peak("resnet50", "fp32") / at_peak("resnet50", "tf32"), WithinAbs(1, 0.01));
}

}  // namespace steptime::testing
