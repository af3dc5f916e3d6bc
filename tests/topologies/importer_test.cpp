#include <fmt/format.h>

#include "core/text_file.hpp"
#include "tests/support.hpp"
#include "topologies/host_list.hpp"
#include "topologies/importers/importers.hpp"
#include "topologies/wiring.hpp"

namespace steptime::testing {
namespace {

using Hosts = std::vector<std::string>;

/// What `nvidia-smi topo -m` prints for these GPUs and NICs.
template <class Link>
std::string matrix(int gpus, int nics, const Link& link) {
  const auto name = [&](int device) {
    return device < gpus ? fmt::format("GPU{}", device) : fmt::format("mlx5_{}", device - gpus);
  };
  std::string text = "$ nvidia-smi topo -m\n\t\x1b[4m";
  for (int device = 0; device < gpus + nics; ++device) text += name(device) + '\t';
  text += "CPU Affinity\tGPU NUMA ID\x1b[0m\r\n";
  for (int row = 0; row < gpus + nics; ++row) {
    text += name(row);
    for (int column = 0; column < gpus + nics; ++column) {
      text +=
          fmt::format("\t{}", row == column ? std::string(" X ") : link(std::min(row, column), std::max(row, column)));
    }
    text += "\t0-7\t\tN/A\r\n";
  }
  return text + "\nLegend:\n  X    = Self\n  NIC0: mlx5_0\n";
}

Json fabric_of(int gpus, const std::function<std::string(int, int)>& link) {
  return import_nvidia_smi(matrix(gpus, 0, link)).cluster["fabric"];
}

std::string xml_gpu(int number, const std::string& inside) {
  return fmt::format(
      R"(<pci busid="g{}" class="0x030200" vendor="0x10de" device="0x20B2" link_speed="16.0 GT/s PCIe" link_width="8">{}</pci>)",
      number, inside);
}

Json xml_cluster(const std::string& devices) {
  return import_nccl_xml("<system><cpu>" + devices + "</cpu></system>").cluster;
}

}  // namespace

TEST_CASE("Host lists expand as Slurm's do", "[topologies]") {
  CHECK(expand_host_list("n[08-10,12],head") == Hosts{"n08", "n09", "n10", "n12", "head"});
  CHECK(expand_host_list("r[1-2]-n[9-10]") == Hosts{"r1-n9", "r1-n10", "r2-n9", "r2-n10"});
  for (const char* list : {"", "n[1-", "n[3-1]", "n[a-c]", "n]", "n[]", "n[1-9999999999]", "n[1-2000][1-2000]"}) {
    CHECK_THROWS_AS(expand_host_list(list), InputError);
  }
}

TEST_CASE("nvidia-smi's matrix gives the fabric", "[topologies]") {
  CHECK(fabric_of(8, [](int, int) { return "NV18"; }) == json(R"({"kind": "nvswitch", "links": 18})"));
  CHECK(fabric_of(4, [](int, int) { return "NV12"; }) == json(R"({"kind": "nvswitch", "links": 12})"));
  CHECK(fabric_of(8, [](int first, int) { return first == 0 ? "NV17" : "NV18"; }) ==
        json(R"({"kind": "nvswitch", "links": 17})"));
  CHECK(fabric_of(4, [](int, int) { return "NV6"; }) == json(R"({"kind": "mesh", "links": 18})"));
  CHECK(fabric_of(8, [](int first, int second) {
          const int links = cube_mesh_links(first ^ 1, second ^ 1);
          return links > 0 ? fmt::format("NV{}", links) : "SYS";
        })["kind"] == "cube-mesh");
  CHECK(fabric_of(8, [](int first, int second) { return first / 4 == second / 4 ? "PXB" : "SYS"; }) ==
        json(R"({"kind": "pcie", "gpus_per_switch": 4})"));
  CHECK(fabric_of(4, [](int first, int second) { return first / 2 == second / 2 ? "NV12" : "SYS"; })["kind"] == "pcie");
}

TEST_CASE("Only the NICs that GPUs would use are counted, and no NIC columns means unknown", "[topologies]") {
  // GPU 0 has NICs 0 to 2 beside it and GPU 1 has NIC 3. NIC 4 is for storage.
  const auto link = [](int first, int second) {
    return second < 2 ? "NV2" : (first == 0 && second < 5) || (first == 1 && second == 5) ? "PIX" : "SYS";
  };
  CHECK(import_nvidia_smi(matrix(2, 5, link)).cluster["network"]["nics_per_node"] == 2);
  CHECK_FALSE(import_nvidia_smi(matrix(2, 0, link)).cluster.contains("network"));
  const std::string whole = matrix(2, 0, link);
  CHECK_THROWS_WITH(import_nvidia_smi(whole.substr(0, whole.rfind("GPU1"))), contains("the row of GPU1 is missing"));
  CHECK_THROWS_WITH(import_nvidia_smi(whole + whole), contains("a second table"));
}

TEST_CASE("An NCCL dump gives the GPU, its links and the NICs", "[topologies]") {
  const std::string links =
      R"(<gpu><nvlink target="s0" count="5" tclass="0x068000"/><nvlink target="s1" count="7" tclass="0x068000"/></gpu>)";
  const std::string nics =
      R"(<pci busid="n" class="0x020700"><nic><net speed="100000"/><net speed="100000"/></nic></pci>
                              <nic><net name="eth0" speed="400000" gdr="0"/></nic>)";
  CHECK(xml_cluster(xml_gpu(0, links) + xml_gpu(1, links) + nics) ==
        json(R"({"gpu": "a100-sxm-80gb", "pcie_bandwidth": "15.75 GB/s",
      "gpus_per_node": 2, "fabric": {"kind": "nvswitch", "links": 12},
      "network": {"transport": "infiniband", "nics_per_node": 1, "bandwidth": "200 Gbit/s"}})"));
  CHECK(xml_cluster(R"(<pci busid="s" class="0x060400">)" + xml_gpu(0, "<gpu/>") + xml_gpu(1, "<gpu/>") +
                    "</pci>")["fabric"] == json(R"({"kind": "pcie", "gpus_per_switch": 2})"));
  // A hint file says nothing of NVLink.
  CHECK_FALSE(xml_cluster(xml_gpu(0, "") + xml_gpu(1, "")).contains("fabric"));
  CHECK_THROWS_WITH(import_nccl_xml("<system>\n<cpu></system>"), contains("line 2: not valid XML"));
}

