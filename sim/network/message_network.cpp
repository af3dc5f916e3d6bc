#include "sim/network/message_network.hpp"

#include <array>
#include <limits>
#include <utility>

#include "sim/network/event_queue.hpp"
#include "sim/network/message_layout.hpp"

namespace steptime::sim {
namespace {

constexpr int none = MessageLayout::none;

/// NCCL_STEPS in NCCL 2.28, src/include/device.h.
constexpr Count slots = 8;
constexpr Count everything = std::numeric_limits<Count>::max();

struct CallInFlight;
struct Line;

struct Junction {
  const MessageLayout::Junction* layout;
  /// The sends that every feeding line has delivered, and how many lines have delivered no more than that.
  Count level = 0;
  int laggards = 0;
  /// The sends that every waiting line has delivered in its turn. Where no line waits, nothing is ever held.
  Count passed_on = 0;
};

struct Line {
  CallInFlight* call;
  const MessageLayout::Line* layout;
  Junction* awaited;
  Junction* fed;
  Count sends;
  Count lag;
  /// The sends that the receiver's slots hold.
  Count window;
  Work work;
  Duration time_at_cap;
  Duration latency;

  /// The number of things that block the line: each end that has not entered, and the sender's earlier phases.
  int locks = 0;
  bool is_sending = false;
  Count started = 0;
  Count delivered = 0;
  Duration free_at;
};

struct Station {
  int phase = 0;
  /// The number of the station's lines that have not finished, by phase.
  std::vector<int> unfinished;
};

/// One collective on one group.
struct CallInFlight {
  const MessageLayout* layout = nullptr;
  const CollectivePlan* plan = nullptr;
  std::vector<Rank> members;
  std::vector<Line> lines;
  std::vector<Junction> junctions;
  std::vector<Station> stations;
  /// For each member, the number of its lines that have not finished, plus one until it has launched.
  std::vector<int> unfinished;
  int left = 0;
  Duration all_entered;
};

struct Event {
  enum Kind : int { arrived, sent_last, flow_may_finish, entered, launched } kind;
  /// The flow for `flow_may_finish`, the rank for `entered`, or the member of `call` for `launched`.
  int number;
  union {
    Line* line;
    CallInFlight* call;
    const CollectivePlan* plan;
  };
};

class MessageNetwork final : public NetworkModel {
 public:
  explicit MessageNetwork(const CollectiveTuner& tuner)
      : tuner_(tuner),
        layouts_(lay_out_messages(tuner, links_)),
        ranks_(singletons(tuner.topology().cluster().ranks())),
        line_of_flow_(links_.flow_count()) {}

  const Partition& classes() const override { return ranks_; }

  void enter(int rank, const CollectivePlan& plan, Duration time, CommunicatorMask /*beside*/,
             std::vector<Exit>& /*exits*/) override {
    events_.push(time, {Event::entered, rank, {.plan = &plan}});
  }

  Duration advance(Duration limit, std::vector<Exit>& exits) override {
    while (exits_.empty()) {
      if (links_.has_changed()) {
        for (const auto& [time, flow] : links_.share(now_)) events_.push(time, {Event::flow_may_finish, flow, {}});
      }
      now_ = std::min(limit, events_.next_time());
      if (now_ != events_.next_time() || now_ == never) break;
      while (events_.next_time() == now_) apply(events_.pop());
    }
    if (std::exchange(has_finished_call_, false)) {
      std::erase_if(calls_, [](const auto& entry) { return entry.second.left == length(entry.second.members); });
    }
    exits.swap(exits_);
    return now_;
  }

 private:
  void join(int rank, const CollectivePlan& plan) {
    const Communicator& communicator = tuner_.communicators()[plan.method.communicator];
    const int group = communicator.group_of(rank);
    const int number = calls_made_[{plan.method.communicator, rank}]++;
    const auto [entry, is_new] = calls_.try_emplace({plan.method.communicator, group, number});
    CallInFlight& call = entry->second;
    if (is_new) open(call, plan, group);
    if (call.plan != &plan) return;
    call.all_entered = now_;
    events_.push(now_ + plan.overhead, {Event::launched, communicator.place_of(rank), {.call = &call}});
  }

  void open(CallInFlight& call, const CollectivePlan& plan, int group) {
    const MessageLayout& layout = layouts_.at({plan.method, group});
    call = {&layout, &plan, tuner_.communicators()[plan.method.communicator].members(group)};
    call.unfinished.assign(call.members.size(), 1);
    call.stations.assign(layout.stations.size(), {0, std::vector<int>(layout.phases)});
    for (const MessageLayout::Junction& junction : layout.junctions)
      call.junctions.push_back({&junction, 0, length(junction.feeding), junction.waiting.empty() ? everything : 0});

    const Encoding& encoding = plan.encoding;
    const Work chunk =
        Work{encoding.wire_size.count()} * picoseconds_per_second / (Work{layout.chunks} * encoding.slices);
    const Work slot = Work{tuner_.settings().costs.protocols[encoding.protocol].slice.count()} * picoseconds_per_second;
    call.lines.reserve(layout.lines.size());
    for (const MessageLayout::Line& line : layout.lines) {
      const Connection& connection = line.connection;
      const Work work = chunk * connection.width;
      const Count per_slot = static_cast<Count>(std::clamp<Work>(slot / std::max<Work>(1, work), 1, encoding.slices));
      call.lines.push_back({.call = &call,
                            .layout = &line,
                            .awaited = line.awaited == none ? nullptr : &call.junctions[line.awaited],
                            .fed = &call.junctions[line.fed],
                            .sends = Count{connection.steps} * encoding.slices,
                            .lag = Count{connection.lag} * encoding.slices,
                            .window = slots * per_slot,
                            .work = work,
                            .time_at_cap = time_for(work, line.cap),
                            .latency = line.latency.total(encoding),
                            .locks = connection.phase > 0 ? 1 : 0});
      for (const int station : {line.sender, line.receiver}) {
        ++call.stations[station].unfinished[connection.phase];
        if (const int member = layout.stations[station].member; member != none) {
          ++call.unfinished[member];
          ++call.lines.back().locks;
        }
      }
    }
    for (int station = 0; station < length(call.stations); ++station) pass_finished_phases(call, station);
  }

