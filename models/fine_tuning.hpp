// Which weights train, and what LoRA adds to them (Hu and others, arXiv 2106.09685).
//
// An adapted linear layer computes W x + s B A x, where W is frozen and A and B have an inner dimension of the rank.
// Backward skips the gradients of frozen weights, and everything below the lowest weight that trains. A quantized W is
// expanded to the compute format for each matmul. In nf4 it takes 4.127 bits, scales included (Dettmers and others,
// arXiv 2305.14314).
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/number_format.hpp"

namespace steptime::models {

/// How a LoRA run stores the weights that it does not train. int8 and nf4 apply only to the layers' matrices.
enum class BaseFormat { plain, int8, nf4 };

/// Among LoRA's targets, this stands for every nn.Linear but the head, which leaves out routers and experts.
inline constexpr std::string_view every_linear = "linear";

struct Lora {
  Count rank = 1;
  /// Patterns for the modules to adapt. An empty list means what PEFT calls all-linear: every linear layer but the
  /// head, routers and experts included.
  std::vector<std::string> targets;
  BaseFormat base = BaseFormat::plain;
  /// Adapters are stored in a wider format than they compute in, so each casts its input and saves that copy.
  bool casts_inputs = false;
  /// Patterns for modules of which a full copy trains, beside the frozen original.
  std::vector<std::string> modules_to_save;
  /// Whether experts are quantized too. bitsandbytes replaces only nn.Linear, and Transformers 5 keeps experts in plain
  /// parameters.
  bool quantizes_experts = false;
  /// Under FSDP1, adapters are FSDP units of their own, so no gradient memory is allocated for the frozen weights.
  bool wrapped_apart = true;
  /// Under FSDP1, reentrant checkpoints lie around the frozen units, and not inside them.
  bool checkpoints_around_units = true;
  /// The weights that are not quantized are cast to fp32, as prepare_model_for_kbit_training does.
  bool upcast = false;
  /// The share of its input that each adapter drops out.
  double dropout = 0;
};

/// A pattern matches a name that has its dotted words in a row. A word may be `*`, or a range of numbers such as 0-15.
bool matches_pattern(std::string_view name, std::string_view pattern);

struct FineTuning {
  std::optional<Lora> lora;
  /// Patterns for tensor names. With LoRA or any `trainable` pattern, no other tensor trains. `frozen` overrules both.
  std::vector<std::string> trainable;
  std::vector<std::string> frozen;

  bool freezes_any() const { return lora || !trainable.empty() || !frozen.empty(); }
  /// `is_new` marks a tensor that no checkpoint has, such as an adapter's or a classifier's.
  bool trains(std::string_view tensor, bool is_new) const;
  bool adapts(std::string_view module, bool is_linear) const;
  bool trains_copy_of(std::string_view module) const;
  /// Returns the bytes per element of a layer's frozen matrices, or nothing if they are not quantized.
  std::optional<double> quantized_bytes_per_element() const;
};

}  // namespace steptime::models
