#include "sim/scenario/constants.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "sim/scenario/scenario.hpp"
#include "topologies/part_readers.hpp"

namespace steptime::sim {
namespace {

using Place = Constant::Place;
using enum Constant::Kind;

// Clusters with the same hardware differ by a few per cent in their rates, and by tens of per cent in their latencies.
constexpr ConstantFamily matmuls{"matmuls", Part::gpu, 0.1};
constexpr ConstantFamily memory{"memory traffic", Part::gpu, 0.1};
constexpr ConstantFamily gap{"gap between kernels", Part::gpu, 0.5};
constexpr ConstantFamily power_limit{"the power limit", Part::gpu, 0.05};
constexpr ConstantFamily fp32_matmuls{"fp32 matmuls", Part::gpu, 0.1};
constexpr ConstantFamily fp8_matmuls{"fp8 matmuls", Part::gpu, 0.1};
constexpr ConstantFamily fp4_matmuls{"fp4 matmuls", Part::gpu, 0.1};
constexpr ConstantFamily expert_matmuls{"experts' matmuls", Part::gpu, 0.5};
constexpr ConstantFamily flash_2{"FlashAttention-2", Part::gpu, 0.15};
constexpr ConstantFamily flash_2_backward{"FlashAttention-2's backward", Part::gpu, 0.1};
constexpr ConstantFamily flash_3{"cuDNN attention", Part::gpu, 0.15};
constexpr ConstantFamily flash_3_backward{"cuDNN attention's backward", Part::gpu, 0.1};
// The sigmas of a step's factors follow those of the causes in presets/validation/steps.json.
constexpr ConstantFamily step_kernels{"kernels in a step", Part::gpu, 0.05, true};
constexpr ConstantFamily step_matmuls{"matmuls in a step", Part::gpu, 0.05, true};
constexpr ConstantFamily step_attention{"attention in a step", Part::gpu, 0.12, true};
constexpr ConstantFamily step_memory{"memory traffic in a step", Part::gpu, 0.15, true};
constexpr ConstantFamily step_host{"the host", Part::gpu, 0.3, true};
constexpr ConstantFamily step_offload{"offload", Part::gpu, 0.45, true};
constexpr ConstantFamily allocations{"the size of allocations", Part::gpu, 0.15, false, true};
constexpr ConstantFamily gpu_context{"the context", Part::gpu, 0.35, false, true};
constexpr ConstantFamily launch{"launch", Part::node, 0.5};
constexpr ConstantFamily fabric_rate{"fabric rate", Part::node, 0.1, true};
constexpr ConstantFamily fabric_hop{"fabric hop", Part::node, 0.5};
constexpr ConstantFamily multicast_rate{"NVLS rate", Part::node, 0.1};
constexpr ConstantFamily multicast_launch{"NVLS launch", Part::node, 0.5};
constexpr ConstantFamily network_rate{"network rate", Part::network, 0.1, true};
constexpr ConstantFamily slot_rate{"PCIe slot rate", Part::network, 0.1, true};
constexpr ConstantFamily tree_rate{"tree rate", Part::network, 0.05};
constexpr ConstantFamily incast{"incast", Part::network, 0.1};
constexpr ConstantFamily software_limit{"software limit", Part::network, 0.5, true};
constexpr ConstantFamily network_hop{"network hop", Part::network, 0.5};
constexpr ConstantFamily hop_growth{"growth of that hop", Part::network, 1.5};

template <auto Member>
Place of_kernels(Platform& platform, int gpu_kind) {
  return &(platform.cluster.gpu_kinds[gpu_kind].kernels.*Member);
}

template <auto Member>
Place of_gpu(Platform& platform, int gpu_kind) {
  return &(platform.cluster.gpu_kinds[gpu_kind].*Member);
}

template <topologies::Protocol Which>
Place launch_of(Platform& platform, int /*gpu_kind*/) {
  return &platform.collectives.costs.protocols[Which].launch;
}

template <topologies::Protocol Which>
Place fabric_handover(Platform& platform, int /*gpu_kind*/) {
  return &platform.cluster.fabric.medium.handover[Which];
}

template <topologies::Protocol Which>
Place network_handover(Platform& platform, int /*gpu_kind*/) {
  return platform.cluster.network ? Place(&platform.cluster.network->medium.handover[Which]) : nullptr;
}

template <auto Member>
Place of_network_medium(Platform& platform, int /*gpu_kind*/) {
  return platform.cluster.network ? Place(&(platform.cluster.network->medium.*Member)) : nullptr;
}

template <auto Member>
Place of_network(Platform& platform, int /*gpu_kind*/) {
  return platform.cluster.network ? Place(&((*platform.cluster.network).*Member)) : nullptr;
}

/// A slot that is as wide as a NIC never holds it back, and fitting both would only split one rate between two.
Place of_narrow_slot(Platform& platform, int /*gpu_kind*/) {
  topologies::Cluster& cluster = platform.cluster;
  const bool is_narrow =
      cluster.network && !cluster.fabric.is_pcie() && cluster.gpu().pcie_bandwidth < cluster.network->bandwidth;
  return is_narrow ? Place(&cluster.pcie.efficiency) : nullptr;
}

constexpr std::array constants{
    Constant("cluster.gpu.kernels.best_matrix", matmuls, share, of_kernels<&topologies::KernelEfficiency::best_matrix>),
    Constant("cluster.gpu.kernels.sustained", power_limit, share, of_kernels<&topologies::KernelEfficiency::sustained>),
    Constant("cluster.gpu.kernels.fp32_matrix", fp32_matmuls, share,
             of_kernels<&topologies::KernelEfficiency::fp32_matrix>),
    Constant("cluster.gpu.kernels.fp8_speedup", fp8_matmuls, factor,
             of_kernels<&topologies::KernelEfficiency::fp8_speedup>),
    Constant("cluster.gpu.kernels.fp4_speedup", fp4_matmuls, factor,
             of_kernels<&topologies::KernelEfficiency::fp4_speedup>),
    Constant("cluster.gpu.kernels.expert_loading", expert_matmuls, factor,
             of_kernels<&topologies::KernelEfficiency::expert_loading>),
    Constant("cluster.gpu.kernels.flash_2", flash_2, share, of_kernels<&topologies::KernelEfficiency::flash_2>),
    Constant("cluster.gpu.kernels.flash_2_backward", flash_2_backward, factor,
             of_kernels<&topologies::KernelEfficiency::flash_2_backward>),
    Constant("cluster.gpu.kernels.flash_3", flash_3, share, of_kernels<&topologies::KernelEfficiency::flash_3>),
    Constant("cluster.gpu.kernels.flash_3_backward", flash_3_backward, factor,
             of_kernels<&topologies::KernelEfficiency::flash_3_backward>),
    Constant("cluster.gpu.kernels.memory", memory, share, of_kernels<&topologies::KernelEfficiency::memory>),
    Constant("cluster.gpu.kernels.gap", gap, time, of_kernels<&topologies::KernelEfficiency::gap>),
    Constant(step_factor_key, step_kernels, factor, of_kernels<&topologies::KernelEfficiency::step_factor>),
    Constant("cluster.gpu.kernels.matmul_factor", step_matmuls, factor,
             of_kernels<&topologies::KernelEfficiency::matmul_factor>),
    Constant("cluster.gpu.kernels.attention_factor", step_attention, factor,
             of_kernels<&topologies::KernelEfficiency::attention_factor>),
    Constant("cluster.gpu.kernels.memory_factor", step_memory, factor,
             of_kernels<&topologies::KernelEfficiency::memory_factor>),
    Constant("cluster.gpu.kernels.host_factor", step_host, factor,
             of_kernels<&topologies::KernelEfficiency::host_factor>),
    Constant("cluster.gpu.kernels.offload_factor", step_offload, factor,
             of_kernels<&topologies::KernelEfficiency::offload_factor>),
    Constant("cluster.gpu.allocation_factor", allocations, factor, of_gpu<&topologies::Gpu::allocation_factor>),
    Constant("cluster.gpu.context", gpu_context, size, of_gpu<&topologies::Gpu::context>),
    Constant("collectives.costs.ll.launch", launch, time, launch_of<topologies::Protocol::ll>),
    Constant("collectives.costs.ll128.launch", launch, time, launch_of<topologies::Protocol::ll128>),
    Constant("collectives.costs.simple.launch", launch, time, launch_of<topologies::Protocol::simple>),
    Constant("cluster.fabric.efficiency", fabric_rate, share,
             [](Platform& platform, int) -> Place { return &platform.cluster.fabric.medium.efficiency; }),
    Constant("cluster.fabric.handover.ll", fabric_hop, time, fabric_handover<topologies::Protocol::ll>),
    Constant("cluster.fabric.handover.ll128", fabric_hop, time, fabric_handover<topologies::Protocol::ll128>),
    Constant("cluster.fabric.handover.simple", fabric_hop, time, fabric_handover<topologies::Protocol::simple>),
    Constant("cluster.gpu.multicast_efficiency", multicast_rate, share,
             [](Platform& platform, int) -> Place { return &platform.cluster.fabric.multicast_efficiency; }),
    Constant("collectives.costs.multicast_launch", multicast_launch, time,
             [](Platform& platform, int) -> Place { return &platform.collectives.costs.multicast_launch; }),
    Constant("cluster.network.transport.efficiency", network_rate, share,
             of_network_medium<&topologies::Medium::efficiency>),
    Constant("cluster.pcie_efficiency", slot_rate, share, of_narrow_slot),
    Constant("cluster.network.transport.tree_efficiency", tree_rate, share,
             of_network<&topologies::Network::tree_efficiency>),
    Constant("cluster.network.transport.incast_efficiency", incast, share,
             of_network<&topologies::Network::incast_efficiency>),
    Constant("cluster.network.transport.software_limit", software_limit, rate,
             [](Platform& platform, int) {
               std::optional<topologies::Network>& network = platform.cluster.network;
               return network && network->software_limit ? Place(&*network->software_limit) : nullptr;
             }),
    Constant("cluster.network.transport.handover.ll", network_hop, time, network_handover<topologies::Protocol::ll>),
    Constant("cluster.network.transport.handover.ll128", network_hop, time,
             network_handover<topologies::Protocol::ll128>),
    Constant("cluster.network.transport.handover.simple", network_hop, time,
             network_handover<topologies::Protocol::simple>),
    Constant("cluster.network.transport.handover_growth", hop_growth, time,
             of_network_medium<&topologies::Medium::handover_growth>)};

}  // namespace

std::span<const Constant> calibrated_constants() { return constants; }

double Constant::value(const Platform& platform) const {
  const Place place = find_(const_cast<Platform&>(platform), 0);
  if (const auto* number = std::get_if<double*>(&place)) return **number;
  if (const auto* duration = std::get_if<Duration*>(&place)) return seconds(**duration);
  if (const auto* bandwidth = std::get_if<Bandwidth*>(&place)) return real((*bandwidth)->count());
  if (const auto* bytes = std::get_if<Bytes*>(&place)) return real((*bytes)->count());
  return 0;
}

std::optional<double> Constant::open_value(const Platform& platform) const {
  // Zero stands for something that is absent, such as NVLS, or an ideal network's overheads.
  if (platform.stated_constants.contains(key_) || value(platform) == 0) return std::nullopt;
  return value(platform);
}

double Constant::bounded(double value) const {
  if (kind_ == share) return std::clamp(value, 0.001, 1.0);
  if (kind_ == factor) return std::clamp(value, 0.001, 1000.0);
  return kind_ == time ? std::clamp(value, 1e-9, 10.0) : std::clamp(value, 1e3, 1e14);
}

void Constant::set(Platform& platform, double value) const {
  const std::vector<topologies::Gpu>& gpus = platform.cluster.gpu_kinds;
  for (int gpu_kind = 0; gpu_kind < length(gpus); ++gpu_kind) {
    if (gpus[gpu_kind].name != gpus.front().name) continue;
    const Place place = find_(platform, gpu_kind);
    if (const auto* number = std::get_if<double*>(&place)) **number = value;
    if (const auto* duration = std::get_if<Duration*>(&place)) **duration = from_seconds(value);
    if (const auto* bandwidth = std::get_if<Bandwidth*>(&place)) **bandwidth = Bandwidth(round_to_count(value));
    if (const auto* bytes = std::get_if<Bytes*>(&place)) **bytes = Bytes(round_to_count(value));
  }
}

Json Constant::to_json(double value) const {
  if (kind_ == time) return fmt::format("{:.3f} us", value * 1e6);
  if (kind_ == rate) return fmt::format("{:.3f} MB/s", value / 1e6);
  if (kind_ == size) return fmt::format("{:.3f} MB", value / 1e6);
  return Json::parse(fmt::format("{:.5g}", value));
}

double Constant::read(const Value& value) const {
  if (kind_ == time) return seconds(value.quantity<Duration>());
  if (kind_ == rate) return real(value.bandwidth().count());
  if (kind_ == size) return real(value.quantity<Bytes>().count());
  return value.number(0.001, kind_ == share ? 1 : 1000);
}

std::string Constant::to_text(double value) const {
  if (kind_ == time) return steptime::to_text(from_seconds(value));
  if (kind_ == size) return steptime::to_text(Bytes(round_to_count(value)));
  return kind_ == rate ? steptime::to_text(Bandwidth(round_to_count(value))) : fmt::format("{:.3f}", value);
}

}  // namespace steptime::sim
