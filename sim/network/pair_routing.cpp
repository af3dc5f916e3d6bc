#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "core/limits.hpp"
#include "core/unit_text.hpp"
#include "sim/network/routing.hpp"

namespace steptime::sim {
namespace {

/// All pairs of a group, on one channel, which is also the number of their flow.
class PairRouter {
 public:
  PairRouter(const Router& router, const Partition& kinds, int channel)
      : router_(router), topology_(router.topology), domains_(router.channels.domains()), channel_(channel) {
    for (const int domain : kinds.representatives) load_inside(domain);
    if (domains_.count() == 1) return;
    for (int domain = 0; domain < domains_.count(); ++domain) {
      for (const Rank rank : domains_.members(domain)) {
        const topologies::Endpoint endpoint = router.channels.own_endpoint(channel, rank);
        route_.clear();
        topology_.append_way_out(endpoint, route_);
        members_.push_back({domain, endpoint.nic, route_.latency});
      }
    }
    if (topology_.cluster().network->routing == topologies::Routing::ecmp) {
      load_hashed_uplinks();
    } else {
      load_uplinks();
    }
    find_longest_crossing();
  }

  const Latency& longest_latency() const { return longest_; }

 private:
  struct Member {
    int domain;
    topologies::DeviceId nic;
    /// The latency between the GPU and its leaf switch.
    Duration latency;
  };

  void load_inside(int domain) {
    const std::span<const Rank> own = domains_.members(domain);
    const Count others = domains_.starts().back() - length(own);
    for (const Rank from : own) {
      for (const Rank to : own) {
        if (from == to) continue;
        topology_.find_route({from}, {to}, route_);
        router_.loads.add(route_.links, channel_, 1);
        longest_.raise_to(Latency::of(route_, topology_, router_.step_launch));
      }
      if (others == 0) continue;
      const topologies::Endpoint endpoint = router_.channels.own_endpoint(channel_, from);
      route_.clear();
      topology_.append_way_out(endpoint, route_);
      topology_.append_way_in(endpoint, route_);
      router_.loads.add(route_.links, channel_, others);
    }
  }

  void load_uplinks() {
    struct Below {
      Count ranks = 0;
      /// The pairs that have one rank below the switch and one elsewhere in the same domain.
      Count pairs_on_fabrics = 0;
    };
    std::map<topologies::LinkId, Below> uplinks;
    for (int domain = 0; domain < domains_.count(); ++domain) {
      const int size = length(domains_.members(domain));
      route_.clear();
      for (const Member& member : std::span(members_).subspan(domains_.starts()[domain], size))
        topology_.append_way_to_top(member.nic, route_);
      std::ranges::sort(route_.links);
      for (auto next = route_.links.begin(); next != route_.links.end();) {
        const Count below = std::upper_bound(next, route_.links.end(), *next) - next;
        Below& total = uplinks[*next];
        total.ranks += below;
        total.pairs_on_fabrics += below * (size - below);
        next += below;
      }
    }
    for (const auto& [link, below] : uplinks) {
      const Count pairs = below.ranks * (length(members_) - below.ranks) - below.pairs_on_fabrics;
      if (pairs > 0) router_.loads.add(std::array{link, topologies::reverse(link)}, channel_, pairs);
    }
  }

  void load_hashed_uplinks() {
    if (Count{length(members_)} * length(members_) > max_hashed_pairs) {
      throw InputError(
          fmt::format(R"(ECMP gives each pair of an all-to-all a route of its own, and {} have more pairs )"
                      R"(than the limit of {}; "adaptive" routing has no such limit)",
                      counted(length(members_), "rank"), grouped_count(max_hashed_pairs)));
    }
    for (const Member& from : members_) {
      route_.clear();
      for (const Member& to : members_) {
        if (from.domain != to.domain) topology_.append_uplinks(from.nic, to.nic, route_, channel_);
      }
      router_.loads.add(route_.links, channel_, 1);
    }
  }

  /// Returns the member that is furthest from `from` through the network, and the latency between them.
  std::pair<const Member*, Duration> furthest(const Member& from, bool in_other_domain) {
    std::pair<const Member*, Duration> found{&from, {}};
    for (const Member& to : members_) {
      if (&to == &from || (in_other_domain && to.domain == from.domain)) continue;
      route_.clear();
      topology_.append_uplinks(from.nic, to.nic, route_, channel_);
      if (const Duration latency = from.latency + route_.latency + to.latency; latency >= found.second)
        found = {&to, latency};
    }
    return found;
  }

  /// The network is a tree, so one end of the longest crossing is an end of the tree's diameter.
  void find_longest_crossing() {
    const Member& first_end = *furthest(members_.front(), false).first;
    const Member& second_end = *furthest(first_end, false).first;
    const Duration longest = std::max(furthest(first_end, true).second, furthest(second_end, true).second);
    longest_.raise_to(Latency::of({{}, longest, topologies::Plane::network}, topology_, router_.step_launch));
  }

  const Router& router_;
  const topologies::Topology& topology_;
  const NvlinkDomains& domains_;
  int channel_;
  /// In the order of their domains.
  std::vector<Member> members_;
  topologies::Route route_;
  Latency longest_;
};

}  // namespace

RoutedPattern route_all_pairs(const Router& router, const PlaneShares& shares) {
  const NvlinkDomains& domains = router.channels.domains();
  const Count ranks = domains.starts().back();
  const int channels = router.channels.count();
  const Count sends = ranks * (ranks - 1) * channels;
  RoutedPattern routed{{.shares = shares, .chunks = ranks * channels, .sent = sends, .sends = sends},
                       partition_by(domains.kinds())};
  std::vector<FlowPattern>& flows = routed.pattern.flows;
  router.loads.begin_phase(routed.pattern.chunks, shares);
  for (int channel = 0; channel < channels && ranks > 1; ++channel)
    flows.push_back({.pace = {.chain = PairRouter(router, routed.domains, channel).longest_latency()}, .heaviest = 1});
  router.loads.end_phase();
  routed.pattern.fabric_time = router.loads.fabric_time();
  routed.loads = router.loads.loads();
  // No send waits for another, so a flow takes the time of its busiest link and then its longest latency.
  for (const LinkLoad& load : routed.loads) {
    Pace& pace = flows[load.flow].pace;
    pace.steady = pace.busiest = std::max(pace.busiest, router.loads.time(std::array{load.link}, 1).crowded);
  }
  return routed;
}

}  // namespace steptime::sim
