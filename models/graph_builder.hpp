#pragma once

#include <optional>
#include <string>
#include <vector>

#include "models/graph.hpp"
#include "models/workload.hpp"

namespace steptime::models {

/// A place in a model that owns tensors, as a torch.nn.Module does.
struct Module {
  std::string name;
  std::array<Count, 3> registration{};
  /// No checkpoint has this module's weights.
  bool is_new = false;
  /// This is false for a router, experts and the head, which tools skip when they adapt or quantize linear layers.
  bool is_linear = true;
};

/// Records a Graph while a model's description is walked in forward order.
class GraphBuilder {
 public:
  /// While a Scope lives, the operators that are added belong to its submodule.
  class Scope {
   public:
    Scope(GraphBuilder& builder, Submodule submodule) : builder_(builder) { builder.scopes_.push_back(submodule); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { builder_.scopes_.pop_back(); }

   private:
    GraphBuilder& builder_;
  };

  GraphBuilder(Workload workload, const Mesh& mesh) : workload_(std::move(workload)), mesh_(mesh) {}

  const Workload& workload() const { return workload_; }
  const Mesh& mesh() const { return mesh_; }
  int tensor_ranks() const { return mesh_.size(Axis::tensor); }
  int context_ranks() const { return mesh_.size(Axis::context); }
  int sequence_shards() const { return workload_.tensor_parallel.sequence_shards(mesh_); }
  /// The tokens that this rank sees inside a tensor-parallel region.
  Count tokens() const { return checked_product(workload_.sequences(), workload_.sequence_length / context_ranks()); }
  Graph& graph() { return graph_; }

  void begin_block(std::string name, bool is_layer);
  /// Declares the module's tensor with this name. If `name` is empty, the tensor takes the module's own name.
  TensorId tensor(const Module& module, std::string_view name, const std::vector<Count>& shape);

  Activation activation(Count elements, NumberFormat format);
  Activation like(const Activation& other) { return like(other, other.format); }
  Activation like(const Activation& other, NumberFormat format);
  /// Declares an activation that takes memory but has no gradient, such as a mask, statistics or the input.
  Activation constant(Bytes size);
  /// Stores a changed copy of an activation, and returns it. An update can clear `needs_gradient`, but never set it.
  Activation update(const Activation& activation);

  void add(Operator op);

  bool is_frozen(TensorId id) const { return graph_.tensors[id].is_frozen; }
  /// Reads the flag from the graph, since the caller's copy may date from before the activation's operator was added.
  bool needs_gradient(const Activation& activation) const { return graph_.activations[activation.id].needs_gradient; }

 private:
  Workload workload_;
  Mesh mesh_;
  Graph graph_;
  std::vector<Submodule> scopes_;
};

}  // namespace steptime::models
