#pragma once

#include "core/number_format.hpp"
#include "models/fine_tuning.hpp"
#include "models/kernels/kernel.hpp"
#include "models/mesh.hpp"

namespace steptime::models {

enum class Fusion { unfused, fused, compiled };
inline constexpr auto fusions = vocabulary<Fusion>("kernels", "unfused", "fused", "compiled");

enum class Loss { unfused, fused, chunked, compiled };
inline constexpr auto losses = vocabulary<Loss>("loss", "unfused", "fused", "chunked", "compiled");

enum class Objective { language_model, dpo, reward };
inline constexpr auto objectives = vocabulary<Objective>("objective", "language-model", "dpo", "reward");

enum class ContextExchange { ring, all_to_all };
inline constexpr auto context_exchanges = vocabulary<ContextExchange>("context exchange", "ring", "all-to-all");

/// How the ranks of a tensor-parallel group share each layer.
struct TensorParallel {
  bool sequence_parallel = false;
  /// Matmuls run in pieces, which hide the collectives.
  bool overlap = false;
  /// As in Megatron, backward runs a column-parallel layer's collectives beside its two matmuls.
  bool asynchronous_backward = false;
  /// The vocabulary is rounded up, so that each rank's share suits the tensor cores.
  bool pads_vocabulary = false;

  /// The ranks among which the tokens between two tensor-parallel regions are divided.
  int sequence_shards(const Mesh& mesh) const { return sequence_parallel ? mesh.size(Axis::tensor) : 1; }
  /// A column-parallel layer saves only its own tokens, and gathers them all again in backward.
  bool regathers_input() const { return sequence_parallel && asynchronous_backward; }
};

enum class Dispatch { all_to_all, all_gather, deepep, hybridep };
inline constexpr auto dispatches = vocabulary<Dispatch>("dispatch", "all-to-all", "all-gather", "deepep", "hybridep");

/// How tokens reach the experts, and how the experts run. models/operators/dispatch.hpp has the equations.
struct ExpertWork {
  Dispatch dispatch = Dispatch::all_to_all;
  /// The fullest rank's load over the mean. If it is not given, it follows from `spread`.
  std::optional<double> imbalance;
  /// The standard deviation of the experts' loads, as a share of the largest that a router could give them.
  double spread = 0;
  std::optional<double> capacity_factor;
  /// A loop runs the experts one by one, in place of a grouped matmul.
  bool is_sequential = false;
  /// As in Megatron, the scores travel with the tokens and are multiplied into the experts' activations, and the
  /// counts are all-gathered. Otherwise the scores weigh the results after the combine.
  bool sends_scores = false;

  /// Whether a token goes once to each NVLink domain that needs it, and is forwarded there.
  bool forwards() const { return dispatch == Dispatch::deepep || dispatch == Dispatch::hybridep; }
};

/// One micro-batch, and how its operators run.
struct Workload {
  Count samples = 1;
  Count sequence_length = 1;
  /// The mean length of the data set's samples, if they are shorter than `sequence_length`.
  std::optional<Count> mean_sequence_length;
  /// The data set's samples are joined into full sequences.
  bool is_packed = false;
  /// No packed sample attends to another.
  bool masks_samples = true;
  /// Every sample is padded to `sequence_length`.
  bool is_padded = false;
  Objective objective = Objective::language_model;
  Count image_size = 224;
  /// The images that a vision tower reads for each sample.
  Count images_per_sample = 0;
  NumberFormat compute = NumberFormat::bf16;
  /// The weights' format as operators see it. Where it differs from `compute`, operators cast as torch.autocast does.
  NumberFormat weights = NumberFormat::bf16;
  /// The format of the linear layers' matmuls inside the repeated layers: `compute`, TF32 or a scaled one.
  NumberFormat block_matmul_format = NumberFormat::bf16;
  /// The format of the matmuls that autocast leaves in fp32, such as grouped ones: fp32 or TF32.
  NumberFormat uncast_matmul_format = NumberFormat::fp32;
  Attention attention = Attention::flash_2;
  Fusion fusion = Fusion::unfused;
  Loss loss = Loss::unfused;
  /// The passes are captured in CUDA graphs, so the host spends no time on their kernels, except on routed ones.
  bool cuda_graphs = false;
  /// The fused kernels are Transformer Engine's, under Megatron.
  bool transformer_engine = false;
  /// Attention puts its keys and values in a cache, which the model returns.
  bool fills_cache = false;
  /// If this is set, a weight gradient's matmul adds its result to a buffer of this format.
  std::optional<NumberFormat> fused_accumulation;
  /// The embedding and the head are in fp32, among weights of 16 bits.
  bool fp32_embeddings = false;
  /// The layers that train to predict further tokens.
  Count multi_token_layers = 0;
  TensorParallel tensor_parallel;
  ContextExchange context_exchange = ContextExchange::ring;
  ExpertWork experts;
  FineTuning fine_tuning;

  /// Under DPO and for a reward model, a sample is a chosen and a rejected sequence, which run in one batch.
  Count sequences_per_sample() const { return objective == Objective::language_model ? 1 : 2; }
  Count sequences() const { return samples * sequences_per_sample(); }
  /// The length of a typical micro-batch's sequences, which sets the time. `sequence_length` sets the peak memory.
  Count typical_length() const {
    return is_packed || is_padded ? sequence_length : mean_sequence_length.value_or(sequence_length);
  }
  /// The tokens of data in a sample, without its padding.
  Count tokens_per_sample() const {
    return (is_packed ? sequence_length : mean_sequence_length.value_or(sequence_length)) * sequences_per_sample();
  }
  /// Returns the typical size of an activation that has this size at the full length.
  Bytes typical_size(Bytes full) const {
    return typical_length() == sequence_length ? full : full.scaled(real(typical_length()) / real(sequence_length));
  }
  /// Returns the format of all other matmuls, such as attention's and the head's.
  NumberFormat other_matmul_format() const { return is_scaled(block_matmul_format) ? compute : block_matmul_format; }
  bool autocast() const { return weights != compute; }
  /// Whether experts with fp32 weights run in fp32, as they do because autocast does not cover grouped matmuls.
  bool widens_experts() const {
    const bool is_quantized = fine_tuning.quantized_bytes_per_element() && fine_tuning.lora->quantizes_experts;
    return autocast() && weights == NumberFormat::fp32 && !experts.is_sequential && !is_quantized &&
           !is_scaled(block_matmul_format);
  }
  bool fused() const { return fusion != Fusion::unfused; }
};

}  // namespace steptime::models
