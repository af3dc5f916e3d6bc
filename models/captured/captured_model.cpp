#include "models/captured/captured_model.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/unit_text.hpp"
#include "models/captured/graph_file.hpp"

namespace steptime::models {
namespace {

Matmul captured_matmul(const CapturedKernel& kernel, const Workload& workload, NumberFormat format) {
  const auto extent = [&](std::string_view name) { return std::max<Count>(1, kernel.sizes.at(name).at(workload)); };
  Matmul matmul{.shape = {extent("rows"), extent("inner"), extent("columns")},
                .format = format,
                .traffic = Bytes(extent("bytes")),
                .batches = extent("batches")};
  if (kernel.experts == 0) return matmul;
  // Every expert is taken to get an even share of the tokens.
  MatmulShape& shape = matmul.shape;
  const double useful_flops = shape.flops();
  Count& divided = *std::array{&shape.rows, &shape.inner, &shape.columns}.at(static_cast<std::size_t>(kernel.divided));
  const Count tokens = std::exchange(divided, 1);
  matmul.expert_weights = size_of(format) * shape.rows * shape.inner * shape.columns * kernel.experts;
  divided = divide_up(tokens, kernel.experts);
  matmul.batches = kernel.experts;
  matmul.masked_flops = shape.flops() * real(kernel.experts) - useful_flops;
  return matmul;
}

FlashAttention captured_attention(const CapturedKernel& kernel, const Workload& workload, NumberFormat format) {
  const auto extent = [&](std::string_view name) { return std::max<Count>(1, kernel.sizes.at(name).at(workload)); };
  return {.implementation = kernel.is_fp32 ? Attention::flash_2 : workload.attention,
          .format = format,
          .shape = {.heads = extent("heads"),
                    .key_value_heads = extent("key_value_heads"),
                    .head_size = extent("head_size"),
                    .own_value_size = extent("value_size"),
                    .causal = kernel.is_causal,
                    .window = kernel.window},
          .samples = extent("samples"),
          .sequence_length = extent("keys"),
          .traffic = Bytes(extent("bytes")),
          .is_backward = kernel.is_backward,
          .own_queries = extent("queries")};
}

Kernel captured_kernel(const CapturedKernel& kernel, const Workload& workload) {
  using enum CapturedKernel::Kind;
  const bool is_widened = kernel.is_fp32 && workload.compute != NumberFormat::fp32;
  const NumberFormat format = is_widened ? workload.uncast_matmul_format : workload.other_matmul_format();
  switch (kernel.kind) {
    case matmul:
      return captured_matmul(kernel, workload, format);
    case convolution:
      // PyTorch allows TF32 in cuDNN's convolutions by default.
      return Convolution{captured_matmul(kernel, workload, kernel.is_fp32 ? NumberFormat::tf32 : format)};
    case attention:
      return captured_attention(kernel, workload, format);
    case host_wait:
      return HostWait{};
    default:
      // The first four kinds are those of Elementwise, in its order.
      return Elementwise{Bytes(kernel.sizes.at("bytes").at(workload)), kernel.launches,
                         static_cast<Elementwise::Kind>(kernel.kind)};
  }
}

bool is_memory_bound(const std::vector<Kernel>& kernels) {
  return !kernels.empty() && std::holds_alternative<Elementwise>(kernels.front());
}

Role role_of_captured(const std::vector<Kernel>& kernels) {
  if (kernels.empty()) return Role::other;
  if (std::holds_alternative<FlashAttention>(kernels.front())) return Role::flash_attention;
  const auto* matmul = std::get_if<Matmul>(&kernels.front());
  return matmul != nullptr && matmul->batches == 1 ? Role::linear : Role::other;
}

/// Turns a recording into the Graph of one micro-batch.
class CapturedGraphBuilder {
 public:
  CapturedGraphBuilder(const GraphFile& file, const Recording& recording, const Workload& workload)
      : recording_(recording), workload_(workload) {
    graph_ = {.tensors = file.tensors, .float_buffers = file.float_buffers, .integer_buffers = file.integer_buffers};
    for (Tensor& tensor : graph_.tensors) {
      // A tensor counts as frozen until a call finishes its gradient.
      tensor.is_frozen = true;
      if (workload.compute == NumberFormat::fp32 && tensor.fixed_bytes > 1) tensor.fixed_bytes.reset();
    }
    for (const CapturedKernel& kernel : recording.kernels) {
      const auto* attention = std::get_if<FlashAttention>(&kernels_.emplace_back(captured_kernel(kernel, workload)));
      workspaces_.push_back(attention != nullptr ? attention->workspace() : Bytes(kernel.workspace.at(workload)));
    }
  }

  Graph build() && {
    for (const CapturedBlock& block : recording_.blocks) add_block(block);
    for (const ActivationId id : recording_.outputs) graph_.activations[id].is_output = true;
    for (Block& block : graph_.blocks) list_saved(block);
    return std::move(graph_);
  }

