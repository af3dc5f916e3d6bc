// The keys of a scenario, except those of `model` and `cluster`. core/keys.hpp says what follows from a declaration.
#pragma once

#include "sim/catalogs.hpp"
#include "sim/collectives/library.hpp"
#include "sim/scenario/parallel_keys.hpp"
#include "sim/scenario/training_keys.hpp"
#include "topologies/keys.hpp"

namespace steptime::sim {

inline constexpr Count max_data = 1'000'000'000'000'000'000;

inline constexpr auto pause_times = vocabulary<int>("time of a pause", "anywhere", "start");

struct ProtocolKeys : KeyGroup {
  ProtocolKeys(KeyGroup* owner, std::string_view protocol)
      : KeyGroup(owner, protocol, "The costs of one of NCCL's protocols.") {}

  Key<Duration> launch{this, "launch", time_spans(), from_preset,
                       "The time from the call until the first byte leaves."};
  Key<double> payload{this, "payload", fractions(), from_preset, "The share of a link's rate that is payload."};
  Key<Bytes> slice{this, "slice", above_zero(byte_sizes()), from_preset,
                   "The largest piece that is sent on before the rest has arrived."};
};

struct CostKeys : KeyGroup {
  explicit CostKeys(KeyGroup* owner) : KeyGroup(owner, "costs", "The library's [constants](network.md#costs).") {}

  ProtocolKeys ll{this, "ll"};
  ProtocolKeys ll128{this, "ll128"};
  ProtocolKeys simple{this, "simple"};
  Key<bool> slices_rings{this, "slices_rings", flags(), from_preset, "False makes a ring send each step whole."};
  Key<bool> has_reduce_scatter{this, "has_reduce_scatter", flags(), from_preset,
                               "False makes a reduce-scatter run as an all-reduce of its whole buffer."};
  Key<Duration> step_launch{this, "step_launch", time_spans(), from_preset, "What each send adds."};
  Key<double> last_step{this, "last_step", numbers(0, 10), from_preset,
                        "The share of a step that a ring's last store takes."};
  Key<Bytes> growth_size{this, "growth_size", above_zero(byte_sizes()), from_preset,
                         "The size of collective that pays half of the handovers' growth."};
  Key<double> tree_efficiency{this, "tree_efficiency", fractions(), from_preset,
                              "A tree's share of a ring's rate on the fabric."};
  Key<double> direct_efficiency{
      this, "direct_efficiency", fractions(), from_preset,
      "The share of a ring's rate on the fabric that an all-to-all or a send/receive reaches."};
  Key<Duration> multicast_launch{this, "multicast_launch", time_spans(), from_preset, "What NVLS adds to the launch."};
  Key<double> interference{this, "interference", numbers(0, 100), from_preset,
                           "How much collectives slow the compute beside them."};
};

struct BufferKeys : KeyGroup {
  explicit BufferKeys(KeyGroup* owner)
      : KeyGroup(owner, "buffers", "The GPU memory that [the library takes](memory.md#outside-the-allocator).") {}

  Key<Bytes> pair{this, "pair", byte_sizes(), from_preset, "The collectives of a communicator of two ranks on NVLink."};
  Key<Bytes> group{this, "group", byte_sizes(), from_preset, "Those of a communicator of more ranks."};
  Key<Bytes> connection{this, "connection", byte_sizes(), from_preset,
                        "Sending to one peer and receiving from it, on one channel."};
};

struct CollectiveKeys : KeyGroup {
  CollectiveKeys() : KeyGroup(nullptr, "collectives", "How collectives are simulated.") {}

  Key<Value> library{this, "library", named("libraries", [] { return library_catalog().names(); }),
                     Depends{"`nccl`; `ideal` on an ideal network"},
                     "Whose costs apply. `schedule` (over NCCL), `mpi` and `threads` run steptime's own algorithms. "
                     "All but `nccl` and `ideal` are rough until calibrated, and default to `ring` and `simple`."};
  Key<Value> algorithm{this, "algorithm", named("", [] { return with_first("auto", algorithms.names()); }), "auto",
                       "The [algorithm](network.md#algorithms). `auto` takes the quickest of NCCL's."};
  Key<Value> protocol{this, "protocol", named("", [] { return with_first("auto", topologies::protocols.names()); }),
                      "auto", "NCCL's protocol."};
  Key<Fidelity> fidelity{this, "fidelity", one_of(fidelities), "flow", "`message` simulates every send."};
  Key<bool> folding{this, "folding", flags(), true,
                    "Whether ranks that behave alike are simulated once. It changes no result."};
  CostKeys costs{this};
  BufferKeys buffers{this};
};

struct FaultCase : KeyGroup {
  using KeyGroup::KeyGroup;

