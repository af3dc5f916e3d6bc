// The keys of a scenario's `cluster`.
#pragma once

#include "core/keys.hpp"
#include "core/limits.hpp"
#include "topologies/catalogs.hpp"
#include "topologies/cluster.hpp"

namespace steptime::topologies {

inline constexpr int max_devices_per_node = 128;
inline constexpr auto host_lists =
    custom("A Slurm host list such as `gpu[01-08]`, or a list of them", R"({"type": ["string", "array"]})");
inline constexpr auto node_choices =
    custom("A number or a host name, or a list of them", R"({"type": ["integer", "string", "array"]})");

struct PeakKeys : KeyGroup {
  explicit PeakKeys(KeyGroup* owner) : KeyGroup(owner, "peak", "Dense rates by format, such as \"800 TFLOP/s\".") {}

  Key<FlopRate> fp32{this, "fp32", above_zero(any_text<FlopRate>()), from_preset, "The peak rate in fp32."};
  Key<FlopRate> tf32{this, "tf32", above_zero(any_text<FlopRate>()), from_preset, "The peak rate in tf32."};
  Key<FlopRate> bf16{this, "bf16", above_zero(any_text<FlopRate>()), from_preset, "The peak rate in bf16."};
  Key<FlopRate> fp16{this, "fp16", above_zero(any_text<FlopRate>()), from_preset, "The peak rate in fp16."};
  Key<FlopRate> fp8{this, "fp8", above_zero(any_text<FlopRate>()), from_preset, "The peak rate in fp8."};
  Key<FlopRate> mxfp8{this, "mxfp8", above_zero(any_text<FlopRate>()), from_preset, "The peak rate in MXFP8."};
  Key<FlopRate> nvfp4{this, "nvfp4", above_zero(any_text<FlopRate>()), from_preset, "The peak rate in NVFP4."};
};

struct KernelKeys : KeyGroup {
  explicit KernelKeys(KeyGroup* owner)
      : KeyGroup(owner, "kernels", "The constants of the [roofline](models.md#compute).") {}

