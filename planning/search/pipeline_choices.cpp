#include "planning/search/pipeline_choices.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace steptime::planning {
namespace {

constexpr int max_virtual_stages = 16;
/// A schedule's bubble and its activations in flight stop growing after this many micro-batches per stage.
constexpr int filling_rounds = 3;

/// Gives each layer in turn to the stage that has least to do, and there to the chunk that has least. Among equals the
/// first stage comes last, since it holds the most activations.
std::vector<int> balanced_layers(int layers, const std::vector<int>& stage_of_chunk, double embedding, double head) {
  const int chunks = length(stage_of_chunk);
  std::vector<int> shares(chunks, 1);
  shares.front() = shares.back() = 0;
  std::vector<double> of_chunk(shares.begin(), shares.end());
  of_chunk.front() += embedding;
  of_chunk.back() += head;
  std::vector<double> of_stage(std::ranges::max(stage_of_chunk) + 1);
  for (int chunk = 0; chunk < chunks; ++chunk) of_stage[stage_of_chunk[chunk]] += of_chunk[chunk];
  for (int given = std::max(0, chunks - 2); given < layers; ++given) {
    int chosen = 0;
    for (int chunk = 1; chunk < chunks; ++chunk) {
      if (std::pair(of_stage[stage_of_chunk[chunk]], of_chunk[chunk]) <=
          std::pair(of_stage[stage_of_chunk[chosen]], of_chunk[chosen]))
        chosen = chunk;
    }
    ++shares[chosen];
    ++of_chunk[chosen];
    ++of_stage[stage_of_chunk[chosen]];
  }
  return shares;
}

StageLoad load_of(int stage, const sim::PipelineSchedule& schedule, const std::vector<int>& shares) {
  StageLoad load{.has_embedding = schedule.stage_of_chunk.front() == stage,
                 .has_head = schedule.stage_of_chunk.back() == stage};
  for (int chunk = 0; chunk < length(shares); ++chunk)
    load.layers += schedule.stage_of_chunk[chunk] == stage ? shares[chunk] : 0;
  int layers = 0;
  int heads = 0;
  const std::vector<sim::Action>& actions = schedule.actions[stage];
  for (const sim::Action& action : actions) {
    if (action.kind == sim::Action::Kind::backward_weight) continue;
    const int change = action.kind == sim::Action::Kind::forward ? 1 : -1;
    layers += change * shares[action.chunk];
    heads += action.chunk + 1 == length(shares) ? change : 0;
    // A forward pass grows while the backward pass of its pair shrinks.
    if (action.pairs_with_next) continue;
    load.held_layers = std::max(load.held_layers, layers);
    load.held_heads = std::max(load.held_heads, heads);
  }
  return load;
}

class PipelineLister {
 public:
  PipelineLister(const SearchTerms& terms, const PipelineQuery& query)
      : terms_(terms), query_(query), layers_(terms.plain.model.layer_count()) {}

  std::vector<PipelineChoice> list() && {
    const std::vector<std::string>& schedules = query_.framework->schedules;
    for (int schedule = 0; schedule < (query_.stages > 1 ? length(schedules) : 1); ++schedule) {
      for (const Count virtual_stages : virtual_stage_counts()) {
        for (const Count overlaps : overlap_choices(virtual_stages)) {
          try {
            add({.stages = query_.stages,
                 .virtual_stages = static_cast<int>(virtual_stages),
                 .schedule = schedule,
                 .overlaps_experts = overlaps == 1});
          } catch (const InputError&) {
            // The schedule, or the layers that the scenario states, cannot take this shape.
            continue;
          }
        }
      }
    }
    return std::move(choices_);
  }

 private:
  std::vector<Count> virtual_stage_counts() const {
    std::vector<Count> counts{1};
    if (query_.stages == 1) return counts;
    for (Count count = 2; count <= max_virtual_stages; ++count) {
      const Count chunks = count * query_.stages;
      if (query_.micro_batches % query_.stages == 0 && chunks <= layers_ + 2 &&
          (states_layers() || round_up(layers_, chunks) - layers_ <= std::max(3, layers_ / 16)))
        counts.push_back(count);
    }
    return terms_.choices(sim::parallel_keys().virtual_stages, counts);
  }

