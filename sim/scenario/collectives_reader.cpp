#include "sim/catalogs.hpp"
#include "sim/scenario/readers.hpp"
#include "topologies/part_readers.hpp"

namespace steptime::sim {
namespace {

template <class Words>
auto read_unless_auto(const Value& value, const Words& words) -> std::optional<decltype(words.parse(""))> {
  Names names = words.names();
  names.emplace_back("auto");
  const std::string_view name =
      names[value.located([&] { return index_of_name(words.what, value.spelling(), names); })];
  return name == "auto" ? std::nullopt : std::optional(words.parse(name));
}

ProtocolCosts read_protocol_costs(Section& costs, const ProtocolKeys& keys) {
  Section section = costs.section(keys);
  return {
      .launch = section.read(keys.launch), .payload = section.read(keys.payload), .slice = section.read(keys.slice)};
}

LibraryCosts read_costs(Section section) {
  const CostKeys& keys = collective_keys().costs;
  section.record_only_overrides();
  LibraryCosts costs;
  costs.protocols[topologies::Protocol::ll] = read_protocol_costs(section, keys.ll);
  costs.protocols[topologies::Protocol::ll128] = read_protocol_costs(section, keys.ll128);
  costs.protocols[topologies::Protocol::simple] = read_protocol_costs(section, keys.simple);
  costs.slices_rings = section.read(keys.slices_rings);
  costs.has_reduce_scatter = section.read(keys.has_reduce_scatter, true);
  costs.step_launch = section.read(keys.step_launch);
  costs.last_step = section.read(keys.last_step);

  costs.growth_size = section.read(keys.growth_size);
  costs.tree_efficiency = section.read(keys.tree_efficiency);
  costs.direct_efficiency = section.read(keys.direct_efficiency, 1.0);
  costs.multicast_launch = section.read(keys.multicast_launch);
  costs.interference = section.read(keys.interference);
  return costs;
}

LibraryBuffers read_buffers(Section section) {
  const BufferKeys& keys = collective_keys().buffers;
  section.record_only_overrides();
  const auto size = [&](const Key<Bytes>& key) { return section.read_optional(key).value_or(Bytes()); };
  return {.pair = size(keys.pair), .group = size(keys.group), .connection = size(keys.connection)};
}

std::optional<Algorithm> read_algorithm(const Value& value, const topologies::Cluster& cluster) {
  const std::optional<Algorithm> algorithm = read_unless_auto(value, algorithms);
  if (algorithm && (*algorithm)->multicasts && cluster.fabric.multicast_efficiency == 0) {
    value.fail("NVLS needs an nvswitch fabric, and Hopper GPUs or newer");
  }
  // On an ideal cluster the reference is the textbook's, not NCCL's.
  return !algorithm && cluster.is_ideal() ? ring_algorithm() : algorithm;
}

}  // namespace

CollectiveSettings read_collective_settings(Section& scenario, const topologies::Cluster& cluster,
                                            const std::optional<Value>& usual, std::string default_library) {
  const CollectiveKeys& keys = collective_keys();
  Section section = scenario.section(keys);
  if (usual) section.inherit(*usual);
  if (default_library.empty()) default_library = cluster.is_ideal() ? "ideal" : "nccl";

  CollectiveSettings settings;
  const Catalog libraries = library_catalog();
  settings.library =
      section.resolve(keys.library, libraries.name_of(section.get(keys.library, default_library))).text();
  for (const Value& preset : libraries.load_lineage(settings.library)) section.inherit(preset);
  if (const std::optional<Value> on_hosts = section.peek("on_hosts")) settings.on_hosts = on_hosts->boolean();
  settings.algorithm = read_algorithm(section.get(keys.algorithm), cluster);
  settings.protocol = read_unless_auto(section.get(keys.protocol), topologies::protocols);
  if (settings.algorithm && (*settings.algorithm)->multicasts &&
      settings.protocol.value_or(topologies::Protocol::simple) != topologies::Protocol::simple) {
    section.warn(section.require(keys.protocol).warning("has no effect on NVLS, which has only simple"));
  }
  settings.fidelity = section.read(keys.fidelity);
  settings.folding = section.read(keys.folding);
  settings.costs = read_costs(section.section(keys.costs));
  settings.buffers = read_buffers(section.section(keys.buffers));
  return settings;
}

}  // namespace steptime::sim
