#pragma once

#include <string>
#include <variant>

#include "core/limits.hpp"
#include "models/captured/captured_model.hpp"
#include "models/explicit_layers.hpp"
#include "models/resnet.hpp"
#include "models/transformer.hpp"

namespace steptime::models {

using Architecture = std::variant<Transformer, ResNet, ExplicitLayers, CapturedModel>;

struct Model {
  std::string name;
  Architecture architecture;
  /// Only the parameter count was given.
  bool shape_is_assumed = false;
  /// The family that stands in for the model's own, which makes the answer approximate. It is empty if none does.
  std::string treated_as;
  /// What the model's config has that `architecture` leaves out.
  std::vector<std::string> not_modelled;
  /// The model is the language model inside a multimodal one whose tower is not modelled.
  bool is_nested = false;

  /// Builds the graph of one rank's share of the model. Its activations have their sizes at the full length, and its
  /// kernels their work at the typical length.
  Graph graph(const Workload& workload, const Mesh& mesh = {}) const;
  /// Builds the whole model's graph at whatever size, for a caller that needs only its tensors and blocks.
  Graph outline(const FineTuning& fine_tuning = {}) const;
  /// Only a captured model has sizes and precisions at which it does not run.
  bool runs(const Workload& workload) const { return captured() == nullptr || captured()->holds_for(workload); }
  /// Whether some matmuls run in fp32 although the workload computes in 16 bits, as grouped ones do under autocast.
  bool widens_matmuls(const Workload& workload) const;
  /// The model's shape, in words.
  std::string shape() const;
  /// Returns the modules that have a tensor with `mark` in its name, under this LoRA.
  std::vector<std::string> modules_with(const Lora& lora, std::string_view mark) const;
  /// Transformers 5 puts a nested language model's tensors under model.language_model.
  std::string name_in_checkpoint(const std::string& tensor) const;

  /// Returns null if the model is not a transformer.
  const Transformer* transformer() const { return std::get_if<Transformer>(&architecture); }
  /// Returns null unless the model is from a graph file.
  const CapturedModel* captured() const { return std::get_if<CapturedModel>(&architecture); }
  /// Returns null if the model is not a mixture of experts.
  const Experts* experts() const { return transformer() != nullptr ? transformer()->experts() : nullptr; }
  /// The user gave the layers' times, which then hold whatever copies and launches the framework adds.
  bool has_stated_times() const { return std::holds_alternative<ExplicitLayers>(architecture); }
  /// Whether samples are sequences of tokens, which context and sequence parallelism can split.
  bool reads_sequences() const { return transformer() != nullptr && !transformer()->reads_images(); }
  /// Counts the repeated layers, which frameworks wrap and pipelines divide among their stages.
  int layer_count() const;
  /// Returns nothing if the model is not a transformer.
  std::optional<Count> hidden_size() const;
};

}  // namespace steptime::models
