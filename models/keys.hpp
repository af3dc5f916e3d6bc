// The keys of a scenario's `model`. A Hugging Face config's own keys are declared by its family's preset.
#pragma once

#include "core/catalog.hpp"
#include "core/keys.hpp"
#include "core/limits.hpp"

namespace steptime::models {

inline constexpr Count max_parameters = 100'000'000'000'000;
inline constexpr Count min_typical_parameters = 1'000;

Catalog model_catalog();
Catalog family_catalog();

struct ExplicitLayerKeys : KeyGroup {
  explicit ExplicitLayerKeys(KeyGroup* owner)
      : KeyGroup(owner, "layers", "Explicit layers, each of which is one tensor and one FSDP unit.", Form::list) {}

  Key<Count> repeat{this, "repeat", large_integers(1, max_layers), 1, "How many such layers there are."};
  Key<Count> parameters{this, "parameters", counts(0, max_parameters), Required{"1000000"}, "The parameters of each."};
  Key<Duration> forward{this, "forward", time_spans(), Required{R"("1 ms")"}, "The forward pass of one micro-batch."};
  Key<Duration> backward{this, "backward", time_spans(), Required{R"("2 ms")"},
                         "The backward pass of one micro-batch."};
  Key<Bytes> activations{this, "activations", byte_sizes(), "0 B", "What one micro-batch saves for backward."};
};

struct ModelKeys : KeyGroup {
  ModelKeys()
      : KeyGroup(nullptr, "model", "What is trained. A Hugging Face config's keys may be given here too.",
                 Form::open_object, "preset", Required{R"("llama-3-8b")"}) {}

  Key<Value> preset{
      this, "preset", or_path(named("models", [] { return model_catalog().names(); })), no_default,
      "A preset, a hub id, or the path of a config.json. As a bare name, also a parameter count such as 7.5B."};
  Key<std::string> config{this, "config", or_path(any_text()), no_default,
                          "The path of a Hugging Face config.json, or of its folder."};
  Key<std::string> graph{this, "graph", or_path(any_text()), no_default,
                         "The path of a file that `steptime capture` wrote, for any PyTorch model."};
  Key<Value> model_type{this, "model_type", named("", [] { return family_catalog().names(); }), no_default,
                        "The family of an inline config."};
  Key<Value> treat_as{this, "treat_as", named("", [] { return family_catalog().names(); }), no_default,
                      "A known family that stands in for the config's own, for an approximate answer."};
  Key<std::string> name{this, "name", any_text(), Depends{"The preset's or the folder's"},
                        "What reports call the model."};
  Key<Count> parameters{this, "parameters", counts(min_typical_parameters, max_parameters), no_default,
                        "Makes a Llama-like model of exactly this size."};
  ExplicitLayerKeys layers{this};
};

const ModelKeys& model_keys();

}  // namespace steptime::models
