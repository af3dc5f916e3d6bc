#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <pugixml.hpp>

#include "core/limits.hpp"
#include "core/unit_text.hpp"
#include "topologies/catalogs.hpp"
#include "topologies/importers/importers.hpp"

namespace steptime::topologies {
namespace {

using Element = pugi::xml_node;

constexpr std::size_t max_gpus_in_xml = 128;

std::string attribute(Element element, const char* name) {
  std::string text = element.attribute(name).value();
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

bool has_class(Element element, std::string_view prefix) { return attribute(element, "class").starts_with(prefix); }

struct Devices {
  std::vector<Element> gpus;
  /// Each NIC is a PCI device, or a `nic` element directly under a CPU.
  std::vector<Element> nics;
  /// The number of GPUs below each topmost PCIe switch.
  std::map<Element, int> gpus_below;

  void collect(Element parent, Element top_switch, int depth) {
    check_nesting(depth);
    for (const Element child : parent.children()) {
      if (child.child("gpu") || has_class(child, "0x03") || has_class(child, "0x12")) {
        gpus.push_back(child);
        ++gpus_below[top_switch ? top_switch : child];
      } else if (has_class(child, "0x02") || std::string_view(child.name()) == "nic" ||
                 (child.attribute("busid") && child.child("nic"))) {
        nics.push_back(child);
      } else {
        collect(child, !top_switch && child.attribute("busid") ? child : top_switch, depth + 1);
      }
    }
  }
};

void find_gpu(Element gpu, Findings& findings) {
  const auto code = [&](const char* name) {
    return attribute(gpu, name).substr(attribute(gpu, name).starts_with("0x") ? 2 : 0);
  };
  const std::string pci_id = code("vendor") + ":" + code("device");
  const Catalog catalog = gpu_catalog();
  for (const std::string_view name : catalog.names()) {
    const std::optional<Value> known = catalog.load(name).member("pci_id");
    if (known && known->text() == pci_id) findings.cluster["gpu"] = name;
  }

  // From PCIe generation 3 on, 128 of every 130 bits are data. NCCL reads a width of 0 as 16.
  const double transfers = gpu.attribute("link_speed").as_double();
  const int width = gpu.attribute("link_width").as_int();
  if (transfers < 8 || transfers > 1000 || width > 32) return;
  findings.cluster["pcie_bandwidth"] = fmt::format("{:.4g} GB/s", transfers * (width > 0 ? width : 16) * 16 / 130);
}

void find_links(const Devices& devices, Findings& findings) {
  const int gpus = length(devices.gpus);
  // A hint file lists only the PCIe tree, and NCCL finds the rest when it starts.
  if (!devices.gpus.front().child("gpu")) return;
  GpuLinks links{std::vector(gpus, std::vector<int>(gpus))};
  for (const auto& [top_switch, count] : devices.gpus_below)
    links.gpus_per_pcie_switch = std::max(links.gpus_per_pcie_switch, count);
  bool has_loose_links = false;
  for (int gpu = 0; gpu < gpus; ++gpu) {
    for (const Element link : devices.gpus[gpu].child("gpu").children()) {
      if (std::string_view(link.name()) != "nvlink" && std::string_view(link.name()) != "xgmi") continue;
      const bool to_switch = attribute(link, "tclass").starts_with("0x0680");
      bool has_peer = false;
      for (int other = 0; other < gpus; ++other) {
        if (other == gpu || (!to_switch && attribute(devices.gpus[other], "busid") != attribute(link, "target")))
          continue;
        int& count = links.between[gpu][other];
        count = std::min(1000, count + std::clamp(link.attribute("count").as_int(), 0, 1000));
        has_peer = true;
      }
      links.through_switch = links.through_switch || to_switch;
      has_loose_links = has_loose_links || !has_peer;
    }
  }
  if (has_loose_links && gpus > 1)
    findings.notes.emplace_back("some NVLinks lead to no other GPU in the file, and are left out");
  find_fabric(links, findings);
}

struct NicReading {
  std::string transport;
  double megabits = 0;

  /// RDMA is preferred to sockets, and then a faster NIC to a slower one.
  auto preference() const { return std::pair(transport != "tcp", megabits); }
};

NicReading read_nic(Element nic) {
  NicReading reading;
  const Element ports = nic.child("nic") ? nic.child("nic") : nic;
  for (const Element port : ports.children("net"))
    reading.megabits += std::clamp(port.attribute("speed").as_double(), 0.0, 1e8);
  const Element port = ports.child("net");
  if (has_class(nic, "0x0207")) {
    reading.transport = "infiniband";
  } else if (attribute(nic, "vendor") == "0x1d0f") {
    reading.transport = "efa";
  } else if (port) {
    const bool is_rdma = port.attribute("gdr").as_int() > 0 || attribute(port, "name").starts_with("mlx");
    reading.transport = is_rdma ? "roce" : "tcp";
  }
  return reading;
}

void find_network(const std::vector<Element>& nics, Findings& findings) {
  if (nics.empty()) return;
  std::vector<NicReading> readings(nics.size());
  std::ranges::transform(nics, readings.begin(), read_nic);
  const NicReading best = std::ranges::max(readings, {}, &NicReading::preference);
  const auto count = std::ranges::count(readings, best.preference(), &NicReading::preference);

  Json& network = findings.cluster["network"];
  if (!best.transport.empty()) network["transport"] = best.transport;
  network["nics_per_node"] = count;
  if (best.megabits > 0) network["bandwidth"] = fmt::format("{:g} Gbit/s", best.megabits / 1000);
  if (count < length(nics))
    findings.notes.push_back(fmt::format("of {}, only the {} fastest count", counted(length(nics), "NIC"), count));
  if (nics.front().child("nic").child("net").next_sibling("net")) {
    findings.notes.emplace_back("the ports of each NIC are added together");
  }
}

}  // namespace

Findings import_nccl_xml(std::string_view text) {
  pugi::xml_document document;
  const pugi::xml_parse_result result =
      document.load_buffer(text.data(), text.size(), pugi::parse_default, pugi::encoding_utf8);
  if (!result) {
    throw InputError(fmt::format("line {}: not valid XML: {}",
                                 1 + std::ranges::count(text.substr(0, result.offset), '\n'), result.description()));
  }
  if (!document.child("system")) throw InputError("expected an NCCL topology, which begins with <system>");
  if (document.child("system").next_sibling("system"))
    throw InputError("a second <system> begins; give one node in each file");
  Devices devices;
  devices.collect(document.child("system"), {}, 0);
  if (devices.gpus.empty() || devices.gpus.size() > max_gpus_in_xml) {
    throw InputError(fmt::format("expected from 1 to {} GPUs; found {}", max_gpus_in_xml, devices.gpus.size()));
  }

  Findings findings;
  find_gpu(devices.gpus.front(), findings);
  findings.cluster["gpus_per_node"] = devices.gpus.size();
  find_links(devices, findings);
  find_network(devices.nics, findings);
  return findings;
}

}  // namespace steptime::topologies
