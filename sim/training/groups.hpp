// The communicators of a job, and which of them each pipeline stage uses.
#pragma once

#include <map>
#include <optional>

#include "sim/collectives/collective.hpp"
#include "sim/training/policy.hpp"

namespace steptime {

/// The number of a communicator. A group of one rank has none.
using Group = std::optional<int>;

class Groups {
 public:
  explicit Groups(const Policy& policy);

  const std::vector<Communicator>& communicators() const { return communicators_; }
  /// The groups of one stage's ranks along `axes`.
  Group along(Axes axes, int stage) const;
  /// Pairs of a sender in one stage and its receiver in another. Activations and gradients have pairs of their own.
  int pair(int from, int to, bool carries_gradients) const { return pairs_.at({from, to, carries_gradients}); }
  /// Pairs from the first stage and the last, for those two stages. They sum the gradients of tied embeddings.
  Group embedding_group(int stage) const { return stage == 0 || stage == length(along_) - 1 ? embedding_ : Group(); }

 private:
  void add_stage(const Mesh& mesh, int stage);
  int add_pairs(std::string name, const Mesh& mesh, int from, int to);

  std::vector<Communicator> communicators_;
  /// The communicator of each set of axes, by stage.
  std::vector<std::map<Axes, Group>> along_;
  std::map<std::tuple<int, int, bool>, int> pairs_;
  Group embedding_;
};

}  // namespace steptime
