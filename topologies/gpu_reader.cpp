#include <algorithm>

#include <nlohmann/json.hpp>

#include "topologies/catalogs.hpp"
#include "topologies/part_readers.hpp"

namespace steptime {
namespace {

KernelEfficiency read_kernels(Section section) {
  section.allow_only({"best_matrix", "sustained", "fp8_speedup", "convolution", "flash_1", "flash_2", "flash_3",
                      "memory", "gap", "step_factor", "tile", "depth", "tail", "unaligned", "flash_keys", "flash_width",
                      "launch", "dispatch", "spread"});
  const auto time = [&](std::string_view key) { return section.require(key).quantity<Duration>(); };
  const auto extent = [&](std::string_view key) { return section.require(key).number(0, 1e6); };
  const auto share = [&](std::string_view key) { return read_share(section.require(key)); };
  return {share("best_matrix"),
          share("sustained"),
          section.require("fp8_speedup").number(0.1, 2),
          share("convolution"),
          section.get("flash_1", 0.0).number(0, 1),
          share("flash_2"),
          section.get("flash_3", 0.0).number(0, 1),
          share("memory"),
          time("gap"),
          section.get("step_factor", 1.0).number(0.001, 1000),
          section.require("tile").integer(1, 1024),
          extent("depth"),
          time("tail"),
          share("unaligned"),
          extent("flash_keys"),
          extent("flash_width"),
          time("launch"),
          time("dispatch"),
          section.require("spread").number(0, 1)};
}

void read_peaks(Section section, Gpu& gpu) {
  section.allow_only({"fp32", "tf32", "bf16", "fp16", "fp8"});
  const auto rate = [&](std::string_view key) {
    const std::optional<Value> value = section.find(key);
    return value ? value->positive<FlopRate>() : FlopRate();
  };
  gpu.fp32 = rate("fp32");
  gpu.tf32 = std::max(gpu.fp32, rate("tf32"));
  gpu.bf16 = rate("bf16");
  gpu.fp16 = rate("fp16");
  gpu.fp8 = rate("fp8");
}

/// A device's name stands for its preset. The start of a preset's name, such as "h100", could mean several.
Value preset_named(const Value& name) {
  const std::string text = name.spelling();
  const Catalog catalog = gpu_catalog();
  const auto begins_so = [&](std::string_view preset) { return same_name(preset.substr(0, text.size()), text); };
  if (catalog.find(text) || std::ranges::any_of(catalog.names(), begins_so)) return name;
  const std::optional<std::string> preset = gpu_preset_of(text);
  return preset ? name.stand_in("", *preset) : name;
}

}  // namespace

Bandwidth read_bandwidth(const Value& value) {
  const auto rate = value.quantity<Bandwidth>();
  if (rate < Bandwidth(1'000) || rate > Bandwidth(100'000'000'000'000)) value.fail_expecting("from 1 kB/s to 100 TB/s");
  return rate;
}

double read_share(const Value& value) { return value.number(0.001, 1); }

Gpu read_gpu(Section& owner) {
  if (!owner.peek("gpu")) owner.require("gpu", R"("h100-sxm")");
  Section section = owner.section("gpu", "preset");
  section.allow_only({"preset", "memory", "memory_bandwidth", "power", "efficiency", "peak", "kernels", "context",
                      "link_bandwidth", "link_efficiency", "multicast_efficiency", "mesh_size", "pcie_bandwidth",
                      "transfer_efficiency", "host_bandwidth"});
  Gpu gpu;
  gpu.name = section.inherit_preset(gpu_catalog(), preset_named(section.require("preset", R"("h100-sxm")")));
  section.record_only_overrides();
  gpu.generation = section.require("generation").text();
  for (const std::string& generation : {gpu.generation, std::string("common")}) {
    section.inherit(generation_catalog().load(generation));
  }

  gpu.memory = section.require("memory").positive<Bytes>();
  gpu.context = section.require("context").quantity<Bytes>();
  gpu.memory_bandwidth = read_bandwidth(section.require("memory_bandwidth"));
  read_peaks(section.section("peak"), gpu);
  if (const std::optional<Value> cap = section.find("power")) {
    const std::optional<Value> rated = section.find("rated_power");
    if (!rated) cap->fail("this GPU's rated power is not known; lower its `peak` rates instead");
    gpu.power_share = std::min(1.0, cap->positive<Power>() / rated->positive<Power>());
    if (cap->positive<Power>() > rated->positive<Power>())
      section.warn(cap->message("has no effect above the rated " + rated->text()));
  }
  if (const std::optional<Value> flat = section.find("efficiency")) {
    gpu.flat_efficiency = read_share(*flat);
    for (const char* key : {"power", "kernels"}) {
      if (section.stated(key))
        section.warn(section.peek(key)->message("has no effect on a model's kernels under a flat efficiency"));
    }
  }
  gpu.kernels = read_kernels(section.section("kernels"));

  gpu.usual_fabric = section.require("fabric").text();
  gpu.bridged_gpus = static_cast<int>(section.get("bridged_gpus", Count{0}).integer(0, 64));
  if (const std::optional<Value> link = section.find("link_bandwidth")) gpu.link_bandwidth = read_bandwidth(*link);
  gpu.link_efficiency = read_share(section.require("link_efficiency"));
  gpu.one_link = read_bandwidth(section.require("one_link"));
  gpu.multicast_efficiency = section.get("multicast_efficiency", 0.0).number(0, 1);
  gpu.link_drift = section.require("link_drift").quantity<Duration>();
  gpu.mesh_size = static_cast<int>(section.require("mesh_size").integer(2, 64));
  gpu.pcie_bandwidth = read_bandwidth(section.require("pcie_bandwidth"));
  gpu.transfer_efficiency = read_share(section.require("transfer_efficiency"));
  gpu.host_bandwidth = read_bandwidth(section.require("host_bandwidth"));
  return gpu;
}

}  // namespace steptime
