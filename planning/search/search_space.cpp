#include "planning/search/search_space.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "frameworks/load.hpp"
#include "planning/search/step_bounds.hpp"
#include "sim/scenario/readers.hpp"

namespace steptime::planning {
namespace {

std::vector<Count> divisors_of(Count whole) {
  std::vector<Count> divisors;
  for (Count low = 1; low * low <= whole; ++low) {
    if (whole % low != 0) continue;
    divisors.push_back(low);
    if (low * low != whole) divisors.push_back(whole / low);
  }
  std::ranges::sort(divisors);
  return divisors;
}

/// The choices that shape a micro-batch's passes, apart from the micro-batch size.
struct Family {
  const FrameworkOptions* framework;
  Count tensor;
  bool sequence_parallel;
  std::string recompute;
};

std::vector<Family> list_families(const SearchTerms& terms) {
  const topologies::Cluster& cluster = terms.plain.platform.cluster;
  const auto* transformer = terms.plain.model.transformer();
  const Count domain = Count{cluster.nodes.front().gpus} * cluster.fabric.nodes_per_domain;
  const bool has_sequence = terms.plain.model.reads_sequences();
  const std::vector<Count> degrees = divisors_of(
      transformer == nullptr || terms.plain.training.workload.fine_tuning.freezes_any()
          ? 1
          : std::gcd(std::gcd(domain, transformer->attention().heads), transformer->attention().key_value_heads));
  std::vector<Family> families;
  for (const FrameworkOptions& framework : terms.frameworks) {
    for (const Count tensor : terms.choices(sim::parallel_keys().tensor, degrees)) {
      for (const Count splits :
           terms.choices(sim::parallel_keys().sequence_parallel,
                         tensor > 1 && has_sequence ? std::vector<Count>{0, 1} : std::vector<Count>{0})) {
        for (const std::string& recompute : framework.recomputations)
          families.push_back(
              {.framework = &framework, .tensor = tensor, .sequence_parallel = splits == 1, .recompute = recompute});
      }
    }
  }
  return families;
}

class FamilyMapper {
 public:
  FamilyMapper(const SearchTerms& terms, const Family& family, bool keeps_all)
      : terms_(terms),
        family_(family),
        keeps_all_(keeps_all),
        cluster_(terms.plain.platform.cluster),
        context_(terms.plain.parallel.mesh.size(models::Axis::context)),
        has_even_stages_(!terms.settings.stated(sim::parallel_keys().virtual_stages) &&
                         !terms.settings.stated(sim::parallel_keys().stage_layers) &&
                         !terms.settings.stated(sim::parallel_keys().first_stage_layers) &&
                         !terms.settings.stated(sim::parallel_keys().last_stage_layers)),
        is_pinned_(terms.settings.stated(sim::parallel_keys().strategy) &&
                   (terms.settings.stated(sim::parallel_keys().framework) || terms.frameworks.size() == 1)),
        accumulation_(terms.choices(sim::training_keys().accumulation, {})),
        shard_group_(terms.settings.stated(sim::parallel_keys().shard_group)),
        stages_(terms.choices(sim::parallel_keys().pipeline, {})) {
    for (const topologies::Gpu& gpu : cluster_.gpu_kinds) room_ = std::max(room_, gpu.memory - gpu.context);
  }

  SearchSpace map() && {
    if (cluster_.ranks() % (family_.tensor * context_) != 0) return {};
    for (const Count samples : terms_.choices(sim::training_keys().micro_batch, divisors_of(terms_.global_batch))) {
      bounds_.clear();
      has_room_ = keeps_all_;
      for (const Approach& approach : family_.framework->approaches) add(approach, samples);
      // Nothing fits at this size, and a larger micro-batch needs at least as much memory.
      if (!has_room_ && !bounds_.empty()) break;
    }
    return std::move(space_);
  }

 private:
  std::vector<Count> stage_counts(const Approach& approach) const {
    std::vector<Count> counts =
        stages_.empty() ? divisors_of(approach.has_model_parallelism ? cluster_.ranks() : 1) : stages_;
    std::erase_if(counts, [&](Count stages) {
      const bool is_as_stated =
          is_pinned_ && (family_.tensor == 1 || terms_.settings.stated(sim::parallel_keys().tensor));
      const bool can_run = approach.has_model_parallelism || is_as_stated || stages * family_.tensor == 1;
      return !can_run || cluster_.ranks() % (stages * family_.tensor * context_) != 0 ||
             (approach.needs_pipeline && stages == 1) || (approach.has_no_pipeline && stages > 1);
    });
    return counts;
  }

  std::vector<Count> shard_groups(const Approach& approach, const sim::Parallelism& parallel,
                                  Count data_parallel_ranks) const {
    if (parallel.framework.sharding == sim::Sharding::none)
      return shard_group_ ? std::vector<Count>{} : std::vector<Count>{1};
    if (!shard_group_ && !approach.has_shard_groups) return {data_parallel_ranks};
    const int node = cluster_.nodes.front().gpus;
    std::vector<Count> groups = divisors_of(data_parallel_ranks);
    try {
      const int in_node = sim::data_parallel_ranks_in_node(node, static_cast<int>(family_.tensor),
                                                           static_cast<int>(data_parallel_ranks));
      if (shard_group_)
        groups = {sim::ranks_in_shard_group(*shard_group_, in_node, static_cast<int>(data_parallel_ranks))};
    } catch (const InputError&) {
      // A `shard_group` such as "1/4" need not divide the ranks of every layout.
      return {};
    }
    std::erase_if(groups, [&](Count ranks) {
      const Count span = ranks * family_.tensor;
      const bool is_usual = ranks == data_parallel_ranks || (ranks > 1 && (span % node == 0 || node % span == 0));
      return data_parallel_ranks % ranks != 0 || (!shard_group_ && !is_usual);
    });
    return groups;
  }