  Key<double> best_matrix{this, "best_matrix", fractions(), from_preset, "A large matmul's share of peak, in a burst."};
  Key<double> fp32_matrix{this, "fp32_matrix", fractions(), from_preset, "The same share in fp32."};
  Key<double> sustained{this, "sustained", fractions(), from_preset,
                        "The share of that rate which the power limit leaves to endless matmuls."};
  Key<double> base_power{this, "base_power", numbers(0, 1), from_preset,
                         "The share of the rated power that is drawn while the tensor cores are idle."};
  Key<double> fp8_speedup{this, "fp8_speedup", numbers(0.1, 4), from_preset,
                          "An fp8 matmul's rate over a 16-bit one's."};
  Key<double> fp4_speedup{this, "fp4_speedup", numbers(0.1, 8), from_preset,
                          "An NVFP4 matmul's rate over a 16-bit one's."};
  Key<double> convolution{this, "convolution", fractions(), from_preset, "Convolutions' share of the 16-bit peak."};
  Key<double> flash_1{this, "flash_1", numbers(0, 1), from_preset,
                      "FlashAttention-1's share of peak, or 0 for that of `flash_2`."};
  Key<double> flash_2{this, "flash_2", fractions(), from_preset, "FlashAttention-2's share of peak."};
  Key<double> flash_3{this, "flash_3", numbers(0, 1), from_preset,
                      "FlashAttention-3's share of peak, or 0 where it does not run."};
  Key<double> cudnn_speedup{this, "cudnn_speedup", numbers(0.1, 4), from_preset,
                            "The rate of cuDNN's attention over `flash_3`."};
  Key<double> flash_2_backward{this, "flash_2_backward", numbers(0.001, 1000), from_preset,
                               "Backward's rate over forward's, in FlashAttention 1 and 2."};
  Key<double> flash_3_backward{this, "flash_3_backward", numbers(0.001, 1000), from_preset,
                               "Backward's rate over forward's, in FlashAttention-3 and cuDNN."};
  Key<double> wide_backward{this, "wide_backward", fractions(), from_preset,
                            "What is left of backward's rate for heads wider than 128."};
  Key<double> memory{this, "memory", fractions(), from_preset, "The share of the memory bandwidth that kernels reach."};
  Key<double> strided{this, "strided", fractions(), from_preset,
                      "The rate of casts, transposes and broadcasts over a pointwise kernel's."};
  Key<double> norm{this, "norm", fractions(), from_preset, "A norm's rate over a pointwise kernel's."};
  Key<double> norm_backward{this, "norm_backward", fractions(), from_preset,
                            "The same for the backward kernels of PyTorch's own norms."};
  Key<Duration> gap{this, "gap", time_spans(), from_preset, "The pause between two kernels."};
  Key<double> step_rate{this, "step_rate", numbers(0.001, 2), from_preset,
                        "The share of their rate alone that matmuls keep within a step."};
  Key<double> step_memory{this, "step_memory", numbers(0.001, 2), from_preset, "The same for memory-bound kernels."};
  Key<double> step_factor{this, "step_factor", numbers(0.001, 1000), 1.0,
                          "How many times as long as the roofline says kernels take."};
  Key<double> matmul_factor{this, "matmul_factor", numbers(0.001, 1000), 1.0, "A further factor for matmuls alone."};
  Key<double> attention_factor{this, "attention_factor", numbers(0.001, 1000), 1.0,
                               "A further factor for flash attention alone."};
  Key<double> memory_factor{this, "memory_factor", numbers(0.001, 1000), 1.0,
                            "A further factor for memory-bound kernels alone."};
  Key<double> host_factor{this, "host_factor", numbers(0.001, 1000), 1.0, "A further factor for the host alone."};
  Key<double> offload_factor{this, "offload_factor", numbers(0.001, 1000), 1.0,
                             "A factor for offload's copies, and its work on the host."};
  Key<int> tile{this, "tile", integers(1, 1024), from_preset, "A matmul's rows and columns are rounded up to this."};
  Key<double> depth{this, "depth", numbers(0, 1e6), from_preset,
                    "Filling a tile takes as long as this much more of the inner dimension."};
  Key<double> wave{this, "wave", numbers(0, 1), from_preset,
                   "The share of the last wave's idle multiprocessors that a matmul pays for."};
  Key<Duration> tail{this, "tail", time_spans(), from_preset, "The fixed time of a matmul."};
  Key<double> unaligned{this, "unaligned", fractions(), from_preset,
                        "The share of the rate that is left when a dimension is no multiple of 8."};
  Key<double> expert_loading{this, "expert_loading", numbers(0, 1000), from_preset,
                             "The share of the time to load experts' weights that arithmetic does not hide."};
  Key<double> flash_keys{this, "flash_keys", numbers(0, 1e6), from_preset, "Each query pays for this many more keys."};
  Key<double> flash_width{this, "flash_width", numbers(0, 1e6), from_preset,
                          "Softmax costs as much as this much more of a head's width."};
  Key<Duration> flash_setup{this, "flash_setup", time_spans(), from_preset, "The fixed time of an attention kernel."};
  Key<double> cached{this, "cached", numbers(0, 1), from_preset,
                     "The share of a small kernel's traffic that the cache serves."};
  Key<Bandwidth> cache_rate{this, "cache_rate", bandwidths(), from_preset, "The cache's bandwidth per multiprocessor."};
  Key<Duration> launch{this, "launch", time_spans(), from_preset, "The host's time per kernel."};
  Key<Duration> dispatch{this, "dispatch", time_spans(), from_preset, "The host's time per operator."};
  Key<double> hook_factor{this, "hook_factor", numbers(0, 1000), from_preset,
                          "The multiple of `parallel.host_costs` that this host takes."};
  Key<double> spread{this, "spread", numbers(0, 1), from_preset, "The standard deviation of GPUs' speeds, as a share."};
};

struct GpuKeys : KeyGroup {
  explicit GpuKeys(KeyGroup* owner)
      : KeyGroup(owner, "gpu", "One rank's device, so an MI250X package is two.", Form::object, "preset",
                 Depends{"The system's"}) {}

