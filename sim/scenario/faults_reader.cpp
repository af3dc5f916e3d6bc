#include "sim/scenario/readers.hpp"
#include "topologies/cluster_reader.hpp"

namespace steptime::sim {
namespace {

Rank checked_rank(const Value& rank, const Platform& platform) {
  return static_cast<Rank>(rank.integer(0, platform.cluster.ranks() - 1));
}

void read_slow_rank(Section& fault, const SlowRankKeys& keys, Platform& platform) {
  const Rank rank = checked_rank(fault.get(keys.rank), platform);
  platform.slow_ranks.try_emplace(rank, 1).first->second *= fault.read(keys.slowdown);
}

void read_slow_link(Section& fault, const SlowLinkKeys& keys, topologies::Cluster& cluster) {
  if (!cluster.spans_fabrics()) fault.fail("slow_link slows a node's NICs, and this cluster uses no network");
  const double slowdown = fault.read(keys.slowdown);
  for (const int node : topologies::read_node_choice(fault.get(keys.node), cluster)) {
    std::vector<topologies::Nic>& nics = cluster.nodes[node].nics;
    if (const std::optional<Value> one = fault.find(keys.nic)) {
      nics[one->integer(0, length(nics) - 1)].slowdown *= slowdown;
    } else {
      for (topologies::Nic& nic : nics) nic.slowdown *= slowdown;
    }
  }
}

NoiseSource& add_noise(NoiseSource::Kind kind, const std::optional<Value>& rank, Platform& platform) {
  return platform.noise.sources.emplace_back(
      NoiseSource{kind, rank ? std::optional(checked_rank(*rank, platform)) : std::nullopt});
}

void read_random_factor(Section& fault, const RandomFactorKeys& keys, NoiseSource::Kind kind, Platform& platform) {
  add_noise(kind, fault.find(keys.rank), platform).sigma = fault.read(keys.sigma);
}

void read_pause(Section& fault, const PauseKeys& keys, Platform& platform) {
  const bool at_start = pause_times.name(fault.read(keys.when)) == "start";
  NoiseSource& pause = add_noise(at_start ? NoiseSource::Kind::pause_at_start : NoiseSource::Kind::pause_anywhere,
                                 fault.find(keys.rank), platform);
  pause.duration = fault.read(keys.duration);
  pause.probability = fault.read(keys.probability);
}

CallFault& add_rank_fault(Section& fault, const RankFaultKeys& keys, CallFault::Kind kind, Platform& platform) {
  return platform.call_faults[checked_rank(fault.get(keys.rank), platform)].emplace_back(CallFault{kind});
}

CallFault& add_call_fault(Section& fault, const CallFaultKeys& keys, CallFault::Kind kind, Platform& platform) {
  CallFault& call_fault = add_rank_fault(fault, keys, kind, platform);
  call_fault.index = fault.read(keys.index);
  call_fault.origin = fault.get(keys.index).path() + ": ";
  return call_fault;
}

void read_fault(const Section& scenario, const Value& entry, Platform& platform) {
  const FaultKeys& keys = fault_keys();
  const Value name = Section({entry}).get(keys.slow_rank.kind);
  const KeyBase* kind =
      keys.members()[name.located([&] { return index_of_name("fault", name.spelling(), keys.names()); })];
  Section fault = scenario.entry(*kind->group(), entry);
  if (kind == &keys.slow_rank) read_slow_rank(fault, keys.slow_rank, platform);
  if (kind == &keys.slow_link) read_slow_link(fault, keys.slow_link, platform.cluster);
  if (kind == &keys.jitter) read_random_factor(fault, keys.jitter, NoiseSource::Kind::jitter, platform);
  if (kind == &keys.uneven_sequences)
    read_random_factor(fault, keys.uneven_sequences, NoiseSource::Kind::uneven_sequences, platform);
  if (kind == &keys.pause) read_pause(fault, keys.pause, platform);
  if (kind == &keys.skip_collective) add_call_fault(fault, keys.skip_collective, CallFault::Kind::skip, platform);
  if (kind == &keys.swap_collectives) add_call_fault(fault, keys.swap_collectives, CallFault::Kind::swap, platform);
  if (kind == &keys.out_of_batches) add_rank_fault(fault, keys.out_of_batches, CallFault::Kind::leave, platform);
  if (kind == &keys.wrong_size) {
    CallFault& call_fault = add_call_fault(fault, keys.wrong_size, CallFault::Kind::resize, platform);
    call_fault.size = fault.read(keys.wrong_size.size);
  }
}

}  // namespace

void read_faults(Section& scenario, Platform& platform) {
  const std::optional<Value> list = scenario.find(fault_keys());
  for (const Value& entry : list ? list->elements() : std::vector<Value>()) read_fault(scenario, entry, platform);
  platform.noise.seed = topologies::read_seed(scenario);
  const Key<int>& steps = scenario_keys().steps;
  platform.noise.steps = scenario.read_optional(steps);
  if (platform.noise.steps && platform.noise.sources.empty())
    scenario.warn(scenario.get(steps).warning("has no effect, since no fault makes steps differ"));
}

}  // namespace steptime::sim
