#include "sim/network/traffic.hpp"

#include <algorithm>
#include <tuple>

#include "sim/network/partition.hpp"

namespace steptime::sim {
namespace {

struct Sizes {
  double payload = 0;
  double wire = 0;
};

std::optional<int> node_of_nic(const topologies::Topology& topology, topologies::LinkId link) {
  if (topology.cable(link).plane != topologies::Plane::network) return std::nullopt;
  for (const topologies::DeviceId end : {topology.ends(link).first, topology.ends(link).second}) {
    if (topology.device(end).kind == topologies::DeviceKind::nic) return topology.device(end).node;
  }
  return std::nullopt;
}

/// The chassis, in classes that are of one kind and get the same loads in the same order.
class LoadedChassis {
 public:
  explicit LoadedChassis(const topologies::Topology& topology)
      : topology_(topology), last_loads_(topology.chassis_count()) {}

  /// Each chunk of the load has the sizes `chunk`. The Pattern's `number` stands for both it and those sizes.
  void add(topologies::ChassisId chassis, int number, const Pattern& pattern, int load, Sizes chunk) {
    int& last = last_loads_[chassis];
    const auto [entry, is_new] = known_.try_emplace({last, topology_.kind_of(chassis), number, load}, length(added_));
    if (is_new) added_.push_back({last, &pattern, load, chunk});
    last = entry->second;
  }

  Partition classes() const { return partition_by(last_loads_); }

  /// Returns the sizes on each link, by the chassis's own numbers.
  std::vector<Sizes> sizes_on(topologies::ChassisId chassis) const {
    std::vector<const Added*> loads;
    for (int index = last_loads_[chassis]; index > 0; index = added_[index].earlier) loads.push_back(&added_[index]);
    std::ranges::reverse(loads);
    std::vector<Sizes> sizes;
    for (const Added* added : loads) {
      for (const auto& [number, flow, volume] : added->pattern->loads[added->load]) {
        if (number >= length(sizes)) sizes.resize(number + 1);
        const topologies::Plane plane = topology_.cable(topology_.link_at(chassis, number)).plane;
        sizes[number].payload += added->chunk.payload * real(volume);
        sizes[number].wire += added->chunk.wire * real(volume) / added->pattern->shares[plane];
      }
    }
    return sizes;
  }

 private:
  struct Added {
    int earlier = 0;
    const Pattern* pattern = nullptr;
    int load = 0;
    Sizes chunk;
  };

  const topologies::Topology& topology_;
  /// Lists of loads, which share their beginnings. The first entry ends every list.
  std::vector<Added> added_{{}};
  std::map<std::array<int, 4>, int> known_;
  std::vector<int> last_loads_;
};

/// Fills in all but `sent_per_rank`.
Traffic list_busiest(const topologies::Topology& topology, const LoadedChassis& loaded, int max_links) {
  const Partition classes = loaded.classes();
  std::vector<std::vector<topologies::ChassisId>> first_members(classes.count());
  for (topologies::ChassisId chassis = 0; chassis < topology.chassis_count(); ++chassis) {
    std::vector<topologies::ChassisId>& members = first_members[classes.class_of[chassis]];
    if (length(members) < max_links) members.push_back(chassis);
  }

  Traffic traffic;
  // The times are negated, so that the busiest links sort first and ties go to the lowest link.
  std::vector<std::tuple<Duration, topologies::LinkId, Bytes>> order;
  for (int index = 0; index < classes.count(); ++index) {
    const std::vector<Sizes> sizes = loaded.sizes_on(classes.representatives[index]);
    for (int number = 0; number < length(sizes); ++number) {
      if (sizes[number].payload == 0) continue;
      const topologies::LinkId link = topology.link_at(classes.representatives[index], number);
      const Bandwidth rate = topology.cable(link).rate;
      if (rate > traffic.fastest_nic && node_of_nic(topology, link)) traffic.fastest_nic = rate;
      traffic.links_in_use += classes.sizes[index];
      const Duration busy = from_seconds(sizes[number].wire / real(rate.count()));
      for (const topologies::ChassisId chassis : first_members[index])
        order.emplace_back(-busy, topology.link_at(chassis, number), Bytes(round_to_count(sizes[number].payload)));
    }
  }
  const auto last = order.begin() + std::min(max_links, length(order));
  std::partial_sort(order.begin(), last, order.end());
  order.erase(last, order.end());

  for (const auto& [negated, link, payload] : order) {
    traffic.links.push_back({.name = topology.link_name(link),
                             .nameplate = topology.cable(link).nameplate,
                             .rate = topology.cable(link).rate,
                             .payload = payload,
                             .busy = -negated,
                             .node_of_nic = node_of_nic(topology, link)});
  }
  return traffic;
}

}  // namespace

Traffic measure_traffic(CollectiveTuner& tuner, const std::map<Collective, Count>& calls, int max_links) {
  std::map<Method, Sizes> totals;
  for (const auto& [collective, count] : calls) {
    const CollectivePlan& plan = tuner.plan(collective);
    totals[plan.method].payload += real(count) * real(collective.size.count());
    totals[plan.method].wire += real(count) * real(plan.encoding.wire_size.count());
  }

  const topologies::Topology& topology = tuner.topology();
  double sent = 0;
  LoadedChassis loaded(topology);
  Numbering<std::pair<Method, int>> uses;
  for (const auto& [method, total] : totals) {
    const Footprints& footprints = tuner.footprints(method.communicator);
    for (int group = 0; group < tuner.group_count(method.communicator); ++group) {
      const Pattern& pattern = tuner.pattern(method, group);
      const int use = uses({method, footprints.twins[group]});
      const Sizes chunk{total.payload / real(pattern.chunks), total.wire / real(pattern.chunks)};
      sent += chunk.payload * real(pattern.sent);
      for (int position = 0; position < length(pattern.load_of_chassis); ++position) {
        if (const int load = pattern.load_of_chassis[position]; load > 0)
          loaded.add(footprints.of(group)[position], use, pattern, load, chunk);
      }
    }
  }
  Traffic traffic = list_busiest(topology, loaded, max_links);
  traffic.sent_per_rank = Bytes(round_to_count(sent / topology.cluster().ranks()));
  return traffic;
}

double count_sends(CollectiveTuner& tuner, const std::map<Collective, Count>& calls) {
  double sends = 0;
  for (const auto& [collective, count] : calls) {
    const CollectivePlan& plan = tuner.plan(collective);
    sends += real(count) * real(tuner.pattern(plan.method, 0).sends) * plan.encoding.slices *
             tuner.group_count(collective.communicator);
  }
  return sends;
}

}  // namespace steptime::sim
