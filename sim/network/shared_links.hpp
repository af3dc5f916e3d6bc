// Flows that share links by max-min fairness (Bertsekas and Gallager, Data Networks, section 6.5).
//
// Flow f runs at rate r(f), at most its cap, and loads link l by weight(f, l) r(f). All rates rise together; when a
// link fills, its flows stop rising. For example, flows A and B share a link of 10, and B is capped at 2: B gets 2, A
// gets 8.
//
// Rates and remaining work are integers, and links that fill at the same rate are frozen together, so no result depends
// on the order of flows or links. Only flows that are connected to a change, through links that could fill, are solved
// again.
#pragma once

#include <span>
#include <vector>

#include "core/units.hpp"

namespace steptime::sim {

/// The weight of one connection at the flow's full rate.
inline constexpr Count unit_weight = 1 << 16;

/// A rate times a time, which is exact where a count of bytes would not be.
using Work = WideCount;

/// Returns the time that `work` takes at `rate`, rounded up.
Duration time_for(Work work, Bandwidth rate);

struct LinkUse {
  int link;
  Count weight;

  auto operator<=>(const LinkUse&) const = default;
};

class SharedLinks {
 public:
  struct Finish {
    Duration time;
    int flow;
  };

  int add_link(Bandwidth capacity);
  /// A flow may be started any number of times, one after another.
  int add_flow(std::span<const LinkUse> uses);
  int flow_count() const { return length(flows_); }

  void start(int flow, Work work, Bandwidth cap, Duration now);
  bool has_changed() const { return !started_flows_.empty() || !relieved_links_.empty(); }
  /// Call this once all the starts and stops of an instant are made. Returns the first finishes in each set of
  /// connected flows that changed; a later call may overtake them.
  const std::vector<Finish>& share(Duration now);
  /// Stops the flow if it is running and finishes now.
  bool try_finish(int flow, Duration now);

 private:
  struct Flow {
    std::vector<LinkUse> uses;
    Work remaining = 0;
    Duration updated;
    Duration finish;
    Count cap = 0;
    Count rate = 0;
    Count visit = 0;
    bool running = false;
    bool frozen = false;
  };

  struct User {
    int flow;
    Count weight;
  };

  struct Link {
    /// The link's rate times unit_weight. `spare` is on the same scale.
    Count capacity = 0;
    /// What the users would take at their caps, on that scale too.
    WideCount demand = 0;
    std::vector<User> users;
    Count visit = 0;
    Count spare = 0;
    Count rising_weight = 0;
    Count fair_rate = 0;
    /// Whether `fair_rate` must be worked out again.
    bool is_stale = true;

    bool can_fill() const { return demand > capacity; }
  };

  void share_component(int seed_flow, Duration now);
  void collect_component(int seed_flow);
  void freeze(Flow& flow, Count rate, Duration now);

  std::vector<Flow> flows_;
  std::vector<Link> links_;
  std::vector<int> started_flows_;
  std::vector<int> relieved_links_;
  Count visit_ = 0;
  // These are members only so that their storage is reused.
  std::vector<int> component_flows_;
  std::vector<int> component_links_;
  std::vector<Finish> finishes_;
};

}  // namespace steptime::sim