  Key<Value> preset{this, "preset", named("gpus", [] { return gpu_catalog().names(); }), Required{R"("h100-sxm")"},
                    "A GPU's preset, or its name in `nvidia-smi`."};
  Key<Bytes> memory{this, "memory", above_zero(byte_sizes()), from_preset, "The GPU's capacity."};
  Key<Bandwidth> memory_bandwidth{this, "memory_bandwidth", bandwidths(), from_preset,
                                  "The bandwidth of the GPU's memory."};
  Key<int> multiprocessors{this, "multiprocessors", integers(1, 100'000), from_preset,
                           "The GPU's streaming multiprocessors, or compute units."};
  Key<Bytes> cache{this, "cache", byte_sizes(), from_preset, "The size of the GPU's last level of cache."};
  Key<Power> power{this, "power", above_zero(any_text<Power>()), no_default, "A power cap, such as \"500 W\"."};
  Key<double> efficiency{this, "efficiency", fractions(), no_default,
                         "One flat share of peak for the model's FLOPs, in place of the roofline."};
  PeakKeys peak{this};
  KernelKeys kernels{this};
  Key<Bytes> context{
      this, "context", byte_sizes(), from_preset,
      "The memory that the driver and the libraries hold outside PyTorch's allocator, apart from NCCL's buffers."};
  Key<Bytes> workspace{this, "workspace", byte_sizes(), from_preset, "cuBLAS's workspace for one thread and stream."};
  Key<double> allocation_factor{
      this, "allocation_factor", numbers(0.001, 1000), 1.0,
      "A factor on the size of all that a step allocates and frees, which a calibration sets."};
  Key<Bandwidth> link_bandwidth{this, "link_bandwidth", bandwidths(), from_preset,
                                "The bandwidth of all NVLink ports together."};
  Key<double> link_efficiency{this, "link_efficiency", fractions(), from_preset,
                              "The share of the NVLink rate that NCCL's rings reach."};
  Key<double> multicast_efficiency{this, "multicast_efficiency", numbers(0, 1), from_preset,
                                   "The share of the NVLink rate that NVLS reaches; 0 turns it off."};
  Key<int> mesh_size{this, "mesh_size", integers(2, 64), from_preset,
                     "The GPUs of a full mesh, among which the ports are divided."};
  Key<Bandwidth> pcie_bandwidth{this, "pcie_bandwidth", bandwidths(), from_preset,
                                "The bandwidth of the GPU's PCIe slot."};
  Key<double> transfer_efficiency{this, "transfer_efficiency", fractions(), Depends{"0.75"},
                                  "The share of the PCIe rate that [offload's](models.md#fine-tuning) copies reach."};
  Key<Bandwidth> host_bandwidth{this, "host_bandwidth", bandwidths(),
                                Depends{"2.75 GB/s for each of the rank's `host_cores`, up to 110 GB/s"},
                                "The host's memory bandwidth for one rank's offloaded update."};
};

struct HandoverKeys : KeyGroup {
  explicit HandoverKeys(KeyGroup* owner)
      : KeyGroup(owner, "handover",
                 "The software's time to hand over one message, by protocol; see [Network](network.md#links).") {}

  Key<Duration> ll{this, "ll", time_spans(), from_preset, "The time under LL."};
  Key<Duration> ll128{this, "ll128", time_spans(), from_preset, "The time under LL128."};
  Key<Duration> simple{this, "simple", time_spans(), from_preset, "The time under Simple."};
};

/// The keys that a fabric and a network transport have in common.
struct MediumKeys : KeyGroup {
  using KeyGroup::KeyGroup;

  Key<double> efficiency{this, "efficiency", fractions(), from_preset,
                         "The share of the nameplate rate that carries data."};
  HandoverKeys handover{this};
  Key<Duration> handover_growth{this, "handover_growth", time_spans(), from_preset,
                                "What a large collective adds to each handover."};
};

struct FabricKeys : MediumKeys {
  explicit FabricKeys(KeyGroup* owner)
      : MediumKeys(owner, "fabric", "What joins the GPUs of a node: NVLink or PCIe.", Form::object, "kind") {}