  Key<std::string> kind{this, "kind", any_text(), Required{R"("slow_rank")"}, "The kind of fault."};
};

struct SlowRankKeys : FaultCase {
  using FaultCase::FaultCase;

  Key<int> rank{this, "rank", integers(0, max_ranks), Required{"0"}, "The rank, from 0."};
  Key<double> slowdown{this, "slowdown", numbers(1, 1e6), Required{"2"}, "How many times as long the kernels take."};
};

struct SlowLinkKeys : FaultCase {
  using FaultCase::FaultCase;

  Key<Value> node{this, "node", topologies::node_choices, Required{"0"}, "The node whose NICs are slow."};
  Key<int> nic{this, "nic", integers(0, topologies::max_devices_per_node), Depends{"All of them"},
               "The one NIC that is slow."};
  Key<double> slowdown{this, "slowdown", numbers(1, 1e6), Required{"2"}, "The NIC's rate is divided by this."};
};

struct RandomFactorKeys : FaultCase {
  using FaultCase::FaultCase;

  Key<int> rank{this, "rank", integers(0, max_ranks), Depends{"Every rank"}, "The one rank that has the fault."};
  Key<double> sigma{this, "sigma", numbers(0, 2), Required{"0.05"},
                    "The standard deviation of the factor's logarithm."};
};

struct PauseKeys : FaultCase {
  using FaultCase::FaultCase;

  Key<int> rank{this, "rank", integers(0, max_ranks), Depends{"Every rank"}, "The one rank that has the fault."};
  Key<Duration> duration{this, "duration", time_spans(), Required{R"("200 ms")"}, "The length of a pause."};
  Key<double> probability{this, "probability", numbers(0, 1), 1.0, "The chance of a pause, per rank and step."};
  Key<int> when{this, "when", one_of(pause_times), "anywhere",
                "`anywhere` is as for garbage collection, and `start` as for loading data."};
};

struct RankFaultKeys : FaultCase {
  using FaultCase::FaultCase;

  Key<int> rank{this, "rank", integers(0, max_ranks), Required{"0"}, "The rank, from 0."};
};

struct CallFaultKeys : RankFaultKeys {
  using RankFaultKeys::RankFaultKeys;

  Key<int> index{this, "index", integers(0, 1 << 30), Required{"3"},
                 "The collective, among the rank's own and from 0, as `--collectives` lists rank 0's."};
};

struct WrongSizeKeys : CallFaultKeys {
  using CallFaultKeys::CallFaultKeys;

  Key<Bytes> size{this, "size", above_zero(byte_sizes()), Required{R"("1 MiB")"}, "The size that the rank gives."};
};

struct FaultKeys : KeyGroup {
  FaultKeys() : KeyGroup(nullptr, "faults", "What is [wrong with the job](failures.md).", Form::cases) {}

  SlowRankKeys slow_rank{this, "slow_rank", "One rank's kernels are slow."};
  SlowLinkKeys slow_link{this, "slow_link", "A node's NICs are slow."};
  RandomFactorKeys jitter{this, "jitter", "Each compute task takes a log-normal factor of mean 1."};
  RandomFactorKeys uneven_sequences{this, "uneven_sequences",
                                    "A rank's whole step takes one log-normal factor of mean 1."};
  PauseKeys pause{this, "pause", "The host stops."};
  CallFaultKeys skip_collective{this, "skip_collective", "A rank leaves a collective out."};
  CallFaultKeys swap_collectives{this, "swap_collectives",
                                 "A rank issues a collective and the same group's next in each other's place."};
  WrongSizeKeys wrong_size{this, "wrong_size", "A rank gives a collective another size."};
  RankFaultKeys out_of_batches{this, "out_of_batches", "A rank has left the training loop, and issues nothing."};
};

struct OwnedKeys : KeyGroup {
  explicit OwnedKeys(KeyGroup* owner)
      : KeyGroup(owner, "owned", "What it costs to [own the hardware](planning.md#money), in `currency`.") {}

