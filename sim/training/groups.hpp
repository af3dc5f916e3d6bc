// The communicators of a job, and which of them each pipeline stage uses.
#pragma once

#include <array>
#include <map>
#include <optional>

#include "sim/training/parallelism.hpp"

namespace steptime::sim {

/// The number of a communicator. A group of one rank has none.
using Group = std::optional<int>;

class Groups {
 public:
  Groups(const std::vector<Parallelism>& layouts, const std::vector<int>& stage_of_chunk);

  const std::vector<Communicator>& communicators() const { return communicators_; }
  /// The groups of one stage's ranks along the `axes` of a layout's mesh.
  Group along(const Parallelism& layout, models::Axes axes, int stage) const {
    return along_[layout.is_of_experts ? 1 : 0][stage].at(axes);
  }
  /// Returns the communicator that pairs each sender in stage `from` with its receiver in stage `to`. Activations and
  /// gradients have separate communicators.
  int pair(int from, int to, bool carries_gradients) const { return pairs_.at({from, to, carries_gradients}); }
  /// Returns the communicator that pairs the embedding's stage with the head's, to sum the gradients of tied weights.
  /// Other stages get none.
  Group embedding_group(int stage) const {
    return stage == first_stage_ || stage == last_stage_ ? embedding_ : Group();
  }

 private:
  void add_stage(const Parallelism& layout, int stage);
  int add_pairs(std::string name, const models::Mesh& mesh, int from, int to);

  std::vector<Communicator> communicators_;
  /// The communicator of each set of axes, by layout and stage.
  std::array<std::vector<std::map<models::Axes, Group>>, 2> along_;
  std::map<std::tuple<int, int, bool>, int> pairs_;
  int first_stage_;
  int last_stage_;
  Group embedding_;
};

}  // namespace steptime::sim