TEST_CASE("Slurm's switches become one tree", "[topologies]") {
  const Findings spines = import_slurm(
      "switchname=a nodes=n[1-2] # rack\nSwitchName=b Nodes=n[2-3],\\\n  x LinkSpeed=9\n"
      "SwitchName=s1 Switches=a,b\nSwitchName = s2 Switches=b,a\n");
  CHECK(spines.cluster == json(R"({"network": {"layout": "listed", "switches": [
      {"name": "a", "hosts": ["n1", "n2"]}, {"name": "b", "hosts": ["n3", "x"]}, {"name": "s1+s2", "switches": ["a", "b"]}]}})"));
  CHECK(import_slurm("SwitchName=a\u00a0Nodes=x\rSwitchName=b Nodes=y\r").cluster["network"]["switches"].size() == 3);
  CHECK(import_slurm("SwitchName=a Level=0 Nodes=x\nSwitchName=b Level=1 Nodes=x Switches=a").notes.empty());
  CHECK_THAT(spines.notes.back(), contains("n2 (below a and b)"));
  CHECK(import_slurm("BlockName=a Nodes=x\nBlockName=b Nodes=y\nBlockSizes=1")
            .cluster["network"]["switches"][2]["name"] == "assumed-root");
  CHECK_THROWS_WITH(import_slurm("\nSwitchName=a Node=x"),
                    contains(R"(line 2: unknown key "Node"; did you mean "Nodes"?)"));
  CHECK_THROWS_WITH(import_slurm("SwitchName=a Switches=b"), contains("b, which is not defined"));
}

