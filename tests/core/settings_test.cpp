#include "core/text_file.hpp"
#include "frameworks/load.hpp"
#include "report/schema.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// Files that exist nowhere but here, as a browser's would.
class HeldFiles final : public Files {
 public:
  explicit HeldFiles(std::map<std::filesystem::path, std::string> texts) : texts_(std::move(texts)) {}

  Kind kind_of(const std::filesystem::path& path) const override {
    return texts_.contains(path) ? Kind::file : Kind::missing;
  }
  std::string read(const std::filesystem::path& path) const override { return texts_.at(path); }
  std::vector<std::filesystem::path> list(const std::filesystem::path& /*folder*/) const override { return {}; }
  std::string variable(const char* /*name*/) const override { return ""; }

 private:
  std::map<std::filesystem::path, std::string> texts_;
};

Settings written(const std::string& text, const std::vector<std::string>& assignments = {}) {
  return scenario_settings(Value(json(text), {"job.json"}), assignments);
}

}  // namespace

TEST_CASE("Each value of merged settings knows its origin", "[settings]") {
  const Settings settings =
      written(R"({"cluster": "dgx-h100", "faults": [{"kind": "jitter", "sigma": 1}]})",
              {"cluster.nodes=4", "faults[0].sigma=2"})
          .over(Value(json(R"({"cluster": {"nodes": 8, "gpus_per_node": 2}, "seed": 1})"), {"site.json"}));
  const auto origin_of = [&](const char* path) { return settings.stated(path).value().origin().name; };
  CHECK(origin_of("cluster.preset") == "job.json");
  CHECK(origin_of("cluster.nodes") == "--set");
  CHECK(origin_of("cluster.gpus_per_node") == "site.json");
  CHECK(origin_of("seed") == "site.json");
  CHECK(settings.stated("cluster.nodes")->json() == 4);
  const Value fault = settings.stated("faults")->elements().front();
  CHECK(fault.member("kind")->origin().name == "job.json");
  CHECK(fault.member("sigma")->message("is large") == "--set: faults[0].sigma: is large");
}

TEST_CASE("A bare name is written out as its key is declared, and hides what lies below it", "[settings]") {
  CHECK(written(R"({"training": {"precision": "fp8"}})", {"training.precision.reduce=fp32"}).json() ==
        json(R"({"training": {"precision": {"compute": "fp8", "reduce": "fp32"}}})"));
  CHECK(written(R"({"cluster": "dgx-a100"})").over(Value(json(R"({"cluster": {"nodes": 8}})"), {})).json() ==
        json(R"({"cluster": "dgx-a100"})"));
}

TEST_CASE("Null takes a key away, creates nothing, and is a value only in a model's config", "[settings]") {
  CHECK(written(R"({"seed": 1})", {"seed=null", training_keys().lora.rank.unset()}).json() == Json::object());
  CHECK(written(R"({"model": "gpt2"})", {"model.n_inner=null"}).json() ==
        json(R"({"model": {"preset": "gpt2", "n_inner": null}})"));
  CHECK_THROWS_WITH(load_scenario(written(R"({"model": "gpt2"})", {"sead=null"})), contains(R"(did you mean "seed"?)"));
}

TEST_CASE("Readers get every file through Files", "[settings]") {
  const HeldFiles files({{"held/config.json", R"({"model_type": "llama", "num_hidden_layers": 3})"},
                         {"held/cluster.json", R"({"gpu": "h100-sxm", "gpus_per_node": 4})"},
                         {"held/ds.json", R"({"zero_optimization": {"stage": 2}, "bf16": {"enabled": true}})"}});
  const Value document(json(R"({"model": "config.json", "cluster": "cluster.json", "training": {"sequence_length": 8},
      "parallel": {"deepspeed_config": "ds.json"}})"),
                       {"job.json", "held"});
  const Settings settings = scenario_settings(document, {}, files);
  const Scenario scenario = load_scenario(settings);
  CHECK(scenario.model.layer_count() == 3);
  CHECK(scenario.platform.cluster.ranks() == 4);
  CHECK(scenario.parallel.strategy == Strategy::zero2);
  CHECK(settings.named_files().size() == 3);
}

TEST_CASE("A warning names its file and its key", "[settings]") {
  Reading reading;
  load_scenario(written(R"({"model": "resnet18", "cluster": {"gpu": "t4"}})", {parallel_keys().prefetch.set(2)}),
                reading);
  REQUIRE(reading.warnings.size() == 1);
  CHECK(reading.warnings[0].file == "--set");
  CHECK(reading.warnings[0].path == "parallel.prefetch");
}

TEST_CASE("The reference page and the schema are what ./dev reference writes", "[settings]") {
  CHECK(read_text_file("docs/reference.md") == scenario_reference());
  CHECK(read_text_file("scenarios/schema/scenario.json") == to_text(scenario_schema()));
}

}  // namespace steptime::testing