  Key<FabricKind> kind{this, "kind", one_of(fabric_kinds),
                       Depends{"The GPU's usual one; `mesh` for up to two H100 NVL or four H200 NVL"},
                       "How the GPUs are wired."};
  Key<Bandwidth> bandwidth{this, "bandwidth", bandwidths(), Depends{"The GPU's"},
                           "The bandwidth of all of one GPU's ports."};
  Key<int> links{this, "links", integers(1, 1000), no_default,
                 "How many NVLinks each GPU has in use, in place of `bandwidth`."};
  Key<Duration> latency{this, "latency", time_spans(), Depends{"100 ns"}, "The latency per cable."};
  Key<int> domain{this, "domain", integers(1, max_ranks), Depends{"One node"},
                  "The GPUs of a multi-node NVLink domain, which may be partly filled."};
  Key<int> gpus_per_switch{this, "gpus_per_switch", integers(1, max_devices_per_node), 1,
                           "The GPUs that share one PCIe cable to the host."};
  Key<int> bridged{this, "bridged", integers(1, max_devices_per_node), Depends{"2 for H100 NVL, 4 for H200 NVL, or 1"},
                   "On PCIe, how many neighbouring GPUs each set of NVLink bridges joins."};
  Key<int> sockets{this, "sockets", integers(1, max_devices_per_node), Depends{"2 for over four GPUs on PCIe, or 1"},
                   "On PCIe, the CPU sockets among which the GPUs are divided."};
  Key<Bandwidth> socket_bandwidth{this, "socket_bandwidth", bandwidths(), Depends{"40 GB/s"},
                                  "What the link between sockets carries in each direction."};
  Key<Duration> drift{this, "drift", time_spans(), from_preset, "How far NCCL's channels finish out of step."};
};

struct TransportKeys : MediumKeys {
  explicit TransportKeys(KeyGroup* owner)
      : MediumKeys(owner, "transport", "The kind of network, and its [constants](network.md#links).", Form::object,
                   "preset") {}

  Key<Value> preset{this, "preset", named("transports", [] { return transport_catalog().names(); }), "infiniband",
                    "The transport. `ideal` removes every overhead, inside the nodes too."};
  Key<double> tree_efficiency{this, "tree_efficiency", fractions(), from_preset,
                              "The share of the rate that NCCL's trees reach."};
  Key<double> incast_efficiency{this, "incast_efficiency", fractions(), from_preset,
                                "The share of a tree's rate that is left when two children send at once."};
  Key<Bandwidth> software_limit{this, "software_limit", bandwidths(), from_preset,
                                "The most that the host can push through one NIC."};
};

struct SwitchKeys : KeyGroup {
  explicit SwitchKeys(KeyGroup* owner)
      : KeyGroup(owner, "switches", "The switches of a `listed` tree. List a tier of spines as one switch.",
                 Form::list) {}

  Key<std::string> name{this, "name", any_text(), Required{R"("leaf0")"}, "The switch's name."};
  Key<Value> hosts{this, "hosts", host_lists, no_default, "The hosts below the switch."};
  Key<Value> switches{this, "switches", host_lists, no_default, "The switches below it."};
  Key<double> oversubscription{this, "oversubscription", numbers(1, 1000), Depends{"The network's"},
                               "The switch's downlinks over its uplinks."};
};

struct NetworkKeys : KeyGroup {
  explicit NetworkKeys(KeyGroup* owner)
      : KeyGroup(owner, "network",
                 "What joins the nodes. It is needed when the GPUs span more than one NVLink domain or host.",
                 Form::object, "", Depends{"The system's"}) {}

