#include "sim/engine/compiled_program.hpp"

#include <algorithm>
#include <limits>

namespace steptime::sim {

CompiledProgram::CompiledProgram(const Program& program, const std::map<Collective, CollectivePlan>& plans,
                                 bool feels_interference)
    : task_count_(length(program.tasks)) {
  const std::vector<int> communicators = program.communicators();
  for (int index = 0; index < length(communicators); ++index) {
    lane_of_communicator_.resize(communicators[index] + 1);
    lane_of_communicator_.back() = index + 1;
  }
  struct Place {
    int lane;
    int position;
  };
  const int max_lanes = length(communicators) + stream_of(0);
  ensure(max_lanes <= std::numeric_limits<Lanes>::digits, "a rank's streams fit in a set of lanes");
  interferers_.resize(max_lanes);
  lanes_.resize(max_lanes);
  std::vector<std::pair<int, const CollectivePlan*>> kinds;
  std::vector<int> lane_sizes(max_lanes);
  for (const int count : program.tasks.counts()) {
    const Task& task = program.tasks.distinct()[kinds.size()];
    const std::optional<Collective> call = task.call();
    const int lane = call ? lane_of(call->communicator) : task.computes() ? 0 : length(communicators) + task.stream();
    kinds.emplace_back(lane, call ? &plans.at(*call) : nullptr);
    lane_sizes[lane] += count;
  }
  for (int lane = 0; lane < max_lanes; ++lane) lanes_[lane].reserve(lane_sizes[lane]);

  std::vector<Place> places;
  places.reserve(task_count_);
  // A vector clock for each task: how many tasks of compute and of each communicator must end before it starts.
  const int clocked = 1 + length(communicators);
  std::vector<int> clocks(static_cast<std::size_t>(task_count_) * clocked);
  const auto clock_of = [&](TaskId id) {
    return std::span(clocks).subspan(static_cast<std::size_t>(id) * clocked, clocked);
  };
  TaskId since = step_start;
  Duration issuing;
  for (TaskId id = 0; id < task_count_; ++id) {
    const Task& task = program.tasks[id];
    const int lane = kinds[program.tasks.kinds()[id]].first;
    const CollectivePlan* plan = kinds[program.tasks.kinds()[id]].second;
    Instruction instruction{.task = id,
                            .host_since = since,
                            .host_delay = issuing,
                            .duration = task.duration(),
                            .plan = plan,
                            .first_awaited = length(awaited_)};
    // Compute may begin early enough to end just as its last kernel is issued.
    if (task.computes()) instruction.host_delay += task.host_time - task.duration();

    const std::span<int> clock = clock_of(id);
    const auto await = [&](TaskId earlier) {
      const auto [other, position] = places[earlier];
      if (other < clocked && clock[other] > position) return;
      std::ranges::transform(clock, clock_of(earlier), clock.begin(),
                             [](int own, int its) { return std::max(own, its); });
      if (other < clocked) clock[other] = std::max(clock[other], position + 1);
      if (other == lane) return;
      awaited_.push_back(earlier);
      lanes_[other][position].wakes |= Lanes{1} << lane;
    };
    if (!lanes_[lane].empty()) await(lanes_[lane].back().task);
    for (const int back : task.waits_back) await(id - back);
    if (since != step_start) await(since);
    instruction.awaited_count = length(awaited_) - instruction.first_awaited;
    if (feels_interference && std::holds_alternative<Collective>(task.work))
      interferers_[lane].push_back({id, static_cast<int>(instruction.plan->slowdown * whole_share), clock[0]});
    places.push_back({lane, length(lanes_[lane])});
    lanes_[lane].push_back(instruction);

    issuing = task.holds_host ? Duration() : issuing + task.host_time;
    if (task.holds_host) since = id;
  }
  std::erase_if(interferers_, [](const std::vector<Interferer>& of_lane) { return of_lane.empty(); });

  for (int lane = 1; lane < clocked; ++lane) {
    for (int position = 0; position < length(lanes_[lane]); ++position) {
      Instruction& instruction = lanes_[lane][position];
      for (int other = 1; other < clocked; ++other) {
        const int first_unended = clock_of(instruction.task)[other];
        if (first_unended < length(lanes_[other]) && clock_of(lanes_[other][first_unended].task)[lane] <= position)
          instruction.beside |= mask_of(communicators[other - 1]);
      }
    }
  }
}

}  // namespace steptime::sim
