#include "topologies/topology.hpp"

#include "tests/support.hpp"
#include "topologies/catalogs.hpp"

namespace steptime::testing {
namespace {

using Devices = std::vector<std::string>;

Cluster cluster_of(const std::string& text) { return platform_of({{"cluster", json(text)}}).cluster; }

/// Both ends use the NIC of that number in their node.
Devices devices_between(const std::string& description, Rank from, Rank to, int from_nic = 0, int to_nic = 0) {
  const Cluster cluster = cluster_of(description);
  const Topology topology(cluster);
  Route route;
  topology.find_route({from, topology.node_of(from).first_nic + from_nic},
                      {to, topology.node_of(to).first_nic + to_nic}, route);
  Devices devices;
  for (const LinkId link : route.links) {
    const std::string name = topology.link_name(link);
    const std::size_t arrow = name.find(" -> ");
    if (devices.empty()) devices.push_back(name.substr(0, arrow));
    CHECK(devices.back() == name.substr(0, arrow));
    devices.push_back(name.substr(arrow + 4));
  }
  return devices;
}

}  // namespace

TEST_CASE("Every preset makes a cluster, and says where its figures come from", "[topologies]") {
  const Catalog gpus = gpu_catalog();
  for (const std::string_view name : gpus.names()) {
    CAPTURE(name);
    CHECK(collective_seconds({{"cluster", {{"gpu", name}, {"gpus_per_node", 4}}}}, Operation::all_reduce,
                             mebibytes(1)) > 0);
    const Json preset = gpus.load(name).json();
    if (!preset.contains("sources")) CHECK_THAT(preset["notes"].dump(), contains("Every figure is a round estimate"));
  }
  const Catalog systems = system_catalog();
  for (const std::string_view name : systems.names()) {
    CAPTURE(name);
    CHECK(collective_seconds({{"cluster", {{"preset", name}, {"nodes", 19}}}}, Operation::all_reduce, mebibytes(1)) >
          0);
  }
}

TEST_CASE("Routes inside a node follow its fabric", "[topologies]") {
  CHECK(devices_between(R"("dgx-h100")", 1, 5) == Devices{"node 0 gpu 1", "node 0 nvswitch", "node 0 gpu 5"});
  CHECK(devices_between(R"("dgx-1")", 4, 0) == Devices{"node 0 gpu 4", "node 0 gpu 0"});
  CHECK(devices_between(R"("dgx-1")", 0, 5) ==
        Devices{"node 0 gpu 0", "node 0 pcie 0", "node 0 host", "node 0 pcie 5", "node 0 gpu 5"});
  CHECK(devices_between(R"({"preset": "gb200-nvl72", "nodes": 18})", 0, 71) ==
        Devices{"node 0 gpu 0", "domain 0 nvswitch", "node 17 gpu 3"});
}

TEST_CASE("Without peer access, even neighbours on a PCIe switch go through the host", "[topologies]") {
  const auto hops = [](const std::string& kind) {
    return devices_between(
        R"({"gpu": "l40s", "gpus_per_node": 4, "fabric": {"gpus_per_switch": 4, "kind": ")" + kind + "\"}}", 0, 1);
  };
  CHECK(hops("pcie") == Devices{"node 0 gpu 0", "node 0 pcie 0", "node 0 gpu 1"});
  CHECK(hops("pcie-no-p2p") ==
        Devices{"node 0 gpu 0", "node 0 pcie 0", "node 0 host", "node 0 pcie 0", "node 0 gpu 1"});
}

TEST_CASE("A rail reaches its own leaf directly, and other leaves through the spines", "[topologies]") {
  const std::string cluster = R"({"preset": "dgx-h100", "nodes": 64})";
  CHECK(devices_between(cluster, 2, 10, 2, 2) == Devices{"node 0 gpu 2", "node 0 pcie 2", "node 0 nic 2",
                                                         "rail 2 leaf 0", "node 1 nic 2", "node 1 pcie 2",
                                                         "node 1 gpu 2"});
  CHECK(devices_between(cluster, 7, 256) == Devices{"node 0 gpu 7", "node 0 nvswitch", "node 0 gpu 0", "node 0 pcie 0",
                                                    "node 0 nic 0", "rail 0 leaf 0", "spines", "rail 0 leaf 1",
                                                    "node 32 nic 0", "node 32 pcie 0", "node 32 gpu 0"});
}

TEST_CASE("A fat tree is climbed only as far as needed", "[topologies]") {
  const auto switches = [](Rank to, const std::string& placement = R"("packed")") {
    return devices_between(
        R"({"gpu": "t4", "nodes": 8, "placement": )" + placement + R"(, "network": {"transport": "ideal",
        "bandwidth": "1 GB/s", "layout": "fat-tree", "nodes_per_leaf": 2, "nodes_per_pod": 4}})",
        0, to);
  };
  CHECK(switches(1) == Devices{"node 0 nic 0", "leaf 0", "node 1 nic 0"});
  CHECK(switches(2) == Devices{"node 0 nic 0", "leaf 0", "pod 0 spines", "leaf 1", "node 2 nic 0"});
  CHECK(switches(7) ==
        Devices{"node 0 nic 0", "leaf 0", "pod 0 spines", "core", "pod 1 spines", "leaf 3", "node 7 nic 0"});
  CHECK(switches(1, "[9, 10, 0, 1, 2, 3, 4, 5]") ==
        Devices{"node 0 nic 0", "leaf 4", "pod 2 spines", "leaf 5", "node 1 nic 0"});
}

