#include "sim/network/skeleton.hpp"

#include <tuple>
#include <utility>

#include <fmt/format.h>

#include "core/limits.hpp"
#include "core/numbering.hpp"
#include "core/unit_text.hpp"

namespace steptime::sim {
namespace {

using Leg = SkeletonPhase::Leg;

/// Puts each item after all that feed the junction which it waits for.
template <class Item, class WaitOf>
void sort_by_waiting(std::vector<Item>& items, int junctions, WaitOf wait_of) {
  std::vector<int> arrivals_left(junctions);
  for (const Item& item : items) ++arrivals_left[wait_of(item).fed];
  std::vector<int> first_waiting(junctions, -1);
  std::vector<int> next_waiting(items.size());
  std::vector<Item> sorted;
  sorted.reserve(items.size());
  for (int index = 0; index < length(items); ++index) {
    const int awaited = wait_of(items[index]).awaited;
    if (arrivals_left[awaited] == 0) {
      sorted.push_back(items[index]);
    } else {
      next_waiting[index] = std::exchange(first_waiting[awaited], index);
    }
  }
  for (std::size_t next = 0; next < sorted.size(); ++next) {
    const int fed = wait_of(sorted[next]).fed;
    if (--arrivals_left[fed] > 0) continue;
    for (int index = first_waiting[fed]; index >= 0; index = next_waiting[index]) sorted.push_back(items[index]);
  }
  ensure(sorted.size() == items.size(), "a pipeline never waits for itself");
  items = std::move(sorted);
}

/// Makes the Skeleton of one variant. Its crossings come first, since the classes of domains depend on every variant's.
class SkeletonMaker {
 public:
  SkeletonMaker(Shape shape, Algorithm algorithm) : shape_(std::move(shape)), schedule_(algorithm->schedule(shape_)) {
    skeleton_.chunks = schedule_.chunks;
    skeleton_.phases.resize(schedule_.phases);
    for (int domain = 0; domain < domain_count() && domain_count() > 1; ++domain) {
      add_crossings(domain, shape_.head(domain));
      if (shape_.tail(domain) != shape_.head(domain)) add_crossings(domain, shape_.tail(domain));
    }
  }

  int domain_count() const { return shape_.nvlink_domains(); }

  /// Appends how many crossings use each of the domain's gates.
  void describe(int domain, std::vector<int>& description) const {
    for (const std::vector<int>& uses : gate_uses_) description.push_back(uses[domain]);
  }

  Skeleton finish(const Partition& domains) && {
    for (const int domain : domains.representatives) add_inside(domain);
    for (SkeletonPhase& phase : skeleton_.phases) {
      if (phase.ring_steps > 0) continue;
      for (DomainPhase& inside : phase.insides) order_inside(inside);
      if (!phase.legs.empty()) order_legs(phase, domains);
    }
    return std::move(skeleton_);
  }

 private:
  const std::vector<Connection>& connections_from(Peer peer) {
    connections_.clear();
    schedule_.connections_from(peer, connections_);
    return connections_;
  }

  bool is_in(Peer peer, int domain) const {
    return (peer >= shape_.head(domain) && peer <= shape_.tail(domain)) || peer == shape_.switch_of(domain);
  }

  int use_gate(const Connection& crossing, int domain, bool leaves) {
    const Peer peer = leaves ? crossing.from : crossing.to;
    ensure(peer == shape_.head(domain) || peer == shape_.tail(domain), "only heads and tails talk to other domains");
    const Skeleton::Gate gate{crossing, leaves, peer == shape_.head(domain)};
    const auto timing = [](const Skeleton::Gate& of) {
      const Connection& own = of.connection;
      return std::tie(of.leaves, of.is_at_head, own.phase, own.steps, own.width, own.stage, own.awaited_stage, own.lag);
    };
    std::vector<Skeleton::Gate>& gates = skeleton_.gates;
    const auto number = static_cast<int>(std::ranges::find(gates, timing(gate), timing) - gates.begin());
    if (number == length(gates)) {
      gates.push_back(gate);
      gate_uses_.emplace_back(domain_count());
    }
    ++gate_uses_[number][domain];
    return number;
  }

  void add_crossings(int domain, Peer peer) {
    for (const Connection& connection : connections_from(peer)) {
      if (is_in(connection.to, domain)) continue;
      const int other = shape_.domain_of(connection.to);
      skeleton_.phases[connection.phase].legs.push_back(
          {domain, use_gate(connection, domain, true), other, use_gate(connection, other, false)});
    }
  }

  void add_inside(int domain) {
    const Peer head = shape_.head(domain);
    const int size = shape_.tail(domain) + 1 - head;
    const auto junction = [](Peer peer, int stage) { return stage == no_stage ? 0 : 1 + peer * max_stages + stage; };
    const int first_gate_junction = junction(size + 1, 0);
    for (SkeletonPhase& phase : skeleton_.phases)
      phase.insides.push_back({.junctions = first_gate_junction + length(skeleton_.gates)});
    Count count = 0;
    const auto add = [&](Connection connection, Peer from, Peer to, int gate) {
      connection.from = from;
      connection.to = to;
      Wait wait{junction(from, connection.awaited_stage), junction(to, connection.stage)};
      if (gate != DomainPhase::inner)
        (skeleton_.gates[gate].leaves ? wait.fed : wait.awaited) = first_gate_junction + gate;
      SkeletonPhase& phase = skeleton_.phases[connection.phase];
      phase.insides.back().hops.push_back({connection, gate, wait});
      if (connection.lag > 0) phase.ring_steps = connection.steps;
    };

    for (int offset = 0; offset <= size; ++offset) {
      const std::vector<Connection>& connections =
          connections_from(offset < size ? head + offset : shape_.switch_of(domain));
      check_connections(count += length(connections), shape_);
      for (const Connection& connection : connections) {
        if (is_in(connection.to, domain)) {
          add(connection, offset, std::min(connection.to - head, size), DomainPhase::inner);
        } else {
          ensure(offset == 0 || offset == size - 1, "only heads and tails talk to other domains");
        }
      }
    }
    for (int gate = 0; gate < length(skeleton_.gates); ++gate) {
      const Peer peer = skeleton_.gates[gate].is_at_head ? 0 : size - 1;
      for (int use = 0; use < gate_uses_[gate][domain]; ++use) add(skeleton_.gates[gate].connection, peer, peer, gate);
    }
  }