  void apply(const Event& event) {
    if (event.kind == Event::arrived) {
      arrive(*event.line);
    } else if (event.kind == Event::sent_last) {
      finish_end(*event.line, event.line->layout->sender);
    } else if (event.kind == Event::entered) {
      join(event.number, *event.plan);
    } else if (event.kind == Event::launched) {
      launch(*event.call, event.number);
    } else if (links_.try_finish(event.number, now_)) {
      Line& line = *line_of_flow_[event.number];
      line.is_sending = false;
      announce(line, now_);
      send(line);
    }
  }

  void launch(CallInFlight& call, int member) {
    for (const int index : call.layout->stations_of_member[member]) {
      const MessageLayout::Station& station = call.layout->stations[index];
      for (const int line : station.outgoing) unlock(call.lines[line]);
      for (const int line : station.incoming) unlock(call.lines[line]);
    }
    count_down(call, member);
  }

  void unlock(Line& line) {
    if (--line.locks == 0) send(line);
  }

  /// Starts every send that the line is allowed. If the line has no shared link, each send's end is known at once.
  void send(Line& line) {
    if (line.locks > 0 || line.is_sending) return;
    const Count ready = line.awaited == nullptr ? line.sends : std::min(line.sends, line.awaited->level + line.lag);
    while (line.started < ready && line.started - line.window < line.fed->passed_on) {
      ++line.started;
      if (const int flow = line.layout->flow; flow != none) {
        line.is_sending = true;
        line_of_flow_[flow] = &line;
        links_.start(flow, line.work, line.layout->cap, now_);
        return;
      }
      line.free_at = std::max(now_, line.free_at) + line.time_at_cap;
      announce(line, line.free_at);
    }
  }

  void announce(Line& line, Duration last_byte_leaves) {
    events_.push(last_byte_leaves + line.latency, {Event::arrived, 0, {.line = &line}});
    if (line.started == line.sends) events_.push(last_byte_leaves, {Event::sent_last, 0, {.line = &line}});
  }

  void arrive(Line& line) {
    Junction& junction = *line.fed;
    std::vector<Line>& lines = line.call->lines;
    if (line.delivered++ == junction.level && --junction.laggards == 0) {
      ++junction.level;
      for (const int feeding : junction.layout->feeding)
        junction.laggards += lines[feeding].delivered == junction.level ? 1 : 0;
      for (const int waiting : junction.layout->waiting) send(lines[waiting]);
    }
    if (line.awaited != nullptr) free_slots(*line.awaited, lines);
    if (line.delivered == line.sends) finish_end(line, line.layout->receiver);
  }

  void free_slots(Junction& junction, std::vector<Line>& lines) {
    junction.passed_on = everything;
    for (const int waiting : junction.layout->waiting)
      junction.passed_on = std::min(junction.passed_on, lines[waiting].delivered);
    for (const int feeding : junction.layout->feeding) send(lines[feeding]);
  }

  void finish_end(const Line& line, int station) {
    CallInFlight& call = *line.call;
    --call.stations[station].unfinished[line.layout->connection.phase];
    pass_finished_phases(call, station);
    if (const int member = call.layout->stations[station].member; member != none) count_down(call, member);
  }

  void pass_finished_phases(CallInFlight& call, int index) {
    Station& station = call.stations[index];
    while (station.phase + 1 < call.layout->phases && station.unfinished[station.phase] == 0) {
      ++station.phase;
      for (const int line : call.layout->stations[index].outgoing) {
        if (call.layout->lines[line].connection.phase == station.phase) unlock(call.lines[line]);
      }
    }
  }

  void count_down(CallInFlight& call, int member) {
    if (--call.unfinished[member] > 0) return;
    exits_.push_back({call.members[member], call.plan->method.communicator, call.all_entered, now_});
    if (++call.left == length(call.members)) has_finished_call_ = true;
  }

  const CollectiveTuner& tuner_;
  SharedLinks links_;
  MessageLayouts layouts_;
  Partition ranks_;
  std::vector<Line*> line_of_flow_;
  /// The number of calls so far, by communicator and rank. Collectives match by their order, as in NCCL.
  std::map<std::pair<int, Rank>, int> calls_made_;
  /// The calls in flight, by communicator, group and sequence number.
  std::map<std::array<int, 3>, CallInFlight> calls_;
  bool has_finished_call_ = false;
  EventQueue<Event> events_;
  std::vector<Exit> exits_;
  Duration now_;
};

}  // namespace

std::unique_ptr<NetworkModel> make_message_network(const CollectiveTuner& tuner) {
  return std::make_unique<MessageNetwork>(tuner);
}

}  // namespace steptime::sim