 private:
  void add_block(const CapturedBlock& captured) {
    const CapturedBody& body = recording_.bodies[captured.body];
    const ActivationId first = length(graph_.activations);
    const auto buffers = [&](std::vector<int> numbers) {
      for (int& each : numbers)
        each = each < body.own_buffers ? first + each : captured.borrows[each - body.own_buffers];
      return numbers;
    };
    const auto tensors = [&](std::vector<int> numbers) {
      for (int& each : numbers) each = captured.parameters[each];
      return numbers;
    };

    Block& block = graph_.blocks.emplace_back(Block{captured.name, captured.is_repeated});
    for (const CapturedCall& call : body.forward) {
      Operator op{.inputs = buffers(call.reads),
                  .outputs = allocate(call, true),
                  .held = buffers(call.holds),
                  .parameters = tensors(call.parameters),
                  .forward = kernels_of(call),
                  .has_backward = !body.backward.empty()};
      op.role = role_of_captured(op.forward);
      op.continues =
          !block.operators.empty() && is_memory_bound(block.operators.back().forward) && is_memory_bound(op.forward);
      for (const TensorId id : op.parameters) graph_.tensors[id].is_in_layer |= block.is_layer;
      for (const ActivationId id : op.outputs)
        graph_.activations[id].is_weight_copy = op.inputs.empty() && !op.parameters.empty();
      block.operators.push_back(std::move(op));
    }
    for (const CapturedCall& call : body.backward) {
      BackwardCall own{.reads = buffers(call.reads),
                       .writes = allocate(call, false),
                       .parameters = tensors(call.parameters),
                       .gradients = tensors(call.gradients),
                       .kernels = kernels_of(call),
                       .is_replay = call.recomputes};
      std::ranges::copy(buffers(call.holds), std::back_inserter(own.reads));
      own.continues = !block.recorded_backward.empty() && is_memory_bound(block.recorded_backward.back().kernels) &&
                      is_memory_bound(own.kernels);
      for (const int number : call.kernels) own.workspace += workspaces_[number];
      for (const TensorId id : own.gradients) graph_.tensors[id].is_frozen = false;
      block.recorded_backward.push_back(std::move(own));
    }
    for (const ActivationId id : buffers(body.gradient_buffers)) graph_.activations[id].is_weight_gradient = true;
    fetch_for_gradients(block);
  }

  std::vector<Kernel> kernels_of(const CapturedCall& call) const {
    std::vector<Kernel> kernels;
    kernels.reserve(call.kernels.size());
    for (const int number : call.kernels) kernels.push_back(kernels_[number]);
    return kernels;
  }

  std::vector<ActivationId> allocate(const CapturedCall& call, bool is_forward) {
    std::vector<ActivationId> ids;
    for (const Polynomial& size : call.allocates) {
      graph_.activations.push_back(
          {.id = ids.emplace_back(length(graph_.activations)), .size = Bytes(size.at(workload_))});
      is_of_forward_.push_back(is_forward);
    }
    return ids;
  }

  /// ZeRO-3 gathers a module's parameters for its backward pass, even those that no kernel reads, such as a bias.
  static void fetch_for_gradients(Block& block) {
    std::set<TensorId> read;
    for (BackwardCall& call : block.recorded_backward) {
      read.insert(call.parameters.begin(), call.parameters.end());
      for (const TensorId id : call.gradients) {
        if (read.insert(id).second) call.parameters.push_back(id);
      }
    }
  }

  /// A recording does not say which operator saved what, so the block's last operator is given all of it.
  void list_saved(Block& block) const {
    std::set<ActivationId> saved;
    for (const BackwardCall& call : block.recorded_backward) {
      for (const ActivationId id : call.reads) {
        if (is_of_forward_[id]) saved.insert(id);
      }
    }
    if (!block.operators.empty()) block.operators.back().saved.assign(saved.begin(), saved.end());
  }

