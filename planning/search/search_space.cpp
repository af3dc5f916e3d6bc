#include "planning/search/search_space.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "planning/search/families.hpp"
#include "planning/search/passes_ladder.hpp"
#include "sim/scenario/readers.hpp"

namespace steptime::planning {
namespace {

/// A layout that is likely to need less than this share of the room has no use for further savings.
constexpr double ample_share = 0.65;
/// About this many configurations stay open, and each family keeps at least `min_open_of_family`.
constexpr int max_open = 30'000;
constexpr int min_open_of_family = 300;

/// What all families share.
struct Surroundings {
  const SearchTerms& terms;
  const CollectiveTimes& collectives;
  const PipelineChoices& pipelines;
  /// The savings of each framework.
  std::vector<std::vector<Saving>> savings;
  Bytes room;
  /// The configurations that one family keeps open, or zero for all.
  int max_kept = 0;
};

class FamilyMapper {
 public:
  FamilyMapper(const Surroundings& shared, const Family& family)
      : shared_(shared),
        terms_(shared.terms),
        family_(family),
        framework_(terms_.frameworks[family.framework]),
        ranks_(terms_.plain.platform.cluster.ranks()),
        accumulation_(terms_.choices(sim::training_keys().accumulation, {})),
        may_expand_(!terms_.settings.stated(sim::training_keys().allocator) && !terms_.plain.model.has_stated_times()),
        pins_recompute_(terms_.settings.stated(sim::training_keys().recompute)),
        pins_offload_(terms_.settings.stated(sim::training_keys().offload_activations)) {}

  SearchSpace map() && {
    for (const Approach& approach : framework_.approaches) {
      try {
        add_layouts(approach);
      } catch (const InputError& error) {
        if (space_.refused++ == 0) space_.first_refusal = error.what();
      }
    }
    for (const Count samples : terms_.choices(sim::training_keys().micro_batch, divisors_of(terms_.global_batch))) {
      for (auto& [key, group] : groups_) {
        if (group.ladder.admits(samples)) add_configurations(group, samples);
      }
    }
    if (shared_.max_kept > 0) set_slowest_aside();
    return std::move(space_);
  }

 private:
  /// One strategy on one arrangement of the ranks.
  struct Layout {
    const Approach* approach;
    Arrangement arrangement;
    int shard_ranks;
    bool offloads;
    bool has_default_allocator;
    StepEstimator estimator;
    /// No larger micro-batch can fit.
    bool is_full = false;
  };

  /// What makes the passes of one framework's strategies differ: the weights' format, their casts and the hooks.
  using PassesKey = std::tuple<NumberFormat, sim::Casting, Duration, Duration>;

  /// The layouts whose passes are the same.
  struct Group {
    PassesLadder ladder;
    std::vector<Layout> layouts;
  };

  bool is_as_stated(const KeyBase& degree) const { return terms_.settings.stated(degree) && terms_.pins_strategy(); }

  bool can_run(const Approach& approach) const {
    const sim::ParallelKeys& keys = sim::parallel_keys();
    return (approach.has_model_parallelism || ((family_.tensor == 1 || is_as_stated(keys.tensor)) &&
                                               (family_.context == 1 || terms_.settings.stated(keys.context)))) &&
           (approach.has_expert_parallelism || !family_.separates_experts() || terms_.settings.stated(keys.expert));
  }

  std::vector<std::string> degrees() const {
    const sim::ParallelKeys& keys = sim::parallel_keys();
    std::vector<std::string> changes{keys.framework.set(framework_.name), keys.tensor.set(family_.tensor)};
    if (family_.context > 1) changes.push_back(keys.context.set(family_.context));
    if (family_.expert > 1) changes.push_back(keys.expert.set(family_.expert));
    if (family_.expert_tensor != (family_.expert > 1 ? 1 : family_.tensor))
      changes.push_back(keys.expert_tensor.set(family_.expert_tensor));
    const bool splits_sequences =
        family_.tensor > 1 && terms_.plain.model.reads_sequences() &&
        terms_.plain.training.workload.sequence_length % (family_.tensor * family_.context) == 0 &&
        !terms_.settings.stated(keys.sequence_parallel);
    if (splits_sequences) changes.push_back(keys.sequence_parallel.set(true));
    return changes;
  }