  TransportKeys transport{this};
  Key<int> nics_per_node{this, "nics_per_node", integers(1, max_devices_per_node), 1, "The NICs of each node."};
  Key<Bandwidth> bandwidth{this, "bandwidth", bandwidths(), Required{R"("400 Gbit/s")"},
                           "The nameplate rate of each NIC."};
  Key<Duration> latency{this, "latency", time_spans(), Depends{"The transport's"},
                        "The latency per cable, so crossing one switch costs two."};
  Key<Layout> layout{this, "layout", one_of(layouts), Depends{"`rail`, or `listed` if `switches` is given"},
                     "How the switches are wired; see [Network](network.md#links)."};
  Key<Routing> routing{this, "routing", one_of(routings), "adaptive", "How traffic spreads over equal paths."};
  Key<double> oversubscription{this, "oversubscription", numbers(1, 1000), 1.0,
                               "A leaf's downlinks over its uplinks. It matters only to traffic between leaves."};
  Key<int> nodes_per_leaf{this, "nodes_per_leaf", integers(1, max_hosts), Depends{"What fills 32 ports"},
                          "The nodes below one leaf switch."};
  Key<int> levels{this, "levels", integers(2, 3), Depends{"3 beyond 64 leaves, or if either of the next two is given"},
                  "The levels of switches."};
  Key<int> nodes_per_pod{this, "nodes_per_pod", integers(1, 1 << 30), Depends{"What fills 32 leaves"},
                         "The nodes of one pod, in a tree of three levels."};
  Key<double> core_oversubscription{
      this, "core_oversubscription", numbers(1, 1000), 1.0,
      "The same ratio for switches between the leaves and the top, so it changes nothing in a tree of two levels."};
  SwitchKeys switches{this};
};

struct OverrideKeys : KeyGroup {
  explicit OverrideKeys(KeyGroup* owner)
      : KeyGroup(owner, "overrides", "Nodes that differ from the rest.", Form::list) {}

  Key<Value> nodes{this, "nodes", node_choices, Required{"[3, 4]"}, "The job's nodes that differ."};
  GpuKeys gpu{this};
  Key<int> gpus_per_node{this, "gpus_per_node", integers(1, max_devices_per_node), no_default,
                         "The GPUs of each such node."};
  Key<int> nics_per_node{this, "nics_per_node", integers(1, max_devices_per_node), no_default,
                         "The NICs of each such node."};
  Key<Bandwidth> bandwidth{this, "bandwidth", bandwidths(), no_default, "The nameplate rate of each of those NICs."};
};

struct ClusterKeys : KeyGroup {
  ClusterKeys()
      : KeyGroup(nullptr, "cluster", "What the job runs on.", Form::object, "preset",
                 Required{R"({"preset": "dgx-h100", "nodes": 2})"}) {}

  Key<Value> preset{this, "preset", or_path(named("systems", [] { return system_catalog().names(); })), no_default,
                    "A system, or the path of a .json file that holds a cluster, as `steptime topology -o` writes it."};
  Key<int> nodes{this, "nodes", integers(1, max_hosts), Depends{"As many as are listed, or 1"},
                 "The nodes of the job."};
  Key<int> gpus_per_node{this, "gpus_per_node", integers(1, max_devices_per_node), Depends{"The system's, or 1"},
                         "The GPUs of each node. With fewer than the system has, its NICs shrink in proportion."};
  GpuKeys gpu{this};
  Key<Bandwidth> pcie_bandwidth{this, "pcie_bandwidth", bandwidths(), Depends{"The GPU's"},
                                "The bandwidth of a GPU's slot, where the host is older than the GPU."};
  Key<double> pcie_efficiency{this, "pcie_efficiency", fractions(), Depends{"0.8"},
                              "The share of the slot's rate that traffic to a NIC reaches."};
  Key<Bytes> host_memory{this, "host_memory", above_zero(byte_sizes()),
                         Depends{"The system's; otherwise it is not checked, with a warning"},
                         "The memory of each node, which counts under offload."};
  Key<int> host_cores{this, "host_cores", integers(1, 100'000), Depends{"8 per GPU, and at least 16"},
                      "The CPU cores of each node, which its ranks share for an offloaded update."};
  FabricKeys fabric{this};
  NetworkKeys network{this};
  Key<Value> hosts{this, "hosts", host_lists, Depends{"Those of `network.switches`"},
                   "The cluster's host names. The job uses `nodes` of them."};
  Key<Value> placement{this, "placement",
                       custom("`packed`, `scattered`, or a list of host names or of positions in the cluster",
                              R"({"type": ["string", "array"], "examples": ["packed", "scattered"]})"),
                       "packed", "The nodes that ranks fill, in order. `scattered` is a seeded shuffle."};
  OverrideKeys overrides{this};
};

const ClusterKeys& cluster_keys();
/// The scenario's `seed`, which the cluster is the first to need.
const Key<Count>& seed_key();

}  // namespace steptime::topologies