  const Recording& recording_;
  const Workload& workload_;
  std::vector<Kernel> kernels_;
  std::vector<Bytes> workspaces_;
  std::vector<bool> is_of_forward_;
  Graph graph_;
};

const Recording* find_recording(const GraphFile& file, const Workload& workload) {
  const auto found =
      std::ranges::find_if(file.recordings, [&](const Recording& each) { return each.range.holds_for(workload); });
  return found != file.recordings.end() ? &*found : nullptr;
}

std::string span_text(std::string_view one, std::string_view several, Count first, Count last) {
  return first == last ? fmt::format("{} {}", one, grouped_count(first))
                       : fmt::format("{} {} to {}", several, grouped_count(first), grouped_count(last));
}

}  // namespace

Count Polynomial::at(const Workload& workload) const {
  double sum = 0;
  for (const auto& [factor, batch_power, length_power] : terms)
    sum +=
        factor * std::pow(real(workload.samples), batch_power) * std::pow(real(workload.sequence_length), length_power);
  return round_to_count(std::max(0.0, sum));
}

CapturedPrecision captured_precision_of(const Workload& workload) {
  if (workload.compute == NumberFormat::fp32) return CapturedPrecision::fp32;
  return workload.weights == NumberFormat::fp32 ? CapturedPrecision::autocast : CapturedPrecision::bf16;
}

bool CapturedRange::holds_for(const Workload& workload) const {
  return captured_precision_of(workload) == precision && workload.samples >= first_batch &&
         workload.samples <= last_batch && workload.sequence_length >= first_length &&
         workload.sequence_length <= last_length && workload.sequence_length % length_multiple == 0;
}

const std::string& CapturedModel::name() const { return file->name; }
const std::vector<std::string>& CapturedModel::not_modelled() const { return file->not_modelled; }
bool CapturedModel::has_lengths() const { return file->has_lengths; }
bool CapturedModel::holds_for(const Workload& workload) const { return find_recording(*file, workload) != nullptr; }

bool CapturedModel::has_fused_attention() const {
  return std::ranges::count(file->recordings.front().kernels, CapturedKernel::Kind::attention, &CapturedKernel::kind) >
         0;
}

Count CapturedModel::repeated_blocks() const {
  return std::ranges::count_if(file->recordings.front().blocks, &CapturedBlock::is_repeated);
}

bool CapturedModel::widens_matmuls(const Workload& workload) const {
  const Recording* recording = find_recording(*file, workload);
  // Rotary embeddings take a product of single columns in fp32, which is of no account.
  return recording != nullptr && workload.compute != NumberFormat::fp32 &&
         std::ranges::any_of(recording->kernels, [&](const CapturedKernel& kernel) {
           return kernel.is_fp32 && kernel.kind == CapturedKernel::Kind::matmul &&
                  kernel.sizes.at("inner").at(workload) > 1;
         });
}

std::vector<CapturedRange> CapturedModel::ranges() const {
  std::vector<CapturedRange> all;
  for (const Recording& recording : file->recordings) all.push_back(recording.range);
  return all;
}

Workload CapturedModel::first_workload() const {
  const CapturedRange& range = file->recordings.front().range;
  return {.samples = range.first_batch,
          .sequence_length = range.first_length,
          .compute = range.precision == CapturedPrecision::fp32 ? NumberFormat::fp32 : NumberFormat::bf16,
          .weights = range.precision == CapturedPrecision::bf16 ? NumberFormat::bf16 : NumberFormat::fp32};
}

std::string CapturedModel::ranges_text() const {
  std::vector<CapturedRange> joined;
  const auto lengths = [](const CapturedRange& range) {
    return std::tuple(range.precision, range.first_length, range.last_length, range.length_multiple);
  };
  for (const CapturedRange& range : ranges()) {
    if (!joined.empty() && lengths(joined.back()) == lengths(range) &&
        joined.back().last_batch + 1 == range.first_batch) {
      joined.back().last_batch = range.last_batch;
    } else {
      joined.push_back(range);
    }
  }
  std::vector<std::pair<std::string, Names>> precisions_by_sizes;
  for (const CapturedRange& range : joined) {
    std::string sizes = span_text("batch", "batches", range.first_batch, range.last_batch);
    if (has_lengths()) sizes += span_text(" at length", " at lengths", range.first_length, range.last_length);
    if (range.length_multiple > 1) sizes += fmt::format(" in steps of {}", range.length_multiple);
    auto entry = std::ranges::find(precisions_by_sizes, sizes, &std::pair<std::string, Names>::first);
    if (entry == precisions_by_sizes.end()) entry = precisions_by_sizes.insert(entry, {sizes, {}});
    entry->second.push_back(captured_precisions.name(range.precision));
  }
  std::vector<std::string> parts;
  parts.reserve(precisions_by_sizes.size());
  for (const auto& [sizes, precisions] : precisions_by_sizes)
    parts.push_back(fmt::format("{}, in {}", sizes, fmt::join(precisions, " and ")));
  return fmt::format("{}", fmt::join(parts, "; "));
}

Graph build_graph(const CapturedModel& model, const Workload& workload, const Mesh& /*mesh*/) {
  const Recording* recording = find_recording(*model.file, workload);
  if (recording == nullptr) throw InputError("the captured graph holds only for " + model.ranges_text());
  return CapturedGraphBuilder(*model.file, *recording, workload).build();
}

std::string describe(const CapturedModel& model) {
  return fmt::format("{}, captured for {}", counted(model.repeated_blocks(), "repeated block"), model.ranges_text());
}

}  // namespace steptime::models
