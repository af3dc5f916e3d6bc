// The ways to run a micro-batch's passes at given tensor, context and expert degrees, from the quickest to the one
// that needs least memory.
#pragma once

#include <deque>
#include <memory>

#include "planning/search/pass_costs.hpp"
#include "planning/search/search_terms.hpp"

namespace steptime::planning {

/// One way to save the activations' memory, or none.
struct Saving {
  std::vector<std::string> changes;
  /// What the changes mean. They mean the same at any degrees.
  sim::Recomputation recomputation;
  double offloaded_layers = 0;
  bool fills_cache = false;
  std::optional<models::Loss> loss;
  bool allows_cuda_graphs = false;
};

/// Returns the framework's savings that the software can run and that have an effect on the model, in their order.
std::vector<Saving> list_savings(const SearchTerms& terms, const FrameworkOptions& framework);

/// One way to run the passes.
struct Rung {
  /// The assignments that choose it, from the degrees and the kernels to the micro-batch.
  std::shared_ptr<const std::vector<std::string>> changes;
  PassCosts costs;
  /// The layers that are recomputed, if only some are.
  int recomputed_layers = 0;
  bool offloads = false;
  /// Its place among the framework's options, which is the same at any degrees.
  int number = 0;
};

/// A rung is costed only when it is first needed.
class PassesLadder {
 public:
  /// `degrees` are the assignments of the framework, a strategy and the degrees. Keeps references to the other
  /// arguments. Throws InputError if the degrees do not suit the model.
  PassesLadder(const SearchTerms& terms, const FrameworkOptions& framework, const std::vector<Saving>& savings,
               std::vector<std::string> degrees, const CollectiveTimes& collectives);

  /// Whether the model runs at micro-batches of this size.
  bool admits(Count samples);
  /// Tunes the passes for micro-batches of this size, and forgets the rungs of any other.
  void tune(Count samples);
  /// Returns null beyond the last rung. The rung lives until the next tune().
  const Rung* rung(int index);

 private:
  /// Returns null if the software refuses `extra`, or if it has no effect.
  const sim::Scenario* read(const std::vector<std::string>& extra);
  void add_rung(int number);

  const SearchTerms& terms_;
  const FrameworkOptions& framework_;
  const std::vector<Saving>& savings_;
  const CollectiveTimes& collectives_;
  std::vector<std::string> degrees_;
  Settings settings_;
  std::map<std::vector<std::string>, std::optional<sim::Scenario>> scenarios_;

  Count samples_ = 1;
  std::vector<std::string> tuned_;
  std::deque<Rung> rungs_;
  int next_saving_ = 0;
};

}  // namespace steptime::planning
