#include "sim/network/flow_network.hpp"

#include <algorithm>

#include "sim/network/event_queue.hpp"

namespace steptime::sim {
namespace {

class FlowNetwork final : public NetworkModel {
 public:
  explicit FlowNetwork(const FlowGraph& graph) : graph_(graph), groups_(graph.groups.size()) {
    for (int group = 0; group < length(groups_); ++group) {
      const auto& [communicator, members] = graph.groups[group];
      group_of_.resize(std::max(length(group_of_), communicator + 1));
      group_of_[communicator].resize(graph.ranks.count());
      for (const int member : members) group_of_[communicator][member] = group;
    }
    for (const Bandwidth rate : graph.links) links_.add_link(rate);
    for (const FlowGraph::Flow& flow : graph.flows) groups_[flow.group].flows.push_back(links_.add_flow(flow.uses));
  }

  const Partition& classes() const override { return graph_.ranks; }

  void enter(int rank_class, const CollectivePlan& plan, Duration time, CommunicatorMask beside,
             std::vector<Exit>& exits) override {
    const int index = group_of_[plan.method.communicator][rank_class];
    Group& group = groups_[index];
    if (group.entered == 0) {
      group.plan = &plan;
      group.beside = 0;
    }
    group.beside |= beside;
    group.disagrees = group.disagrees || group.plan != &plan;
    group.all_entered = std::max(group.all_entered, time);
    if (++group.entered < length(graph_.groups[index].members) || group.disagrees) return;
    group.entered = 0;
    group.phases_left = phases_of(group, plan);
    go_on(index, group.all_entered + plan.overhead, exits);
  }

  Duration advance(Duration limit, std::vector<Exit>& exits) override {
    while (exits.empty()) {
      if (links_.has_changed()) {
        for (const auto& [time, flow] : links_.share(now_)) events_.push(time, {Event::flow_may_finish, flow});
      }
      now_ = std::min(limit, events_.next_time());
      if (now_ != events_.next_time() || now_ == never) break;
      while (events_.next_time() == now_) apply(events_.pop(), exits);
    }
    return now_;
  }

 private:
  struct Event {
    enum Kind { phase_begins, flow_may_finish } kind;
    int subject;
  };

  /// One phase of one collective on one group.
  struct Phase {
    struct SharingFlow {
      int flow;
      Work work;
      Bandwidth cap;
    };

    /// The time of the slowest flow if nothing else runs.
    Duration alone;
    std::vector<SharingFlow> sharing;
    CommunicatorMask rivals = 0;
  };

  struct Group {
    std::vector<int> flows;
    /// The phases of each plan that has run, indexed by its number.
    std::vector<std::vector<Phase>> phases;
    int entered = 0;
    const CollectivePlan* plan = nullptr;
    CommunicatorMask beside = 0;
    bool disagrees = false;
    Duration all_entered;
    std::span<const Phase> phases_left;
    Duration earliest_end_of_phase;
    int running = 0;
  };

  const std::vector<Phase>& phases_of(Group& group, const CollectivePlan& plan) const {
    if (plan.number >= length(group.phases)) group.phases.resize(plan.number + 1);
    std::vector<Phase>& phases = group.phases[plan.number];
    if (!phases.empty()) return phases;
    for (const int index : group.flows) {
      const FlowGraph::Flow& flow = graph_.flows[index];
      if (flow.method != plan.method) continue;
      phases.resize(std::max(length(phases), flow.phase + 1));
      Phase& phase = phases[flow.phase];
      const Duration alone = flow.pace.time(plan.encoding);
      phase.alone = std::max(phase.alone, alone);
      if (flow.uses.empty()) continue;
      phase.rivals |= flow.rivals;
      const double bytes = real(plan.encoding.wire_size.count()) * flow.heaviest_share;
      const Count cap = std::max<Count>(1, static_cast<Count>(bytes / seconds(std::max(alone, Duration(1)))));
      phase.sharing.push_back({index, Work{cap} * alone.count(), Bandwidth(cap)});
    }
    return phases;
  }

  /// Passes the phases that can meet no rival, from `time` on. Then the group waits for the clock, or leaves.
  void go_on(int index, Duration time, std::vector<Exit>& exits) {
    Group& group = groups_[index];
    for (; !group.phases_left.empty(); group.phases_left = group.phases_left.subspan(1)) {
      if ((group.phases_left.front().rivals & group.beside) != 0)
        return events_.push(time, {Event::phase_begins, index});
      time += group.phases_left.front().alone;
    }
    for (const int member : graph_.groups[index].members)
      exits.push_back({member, group.plan->method.communicator, group.all_entered, time});
  }

  void apply(const Event& event, std::vector<Exit>& exits) {
    if (event.kind == Event::phase_begins) {
      Group& group = groups_[event.subject];
      const Phase& phase = group.phases_left.front();
      group.phases_left = group.phases_left.subspan(1);
      group.earliest_end_of_phase = now_ + phase.alone;
      group.running = length(phase.sharing);
      for (const auto& [flow, work, cap] : phase.sharing) links_.start(flow, work, cap, now_);
    } else if (links_.try_finish(event.subject, now_)) {
      const int index = graph_.flows[event.subject].group;
      if (--groups_[index].running == 0) go_on(index, std::max(now_, groups_[index].earliest_end_of_phase), exits);
    }
  }

  const FlowGraph& graph_;
  std::vector<Group> groups_;
  /// Each rank class's group, indexed by communicator and then by class.
  std::vector<std::vector<int>> group_of_;
  SharedLinks links_;
  EventQueue<Event> events_;
  Duration now_;
};

}  // namespace

std::unique_ptr<NetworkModel> make_flow_network(const FlowGraph& graph) { return std::make_unique<FlowNetwork>(graph); }

}  // namespace steptime::sim
