// Operators that are bound by memory bandwidth.
//
// Traffic counts each read and write of the kernels that Transformers 5.17 launches on PyTorch 2.13, or of one kernel
// per pass where they are fused. What each saves for backward was checked against autograd's own record.
#pragma once

#include "models/graph_builder.hpp"

namespace steptime::models {

/// `rms_in_fp32` multiplies by its weight before it casts back, as Gemma does.
enum class Norm { rms, rms_in_fp32, layer, layer_without_bias, layer_without_weights };
inline constexpr auto norms =
    vocabulary<Norm>("norm", "rms", "rms-in-fp32", "layer", "layer-without-bias", "layer-without-weights");

enum class Nonlinearity {
  one_kernel,     ///< Saves its input: SiLU, exact GELU.
  relu,           ///< Saves its output.
  gelu_by_parts,  ///< "gelu_new": the tanh formula, written out in eight PyTorch operations.
};

/// Does nothing if the input has that format already.
Activation cast(GraphBuilder& builder, const Activation& input, NumberFormat format);
Activation sum(GraphBuilder& builder, const Activation& left, const Activation& right);
/// Multiplies by a constant.
Activation scale(GraphBuilder& builder, const Activation& input);
/// Casts within a kernel that another operator pays for.
Activation promote(GraphBuilder& builder, const Activation& input, NumberFormat format);
/// Casts to `format` and back.
Activation round_trip(GraphBuilder& builder, const Activation& input, NumberFormat format);
/// Does nothing unless `active`.
Activation dropout(GraphBuilder& builder, const Activation& input, bool active);
Activation nonlinearity(GraphBuilder& builder, const Activation& input, Nonlinearity kind);
/// Computes nonlinearity(gate) * up. Fused as in Liger Kernel 0.8, a SwiGLU's backward works in place.
Activation gated(GraphBuilder& builder, const Activation& gate, const Activation& up, Nonlinearity kind);
/// Normalises each run of `width` elements.
Activation normalize(GraphBuilder& builder, const Activation& input, const Module& module, Norm kind, Count width);
/// Rotates `elements` of the input: its queries and keys.
Activation rotary_embedding(GraphBuilder& builder, const Activation& input, Count elements);
/// Copies, selects, repeats or averages into `elements` elements, saving nothing.
Activation rearrange(GraphBuilder& builder, const Activation& input, Count elements);
/// Copies from several inputs into `elements` elements, saving nothing.
Activation join(GraphBuilder& builder, const std::vector<Activation>& inputs, Count elements);
/// Returns views of the first `elements` of the input, and of the rest.
std::pair<Activation, Activation> split(GraphBuilder& builder, const Activation& input, Count elements);
/// Computes cap * tanh(input / cap).
Activation soft_cap(GraphBuilder& builder, const Activation& input);

}  // namespace steptime::models
