#pragma once

#include "core/number_format.hpp"

namespace steptime {

enum class Attention { flash_2, flash_3, eager };
inline constexpr auto attentions = vocabulary<Attention>("attention", "flash-2", "flash-3", "eager");

enum class Fusion { unfused, fused, compiled };
inline constexpr auto fusions = vocabulary<Fusion>("kernels", "unfused", "fused", "compiled");

enum class Loss { unfused, fused };
inline constexpr auto losses = vocabulary<Loss>("loss", "unfused", "fused");

/// One micro-batch, and how its operators run.
struct Workload {
  Count samples = 1;
  Count sequence_length = 1;
  Count image_size = 224;
  NumberFormat compute = NumberFormat::bf16;
  /// The weights as operators see them. Where this differs from `compute`, operators cast as torch.autocast does.
  NumberFormat weights = NumberFormat::bf16;
  /// What the linear layers inside blocks multiply in: `compute`, or fp8.
  NumberFormat block_products = NumberFormat::bf16;
  Attention attention = Attention::flash_2;
  Fusion fusion = Fusion::unfused;
  Loss loss = Loss::unfused;

  Count tokens() const { return checked_product(samples, sequence_length); }
  bool autocast() const { return weights != compute; }
  bool fused() const { return fusion != Fusion::unfused; }
};

}  // namespace steptime