  /// A hop's turn is its depth in the domain. Once a chain has crossed the network, it is taken to be out of step with
  /// other stages and with the other tree.
  void order_inside(DomainPhase& inside) const {
    std::vector<DomainPhase::Hop>& hops = inside.hops;
    sort_by_waiting(hops, inside.junctions, [](const DomainPhase::Hop& hop) { return hop.wait; });
    std::vector<int> depths(inside.junctions);
    std::vector<bool> has_crossed(inside.junctions);
    constexpr int waves = 1 + 2 * max_stages;
    for (DomainPhase::Hop& hop : hops) {
      const auto [awaited, fed] = hop.wait;
      const bool is_gate = hop.gate != DomainPhase::inner;
      const bool is_late = is_gate || has_crossed[awaited];
      const int depth = is_gate ? 0 : depths[awaited] + 1;
      hop.turn = depth * waves + (is_late ? 1 + hop.connection.stage + (shape_.second_tree ? max_stages : 0) : 0);
      depths[fed] = std::max(depths[fed], depth);
      has_crossed[fed] = has_crossed[fed] || is_late;
    }

    for (int first = 0; first < length(hops); ++first) {
      const int gate = hops[first].gate;
      if (gate == DomainPhase::inner || skeleton_.gates[gate].leaves) continue;
      if (std::ranges::count(inside.entries, gate, &DomainPhase::Entry::gate) > 0) continue;
      DomainPhase::Entry& entry = inside.entries.emplace_back(DomainPhase::Entry{gate});
      std::vector<bool> is_reached(inside.junctions);
      is_reached[hops[first].wait.fed] = true;
      for (int index = first + 1; index < length(hops); ++index) {
        if (!is_reached[hops[index].wait.awaited]) continue;
        is_reached[hops[index].wait.fed] = true;
        entry.reached.push_back(index);
      }
    }
  }

  void order_legs(SkeletonPhase& phase, const Partition& domains) const {
    std::vector<std::vector<std::pair<int, int>>> passages(domains.count());
    for (int index = 0; index < domains.count(); ++index) {
      for (const DomainPhase::Entry& entry : phase.insides[index].entries) {
        for (const int hop : entry.reached) {
          const std::pair passage(entry.gate, phase.insides[index].hops[hop].gate);
          if (passage.second != DomainPhase::inner && std::ranges::count(passages[index], passage) == 0)
            passages[index].push_back(passage);
        }
      }
    }
    for (int domain = 0; domain < domain_count(); ++domain) {
      for (const auto& [in, out] : passages[domains.class_of[domain]]) phase.legs.push_back({domain, in, domain, out});
    }
    const int gates = length(skeleton_.gates);
    const auto wait_of = [&](const Leg& leg) {
      return Wait{leg.from_domain * gates + leg.from_gate, leg.to_domain * gates + leg.to_gate};
    };
    std::vector<int> depths(static_cast<std::size_t>(domain_count()) * gates);
    sort_by_waiting(phase.legs, length(depths), wait_of);
    for (Leg& leg : phase.legs) {
      const auto [awaited, fed] = wait_of(leg);
      leg.depth = depths[awaited];
      depths[fed] = std::max(depths[fed], leg.depth + (leg.crosses() ? 1 : 0));
    }
  }

  Shape shape_;
  Schedule schedule_;
  Skeleton skeleton_;
  /// The count of crossings at each gate, indexed by gate and then by domain.
  std::vector<std::vector<int>> gate_uses_;
  std::vector<Connection> connections_;
};

}  // namespace

Skeletons make_skeletons(const Channels& channels, bool folds) {
  Skeletons skeletons;
  std::vector<SkeletonMaker> makers;
  Numbering<std::pair<bool, Peer>> variants;
  for (int index = 0; index < channels.count(); ++index) {
    skeletons.variant_of_channel.push_back(variants(channels.variant(index)));
    if (variants.count() > length(makers)) makers.emplace_back(channels.shape(index), channels.algorithm());
  }

  std::vector<int> classes(makers.front().domain_count());
  Numbering<std::vector<int>> descriptions;
  std::vector<int> description;
  for (int domain = 0; domain < length(classes); ++domain) {
    // The first domain has the root, if there is one.
    const bool is_unique = !folds || (domain == 0 && has_root(channels.operation()));
    description = {is_unique ? -1 - domain : channels.domains().kind_of(domain)};
    for (const SkeletonMaker& maker : makers) maker.describe(domain, description);
    classes[domain] = descriptions(description);
  }
  skeletons.domains = partition_by(classes);
  for (SkeletonMaker& maker : makers) skeletons.variants.push_back(std::move(maker).finish(skeletons.domains));
  return skeletons;
}

void check_connections(Count count, const Shape& shape) {
  if (count <= max_connections) return;
  throw InputError(fmt::format(
      R"({} over {} has more connections than the limit of {} that can be listed. They are listed under "message" )"
      "fidelity, with collectives.folding off, and for halving-doubling",
      operation_name(shape.operation), counted(shape.ranks(), "rank"), grouped_count(max_connections)));
}

}  // namespace steptime::sim
