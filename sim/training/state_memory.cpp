#include "sim/training/state_memory.hpp"

#include <algorithm>
#include <set>

namespace steptime::sim {
namespace {

constexpr int cublas_threads = 2;
constexpr int grouped_matmul_streams = 4;
constexpr Bytes fp64_size{8};
/// This keeps a tiny sub-group from making millions of tensors.
constexpr Count max_sub_groups = 1000;

const models::Matmul* find_matmul(const std::vector<models::Kernel>& kernels, models::Matmul::Output output) {
  for (const models::Kernel& kernel : kernels) {
    if (const auto* matmul = std::get_if<models::Matmul>(&kernel); matmul != nullptr && matmul->output == output)
      return matmul;
  }
  return nullptr;
}

void keep_transformer_engine(const StageContext& stage, std::span<const models::Graph* const> graphs) {
  const models::Workload& workload = stage.training.workload;
  const topologies::Gpu& gpu = stage.times.gpu();
  std::set<std::pair<Count, Count>> shapes;
  Count scaled_weights = 0;
  Count gathered_input = 0;
  bool has_experts = false;
  for (const models::Graph* graph : graphs) {
    for (const models::Block& block : graph->blocks) {
      for (const models::Operator& op : block.operators) {
        const models::Matmul* gradient = find_matmul(op.backward, models::Matmul::Output::weight_gradient);
        if (gradient == nullptr) continue;
        const auto [outputs, tokens, inputs] = gradient->shape;
        shapes.emplace(outputs, inputs);
        has_experts = has_experts || gradient->expert_weights > Bytes();
        if (is_scaled(gradient->format)) scaled_weights += outputs * inputs * gradient->batches;
        if (!block.is_layer && workload.tensor_parallel.regathers_input())
          gathered_input = checked_product(tokens, inputs);
      }
    }
  }
  stage.writer.keep(Category::workspaces, gpu.workspace * (1 + (has_experts ? grouped_matmul_streams : 0)));
  stage.writer.keep(Category::workspaces, size_of(workload.compute) * gathered_input);
  if (!workload.fused_accumulation) return;
  for (const auto& [outputs, inputs] : shapes)
    stage.writer.keep(Category::workspaces, size_of(workload.compute) * outputs * inputs);
  if (scaled_weights == 0 || stage.training.gathers_scaled_weights ||
      stage.parallel.framework.sharding == Sharding::parameters)
    return;
  // A GPU that has MXFP8 also multiplies fp8 matrices in either layout, so one copy serves both directions.
  const bool needs_one = workload.block_matmul_format == NumberFormat::fp8 && gpu.mxfp8 > FlopRate();
  stage.writer.keep(Category::parameters,
                    scaled_size(workload.block_matmul_format, scaled_weights) * (needs_one ? 1 : 2));
}

}  // namespace

StateMemory::StateMemory(const ChunkContext& step, const std::vector<Bucket>& buckets) : step_(step) {
  const Framework& framework = step.parallel.framework;
  std::vector<Count> parameters;
  std::vector<Count> trained;
  if (step.parallel.has_units() && framework.flattens_units) {
    for (const Bucket& unit : buckets) {
      parameters.push_back(padded_size(step.graph, unit.tensors, step.parallel, step.state.format).count());
      if (unit.elements > 0) trained.push_back(unit.elements);
    }
  } else {
    for (const models::Tensor& tensor : step.graph.tensors) {
      if (!step.parallel.covers(tensor)) continue;
      parameters.push_back(tensor.size_in(step.state.format, tensor.slots()).count());
      if (!tensor.is_frozen) trained.push_back(tensor.slots());
    }
  }
  largest_ = trained.empty() ? 0 : std::ranges::max(trained) / step.parallel.shard_ranks();
  if (framework.flat_optimizer) {
    largest_ = std::min(step.state.owned, step.parallel.options.update_slice.value_or(step.state.owned));
    trained.assign(std::min(max_sub_groups, divide_up(step.state.owned, std::max<Count>(1, largest_))), 1);
  }
  if (!framework.flat_parameters) parameters_ = step.writer.split_like(std::move(parameters));
  trained_ = step.writer.split_like(std::move(trained));
}

void StateMemory::keep_weights() const {
  const ModelState& state = step_.state;
  const Parallelism& parallel = step_.parallel;
  step_.writer.keep(Category::parameters, state.parameters, parameters_);
  step_.writer.keep(Category::parameters, state.reference, parameters_);
  step_.writer.keep(Category::optimizer, state.master_copy, trained_);
  if (parallel.framework.keeps_gradients)
    step_.writer.keep(Category::gradients, state.gradients, parallel.framework.flat_parameters ? one_tensor : trained_);
  // Below stage 3, DeepSpeed has a buffer on the GPU for adding a gradient to its offloaded sum.
  if (parallel.framework.flat_optimizer && parallel.options.offload != Offload::none &&
      parallel.framework.sharding < Sharding::parameters)
    step_.writer.keep(Category::buffers, size_of(state.gradient_format) * state.largest_tensor);
}

std::vector<Allocation> StateMemory::begin_update(GradientReduction& gradients) const {
  const ModelState& state = step_.state;
  const Parallelism& parallel = step_.parallel;
  const Optimizer& optimizer = step_.training.optimizer;
  ProgramWriter& writer = step_.writer;
  if (!optimizer.updates() || parallel.options.offload != Offload::none) return {};

  const bool is_flat = parallel.framework.flat_optimizer;
  const Count at_once = is_flat ? largest_ : state.owned;
  const Bytes element = size_of(step_.training.master);
  std::vector<Allocation> temporaries;
  const auto add = [&](Bytes size, SplitId split) {
    temporaries.push_back(writer.allocate(Category::temporaries, size, PoolStream::compute, split));
  };
  const bool widens = parallel.framework.makes_copies() && state.gradient_format != step_.training.master;
  if (is_flat) {
    const int pieces = parallel.framework.sharding == Sharding::parameters ? parallel.shard_ranks() : 1;
    writer.touch(Category::temporaries, fp64_size * std::min(state.owned, state.largest_tensor / pieces));
    const Allocation joined =
        writer.allocate(Category::temporaries, widens ? size_of(state.gradient_format) * at_once : Bytes());
    add(element * at_once, one_tensor);
    writer.free(joined);
    gradients.end_step();
  } else if (widens) {
    add(element * at_once, trained_);
  }
  const Bytes states = state.optimizer - state.master_copy;
  const int count = std::max(1, optimizer.states);
  for (int index = 0; index < count; ++index)
    writer.keep(Category::optimizer, states * (index + 1) / count - states * index / count, trained_);
  for (int index = 0; index < optimizer.temporaries; ++index) add(element * at_once, is_flat ? one_tensor : trained_);
  for (int index = 0; index < optimizer.tensor_temporaries; ++index) add(element * largest_, one_tensor);
  return temporaries;
}

void keep_workspaces(const StageContext& stage, std::span<const models::Graph* const> graphs) {
  if (stage.has_stated_times || !stage.parallel.framework.makes_copies()) return;
  for (int thread = 0; thread < cublas_threads; ++thread)
    stage.writer.keep(Category::workspaces, stage.times.gpu().workspace);
  if (stage.training.workload.transformer_engine) keep_transformer_engine(stage, graphs);
}

}  // namespace steptime::sim
