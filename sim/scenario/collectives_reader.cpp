#include "sim/catalogs.hpp"
#include "sim/scenario/readers.hpp"
#include "topologies/part_readers.hpp"

namespace steptime {
namespace {

template <class Words>
auto read_unless_auto(const Value& value, const Words& words) -> std::optional<decltype(words.parse(""))> {
  Names names = words.names();
  names.emplace_back("auto");
  const std::string_view name =
      names[value.located([&] { return index_of_name(words.what, value.spelling(), names); })];
  return name == "auto" ? std::nullopt : std::optional(words.parse(name));
}

ProtocolCosts read_protocol_costs(Section section) {
  section.allow_only({"launch", "payload", "slice"});
  return {section.require("launch").quantity<Duration>(), read_share(section.require("payload")),
          section.require("slice").positive<Bytes>()};
}

LibraryCosts read_costs(Section section) {
  section.allow_only({"ll", "ll128", "simple", "slices_rings", "step_launch", "last_step", "growth_size",
                      "tree_efficiency", "multicast_launch", "interference"});
  section.record_only_overrides();
  LibraryCosts costs;
  for (const Protocol protocol : all_protocols)
    costs.protocols[protocol] = read_protocol_costs(section.section(protocols.name(protocol)));
  costs.slices_rings = section.require("slices_rings").boolean();
  costs.step_launch = section.require("step_launch").quantity<Duration>();
  costs.last_step = section.require("last_step").number(0, 10);

  costs.growth_size = section.require("growth_size").positive<Bytes>();
  costs.tree_efficiency = read_share(section.require("tree_efficiency"));
  costs.multicast_launch = section.require("multicast_launch").quantity<Duration>();
  costs.interference = section.require("interference").number(0, 100);
  return costs;
}

std::optional<Algorithm> read_algorithm(const Value& value, const Cluster& cluster) {
  const std::optional<Algorithm> algorithm = read_unless_auto(value, algorithms);
  if (algorithm && (*algorithm)->multicasts && cluster.fabric.multicast_efficiency == 0) {
    value.fail("NVLS needs an nvswitch fabric, and Hopper GPUs or newer");
  }
  // On an ideal cluster the reference is the textbook's, not NCCL's.
  return !algorithm && cluster.is_ideal() ? ring_algorithm() : algorithm;
}

}  // namespace

CollectiveSettings read_collective_settings(Section& scenario, const Cluster& cluster,
                                            const std::optional<Value>& usual, std::string usual_library) {
  Section section = scenario.section("collectives");
  section.allow_only({"library", "algorithm", "protocol", "fidelity", "folding", "costs"});
  if (usual) section.inherit(*usual);
  if (usual_library.empty()) usual_library = cluster.is_ideal() ? "ideal" : "nccl";

  CollectiveSettings settings;
  const Catalog libraries = library_catalog();
  settings.library = section.inherit_preset(libraries, section.get("library", usual_library), "library");
  for (std::optional<Value> like = section.peek("like"); like;) {
    const Value base = libraries.load(like->text());
    section.inherit(base);
    like = base.member("like");
  }
  if (const std::optional<Value> on_hosts = section.peek("on_hosts")) settings.on_hosts = on_hosts->boolean();
  settings.algorithm = read_algorithm(section.get("algorithm", "auto"), cluster);
  settings.protocol = read_unless_auto(section.get("protocol", "auto"), protocols);
  if (settings.algorithm && (*settings.algorithm)->multicasts &&
      settings.protocol.value_or(Protocol::simple) != Protocol::simple) {
    section.warn(section.require("protocol").message("has no effect on NVLS, which has only simple"));
  }
  settings.fidelity = section.get("fidelity", "flow").choice(fidelities);
  settings.folding = section.flag("folding", true);
  settings.costs = read_costs(section.section("costs"));
  return settings;
}

}  // namespace steptime
