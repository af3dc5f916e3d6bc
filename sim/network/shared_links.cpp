#include "sim/network/shared_links.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace steptime::sim {
namespace {

constexpr Count unlimited = std::numeric_limits<Count>::max();

}  // namespace

Duration time_for(Work work, Bandwidth rate) {
  const Work time = (work + rate.count() - 1) / rate.count();
  if (time >= unlimited) throw_overflow();
  return Duration(static_cast<Count>(time));
}

int SharedLinks::add_link(Bandwidth capacity) {
  links_.push_back({.capacity = checked_product(std::min(capacity.count(), unlimited / unit_weight), unit_weight)});
  return length(links_) - 1;
}

int SharedLinks::add_flow(std::span<const LinkUse> uses) {
  flows_.push_back({.uses = {uses.begin(), uses.end()}});
  return length(flows_) - 1;
}

void SharedLinks::start(int flow, Work work, Bandwidth cap, Duration now) {
  Flow& state = flows_[flow];
  state.remaining = work;
  state.updated = now;
  state.finish = Duration(unlimited);
  state.cap = cap.count();
  state.rate = 0;
  state.running = true;
  for (const LinkUse& use : state.uses) {
    links_[use.link].users.push_back({flow, use.weight});
    links_[use.link].demand += WideCount{state.cap} * use.weight;
  }
  started_flows_.push_back(flow);
}

bool SharedLinks::try_finish(int flow, Duration now) {
  Flow& state = flows_[flow];
  if (!state.running || state.finish != now) return false;
  state.running = false;
  for (const LinkUse& use : state.uses) {
    Link& link = links_[use.link];
    *std::ranges::find(link.users, flow, &User::flow) = link.users.back();
    link.users.pop_back();
    if (link.can_fill()) relieved_links_.push_back(use.link);
    link.demand -= WideCount{state.cap} * use.weight;
  }
  return true;
}

const std::vector<SharedLinks::Finish>& SharedLinks::share(Duration now) {
  finishes_.clear();
  ++visit_;
  for (const int flow : started_flows_) share_component(flow, now);
  for (const int link : relieved_links_) {
    for (const User& user : links_[link].users) share_component(user.flow, now);
  }
  started_flows_.clear();
  relieved_links_.clear();
  return finishes_;
}

void SharedLinks::collect_component(int seed_flow) {
  component_flows_.assign(1, seed_flow);
  component_links_.clear();
  flows_[seed_flow].visit = visit_;
  for (std::size_t next = 0; next < component_flows_.size(); ++next) {
    Flow& flow = flows_[component_flows_[next]];
    flow.frozen = false;
    for (const LinkUse& use : flow.uses) {
      Link& link = links_[use.link];
      if (!link.can_fill() || link.visit == visit_) continue;
      link.visit = visit_;
      link.spare = link.capacity;
      link.rising_weight = 0;
      link.is_stale = true;
      component_links_.push_back(use.link);
      for (const User& user : link.users) {
        link.rising_weight += user.weight;
        if (flows_[user.flow].visit == visit_) continue;
        flows_[user.flow].visit = visit_;
        component_flows_.push_back(user.flow);
      }
    }
  }
}

void SharedLinks::freeze(Flow& flow, Count rate, Duration now) {
  flow.frozen = true;
  for (const LinkUse& use : flow.uses) {
    if (!links_[use.link].can_fill()) continue;
    links_[use.link].spare -= rate * use.weight;
    links_[use.link].rising_weight -= use.weight;
    links_[use.link].is_stale = true;
  }
  if (rate == flow.rate) return;
  flow.remaining -= Work{flow.rate} * (now - flow.updated).count();
  flow.updated = now;
  flow.rate = rate;
  flow.finish = now + time_for(flow.remaining, Bandwidth(rate));
}

void SharedLinks::share_component(int seed_flow, Duration now) {
  if (flows_[seed_flow].visit == visit_) return;
  collect_component(seed_flow);

  Count lowest_cap = unlimited;
  for (const int flow : component_flows_) lowest_cap = std::min(lowest_cap, flows_[flow].cap);
  while (true) {
    std::erase_if(component_links_, [&](int link) { return links_[link].rising_weight == 0; });
    Count level = unlimited;
    for (const int index : component_links_) {
      Link& link = links_[index];
      if (std::exchange(link.is_stale, false)) link.fair_rate = std::max<Count>(1, link.spare / link.rising_weight);
      level = std::min(level, link.fair_rate);
    }
    if (lowest_cap <= level) {
      // Freezing a flow below the level only leaves the others more, so all such flows can go at once.
      lowest_cap = unlimited;
      for (const int index : component_flows_) {
        Flow& flow = flows_[index];
        if (!flow.frozen && flow.cap <= level) freeze(flow, flow.cap, now);
        if (!flow.frozen) lowest_cap = std::min(lowest_cap, flow.cap);
      }
      if (lowest_cap == unlimited) break;
      continue;
    }
    for (const int index : component_links_) {
      if (links_[index].fair_rate != level) continue;
      for (const User& user : links_[index].users) {
        if (!flows_[user.flow].frozen) freeze(flows_[user.flow], level, now);
      }
    }
  }

  Duration first(unlimited);
  for (const int flow : component_flows_) first = std::min(first, flows_[flow].finish);
  for (const int flow : component_flows_) {
    if (flows_[flow].finish == first) finishes_.push_back({first, flow});
  }
}

}  // namespace steptime::sim
