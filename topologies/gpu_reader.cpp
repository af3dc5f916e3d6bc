#include <algorithm>

#include <nlohmann/json.hpp>

#include "topologies/catalogs.hpp"
#include "topologies/part_readers.hpp"

namespace steptime::topologies {
namespace {

KernelEfficiency read_kernels(Section section, const KernelKeys& keys) {
  return {.best_matrix = section.read(keys.best_matrix),
          .fp32_matrix = section.read(keys.fp32_matrix),
          .sustained = section.read(keys.sustained),
          .base_power = section.read(keys.base_power),
          .fp8_speedup = section.read(keys.fp8_speedup),
          .fp4_speedup = section.read(keys.fp4_speedup),
          .convolution = section.read(keys.convolution),
          .flash_1 = section.read(keys.flash_1, 0.0),
          .flash_2 = section.read(keys.flash_2),
          .flash_3 = section.read(keys.flash_3, 0.0),
          .cudnn_speedup = section.read(keys.cudnn_speedup),
          .flash_2_backward = section.read(keys.flash_2_backward),
          .flash_3_backward = section.read(keys.flash_3_backward),
          .wide_backward = section.read(keys.wide_backward),
          .memory = section.read(keys.memory),
          .strided = section.read(keys.strided),
          .norm = section.read(keys.norm),
          .norm_backward = section.read(keys.norm_backward),
          .gap = section.read(keys.gap),
          .step_rate = section.read(keys.step_rate),
          .step_memory = section.read(keys.step_memory),
          .step_factor = section.read(keys.step_factor),
          .matmul_factor = section.read(keys.matmul_factor),
          .attention_factor = section.read(keys.attention_factor),
          .memory_factor = section.read(keys.memory_factor),
          .host_factor = section.read(keys.host_factor),
          .offload_factor = section.read(keys.offload_factor),
          .tile = section.read(keys.tile),
          .depth = section.read(keys.depth),
          .wave = section.read(keys.wave),
          .tail = section.read(keys.tail),
          .unaligned = section.read(keys.unaligned),
          .expert_loading = section.read(keys.expert_loading),
          .flash_keys = section.read(keys.flash_keys),
          .flash_width = section.read(keys.flash_width),
          .flash_setup = section.read(keys.flash_setup),
          .cached = section.read(keys.cached),
          .cache_rate = section.read(keys.cache_rate),
          .launch = section.read(keys.launch),
          .dispatch = section.read(keys.dispatch),
          .hook_factor = section.read(keys.hook_factor),
          .spread = section.read(keys.spread)};
}

void read_peaks(Section section, const PeakKeys& keys, Gpu& gpu) {
  const auto rate = [&](const Key<FlopRate>& key) { return section.read_optional(key).value_or(FlopRate()); };
  gpu.fp32 = rate(keys.fp32);
  gpu.tf32 = std::max(gpu.fp32, rate(keys.tf32));
  gpu.bf16 = rate(keys.bf16);
  gpu.fp16 = rate(keys.fp16);
  gpu.fp8 = rate(keys.fp8);
  gpu.mxfp8 = rate(keys.mxfp8);
  gpu.nvfp4 = rate(keys.nvfp4);
}

/// Turns a CUDA device name into its preset's name. A prefix of a preset's name, such as "h100", is left alone, since
/// it could mean several presets.
Value preset_named(const Value& name) {
  const std::string text = name.spelling();
  const Catalog catalog = gpu_catalog();
  const auto begins_so = [&](std::string_view preset) { return same_name(preset.substr(0, text.size()), text); };
  if (catalog.find(text) || std::ranges::any_of(catalog.names(), begins_so)) return name;
  const std::optional<std::string> preset = gpu_preset_of(text);
  return preset ? name.stand_in("", *preset) : name;
}

}  // namespace

Gpu read_gpu(Section& owner, const GpuKeys& keys) {
  if (!owner.peek("gpu")) owner.require("gpu", R"("h100-sxm")");
  Section section = owner.section(keys);
  Gpu gpu;
  gpu.name = section.inherit_preset(gpu_catalog(), preset_named(section.get(keys.preset)));
  section.record_only_overrides();
  gpu.generation = section.require("generation").text();
  const std::optional<Value> relative = section.find("relative");
  if (relative) {
    const Value preset = gpu_catalog().load(relative->text());
    section.inherit(Value(Json{{"kernels", preset.member("kernels").value().json()}}, preset.origin()));
  }
  if (!section.get("measured", false).boolean())
    gpu.borrows_from = relative ? relative->text() : "other " + gpu.generation + " GPUs";
  for (const std::string& generation : {gpu.generation, std::string("common")}) {
    section.inherit(generation_catalog().load(generation));
  }

  gpu.memory = section.read(keys.memory);
  gpu.context = section.read(keys.context);
  gpu.workspace = section.read(keys.workspace);
  gpu.allocation_factor = section.read(keys.allocation_factor);
  gpu.memory_bandwidth = section.read(keys.memory_bandwidth);
  gpu.multiprocessors = section.read(keys.multiprocessors);
  gpu.cache = section.read(keys.cache);
  read_peaks(section.section(keys.peak), keys.peak, gpu);
  if (const std::optional<Value> cap = section.find(keys.power)) {
    const std::optional<Value> rated = section.find("rated_power");
    if (!rated) cap->fail("this GPU's rated power is not known; lower its `peak` rates instead");
    gpu.power_share = std::min(1.0, keys.power.parse(*cap) / rated->positive<Power>());
    if (keys.power.parse(*cap) > rated->positive<Power>())
      section.warn(cap->warning("has no effect above the rated " + rated->text()));
  }
  if (const std::optional<Value> flat = section.find(keys.efficiency)) {
    gpu.flat_efficiency = keys.efficiency.parse(*flat);
    for (const char* key : {"power", "kernels"}) {
      if (section.stated(key))
        section.warn(section.peek(key)->warning("has no effect on a model's kernels under a flat efficiency"));
    }
  }
  gpu.kernels = read_kernels(section.section(keys.kernels), keys.kernels);

  gpu.default_fabric = section.require("fabric").text();
  gpu.bridged_gpus = static_cast<int>(section.get("bridged_gpus", Count{0}).integer(0, 64));
  gpu.link_bandwidth = section.read_optional(keys.link_bandwidth).value_or(Bandwidth());
  gpu.link_efficiency = section.read(keys.link_efficiency);
  gpu.one_link = section.require("one_link").bandwidth();
  gpu.multicast_efficiency = section.read(keys.multicast_efficiency, 0.0);
  gpu.link_drift = section.require("link_drift").quantity<Duration>();
  gpu.mesh_size = section.read(keys.mesh_size);
  gpu.pcie_bandwidth = section.read(keys.pcie_bandwidth);
  gpu.transfer_efficiency = section.read(keys.transfer_efficiency);
  gpu.host_bandwidth = section.read_optional(keys.host_bandwidth).value_or(Bandwidth());
  return gpu;
}

}  // namespace steptime::topologies
