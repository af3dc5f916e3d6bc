#include "tools/bench/simgrid_ring.hpp"

#include <deque>
#include <string>

#include <simgrid/s4u.hpp>

namespace steptime::bench {
namespace {

namespace s4u = simgrid::s4u;

constexpr double cable_rate = 50e9;
constexpr double cable_latency = 500e-9;
constexpr std::uint64_t buffer_size = 25 << 20;

struct RingRank {
  s4u::Host* host = nullptr;
  /// To the next rank. Links have none, so that a sender is free once its last byte has left.
  double latency = 0;
  std::deque<double> arrival_times;
  s4u::SemaphorePtr has_arrival = s4u::Semaphore::create(0);
  s4u::SemaphorePtr has_entered = s4u::Semaphore::create(0);
};

void build_platform(const RingWorkload& workload, std::vector<RingRank>& ranks) {
  s4u::NetZone* zone = s4u::create_full_zone("cluster");
  const auto cable = [&](const std::string& name, double rate) {
    return zone->create_split_duplex_link(name, rate)->seal();
  };
  const int count = static_cast<int>(ranks.size());
  std::vector<s4u::Link*> nics;
  std::vector<s4u::Link*> uplinks;
  for (int rank = 0; rank < count; ++rank) {
    ranks[rank].host = zone->create_host("host" + std::to_string(rank), 1e9)->seal();
    nics.push_back(cable("nic" + std::to_string(rank), rank == workload.slow_rank ? cable_rate / 4 : cable_rate));
    if (rank % workload.hosts_per_leaf != 0) continue;
    uplinks.push_back(
        cable("uplink" + std::to_string(rank), cable_rate * workload.hosts_per_leaf / workload.oversubscription));
  }
  for (int rank = 0; rank < count; ++rank) {
    using Direction = s4u::LinkInRoute::Direction;
    const int next = (rank + 1) % count;
    const int leaf = workload.slots[rank] / workload.hosts_per_leaf;
    const int next_leaf = workload.slots[next] / workload.hosts_per_leaf;
    std::vector<s4u::LinkInRoute> route{{nics[rank], Direction::UP}};
    if (leaf != next_leaf)
      route.insert(route.end(), {{uplinks[leaf], Direction::UP}, {uplinks[next_leaf], Direction::DOWN}});
    route.emplace_back(nics[next], Direction::DOWN);
    ranks[rank].latency = cable_latency * static_cast<double>(route.size());
    zone->add_route(ranks[rank].host->get_netpoint(), ranks[next].host->get_netpoint(), nullptr, nullptr, route, false);
  }
  zone->seal();
}

void train(RingRank& own, RingRank& next, std::size_t count, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    s4u::this_actor::sleep_for(1e-3);
    own.has_entered->release();
    next.has_entered->acquire();
    for (std::size_t step = 0; step < 2 * (count - 1); ++step) {
      s4u::Comm::sendto(own.host, next.host, buffer_size / count);
      next.arrival_times.push_back(s4u::Engine::get_clock() + own.latency);
      next.has_arrival->release();
      own.has_arrival->acquire();
      s4u::this_actor::sleep_until(own.arrival_times.front());
      own.arrival_times.pop_front();
    }
  }
}

}  // namespace

double simulate_in_simgrid(const RingWorkload& workload) {
  s4u::Engine engine("steptime-bench");
  xbt_log_control_set("root.thresh:warning");
  // Plain max-min sharing, with none of the corrections for TCP, and a clock finer than a send.
  for (const char* setting :
       {"network/model:CM02", "network/crosstraffic:0", "network/TCP-gamma:0", "surf/precision:1e-12"}) {
    s4u::Engine::set_config(setting);
  }
  std::vector<RingRank> ranks(workload.slots.size());
  build_platform(workload, ranks);
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    s4u::Actor::create("rank", ranks[rank].host, [&, rank] {
      train(ranks[rank], ranks[(rank + 1) % ranks.size()], ranks.size(), workload.rounds);
    });
  }
  engine.run();
  return s4u::Engine::get_clock();
}

}  // namespace steptime::bench
