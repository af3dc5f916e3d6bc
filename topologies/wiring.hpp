// A cluster as lists of devices and cables.
//
// Cables lie in three planes. Each plane is a forest, whose cables are listed from the lower device to the higher, but
// for the cables that join the GPUs of a mesh. A whole tier of spines is one device, since any of them serves alike.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "core/numbering.hpp"
#include "topologies/cluster.hpp"

namespace steptime::topologies {

/// An index into the list of devices. A GPU's index is its rank.
using DeviceId = int;

enum class DeviceKind : std::uint8_t { gpu, nic, pcie_switch, socket, host, fabric_switch, network_switch };
enum class Plane : std::uint8_t { fabric, pcie, network };
inline constexpr std::size_t plane_count = 3;

struct Device {
  DeviceKind kind = DeviceKind::gpu;
  /// The device's height in its plane. It rises along every cable but those of a mesh.
  std::uint8_t level = 0;
  /// The node that holds the device. It is unused for a switch outside the nodes.
  int node = 0;
  /// The device's number among those of its kind, counted within its node if it has one.
  int index = 0;
};

/// A cable is full duplex, so its rates hold in each direction.
struct Cable {
  Plane plane = Plane::fabric;
  /// Whether the cable can be a bottleneck. It is false where the cables on either side always fill first.
  bool can_limit = true;
  Bandwidth nameplate;
  Bandwidth rate;
  Duration latency;

  auto operator<=>(const Cable&) const = default;
};

struct NodeDevices {
  DeviceId first_gpu = 0;
  int gpus = 0;
  /// The host is followed by its sockets if it has several, then by its PCIe switches, and then by its NICs.
  DeviceId host = 0;
  DeviceId first_nic = 0;
  int nics = 0;
  int nvlink_domain = 0;
};

struct Wiring {
  std::vector<Device> devices;
  std::vector<std::pair<DeviceId, DeviceId>> ends;
  /// Each cable's index in `cable_kinds`.
  std::vector<int> cables;
  std::vector<Cable> cable_kinds;
  Numbering<Cable> cable_numbers;
  std::vector<NodeDevices> nodes;
  /// The names of the network switches, indexed by Device::index.
  std::vector<std::string> switch_names;

  DeviceId add(const Device& device) {
    devices.push_back(device);
    return length(devices) - 1;
  }

  int kind_of(const Cable& cable) {
    const int kind = cable_numbers(cable);
    if (kind == length(cable_kinds)) cable_kinds.push_back(cable);
    return kind;
  }

  void join(DeviceId lower, DeviceId higher, int cable_kind) {
    ends.emplace_back(lower, higher);
    cables.push_back(cable_kind);
  }
};

constexpr int cube_mesh_gpus = 8;
constexpr int cube_mesh_ports = 6;

/// How many NVLinks join two GPUs of a DGX-1.
int cube_mesh_links(int first, int second);

Wiring wire_nodes(const Cluster& cluster);
void wire_network(const Cluster& cluster, Wiring& wiring);

}  // namespace steptime::topologies
