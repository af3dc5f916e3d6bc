#include "models/kernels/kernel.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace steptime::models {
namespace {

KernelWork work_of_kind(const Elementwise& kernel) { return {.traffic = kernel.traffic, .launches = kernel.launches}; }

KernelWork work_of_kind(const Matmul& matmul) {
  const double flops = matmul.shape.flops() * real(matmul.batches);
  const double share = real(matmul.pieces) / matmul.total_pieces;
  return {.flops = flops * share,
          .useful_flops = (flops - matmul.masked_flops) * share,
          .hidden_flops = matmul.expert_weights == Bytes() ? matmul.masked_flops * share : 0,
          .format = matmul.format,
          .traffic = matmul.traffic.scaled(share),
          .launches = matmul.pieces * (matmul.is_sequential ? static_cast<int>(matmul.batches) : 1)};
}

KernelWork work_of_kind(const Convolution& convolution) { return work_of_kind(convolution.unfolded); }

KernelWork work_of_kind(const FlashAttention& attention) {
  const AttentionShape& shape = attention.shape;
  const double tokens = real(attention.sequence_length);
  const double queries_per_key = real(attention.own_queries.value_or(attention.sequence_length)) / tokens;
  const double of_rank = 2 * real(attention.samples) * real(shape.heads) * real(shape.head_size + shape.value_size()) /
                         attention.context_ranks * shape.visible_pairs(attention.sequence_length) * queries_per_key;
  const double share = 1.0 / attention.context_ranks;
  const double useful = (attention.is_backward ? 2 : 1) * of_rank * share;
  const double unmasked_pairs = tokens * (shape.window > 0 ? std::min(tokens, real(shape.window)) : tokens);
  return {.flops = (attention.is_backward ? 2.5 : 1) * of_rank * share,
          .useful_flops = useful,
          .hidden_flops = useful * (unmasked_pairs / shape.visible_pairs(attention.sequence_length) - 1),
          .format = attention.format,
          .traffic = attention.traffic,
          .launches = attention.is_backward ? 3 : 1};
}

KernelWork work_of_kind(const StatedKernel& /*kernel*/) { return {}; }
KernelWork work_of_kind(const HostWait& /*wait*/) { return {}; }
KernelWork work_of_kind(const CollectiveCall& /*call*/) { return {}; }

}  // namespace

std::string to_text(const MatmulShape& shape) {
  return fmt::format("{} x {} x {}", shape.rows, shape.inner, shape.columns);
}

double AttentionShape::visible_pairs(Count sequence_length) const {
  const double tokens = real(sequence_length);
  const double seen = window > 0 ? std::min(real(window), tokens) : tokens;
  if (is_chunked) {
    const double rest = std::fmod(tokens, seen);
    return ((tokens - rest) * seen + rest * rest) / (causal ? 2 : 1);
  }
  if (!causal) {
    // The window has half of its tokens on each side.
    const double reach = window > 0 ? std::min(real(window) / 2, tokens) : tokens;
    return 2 * tokens * reach - reach * reach;
  }
  return tokens * seen - seen * seen / 2;
}

Count FlashAttention::keys() const {
  return std::min(sequence_length / context_ranks, shape.window > 0 ? shape.window : sequence_length);
}

Bytes FlashAttention::workspace() const {
  if (!is_backward) return {};
  const Bytes of_query = size_of(NumberFormat::fp32) * shape.head_size;
  const Bytes of_key = shape.key_value_heads < shape.heads ? size_of(format) * shape.value_size() * 2 : Bytes();
  return (of_query * own_queries.value_or(sequence_length) + of_key * sequence_length) * samples * shape.heads /
         context_ranks;
}

KernelWork work_of(const Kernel& kernel) {
  return std::visit([](const auto& kind) { return work_of_kind(kind); }, kernel);
}

BackwardHalves split_backward(const std::vector<Kernel>& kernels) {
  BackwardHalves halves;
  for (const Kernel& kernel : kernels) {
    if (const auto* stated = std::get_if<StatedKernel>(&kernel)) {
      halves.input.emplace_back(StatedKernel{stated->time / 2});
      halves.weight.emplace_back(StatedKernel{stated->time - stated->time / 2});
      continue;
    }
    const auto* convolution = std::get_if<Convolution>(&kernel);
    const Matmul* matmul = convolution != nullptr ? &convolution->unfolded : std::get_if<Matmul>(&kernel);
    const bool is_for_weight = matmul != nullptr && matmul->output == Matmul::Output::weight_gradient;
    auto& half = is_for_weight ? halves.weight : halves.input;
    half.push_back(kernel);
  }
  return halves;
}

}  // namespace steptime::models