TEST_CASE("Listed switches may be of uneven depth, and hosts keep their names", "[topologies]") {
  const std::string cluster =
      R"({"gpu": "t4", "placement": ["c1", "a[1-2]"], "network": {"transport": "ideal", "bandwidth": "1 GB/s",
      "switches": [{"name": "top", "switches": "middle", "hosts": "c1"}, {"name": "middle", "switches": ["low"]},
                   {"name": "low", "hosts": "a[1-3]"}]}})";
  CHECK(devices_between(cluster, 0, 2) == Devices{"c1 nic 0", "top", "middle", "low", "a2 nic 0"});
}

TEST_CASE("A scattered placement is a seeded shuffle", "[topologies]") {
  const auto slots = [](int seed) {
    std::vector<int> order;
    const Platform platform =
        platform_of({{"seed", seed}, {"cluster", {{"preset", "dgx-h100"}, {"nodes", 20}, {"placement", "scattered"}}}});
    order.reserve(platform.cluster.nodes.size());
    for (const Node& node : platform.cluster.nodes) order.push_back(node.slot);
    return order;
  };
  CHECK(slots(1) == slots(1));
  CHECK(slots(1) != slots(2));
  CHECK(std::ranges::is_permutation(slots(1), slots(2)));
}

TEST_CASE("A DGX-1 GPU has six links to four others", "[topologies]") {
  for (int gpu = 0; gpu < cube_mesh_gpus; ++gpu) {
    int links = 0;
    int neighbours = 0;
    for (int other = 0; other < cube_mesh_gpus; ++other) {
      links += cube_mesh_links(gpu, other);
      neighbours += cube_mesh_links(gpu, other) > 0 ? 1 : 0;
    }
    CHECK(links == 6);
    CHECK(neighbours == 4);
  }
}

TEST_CASE("Overrides sit on top of a system's preset", "[topologies]") {
  const Cluster cluster =
      cluster_of(R"({"preset": "DGX H100", "nodes": 2, "gpus_per_node": 4, "gpu": {"memory": "40 GiB"}})");
  CHECK(cluster.gpu().name == "h100-sxm");
  CHECK(cluster.gpu().memory == gibibytes(40));
  CHECK(cluster.nodes.front().nics.size() == 4);
}

TEST_CASE("A cluster that cannot work is refused", "[topologies]") {
  CHECK_THROWS_WITH(cluster_of(R"({"gpu": "h100-sxm", "nodes": 2})"), contains("cluster.network: is missing"));
  CHECK_THROWS_WITH(cluster_of(R"({"gpu": "t4", "gpus_per_node": 2, "fabric": "nvswitch"})"),
                    contains("t4 has no NVLink"));
  CHECK_THROWS_WITH(cluster_of(R"({"preset": "dgx-h100", "nodes": 1000000})"), contains("limit of 1,048,576"));
  CHECK_THROWS_WITH(cluster_of(R"({"preset": "dgx-h100", "placement": [1, 1]})"), contains("listed twice"));
  CHECK_THROWS_WITH(cluster_of(R"({"preset": "dgx-h100", "hosts": "a[1-2]", "nodes": 3})"),
                    contains("more than the 2 hosts"));
  CHECK_THROWS_WITH(cluster_of(R"({"preset": "dgx-h100", "network": {"switches": [{"name": "top", "hosts": "a"},
      {"name": "x", "switches": "y"}, {"name": "y", "switches": "x"}]}})"),
                    contains("in a circle"));
}

TEST_CASE("Every system knows its host's memory, so offload cannot take more", "[topology]") {
  const Catalog systems = system_catalog();
  for (const std::string_view name : systems.names())
    CHECK(platform_of({{"cluster", name}}).cluster.host_memory > gibibytes(100));
  // The weights, gradients and moments are 18 bytes for each of 70.6B parameters, and the host has 192 GiB.
  const Json job = json(R"({"model": "llama-3-70b", "cluster": "aws-g5-12xlarge", "parallel": {"strategy": "zero3"},
      "training": {"sequence_length": 1024, "recompute": "full"}})");
  CHECK_FALSE(predicted(with(job, R"({"parallel": {"offload": "all"}})")).memory.fits());
  const Json advice = json(command({"run", "-", "--advise", "--json"}, job.dump()).output)["advice"];
  CHECK_THAT(advice.at(0)["caveat"].get<std::string>(), contains("LoRA"));
  CHECK_THAT(
      command({"run", "-", "--set", R"(cluster={"gpu": "b200"})", "--set", "parallel.offload=all"}, job.dump()).errors,
      contains("cluster.host_memory"));
}

TEST_CASE("A GPU preset is the device that one rank has", "[topology]") {
  const auto cluster = [](const char* gpu, int gpus = 1) {
    return platform_of({{"cluster", {{"gpu", gpu}, {"gpus_per_node", gpus}}}}).cluster;
  };
  CHECK(cluster("mi250x").gpu().memory == gibibytes(64));
  CHECK(cluster("a10").gpu().memory == mebibytes(23'028));
  CHECK(cluster("A800-SXM4-80GB").gpu().memory == gibibytes(80));
  CHECK(cluster("gh200").gpu().pcie_bandwidth == Bandwidth(450'000'000'000));
  CHECK(cluster("h100-nvl", 2).fabric.bandwidth == Bandwidth(300'000'000'000));
  CHECK(cluster("h100-nvl", 4).fabric.is_pcie());
  for (const char* gpu : {"a40", "rtx-a5000", "rtx-a6000", "rtx-6000-ada", "rtx-pro-6000", "h200-nvl", "gb10"})
    CHECK(cluster(gpu).gpu().name == gpu);
  const Outcome rack = command({"collective", "-", "--set", "cluster.network.bandwidth=800 Gbit/s", "--sizes", "1KiB"},
                               R"({"cluster": {"preset": "gb300-nvl72", "nodes": 2}})");
  CHECK((rack.status == 0 && rack.errors.empty()));
}

}  // namespace steptime::testing
