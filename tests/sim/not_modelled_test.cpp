#include "tests/support.hpp"

namespace steptime::testing {
namespace {

Json job_of_model(const std::string& config) {
  return {{"model", json(config)}, {"cluster", "dgx-h100"}, {"training", {{"sequence_length", 64}}}};
}

std::string omissions_of(const Json& job) { return Json(scenario_of(job).not_modelled).dump(); }

}  // namespace

TEST_CASE("What a scenario leaves out shows in every answer, and removes the validated range", "[omissions][slow]") {
  const ScratchFolder folder;
  const Json job = job_of_model(R"("gpt2")");
  CHECK(json(command({"run", "-", "--json"}, job.dump()).output)["range"]["validated"] == true);
  const std::string file = folder.write("job.json", with(job, R"({"not_modelled": ["distillation"]})").dump());
  CHECK(json(command({"run", file, "--json"}).output)["range"]["validated"] == false);
  for (std::vector<std::string> words :
       std::vector<std::vector<std::string>>{{"run", file},
                                             {"sweep", file, "--vary", "seed=1,2"},
                                             {"plan", file, "--top", "1", "--effort", "0.01"},
                                             {"plan", file, "--largest-batch"},
                                             {"plan", file, "--set", "cluster.gpu.memory=1 MiB"},
                                             {"compare", file, file}}) {
    CAPTURE(words);
    CHECK_THAT(command(words).output, contains("Left out") && contains("distillation"));
    words.emplace_back("--json");
    CHECK_THAT(command(words).output, contains(R"("not_modelled")") && contains("distillation"));
  }
  CHECK_THAT(command({"run", file, "--html", "-"}).output, contains("distillation"));
  CHECK_THAT(command({"sweep", file, "--vary", "seed=1,2", "--csv"}).output, contains("distillation"));
}

TEST_CASE("A dropped tower is not modelled, in the resolved scenario too", "[omissions]") {
  const Json job = job_of_model(R"({"model_type": "llava", "text_config": {"model_type": "gpt2"},
      "vision_config": {"depth": 27}, "audio_config": {}})");
  CHECK_THAT(omissions_of(job), contains("vision tower") && contains("audio tower"));
  CHECK(omissions_of(json(command({"run", "-", "--resolved"}, job.dump()).output)) == omissions_of(job));
  CHECK_THAT(command({"model", "-"}, job.dump()).output, contains("Not modelled: the model's vision tower"));
}

TEST_CASE("treat_as keeps the experts where it can, and says what it loses", "[omissions]") {
  const Json job = job_of_model(R"({"model_type": "unheard_of", "num_hidden_layers": 2, "num_experts": 512,
      "num_experts_per_tok": 2, "moe_intermediate_size": 64, "moe_layer_step": 2, "transformers_version": "5"})");
  const Json sparse = with(job, R"({"model": {"treat_as": "glm4_moe"}})");
  CHECK(std::get<Transformer>(scenario_of(sparse).model.architecture).experts()->routing.experts == 512);
  CHECK(std::get<Transformer>(
            scenario_of(json(command({"run", "-", "--resolved"}, sparse.dump()).output)).model.architecture)
            .experts()
            ->routing.experts == 512);
  CHECK_THAT(omissions_of(sparse), contains("moe_layer_step"));
  CHECK_THAT(omissions_of(with(job, R"({"model": {"treat_as": "llama"}})")), contains("512 experts"));
}

TEST_CASE("An unknown family's hint names the family that reads most of its config", "[omissions]") {
  for (const auto& [config, family] : std::map<std::string, std::string>{
           {R"({"model_type": "unheard_of", "n_routed_experts": 256, "kv_lora_rank": 64})", "deepseek_v3"},
           {R"({"model_type": "qwen3_unheard_of", "head_dim": 128})", "qwen3"},
           {R"({"model_type": "unheard_of", "hidden_size": 4096})", "llama"}})
    CHECK_THAT(command({"model", "-"}, config).errors, contains(R"("treat_as": ")" + family + '"'));
}

}  // namespace steptime::testing