  Key<double> price_per_gpu{this, "price_per_gpu", numbers(0, 1e15), Required{"35000"},
                            "The purchase price, with the GPU's share of its server and network."};
  Key<double> life_years{this, "life_years", numbers(0.01, 100), Required{"4"},
                         "The years over which that price is written off."};
  Key<double> utilisation{this, "utilisation", numbers(0.001, 1), Required{"0.7"},
                          "The share of that life for which the GPUs do useful work."};
  Key<Power> power_per_gpu{
      this, "power_per_gpu", above_zero(any_text<Power>()), no_default,
      "What a working GPU draws, with its share of the server and the cooling, such as \"1.4 kW\"."};
  Key<double> price_per_kwh{this, "price_per_kwh", numbers(0, 1e9), no_default,
                            "The price of electricity, which goes with `power_per_gpu`."};
  Key<double> upkeep_per_gpu_year{this, "upkeep_per_gpu_year", numbers(0, 1e15), 0.0, "Space, support and staff."};
};

struct JobKeys : KeyGroup {
  JobKeys() : KeyGroup(nullptr, "job", "The [whole run](failures.md#time-to-train).") {}

  Key<Count> tokens{this, "tokens", counts(1, max_data), no_default, "The amount of data, such as \"500B\"."};
  Key<Count> samples{this, "samples", counts(1, max_data), no_default, "The amount of data, in place of `tokens`."};
  Key<double> epochs{this, "epochs", numbers(1e-9, 1e6), 1.0, "The passes over that data."};
  Key<Count> steps{this, "steps", counts(1, max_data), no_default,
                   "The optimizer steps, in place of the amount of data and the epochs."};
  Key<Count> critical_batch{this, "critical_batch", counts(1, max_data),
                            Depends{"An estimate, which does not lengthen the run"}, "The critical batch, in samples."};
  Key<Period> deadline{this, "deadline", above_zero(time_spans<Period>()), no_default,
                       "The time that the whole run may take."};
  Key<double> price_per_gpu_hour{this, "price_per_gpu_hour", numbers(0, 1e9), no_default, "The rent of one GPU."};
  OwnedKeys owned{this};
  Key<Value> budget{this, "budget",
                    custom("A number, or text such as `1.5M`", R"({"type": ["number", "string"], "minimum": 0})"),
                    no_default, "What the whole run may cost."};
  Key<std::string> currency{this, "currency", any_text(), "USD",
                            "The name that sums of money are shown with. Nothing is converted."};
  Key<Period> node_mtbf{this, "node_mtbf", above_zero(time_spans<Period>()), Depends{"Nothing fails"},
                        "One node's mean time between failures."};
  Key<Period> checkpoint_time{this, "checkpoint_time", time_spans<Period>(), "0 s",
                              "The time for which a checkpoint blocks training."};
  Key<Period> checkpoint_interval{this, "checkpoint_interval", above_zero(time_spans<Period>()), Depends{"The best"},
                                  "The work between two checkpoints."};
  Key<Period> restart_time{this, "restart_time", time_spans<Period>(), "0 s",
                           "The time to notice a failure and start again."};
};

/// The top of a scenario. The objects above are its members too.
struct ScenarioKeys : KeyGroup {
  ScenarioKeys();

  Key<Value> software{this, "software", named("software", [] { return software_catalog().names(); }),
                      Depends{"`pytorch`, or `megatron` under that framework"},
                      "The [program that trains](scenarios.md#software), whose defaults apply."};
  Key<Value> not_modelled{
      this, "not_modelled",
      custom("A phrase, or a list of them",
             R"({"type": ["array", "string"], "items": {"type": "string", "description": "One phrase."}})"),
      no_default, "What the real job does that the prediction [leaves out](scenarios.md#not_modelled)."};
  Key<std::string> description{this, "description", any_text(), no_default, "A note for people."};
  Key<int> steps{this, "steps", integers(1, 100'000), Depends{"As many as the spread needs"},
                 "The steps to simulate under random faults."};
  Key<Value> calibration{this, "calibration", or_path(any_text<Value>()), no_default,
                         "The path of a [calibration](calibration.md)."};
  Key<Value> version{this, "version", custom("1", R"({"enum": [1, null]})"), 1, "The version of this format."};
  Key<Value> schema{this, "$schema", or_path(any_text<Value>()), no_default,
                    "The path of the JSON Schema, for editors."};
};

const CollectiveKeys& collective_keys();
const FaultKeys& fault_keys();
const JobKeys& job_keys();
const ScenarioKeys& scenario_keys();

}  // namespace steptime::sim
