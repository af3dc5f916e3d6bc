#include <fmt/format.h>
#include <fmt/ranges.h>

#include "models/model_reader.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

Model model_of(const Json& model) {
  Section scenario(scenario_settings(Value(Json{{"model", model}}, {"test"})));
  return read_model(scenario);
}

std::string tensors_of(const Graph& graph) {
  std::vector<std::string> entries;
  for (const Tensor& tensor : graph.registered_tensors())
    entries.push_back(fmt::format("{}:{}", tensor.name, fmt::join(tensor.shape, "x")));
  return fmt::format("{}", fmt::join(entries, " "));
}

double flops_of(const Graph& graph, std::vector<Kernel> Operator::*pass) {
  double total = 0;
  for (const Block& block : graph.blocks) {
    for (const Operator& op : block.operators) {
      for (const Kernel& kernel : op.*pass) total += work_of(kernel).flops;
    }
  }
  return total;
}

}  // namespace

TEST_CASE("Presets have the tensors of the real models", "[models]") {
  const Json models = data("preset_models.json")["models"];
  for (const auto& entry : models.items()) {
    CAPTURE(entry.key());
    const Json& expected = entry.value();
    const Graph graph = model_of(entry.key()).graph({});
    CHECK(graph.parameters() == expected["parameters"].get<Count>());
    CHECK(graph.tensors.size() == expected["tensor_count"].get<std::size_t>());
    if (expected.contains("tensors")) CHECK(tensors_of(graph) == expected["tensors"].get<std::string>());
  }
  // As torchvision's documentation gives it.
  CHECK(model_of("resnet18").graph({}).parameters() == 11'689'512);
}

TEST_CASE("Every head and option gives the tensors that Transformers builds", "[models]") {
  const Json cases = data("transformers_variants.json")["cases"];
  for (const Json& variant : cases) {
    CAPTURE(variant["config"].dump());
    CHECK(tensors_of(model_of(variant["config"]).graph({})) == variant["tensors"].get<std::string>());
  }
}

TEST_CASE("FLOPs are those that PyTorch's FlopCounterMode counts", "[models]") {
  const Graph graph = model_of("gpt2").graph({.samples = 8, .sequence_length = 1024, .attention = Attention::eager});
  CHECK(flops_of(graph, &Operator::forward) == 2'333'186'457'600);
  CHECK(flops_of(graph, &Operator::backward) == 4'666'372'915'200);
}

TEST_CASE("ResNet-50 has the 4.09 billion multiply-adds that torchvision documents", "[models]") {
  CHECK_THAT(flops_of(model_of("resnet50").graph({}), &Operator::forward), WithinRel(2 * 4.09e9, 0.002));
}