  std::vector<Count> stage_counts(const Approach& approach) const {
    const Key<int>& key = sim::parallel_keys().pipeline;
    const int layers = terms_.plain.model.layer_count();
    const bool may_split = approach.has_model_parallelism && terms_.plain.model.captured() == nullptr;
    std::vector<Count> counts = divisors_of(may_split ? ranks_ : 1);
    std::erase_if(counts, [&](Count stages) {
      return stages > std::max(1, layers) || (stages > max_uneven_stages && layers % stages != 0);
    });
    counts = terms_.choices(key, counts);
    std::erase_if(counts, [&](Count stages) {
      return ranks_ % (stages * family_.tensor * family_.context) != 0 ||
             ranks_ % (stages * family_.expert * family_.expert_tensor) != 0 ||
             (stages == 1 ? approach.needs_pipeline || terms_.needs_pipeline
                          : approach.has_no_pipeline || !(approach.has_model_parallelism || is_as_stated(key)));
    });
    return counts;
  }

  std::vector<Count> shard_groups(const Approach& approach, const sim::Parallelism& parallel, Count stages) const {
    const int data_parallel_ranks = static_cast<int>(ranks_ / (stages * family_.tensor));
    const std::optional<Value> stated = terms_.settings.stated(sim::parallel_keys().shard_group);
    if (parallel.framework.sharding == sim::Sharding::none)
      return stated ? std::vector<Count>{} : std::vector<Count>{1};
    if (!stated && (!approach.has_shard_groups || stages > 1)) return {data_parallel_ranks};
    const int node = terms_.plain.platform.cluster.nodes.front().gpus;
    std::vector<Count> groups = divisors_of(data_parallel_ranks);
    try {
      const int in_node = sim::data_parallel_ranks_in_node(node, static_cast<int>(family_.tensor), data_parallel_ranks);
      if (stated) groups = {sim::ranks_in_shard_group(*stated, in_node, data_parallel_ranks)};
    } catch (const InputError&) {
      // A `shard_group` such as "1/4" need not divide the ranks of every layout.
      return {};
    }
    std::erase_if(groups, [&](Count ranks) {
      const Count span = ranks * family_.tensor;
      const bool is_usual = ranks == data_parallel_ranks || (ranks > 1 && (span % node == 0 || node % span == 0));
      return data_parallel_ranks % ranks != 0 || span % (family_.expert * family_.expert_tensor) != 0 ||
             (!stated && !is_usual);
    });
    return groups;
  }

  /// Throws InputError if the software cannot run the approach at the family's degrees.
  void add_layouts(const Approach& approach) {
    const std::vector<Count> counts = can_run(approach) ? stage_counts(approach) : std::vector<Count>();
    if (counts.empty()) return;
    std::vector<std::string> changes = degrees();
    changes.push_back(sim::parallel_keys().strategy.set(approach.strategy));
    const sim::Scenario& strategy = strategies_.emplace_back(
        frameworks::load_scenario(terms_.settings.with(plainest_layout()).with(changes).with(approach.settings)));
    terms_.check_runs(strategy);
    if (size_of(strategy.training.master) < size_of(terms_.master)) {
      throw InputError(fmt::format("{} would keep its master weights in {}, which changes the training",
                                   approach.strategy, number_formats.name(strategy.training.master)));
    }
    const sim::Framework& framework = strategy.parallel.framework;
    const PassesKey key(strategy.training.workload.weights, framework.casting, framework.host_costs.gradient,
                        framework.host_costs.forward_module);
    if (!groups_.contains(key))
      groups_.emplace(key, Group{PassesLadder(terms_, framework_, shared_.savings[family_.framework], changes,
                                              shared_.collectives)});
    Group& group = groups_.at(key);
    for (const Count stages : counts) {
      for (const Count shards : shard_groups(approach, strategy.parallel, stages)) {
        const Arrangement arrangement{.mesh = &strategy.parallel.mesh,
                                      .stages = static_cast<int>(stages),
                                      .replicas = static_cast<int>(ranks_ / (stages * family_.tensor * shards))};
        const bool is_sharded = strategy.parallel.framework.sharding != sim::Sharding::none;
        const bool offloads = strategy.parallel.options.offload != sim::Offload::none;
        // Where no two ranks hold the same weights, strategies with the same passes do the same.
        const auto is_same = [&](const Layout& other) { return other.arrangement.stages == stages && !other.offloads; };
        if (ranks_ == stages * family_.tensor && !offloads && std::ranges::any_of(group.layouts, is_same)) continue;
        group.layouts.push_back({.approach = &approach,
                                 .arrangement = arrangement,
                                 .shard_ranks = is_sharded ? static_cast<int>(shards) : 0,
                                 .offloads = offloads,
                                 .has_default_allocator = strategy.training.allocator == sim::AllocatorKind::standard,
                                 .estimator = {strategy, arrangement, shared_.collectives}});
      }
    }
  }

