#include <fmt/format.h>

#include "sim/scenario/readers.hpp"
#include "topologies/cluster_reader.hpp"

namespace steptime {
namespace {

enum class Fault {
  slow_rank,
  slow_link,
  jitter,
  uneven_sequences,
  pause,
  skip_collective,
  swap_collectives,
  wrong_size,
  out_of_batches
};
constexpr auto faults = vocabulary<Fault>("fault", "slow_rank", "slow_link", "jitter", "uneven_sequences", "pause",
                                          "skip_collective", "swap_collectives", "wrong_size", "out_of_batches");

Rank read_rank(Section& fault, const Platform& platform) {
  return static_cast<Rank>(fault.require("rank", "0").integer(0, platform.cluster.ranks() - 1));
}

double read_slowdown(Section& fault) { return fault.require("slowdown", "2").number(1, 1e6); }

void read_slow_rank(Section& fault, Platform& platform) {
  fault.allow_only({"kind", "rank", "slowdown"});
  platform.slow_ranks.try_emplace(read_rank(fault, platform), 1).first->second *= read_slowdown(fault);
}

NoiseSource& add_noise(Section& fault, NoiseSource::Kind kind, Platform& platform) {
  const std::optional<Rank> rank = fault.peek("rank") ? std::optional(read_rank(fault, platform)) : std::nullopt;
  return platform.noise.sources.emplace_back(NoiseSource{kind, rank});
}

void read_scatter(Section& fault, NoiseSource::Kind kind, Platform& platform) {
  fault.allow_only({"kind", "rank", "sigma"});
  add_noise(fault, kind, platform).sigma = fault.require("sigma", "0.05").number(0, 2);
}

void read_pause(Section& fault, Platform& platform) {
  fault.allow_only({"kind", "rank", "duration", "probability", "when"});
  const bool at_start = fault.get("when", "anywhere").choice(vocabulary<bool>("time of a pause", "anywhere", "start"));
  NoiseSource& pause =
      add_noise(fault, at_start ? NoiseSource::Kind::pause_at_start : NoiseSource::Kind::pause_anywhere, platform);
  pause.duration = fault.require("duration", R"("200 ms")").quantity<Duration>();
  pause.probability = fault.get("probability", 1.0).number(0, 1);
}

void read_misstep(Section& fault, Misstep::Kind kind, Platform& platform) {
  Names keys{"kind", "rank"};
  if (kind != Misstep::Kind::leave) keys.emplace_back("index");
  if (kind == Misstep::Kind::resize) keys.emplace_back("size");
  fault.allow_only(keys);
  Misstep& misstep = platform.missteps[read_rank(fault, platform)].emplace_back(Misstep{kind});
  if (kind == Misstep::Kind::leave) return;
  const Value index = fault.require("index", "3");
  misstep.index = static_cast<int>(index.integer(0, Count{1} << 30));
  misstep.origin = index.path() + ": ";
  if (kind == Misstep::Kind::resize) misstep.size = fault.require("size", R"("1 MiB")").positive<Bytes>();
}

void read_slow_link(Section& fault, Cluster& cluster) {
  fault.allow_only({"kind", "node", "nic", "slowdown"});
  if (!cluster.spans_fabrics()) fault.fail("slow_link slows a node's NICs, and this cluster uses no network");
  const double slowdown = read_slowdown(fault);
  for (const int node : read_node_choice(fault.require("node", "0"), cluster)) {
    std::vector<Nic>& nics = cluster.nodes[node].nics;
    if (const std::optional<Value> one = fault.find("nic")) {
      nics[one->integer(0, length(nics) - 1)].slowdown *= slowdown;
    } else {
      for (Nic& nic : nics) nic.slowdown *= slowdown;
    }
  }
}

void read_fault(Section& fault, Platform& platform) {
  switch (fault.require("kind", R"("slow_rank")").choice(faults)) {
    case Fault::slow_rank:
      return read_slow_rank(fault, platform);
    case Fault::slow_link:
      return read_slow_link(fault, platform.cluster);
    case Fault::jitter:
      return read_scatter(fault, NoiseSource::Kind::jitter, platform);
    case Fault::uneven_sequences:
      return read_scatter(fault, NoiseSource::Kind::uneven_sequences, platform);
    case Fault::pause:
      return read_pause(fault, platform);
    case Fault::skip_collective:
      return read_misstep(fault, Misstep::Kind::skip, platform);
    case Fault::swap_collectives:
      return read_misstep(fault, Misstep::Kind::swap, platform);
    case Fault::wrong_size:
      return read_misstep(fault, Misstep::Kind::resize, platform);
    case Fault::out_of_batches:
      return read_misstep(fault, Misstep::Kind::leave, platform);
  }
}

}  // namespace

void read_faults(Section& scenario, Platform& platform) {
  const std::optional<Value> list = scenario.find("faults");
  for (const Value& entry : list ? list->elements() : std::vector<Value>()) {
    Section fault({entry});
    read_fault(fault, platform);
  }
  platform.noise.seed = read_seed(scenario);
  if (const std::optional<Value> steps = scenario.find("steps")) {
    platform.noise.steps = static_cast<int>(steps->integer(1, 100'000));
    if (platform.noise.sources.empty())
      scenario.warn(steps->message("has no effect, since no fault makes steps differ"));
  }
}

}  // namespace steptime