TEST_CASE("A bare count gives a model of exactly that size", "[models]") {
  const Count count = GENERATE(as<Count>(), 1'000'000, 124'439'808, 7'500'000'001, 1'000'000'000'000);
  const Model model = model_of({{"parameters", count}});
  CHECK(model.graph({}).parameters() == count);
  CHECK(model.shape_is_assumed);
}

TEST_CASE("A multimodal config stands for its language model", "[models]") {
  const Json text = json(R"({"model_type": "llama", "num_hidden_layers": 2})");
  CHECK(tensors_of(model_of({{"model_type", "llava"}, {"text_config", text}}).graph({})) ==
        tensors_of(model_of(text).graph({})));
}

TEST_CASE("What cannot be modelled is refused by name", "[models]") {
  CHECK_THROWS_WITH(model_of("lama-3-8b"), contains("did you mean \"llama-3-8b\""));
  CHECK_THROWS_WITH(model_of({{"model_type", "t5"}}), contains("model.model_type: unknown model family \"t5\""));
  CHECK_THROWS_WITH(model_of({{"model_type", "llama"}, {"hiden_size", 64}}), contains("did you mean \"hidden_size\""));
  CHECK_THROWS_WITH(model_of({{"model_type", "gpt2"}, {"add_cross_attention", true}}),
                    contains("only false is modelled"));
  CHECK_THROWS_WITH(model_of({{"preset", "gpt2"}, {"n_head", 7}}), contains("7 attention heads do not divide"));
}

TEST_CASE("A family's defaults are those of Transformers", "[models]") {
  const Json cases = data("transformers_variants.json")["defaults"];
  for (const Json& family : cases)
    CHECK(model_of(family["config"]).graph({}).parameters() == family["parameters"].get<Count>());
}

TEST_CASE("A hub id is a preset, or in the cache, or says what to download", "[models]") {
  CHECK(model_of("meta-llama/Llama-3.1-8B-Instruct").name == "llama-3-8b");
  const ScratchFolder folder;
  folder.write("models--someone--tiny/refs/main", "new\n");
  folder.write("models--someone--tiny/snapshots/old/config.json", R"({"model_type": "gpt2", "n_layer": 3})");
  folder.write("models--someone--tiny/snapshots/new/config.json", R"({"model_type": "gpt2", "n_layer": 2})");
  setenv("HF_HUB_CACHE", folder.path("").c_str(), 1);
  CHECK(model_of("someone/tiny").layer_count() == 2);
  CHECK_THROWS_WITH(model_of("someone/other"), contains("hf download someone/other config.json"));
  unsetenv("HF_HUB_CACHE");
}

TEST_CASE("An unknown family can be treated as a known one, and is labelled so", "[models]") {
  const ScratchFolder folder;
  const std::string file = folder.write(
      "config.json", R"({"model_type": "novel", "architectures": ["NovelForCausalLM"], "num_hidden_layers": 2})");
  CHECK_THROWS_WITH(model_of(file), contains(R"("novel")") && contains(R"("treat_as": "llama")"));
  const Json model{{"config", file}, {"treat_as", "llama"}};
  CHECK(tensors_of(model_of(model).graph({})) ==
        tensors_of(model_of({{"model_type", "llama"}, {"num_hidden_layers", 2}}).graph({})));
  const Json scenario{{"model", model}, {"cluster", "dgx-h100"}, {"training", {{"sequence_length", 64}}}};
  CHECK_THAT(command({"run", "-"}, scenario.dump()).output, contains("approximate") && contains("not validated"));
}

TEST_CASE("OPT-350M and Qwen3's popular ids have the parameters that Transformers gives them", "[models]") {
  const auto parameters = [](const std::string& name, const std::string& config = "") {
    return json(command({"model", name, "--json"}, config).output)["parameters"];
  };
  CHECK(parameters("-", R"({"model_type": "opt", "hidden_size": 1024, "word_embed_proj_dim": 512, "ffn_dim": 4096,
      "num_hidden_layers": 24, "num_attention_heads": 16, "do_layer_norm_before": false})") == 331'196'416);
  CHECK(parameters("Qwen/Qwen3-0.6B") == 596'049'920);
  CHECK(parameters("Qwen/Qwen3-30B-A3B-Instruct-2507") == 30'532'122'624);
}

TEST_CASE("Each layer has its own window and its own kind of feed-forward network", "[models]") {
  // Gemma2Config gives the even layers a window, and Glm4MoeConfig makes the first `first_k_dense_replace` dense.
  const Model gemma = model_of({{"model_type", "gemma2"}, {"num_hidden_layers", 3}, {"sliding_window", 7}});
  const Model glm = model_of({{"model_type", "glm4_moe"}, {"num_hidden_layers", 3}, {"first_k_dense_replace", 2}});
  for (int layer = 0; layer < 3; ++layer) {
    CHECK(std::get<SelfAttention>(gemma.transformer()->layers[layer].mixer.value()).shape.window ==
          (layer == 1 ? 0 : 7));
    CHECK(std::holds_alternative<Experts>(glm.transformer()->layers[layer].feed_forward.value()) == (layer == 2));
  }
}

}  // namespace steptime::testing
