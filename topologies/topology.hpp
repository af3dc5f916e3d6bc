// The cluster as a graph, and the routes through it.
//
// A route climbs from both ends until they meet, so it costs a few steps however large the cluster is. GPUs on one
// fabric use it, or PCIe where a mesh has no cable between them. Other GPUs talk through a NIC each; a GPU reaches a
// NIC that is not beside it over the fabric, by way of the GPU that is (NCCL's PXN), or else through the host.
// Under ECMP one hash picks among the uplinks at every level and at both ends, as in a Clos network, where the way up
// fixes the way down.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "topologies/wiring.hpp"

namespace steptime::topologies {

/// One direction of a cable.
using LinkId = int;

constexpr LinkId reverse(LinkId link) { return link ^ 1; }

/// A node or a network switch, with the nodes numbered first. A chassis owns the links of the cables that lead up from
/// its devices, and two of one kind number those links alike.
using ChassisId = int;

/// Devices with consecutive numbers.
struct DeviceRun {
  DeviceId first = 0;
  int count = 0;
};

struct Route {
  std::vector<LinkId> links;
  /// The sum of the cables' latencies, without any software overhead.
  Duration latency;
  /// The slowest plane that the route enters.
  Plane plane = Plane::fabric;

  void clear() {
    links.clear();
    latency = {};
  }
};

/// One end of a route: a GPU or a fabric's switch, and the NIC to use if the other end is on another NVLink domain.
struct Endpoint {
  DeviceId device = 0;
  DeviceId nic = 0;
};

class Topology {
 public:
  /// Keeps a reference to `cluster`.
  explicit Topology(const Cluster& cluster);
  explicit Topology(Cluster&&) = delete;
  ~Topology();

  const Cluster& cluster() const { return cluster_; }
  const Device& device(DeviceId id) const;
  const NodeDevices& node_of(DeviceId id) const { return nodes_[device(id).node]; }
  /// Returns the NICs that a GPU would choose, or the one that it shares if there are fewer NICs than GPUs. All GPUs
  /// get equally many, since a spare NIC would only crowd one GPU's PCIe slot.
  DeviceRun nics_near(Rank gpu) const;

  /// Returns the NVSwitch above a GPU, which must have one.
  DeviceId switch_above(Rank gpu) const;
  /// Returns the network switch above a NIC or another switch. The top one has none.
  std::optional<DeviceId> network_switch_above(DeviceId lower) const;

  /// Overwrites `route`, whose storage is reused. ECMP hashes `connection` too, as it would a queue pair's number.
  void find_route(const Endpoint& from, const Endpoint& to, Route& route, int connection = 0) const;
  /// These three append the parts of a route between NVLink domains, and their latency: from a GPU to its NIC's leaf
  /// switch, from there to the other NIC's leaf, and down to the other GPU.
  void append_way_out(const Endpoint& from, Route& route) const;
  void append_uplinks(DeviceId from_nic, DeviceId to_nic, Route& route, int connection = 0) const;
  void append_way_in(const Endpoint& to, Route& route) const;
  /// Appends the links from a NIC's leaf to the top of the network. Of parallel uplinks it takes the first.
  void append_way_to_top(DeviceId nic, Route& route) const;
  /// Returns the medium whose software overheads apply to a route that enters this plane.
  const Medium& medium(Plane plane) const;

  int link_count() const;
  /// Returns the device that the link leaves, and the device that it enters.
  std::pair<DeviceId, DeviceId> ends(LinkId link) const;
  const Cable& cable(LinkId link) const;

  int chassis_count() const { return length(chassis_); }
  ChassisId chassis_of_device(DeviceId id) const;
  int kind_of(ChassisId chassis) const { return chassis_[chassis].kind; }
  /// Returns the chassis that owns a link, and the link's number there. link_at() is the inverse.
  std::pair<ChassisId, int> place_of(LinkId link) const;
  LinkId link_at(ChassisId chassis, int number) const;

  std::string device_name(DeviceId id) const;
  /// Returns a name such as "node 3 nic 0 -> rail 0 leaf 0".
  std::string link_name(LinkId link) const;

 private:
  struct Graph;

  /// A chassis's links are two runs: those of its GPUs, and the rest.
  struct Chassis {
    int kind;
    LinkId first_gpu_link;
    int gpu_links;
    LinkId first_other_link;
  };

  void list_chassis();
  bool append_fabric_path(DeviceId from, DeviceId to, Route& route) const;
  void add_latency(Route& route, std::size_t first_link) const;

  const Cluster& cluster_;
  std::unique_ptr<const Graph> graph_;
  std::vector<NodeDevices> nodes_;
  std::vector<std::string> switch_names_;
  std::vector<Chassis> chassis_;
  /// The leaf switch of each NIC, indexed by device.
  std::vector<DeviceId> leaves_;
};

}  // namespace steptime::topologies
