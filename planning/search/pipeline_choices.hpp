// The ways to run a pipeline of some count of stages: its schedule, its virtual stages and the layers of each chunk.
//
// A stage has up to 16 chunks, where those divide the layers with little left over and the stages divide the
// micro-batches. The layers are shared out evenly, and also so that the embedding and the head count as layers.
#pragma once

#include <map>
#include <mutex>

#include "planning/search/search_terms.hpp"

namespace steptime::planning {

/// What one stage has to compute and to hold.
struct StageLoad {
  int layers = 0;
  bool has_embedding = false;
  bool has_head = false;
  /// The most passes through a layer, and through the head, whose activations the stage holds at once.
  int held_layers = 0;
  int held_heads = 0;
};

struct PipelineChoice {
  /// The assignments that make this choice, apart from the count of stages.
  std::vector<std::string> changes;
  int stages = 1;
  int virtual_stages = 1;
  /// The schedule's place in the framework's list.
  int schedule = 0;
  bool overlaps_experts = false;
  bool splits_backward = false;
  /// Whether all chunks have equally many layers.
  bool is_even = true;
  /// The time for which an even pipeline stands idle, in units of what one micro-batch takes on one stage.
  double bubble = 0;
  /// The layers that a micro-batch passes before it first reaches the last stage.
  int leading_layers = 0;
  // These are the most layers of any chunk, and the layers of the head's chunk.
  int longest_chunk = 0;
  int last_chunk = 0;
  /// The stages that may be the slowest or the fullest. The last stage is last.
  std::vector<StageLoad> loads;
};

struct PipelineQuery {
  const FrameworkOptions* framework = nullptr;
  int stages = 1;
  Count micro_batches = 1;
  /// The head's time, in halves of a layer's.
  int head_halves = 0;
  bool exchanges_tokens = false;

  auto operator<=>(const PipelineQuery&) const = default;
};

/// Any number of threads may use one object.
class PipelineChoices {
 public:
  /// Keeps a reference to `terms`.
  explicit PipelineChoices(const SearchTerms& terms) : terms_(terms) {}

  /// The choices live as long as this object does.
  const std::vector<PipelineChoice>& list(PipelineQuery query) const;

 private:
  const SearchTerms& terms_;
  mutable std::mutex mutex_;
  mutable std::map<PipelineQuery, std::vector<PipelineChoice>> known_;
};

}  // namespace steptime::planning
