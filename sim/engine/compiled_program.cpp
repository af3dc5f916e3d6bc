#include "sim/engine/compiled_program.hpp"

#include <algorithm>

namespace steptime::sim {

CompiledProgram::CompiledProgram(const Program& program, const std::map<Collective, CollectivePlan>& plans,
                                 bool feels_interference)
    : task_count_(length(program.tasks)), communicators_(program.communicators()), lanes_(communicators_.size() + 1) {
  struct Place {
    int lane;
    int position;
    /// How many compute tasks must have ended by the time that this task has.
    int computed;
  };
  const int max_lanes = length(communicators_) + stream_of(0);
  ensure(max_lanes <= std::numeric_limits<Lanes>::digits, "a rank's streams fit in a set of lanes");
  interferers_.resize(max_lanes);
  std::vector<Place> places;
  places.reserve(task_count_);
  TaskId since = step_start;
  Duration issuing;
  for (TaskId id = 0; id < task_count_; ++id) {
    const Task& task = program.tasks[id];
    const std::optional<Collective> call = task.call();
    const int lane = call ? lane_of(call->communicator) : task.computes() ? 0 : length(communicators_) + task.stream();
    lanes_.resize(std::max(length(lanes_), lane + 1));
    Instruction instruction{.task = id,
                            .host_since = since,
                            .host_delay = issuing,
                            .duration = task.duration(),
                            .plan = call ? &plans.at(*call) : nullptr,
                            .first_awaited = length(awaited_)};
    // Compute may begin early enough to end just as its last kernel is issued.
    if (task.computes()) instruction.host_delay += task.host_time - task.duration();

    int computed = lanes_[lane].empty() ? 0 : places[lanes_[lane].back().task].computed;
    const auto await = [&](TaskId earlier) {
      const Place& place = places[earlier];
      if (place.lane == lane) return;
      awaited_.push_back(earlier);
      lanes_[place.lane][place.position].wakes |= Lanes{1} << lane;
      computed = std::max(computed, place.computed);
    };
    std::ranges::for_each(task.after, await);
    if (since != step_start) await(since);
    instruction.awaited_count = length(awaited_) - instruction.first_awaited;
    if (feels_interference && std::holds_alternative<Collective>(task.work))
      interferers_[lane].push_back({id, static_cast<int>(instruction.plan->slowdown * whole_share), computed});
    places.push_back({lane, length(lanes_[lane]), task.computes() ? length(lanes_[lane]) + 1 : computed});
    lanes_[lane].push_back(instruction);

    issuing = task.holds_host ? Duration() : issuing + task.host_time;
    if (task.holds_host) since = id;
  }
  std::erase_if(interferers_, [](const std::vector<Interferer>& of_lane) { return of_lane.empty(); });
}

int CompiledProgram::lane_of(int communicator) const {
  return 1 + static_cast<int>(std::ranges::lower_bound(communicators_, communicator) - communicators_.begin());
}

}  // namespace steptime::sim
