#include "sim/catalogs.hpp"
#include "sim/scenario/readers.hpp"
#include "topologies/gpu_reader.hpp"

namespace steptime {
namespace {

template <class Enum, std::size_t Size>
std::optional<Enum> read_unless_auto(const Value& value, const Vocabulary<Enum, Size>& words) {
  Names names = words.names();
  names.emplace_back("auto");
  const std::size_t index = value.located([&] { return index_of_name(words.what, value.spelling(), names); });
  return index == Size ? std::nullopt : std::optional(static_cast<Enum>(index));
}

ProtocolCosts read_protocol_costs(Section section) {
  section.allow_only({"launch", "payload", "largest_slice"});
  return {section.require("launch").quantity<Duration>(), read_share(section.require("payload")),
          section.require("largest_slice").positive<Bytes>()};
}

}  // namespace

CollectiveSettings read_collective_settings(Section& scenario, const Cluster& cluster,
                                            const std::optional<Value>& usual) {
  Section section = scenario.section("collectives");
  section.allow_only({"algorithm", "protocol", "fidelity", "folding", "costs"});
  if (usual) section.inherit(*usual);
  section.inherit(library_catalog().load(cluster.is_ideal() ? "ideal" : "nccl"));

  CollectiveSettings settings;
  settings.algorithm = read_unless_auto(section.get("algorithm", "auto"), algorithms);
  settings.protocol = read_unless_auto(section.get("protocol", "auto"), protocols);
  refuse_unsupported(section, "fidelity", "flow");
  settings.folding = section.flag("folding", true);

  section.record_only_overrides();
  Section costs = section.section("costs");
  costs.allow_only(protocols.names());
  for (const Protocol protocol : all_protocols) {
    settings.costs[protocol] = read_protocol_costs(costs.section(protocols.name(protocol)));
  }
  return settings;
}

}  // namespace steptime
