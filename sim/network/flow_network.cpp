#include "sim/network/flow_network.hpp"

#include <algorithm>

#include "sim/network/event_queue.hpp"

namespace steptime::sim {
namespace {

class FlowNetwork final : public NetworkModel {
 public:
  FlowNetwork(FlowGraph graph, const CollectiveTuner& tuner)
      : graph_(std::move(graph)),
        tuner_(tuner),
        groups_(graph_.groups.size()),
        group_of_(tuner.communicators().size(), std::vector<int>(graph_.ranks.count())) {
    for (int group = 0; group < length(groups_); ++group) {
      for (const int member : graph_.groups[group].members)
        group_of_[graph_.groups[group].communicator][member] = group;
    }
    for (const Bandwidth rate : graph_.links) links_.add_link(rate);
    for (const FlowGraph::Flow& flow : graph_.flows) groups_[flow.group].flows.push_back(links_.add_flow(flow.uses));
  }

  const Partition& classes() const override { return graph_.ranks; }

  void enter(int rank_class, const Collective& collective) override {
    const int index = group_of_[collective.communicator][rank_class];
    Group& group = groups_[index];
    if (group.entered == 0) group.asked = collective;
    group.disagrees = group.disagrees || collective != group.asked;
    if (++group.entered < length(graph_.groups[index].members) || group.disagrees) return;
    group.entered = 0;
    group.all_entered = now_;
    group.plan = &tuner_.plans().at(collective);
    group.phase = -1;
    events_.push(now_ + group.plan->overhead, {Event::launched, index});
  }

  Duration advance(Duration limit, std::vector<Exit>& exits) override {
    while (exits.empty()) {
      for (const auto& [time, flow] : links_.share(now_)) events_.push(time, {Event::flow_may_finish, flow});
      now_ = std::min(limit, events_.next_time());
      if (now_ != events_.next_time() || now_ == never) break;
      while (events_.next_time() == now_) apply(events_.pop(), exits);
    }
    return now_;
  }

 private:
  struct Event {
    enum Kind { launched, flow_may_finish } kind;
    int subject;
  };

  struct Group {
    std::vector<int> flows;
    int entered = 0;
    Collective asked;
    bool disagrees = false;
    Duration all_entered;
    const CollectivePlan* plan = nullptr;
    int phase = 0;
    int running = 0;
  };

  void apply(const Event& event, std::vector<Exit>& exits) {
    if (event.kind == Event::launched) {
      begin_next_phase(event.subject, exits);
    } else if (links_.try_finish(event.subject, now_)) {
      const int group = graph_.flows[event.subject].group;
      if (--groups_[group].running == 0) begin_next_phase(group, exits);
    }
  }

  void begin_next_phase(int index, std::vector<Exit>& exits) {
    Group& group = groups_[index];
    const CollectivePlan& plan = *group.plan;
    const auto is_later = [&](const FlowGraph::Flow& flow) {
      return flow.method == plan.method && flow.phase > group.phase;
    };
    int next_phase = std::numeric_limits<int>::max();
    for (const int flow : group.flows) {
      if (is_later(graph_.flows[flow])) next_phase = std::min(next_phase, graph_.flows[flow].phase);
    }
    for (const int flow : group.flows) {
      if (!is_later(graph_.flows[flow]) || graph_.flows[flow].phase != next_phase) continue;
      start(flow, plan);
      ++group.running;
    }
    group.phase = next_phase;
    if (group.running > 0) return;
    for (const int member : graph_.groups[index].members)
      exits.push_back({member, plan.method.communicator, group.all_entered});
  }

  void start(int index, const CollectivePlan& plan) {
    const FlowGraph::Flow& flow = graph_.flows[index];
    const Duration alone = flow.pace.time(plan.encoding);
    const double bytes = real(plan.encoding.wire_size.count()) * flow.heaviest_share;
    const Count cap = std::max<Count>(1, static_cast<Count>(bytes / seconds(std::max(alone, Duration(1)))));
    links_.start(index, Work{cap} * alone.count(), Bandwidth(cap), now_);
  }

  FlowGraph graph_;
  const CollectiveTuner& tuner_;
  std::vector<Group> groups_;
  /// Each rank class's group, indexed by communicator and then by class.
  std::vector<std::vector<int>> group_of_;
  SharedLinks links_;
  EventQueue<Event> events_;
  Duration now_;
};

}  // namespace

std::unique_ptr<NetworkModel> make_flow_network(FlowGraph graph, const CollectiveTuner& tuner) {
  return std::make_unique<FlowNetwork>(std::move(graph), tuner);
}

}  // namespace steptime::sim
