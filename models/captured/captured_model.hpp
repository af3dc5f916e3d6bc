// A model that `steptime capture` recorded from PyTorch: its calls in forward and in backward, with their kernels and
// the buffers that they allocate. Nothing here knows what kind of model it is.
//
// Each size is a polynomial in the micro-batch b and the sequence length l, which the capture checked over the
// recording's range. A recording in bf16 also stands for fp16. A run of memory-bound kernels costs the host as much as
// one operator does, as in the built-in models. docs/capture.md gives the method and the file's format.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/value.hpp"
#include "models/graph.hpp"
#include "models/workload.hpp"

namespace steptime::models {

inline constexpr std::string_view graph_file_format = "steptime-graph";

/// The formats in which a model ran: 16 bits throughout, fp32 weights under torch.autocast, or fp32 throughout.
enum class CapturedPrecision { bf16, autocast, fp32 };
inline constexpr auto captured_precisions = vocabulary<CapturedPrecision>("precision", "bf16", "autocast", "fp32");

CapturedPrecision captured_precision_of(const Workload& workload);

/// The micro-batches for which a recording holds.
struct CapturedRange {
  CapturedPrecision precision = CapturedPrecision::bf16;
  Count first_batch = 1;
  Count last_batch = 1;
  Count first_length = 1;
  Count last_length = 1;
  Count length_multiple = 1;

  bool holds_for(const Workload& workload) const;
};

struct GraphFile;

struct CapturedModel {
  std::shared_ptr<const GraphFile> file;

  const std::string& name() const;
  const std::vector<std::string>& not_modelled() const;
  /// Whether the inputs have a length, which a scenario gives as its sequence_length.
  bool has_lengths() const;
  bool has_fused_attention() const;
  Count repeated_blocks() const;
  bool widens_matmuls(const Workload& workload) const;
  std::vector<CapturedRange> ranges() const;
  bool holds_for(const Workload& workload) const;
  /// Returns the first micro-batch for which the model holds.
  Workload first_workload() const;
  /// Returns the ranges in words, such as "batches 1 to 256 at lengths 512 to 8,192, in bf16 and autocast".
  std::string ranges_text() const;
};

/// Throws InputError unless the document is a graph file.
CapturedModel read_captured_model(const Value& document);

/// Throws InputError unless the model holds for the workload.
Graph build_graph(const CapturedModel& model, const Workload& workload, const Mesh& mesh);
std::string describe(const CapturedModel& model);

}  // namespace steptime::models