  /// Returns zero if micro-batches of this size do not make the global batch.
  Count micro_batches(const Layout& layout, Count samples) const {
    const Count at_once =
        checked_product(ranks_ / (layout.arrangement.stages * family_.tensor * family_.context), samples);
    const Count count = terms_.global_batch % at_once == 0 ? terms_.global_batch / at_once : 0;
    return accumulation_.empty() || accumulation_.front() == count ? count : 0;
  }

  void add_configurations(Group& group, Count samples) {
    bool is_tuned = false;
    bool has_ample_layout = false;
    for (Layout& layout : group.layouts) {
      const Count count = micro_batches(layout, samples);
      // The approaches that offload come last in their framework's list.
      if (count == 0 || layout.is_full || (layout.offloads && has_ample_layout && !group.layouts.front().offloads))
        continue;
      if (!std::exchange(is_tuned, true)) group.ladder.tune(samples);
      const Rung* first = group.ladder.rung(0);
      if (first == nullptr) return;
      const double head = std::min(100.0, first->costs.head.time / std::max(1e-12, first->costs.layer.time));
      const std::vector<PipelineChoice>& pipelines =
          shared_.pipelines.list({.framework = &framework_,
                                  .stages = layout.arrangement.stages,
                                  .micro_batches = count,
                                  .head_halves = static_cast<int>(std::lround(2 * head)),
                                  .exchanges_tokens = family_.expert > 1});
      double least_share = HUGE_VAL;
      for (const PipelineChoice& pipeline : pipelines)
        least_share = std::min(least_share, climb(group.ladder, layout, pipeline, samples));
      has_ample_layout = has_ample_layout || (least_share < ample_share && !layout.offloads);
      layout.is_full = !pipelines.empty() && least_share > 2;
    }
  }

  bool suits(const Rung& rung, const PipelineChoice& pipeline) const {
    // Frameworks recompute equally many layers in each chunk, and offload no activations in a pipeline.
    const int chunks = pipeline.stages * pipeline.virtual_stages;
    return chunks == 1 ||
           ((pins_offload_ || !rung.offloads) && (pins_recompute_ || rung.recomputed_layers == 0 ||
                                                  (pipeline.is_even && rung.recomputed_layers % chunks == 0)));
  }

  /// Adds a configuration for each rung, until one has ample memory. Returns the least share of the room that any is
  /// likely to need.
  double climb(PassesLadder& ladder, const Layout& layout, const PipelineChoice& pipeline, Count samples) {
    const Count count = micro_batches(layout, samples);
    double least_share = HUGE_VAL;
    for (int index = 0; least_share >= ample_share && ladder.rung(index) != nullptr; ++index) {
      const Rung& rung = *ladder.rung(index);
      if (!suits(rung, pipeline)) continue;
      const StepEstimate estimate = layout.estimator.estimate(rung.costs, pipeline, count);
      const double share = estimate.likely_memory / shared_.room;
      least_share = std::min(least_share, share);
      if (estimate.min_memory > shared_.room && shared_.max_kept > 0) {
        ++space_.too_large;
        keep_min(space_.min_memory, estimate.min_memory);
      } else if (promise_of(estimate) > slowest_kept_) {
        space_.set_aside.push_back(static_cast<float>(seconds(estimate.min_time)));
      } else {
        space_.open.push_back(
            {.estimate = estimate,
             .choices = choices_of(layout, pipeline, rung, samples),
             .pass_changes = rung.changes,
             .approach = layout.approach,
             .pipeline = &pipeline,
             .shard_ranks = layout.shard_ranks,
             .offloads = layout.offloads || rung.offloads,
             .expands_segments = may_expand_ && layout.has_default_allocator && share >= ample_share});
        if (length(space_.open) == 2 * shared_.max_kept) set_slowest_aside();
      }
    }
    return least_share;
  }