TEST_CASE("topology merges files into a cluster that runs, and says what they left open", "[topologies]") {
  const std::vector<std::string> files{"topology", "docs/examples/nvidia-smi-topo.txt", "docs/examples/topology.conf"};
  const Outcome partial = command(files);
  CHECK_THAT(partial.errors,
             contains("left open: which GPU") && contains("left open: how fast each NIC") && !contains("how many"));
  CHECK_FALSE(json(partial.output).contains("gpu"));

  const ScratchFolder folder;
  std::vector<std::string> more = files;
  more.push_back(
      folder.write("rest.json", R"({"gpu": "a100-sxm-80gb", "nodes": 6, "network": {"bandwidth": "100 Gbit/s"}})"));
  const Outcome whole = command(more);
  CHECK(whole.errors.empty());
  const Json scenario{{"cluster", folder.write("cluster.json", whole.output)},
                      {"faults", json(R"([{"kind": "slow_link", "node": "gpu06", "nic": 1, "slowdown": 2}])")}};
  const Json sweep =
      json(command({"collective", "-", "--op", "all_gather", "--sizes", "1G", "--json"}, scenario.dump()).output);
  CHECK(sweep["ranks"] == 24);
  CHECK(json(command({"topology", folder.write("job.json", R"({"cluster": "cluster.json"})")}).output)["nodes"] == 6);
  CHECK(sweep["links"][0]["name"] == "gpu06 nic 1 -> rack2");
  CHECK(sweep["links"][0]["bytes"].get<double>() == std::round(0x1p30 * 23 / 24 / 2));

  more.emplace_back("--graphviz");
  CHECK_THAT(command(more).output,
             contains(R"(label="gpu06")") && contains(R"(label="spine")") && contains("12.5 GB/s"));
  CHECK(command({"topology", "LICENSE"}).status == 2);
}

TEST_CASE("topology follows what it is told of the job and the GPU, and names disagreements", "[topologies]") {
  CHECK(json(command({"topology", "docs/examples/topology.conf"}).output)["nodes"] == 8);
  CHECK(
      json(command({"topology", "docs/examples/topology.conf", "--set", "cluster.hosts=gpu[04-06]"}).output)["nodes"] ==
      3);

  const std::string pcie = matrix(4, 0, [](int, int) { return "PXB"; });
  CHECK(json(command({"topology", "-", "--set", "cluster.gpu=rtx-4090"}, pcie).output)["fabric"] ==
        json(R"({"kind": "pcie-no-p2p", "gpus_per_switch": 4})"));
  CHECK_THAT(command({"topology", "-", "--set", "cluster.gpu=l40s"}, pcie).errors, contains("whether peer-to-peer"));
  CHECK_THAT(command({"topology", "docs/examples/nvidia-smi-topo.txt", "-"}, pcie).errors,
             contains("standard input: fabric is"));
  CHECK_THAT(
      command({"topology", "-", "--set", "cluster.gpu=a100-sxm-40gb"}, matrix(8, 0, [](int, int) { return "NV18"; }))
          .errors,
      contains("is more than a100-sxm-40gb has"));
}

TEST_CASE("The blocks that scontrol shows read as those of topology.conf", "[importers]") {
  const Outcome shown = command({"topology", "-"}, R"(BlockName=b0 BlockIndex=0 Nodes=n[01-18] BlockSize=18
BlockName=b1 BlockIndex=1 Nodes=n[19-36] BlockSize=18
BlockName=b2 BlockIndex=2 BlockSize=18
AggregatedBlock=b[0-1] BlockIndex=3 Nodes=n[01-36] BlockSize=36
)");
  CHECK(shown.status == 0);
  CHECK(shown.output == command({"topology", "-"}, "BlockName=b0 Nodes=n[01-18]\nBlockName=b1 Nodes=n[19-36]").output);
}

}  // namespace steptime::testing
