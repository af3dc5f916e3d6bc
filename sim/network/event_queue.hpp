#pragma once

#include <limits>
#include <queue>
#include <vector>

#include "core/units.hpp"

namespace steptime::sim {

inline constexpr Duration never(std::numeric_limits<Count>::max());

/// Events in order of time. Simultaneous events come in an unspecified order, so nothing may depend on that order.
template <class Event>
class EventQueue {
 public:
  void push(Duration time, const Event& event) { heap_.push({time, event}); }
  Duration next_time() const { return heap_.empty() ? never : heap_.top().time; }

  Event pop() {
    const Event event = heap_.top().event;
    heap_.pop();
    return event;
  }

 private:
  struct Entry {
    Duration time;
    Event event;

    bool operator<(const Entry& other) const { return time > other.time; }
  };

  std::priority_queue<Entry> heap_;
};

}  // namespace steptime::sim