  /// Returns the samples in one micro-batch, summed over the data-parallel ranks.
  Count samples_at_once(Count stages, Count samples) const {
    return checked_product(cluster_.ranks() / (stages * family_.tensor * context_), samples);
  }

  bool makes_batch(Count stages, Count samples) const {
    const Count at_once = samples_at_once(stages, samples);
    return terms_.global_batch % at_once == 0 &&
           (accumulation_.empty() || accumulation_.front() == terms_.global_batch / at_once);
  }

  void add(const Approach& approach, Count samples) {
    const std::vector<Count> counts = stage_counts(approach);
    if (std::ranges::none_of(counts, [&](Count stages) { return makes_batch(stages, samples); })) return;
    std::vector<std::string> changes{sim::parallel_keys().strategy.set(approach.strategy),
                                     sim::parallel_keys().framework.set(family_.framework->name)};
    changes.insert(changes.end(), approach.settings.begin(), approach.settings.end());
    changes.push_back(sim::parallel_keys().tensor.set(family_.tensor));
    if (family_.tensor > 1) changes.push_back(sim::parallel_keys().sequence_parallel.set(family_.sequence_parallel));
    const std::string kind = fmt::format("{}", fmt::join(changes, " "));
    changes.insert(changes.end(), {sim::training_keys().recompute.set(family_.recompute),
                                   sim::training_keys().micro_batch.set(samples)});

    sim::Scenario scenario;
    try {
      scenario = frameworks::load_scenario(terms_.settings.with(plainest_layout()).with(changes));
      terms_.check_runs(scenario);
    } catch (const InputError& error) {
      if (space_.first_refusal.empty()) space_.first_refusal = error.what();
      space_.refused += std::ranges::count_if(counts, [&](Count stages) { return makes_batch(stages, samples); });
      return;
    }
    const models::Workload& workload = scenario.training.workload;
    const StepBounds& bounds = bounds_.try_emplace(workload.weights, scenario, has_even_stages_).first->second;
    for (const Count stages : counts) {
      if (stages_.empty() &&
          (stages > bounds.layers() || (stages > max_uneven_stages && bounds.layers() % stages != 0)))
        continue;
      const Count data_parallel_ranks = cluster_.ranks() / (stages * family_.tensor);
      for (const Count shards : shard_groups(approach, scenario.parallel, data_parallel_ranks)) {
        const Arrangement arrangement{
            .stages = static_cast<int>(stages),
            .data_parallel_ranks = static_cast<int>(data_parallel_ranks),
            .shard_group = static_cast<int>(shards),
            .micro_batches = real(terms_.global_batch) / real(samples_at_once(stages, samples))};
        const Bytes memory = bounds.min_memory(scenario, arrangement);
        has_room_ = has_room_ || memory <= room_;
        if (!makes_batch(stages, samples)) continue;
        if (memory > room_ && !keeps_all_) {
          ++space_.too_large;
          keep_min(space_.min_memory, memory);
          continue;
        }
        Configuration& added =
            space_.open.emplace_back(Configuration{.changes = changes,
                                                   .kind = kind + (stages > 1 ? " pipeline" : ""),
                                                   .min_time = bounds.min_time(arrangement),
                                                   .likely_time = bounds.likely_time(scenario, arrangement),
                                                   .min_memory = memory});
        added.changes.insert(added.changes.end(), {sim::parallel_keys().pipeline.set(stages),
                                                   sim::training_keys().global_batch.set(terms_.global_batch)});
        if (scenario.parallel.framework.sharding != sim::Sharding::none)
          added.changes.push_back(sim::parallel_keys().shard_group.set(shards));
      }
    }
  }

  const SearchTerms& terms_;
  const Family& family_;
  bool keeps_all_;
  const topologies::Cluster& cluster_;
  Count context_;
  bool has_even_stages_;
  /// The user has settled both the framework and the strategy, and knows best whether they run at the degrees stated.
  bool is_pinned_;
  // Each of the next three is empty unless the scenario states its key.
  std::vector<Count> accumulation_;
  std::optional<Value> shard_group_;
  std::vector<Count> stages_;
  Bytes room_;
  /// The bounds at the current micro-batch size, by the weights' format. A framework's strategies differ in their
  /// passes only by that format.
  std::map<NumberFormat, StepBounds> bounds_;
  bool has_room_ = false;
  SearchSpace space_;
};

}  // namespace

SearchSpace map_space(const SearchTerms& terms, bool keeps_all, const Workers& workers) {
  const std::vector<Family> families = list_families(terms);
  std::vector<SearchSpace> parts(families.size());
  workers.for_each(length(families),
                   [&](int index) { parts[index] = FamilyMapper(terms, families[index], keeps_all).map(); });
  SearchSpace space;
  for (SearchSpace& part : parts) {
    std::ranges::move(part.open, std::back_inserter(space.open));
    space.too_large += part.too_large;
    space.refused += part.refused;
    if (space.first_refusal.empty()) space.first_refusal = part.first_refusal;
    keep_min(space.min_memory, part.min_memory);
  }
  return space;
}

}  // namespace steptime::planning
