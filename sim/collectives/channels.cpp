#include "sim/collectives/channels.hpp"

#include <algorithm>
#include <numeric>

namespace steptime::sim {
namespace {

/// NCCL's own limit on channels, which here limits the NICs of one domain that a collective can use.
constexpr int max_ports = 64;
/// The most channels that are spent on loading all NICs alike, where domains have different counts of them.
constexpr int max_even_ports = 2 * max_ports;
/// Only meshes of many different sizes would need more channels than this to load their rings alike.
constexpr int max_layouts = 1024;

}  // namespace

Range Channel::range_of(int chunk, Count elements) const {
  const Range whole{0, elements};
  if (has_blocks(shape.operation)) return whole.part(members[chunk], shape.ranks()).part(index, count);
  return whole.part(index, count).part(chunk, schedule.chunks);
}

Channels::Channels(const topologies::Topology& topology, std::vector<Rank> members, Algorithm algorithm,
                   Operation operation)
    : topology_(topology),
      members_(std::move(members)),
      algorithm_(algorithm),
      operation_(operation),
      domains_(topology, members_) {
  const auto spread_over = [&](int ways) { layouts_ = std::min(max_layouts, std::lcm(layouts_, std::max(1, ways))); };
  for (int domain = 0; domain < domains_.count(); ++domain) {
    if (domains_.kind_of(domain) < length(ways_)) continue;
    Ways& ways = ways_.emplace_back();
    const std::span<const Rank> own = domains_.members(domain);
    if (algorithm_->spread == Spread::pairs) {
      for (const Rank rank : own) spread_over(domains_.count() > 1 ? topology.nics_near(rank).count : 1);
      continue;
    }
    std::vector<int> gpus;
    gpus.reserve(own.size());
    for (const Rank rank : own) gpus.push_back(topology.device(rank).index);
    ways = {find_ports(own), fabric_rings(topology.cluster().fabric.kind, gpus)};
    spread_over(length(ways.rings));
  }
  bundled_layouts_ = layouts_;
  if (algorithm_->spread != Spread::pairs) {
    spread_over(ports_ = count_ports());
    int apart = ports_;
    for (const Ways& ways : ways_) apart = length(ways.ports) < ports_ ? std::gcd(apart, length(ways.ports)) : apart;
    bundled_layouts_ = std::min(layouts_, std::lcm(bundled_layouts_, apart));
  }
  const bool has_two_trees =
      domains_.count() > 1 && (algorithm_->spread == Spread::trees || algorithm_->spread == Spread::heads);
  count_ = has_two_trees ? 2 * layouts_ : layouts_;
}

std::vector<Channels::Port> Channels::find_ports(std::span<const Rank> members) const {
  std::vector<Port> ports;
  std::optional<topologies::DeviceId> last;
  for (int member = 0; member < length(members); ++member) {
    if (domains_.count() == 1) {
      if (member == 0 || algorithm_->spread == Spread::heads) ports.push_back({.member = member});
      continue;
    }
    const auto [first, count] = topology_.nics_near(members[member]);
    for (topologies::DeviceId nic = first; nic < first + count; ++nic) {
      if (std::exchange(last, nic) != nic) {
        const topologies::Device& device = topology_.device(nic);
        ports.push_back({member, device.index, topology_.cluster().nodes[device.node].nics[device.index].nameplate});
      }
    }
  }
  ports.resize(std::min(max_ports, length(ports)));
  return ports;
}

int Channels::count_ports() const {
  int even = 1;
  for (const Ways& ways : ways_) even = even > max_even_ports ? even : std::lcm(even, length(ways.ports));
  if (even <= max_even_ports) return even;

  const auto busiest_time = [&](int count) {
    double longest = 0;
    for (const Ways& ways : ways_) {
      const Bandwidth slowest = std::ranges::min(ways.ports, {}, &Port::nameplate).nameplate;
      longest = std::max(longest, real(divide_up(count, length(ways.ports))) / count / real(slowest.count()));
    }
    return longest;
  };
  int best = 1;
  for (int count = 2; count <= max_ports; ++count) {
    if (busiest_time(count) < busiest_time(best)) best = count;
  }
  return best;
}

std::vector<std::vector<int>> Channels::bundles() const {
  std::vector<std::vector<int>> bundles(static_cast<std::size_t>(count_ / layouts_) * bundled_layouts_);
  for (int index = 0; index < count_; ++index)
    bundles[index / layouts_ * bundled_layouts_ + index % layouts_ % bundled_layouts_].push_back(index);
  return bundles;
}

const Channels::Port& Channels::port_of(int index, int domain) const {
  const std::vector<Port>& ports = ways_[domains_.kind_of(domain)].ports;
  return ports[index % ports_ % length(ports)];
}

std::pair<int, int> Channels::way(int index, int domain) const {
  if (algorithm_->spread == Spread::pairs) return {index, 0};
  const Ways& ways = ways_[domains_.kind_of(domain)];
  return {index % ports_ % length(ways.ports), index % layouts_ % length(ways.rings)};
}

FabricRing Channels::order_of(int index, int domain) const {
  FabricRing ring = ways_[domains_.kind_of(domain)].rings[way(index, domain).second];
  std::rotate(ring.begin(), std::ranges::find(ring, port_of(index, domain).member), ring.end());
  return ring;
}

topologies::DeviceId Channels::nic(int index, int domain) const {
  const Port& port = port_of(index, domain);
  return topology_.node_of(domains_.members(domain)[port.member]).first_nic + port.nic;
}

topologies::Endpoint Channels::own_endpoint(int index, Rank rank) const {
  const auto [first, count] = topology_.nics_near(rank);
  return {rank, count == 0 ? 0 : first + index % count};
}

std::vector<topologies::Endpoint> Channels::endpoints(int index, int domain) const {
  std::vector<topologies::Endpoint> endpoints;
  if (algorithm_->spread == Spread::pairs) {
    for (const Rank rank : members_) endpoints.push_back(own_endpoint(index, rank));
    return endpoints;
  }
  const std::span<const Rank> own = domains_.members(domain);
  const topologies::DeviceId port = nic(index, domain);
  endpoints.reserve(own.size() + 1);
  for (const int member : order_of(index, domain)) endpoints.push_back({own[member], port});
  if (algorithm_->spread == Spread::heads) endpoints.push_back({topology_.switch_above(own.front())});
  return endpoints;
}

std::pair<bool, Peer> Channels::variant(int index) const {
  if (algorithm_->spread == Spread::pairs || !has_root(operation_)) return {index >= layouts_, 0};
  const FabricRing order = order_of(index, 0);
  return {index >= layouts_, static_cast<Peer>(std::ranges::find(order, 0) - order.begin())};
}

Shape Channels::shape(int index) const {
  const auto [second_tree, root] = variant(index);
  return {operation_, algorithm_->spread == Spread::pairs ? std::vector{0, length(members_)} : domains_.starts(), root,
          second_tree};
}

Channel Channels::channel(int index) const {
  Channel channel{.index = index, .count = count_, .shape = shape(index)};
  channel.schedule = algorithm_->schedule(channel.shape);
  if (algorithm_->spread == Spread::pairs) {
    channel.members.resize(members_.size());
    std::iota(channel.members.begin(), channel.members.end(), 0);
    channel.endpoints = endpoints(index, 0);
    return channel;
  }
  std::vector<topologies::Endpoint> switches;
  for (int domain = 0; domain < domains_.count(); ++domain) {
    const std::vector<topologies::Endpoint> own = endpoints(index, domain);
    const auto first_switch = own.begin() + length(domains_.members(domain));
    channel.endpoints.insert(channel.endpoints.end(), own.begin(), first_switch);
    switches.insert(switches.end(), first_switch, own.end());
    for (const int member : order_of(index, domain)) channel.members.push_back(domains_.place_in_group(domain, member));
  }
  channel.endpoints.insert(channel.endpoints.end(), switches.begin(), switches.end());
  return channel;
}

}  // namespace steptime::sim