  std::vector<Count> overlap_choices(Count virtual_stages) const {
    if (!query_.exchanges_tokens) return {0};
    const bool may_overlap =
        query_.framework->overlaps_experts && query_.micro_batches > 1 && (query_.stages == 1 || virtual_stages > 1);
    return terms_.choices(sim::parallel_keys().expert_overlap,
                          may_overlap ? std::vector<Count>{0, 1} : std::vector<Count>{0});
  }

  bool states_layers() const {
    const sim::ParallelKeys& keys = sim::parallel_keys();
    return terms_.settings.stated(keys.stage_layers) || terms_.settings.stated(keys.first_stage_layers) ||
           terms_.settings.stated(keys.last_stage_layers);
  }

  std::set<std::vector<int>> ways_to_share(const PipelineChoice& choice, const std::vector<int>& stage_of_chunk) const {
    const int chunks = length(stage_of_chunk);
    if (chunks == 1) return {{layers_}};
    if (states_layers()) {
      const Settings staged = plain_settings(terms_.settings).with({sim::parallel_keys().pipeline.set(choice.stages)});
      return {frameworks::load_scenario(staged.with(choice.changes)).parallel.pipeline.layers};
    }
    std::set<std::vector<int>> ways;
    if (layers_ % chunks == 0) ways.emplace(chunks, layers_ / chunks);
    const double head = query_.head_halves / 2.0;
    ways.insert(balanced_layers(layers_, stage_of_chunk, 0, head));
    if (layers_ % chunks != 0 || head >= 1)
      ways.insert(balanced_layers(layers_, stage_of_chunk, 1, std::max(1.0, head)));
    if (terms_.plain.model.has_stated_times())
      std::erase_if(ways, [](const std::vector<int>& shares) { return std::ranges::count(shares, 0) > 0; });
    return ways;
  }

  void add(PipelineChoice choice) {
    const sim::ParallelKeys& keys = sim::parallel_keys();
    const std::string& name = query_.framework->schedules[choice.schedule];
    const Plugins<sim::ScheduleMaker> makers = sim::pipeline_schedules();
    const sim::PipelineShape shape{.stages = choice.stages,
                                   .virtual_stages = choice.virtual_stages,
                                   .micro_batches = static_cast<int>(query_.micro_batches),
                                   .pairs_passes = choice.overlaps_experts};
    const sim::PipelineSchedule schedule =
        sim::Pipeline{makers[index_of_name("schedule", name, names_of(makers))]}.make_schedule(shape);
    const double idle = sim::check_schedule(schedule, shape).bubble;
    choice.bubble = shape.micro_batches * idle / (1 - idle);
    choice.splits_backward = schedule.splits_backward();
    if (choice.stages > 1 && name != sim::Pipeline().schedule.name) choice.changes.push_back(keys.schedule.set(name));
    if (choice.virtual_stages > 1) choice.changes.push_back(keys.virtual_stages.set(choice.virtual_stages));
    if (choice.overlaps_experts) choice.changes.push_back(keys.expert_overlap.set(true));

    for (const std::vector<int>& shares : ways_to_share(choice, schedule.stage_of_chunk)) {
      PipelineChoice& added = choices_.emplace_back(choice);
      added.longest_chunk = std::ranges::max(shares);
      added.last_chunk = shares.back();
      added.is_even = std::ranges::min(shares) == added.longest_chunk;
      added.leading_layers = std::reduce(shares.begin(), shares.begin() + choice.stages - 1);
      if (!added.is_even && !states_layers())
        added.changes.push_back(keys.stage_layers.set(fmt::format("[{}]", fmt::join(shares, ","))));
      // An earlier stage holds more activations, so a later one matters only if it has more layers, or is the last.
      for (int stage = 0, most = -1; stage < choice.stages; ++stage) {
        const StageLoad load = load_of(stage, schedule, shares);
        if (load.layers > most || stage + 1 == choice.stages) added.loads.push_back(load);
        most = std::max(most, load.layers);
      }
    }
  }

  const SearchTerms& terms_;
  const PipelineQuery& query_;
  int layers_;
  std::vector<PipelineChoice> choices_;
};

}  // namespace

const std::vector<PipelineChoice>& PipelineChoices::list(PipelineQuery query) const {
  const Count filling = Count{filling_rounds} * query.stages;
  if (query.micro_batches > filling) query.micro_batches = filling + (query.micro_batches % query.stages == 0 ? 0 : 1);
  if (query.stages == 1) query.head_halves = 0;
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = known_.try_emplace(query);
  if (is_new) entry->second = PipelineLister(terms_, query).list();
  return entry->second;
}

}  // namespace steptime::planning
