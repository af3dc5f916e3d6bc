#include "models/model.hpp"

#include <algorithm>

namespace steptime::models {
namespace {

void take_kernels(Graph& graph, Graph source) {
  for (int block = 0; block < length(graph.blocks); ++block) {
    std::vector<Operator>& own = graph.blocks[block].operators;
    std::vector<Operator>& other = source.blocks[block].operators;
    ensure(own.size() == other.size(), "a model has the same operators at every length");
    for (int index = 0; index < length(own); ++index) {
      own[index].forward = std::move(other[index].forward);
      own[index].backward = std::move(other[index].backward);
    }
  }
}

}  // namespace

Graph Model::graph(const Workload& workload, const Mesh& mesh) const {
  const auto build = [&](const Workload& work) {
    return std::visit([&](const auto& kind) { return build_graph(kind, work, mesh); }, architecture);
  };
  Graph graph = build(workload);
  if (workload.typical_length() < workload.sequence_length) {
    Workload typical = workload;
    typical.sequence_length = round_up(
        workload.typical_length(), Count{mesh.size(Axis::context)} * workload.tensor_parallel.sequence_shards(mesh));
    take_kernels(graph, build(typical));
  }
  return graph;
}

Graph Model::outline(const FineTuning& fine_tuning) const {
  return graph(captured() != nullptr ? captured()->first_workload() : Workload{.fine_tuning = fine_tuning});
}

bool Model::widens_matmuls(const Workload& workload) const {
  return captured() != nullptr ? captured()->widens_matmuls(workload)
                               : experts() != nullptr && workload.widens_experts();
}

std::string Model::shape() const {
  return std::visit([](const auto& kind) { return describe(kind); }, architecture);
}

std::vector<std::string> Model::modules_with(const Lora& lora, std::string_view mark) const {
  std::vector<std::string> modules;
  for (const Tensor& tensor : outline({lora}).tensors) {
    if (const std::size_t end = tensor.name.rfind(mark); end != std::string::npos)
      modules.push_back(tensor.name.substr(0, end));
  }
  return modules;
}

std::string Model::name_in_checkpoint(const std::string& tensor) const {
  return is_nested && tensor.starts_with("model.") ? "model.language_model" + tensor.substr(tensor.find('.')) : tensor;
}

int Model::layer_count() const {
  if (transformer() != nullptr) return length(transformer()->layers);
  return static_cast<int>(std::ranges::count_if(outline().blocks, &Block::is_layer));
}

std::optional<Count> Model::hidden_size() const {
  return transformer() != nullptr ? std::optional(transformer()->hidden_size) : std::nullopt;
}

}  // namespace steptime::models