  Configuration::Choices choices_of(const Layout& layout, const PipelineChoice& pipeline, const Rung& rung,
                                    Count samples) const {
    const int approach = static_cast<int>(layout.approach - framework_.approaches.data());
    return {family_.framework,
            family_.framework * 100 + approach,
            static_cast<int>(family_.tensor),
            static_cast<int>(family_.context),
            static_cast<int>(family_.expert),
            static_cast<int>(family_.expert_tensor != (family_.expert > 1 ? 1 : family_.tensor)),
            layout.shard_ranks > 0 ? layout.arrangement.replicas : 0,
            pipeline.stages,
            pipeline.virtual_stages,
            pipeline.schedule,
            pipeline.longest_chunk - pipeline.last_chunk,
            static_cast<int>(pipeline.overlaps_experts),
            rung.number,
            static_cast<int>(samples)};
  }

  double promise_of(const StepEstimate& estimate) const {
    return seconds(estimate.likely_time) * doubt_of_fitting(estimate.likely_memory / shared_.room);
  }

  void set_slowest_aside() {
    std::vector<Configuration>& open = space_.open;
    if (length(open) <= shared_.max_kept) return;
    std::ranges::stable_sort(open, {}, [&](const Configuration& each) { return promise_of(each.estimate); });
    slowest_kept_ = promise_of(open[shared_.max_kept].estimate);
    for (; length(open) > shared_.max_kept; open.pop_back())
      space_.set_aside.push_back(static_cast<float>(seconds(open.back().estimate.min_time)));
  }

  const Surroundings& shared_;
  const SearchTerms& terms_;
  const Family& family_;
  const FrameworkOptions& framework_;
  int ranks_;
  /// This is empty unless the scenario states its accumulation.
  std::vector<Count> accumulation_;
  bool may_expand_;
  bool pins_recompute_;
  bool pins_offload_;
  std::deque<sim::Scenario> strategies_;
  std::map<PassesKey, Group> groups_;
  double slowest_kept_ = HUGE_VAL;
  SearchSpace space_;
};

}  // namespace

std::vector<std::string> Configuration::changes() const {
  const sim::ParallelKeys& keys = sim::parallel_keys();
  std::vector<std::string> all = *pass_changes;
  all.insert(all.end(), {keys.strategy.set(approach->strategy), keys.pipeline.set(pipeline->stages)});
  all.insert(all.end(), approach->settings.begin(), approach->settings.end());
  all.insert(all.end(), pipeline->changes.begin(), pipeline->changes.end());
  if (shard_ranks > 0) all.push_back(keys.shard_group.set(shard_ranks));
  if (expands_segments) all.push_back(sim::training_keys().allocator.set("expandable"));
  return all;
}

Bytes room_of(const topologies::Cluster& cluster) {
  Bytes room;
  for (const topologies::Gpu& gpu : cluster.gpu_kinds) room = std::max(room, gpu.memory - gpu.context);
  return room;
}

SearchSpace map_space(const SearchTerms& terms, bool keeps_all, const Workers& workers) {
  const std::vector<Family> families = list_families(terms);
  const CollectiveTimes collectives(terms.plain.platform);
  SearchSpace space{.pipelines = std::make_shared<PipelineChoices>(terms)};
  std::vector<std::vector<Saving>> savings(terms.frameworks.size());
  workers.for_each(length(savings), [&](int index) { savings[index] = list_savings(terms, terms.frameworks[index]); });
  const Surroundings shared{
      .terms = terms,
      .collectives = collectives,
      .pipelines = *space.pipelines,
      .savings = std::move(savings),
      .room = std::max(Bytes(1), room_of(terms.plain.platform.cluster)),
      .max_kept = keeps_all ? 0 : std::max(min_open_of_family, max_open / std::max(1, length(families)))};
  std::vector<SearchSpace> parts(families.size());
  workers.for_each(length(families), [&](int index) { parts[index] = FamilyMapper(shared, families[index]).map(); });
  for (SearchSpace& part : parts) {
    std::ranges::move(part.open, std::back_inserter(space.open));
    space.set_aside.insert(space.set_aside.end(), part.set_aside.begin(), part.set_aside.end());
    space.too_large += part.too_large;
    space.refused += part.refused;
    if (space.first_refusal.empty()) space.first_refusal = part.first_refusal;
    keep_min(space.min_memory, part.min_memory);
  }
  return space;
}

}  // namespace steptime::planning
