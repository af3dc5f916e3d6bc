#include "report/catalogs/preset_list.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "models/model_reader.hpp"
#include "report/layout.hpp"
#include "sim/catalogs.hpp"
#include "sim/scenario/scenario.hpp"
#include "topologies/catalogs.hpp"

namespace steptime::report {
namespace {

std::string stated_description(const Catalog& catalog, std::string_view name) {
  return catalog.load(name).member("description").value().text();
}

std::string describe_model(const Catalog& /*catalog*/, std::string_view name) {
  Section scenario(sim::scenario_settings(Value(Json{{"model", name}}, {"list"})));
  const models::Model model = models::read_model(scenario);
  return fmt::format("{}; {}", short_count(real(model.outline().parameters())), model.shape());
}

std::string describe_gpu(const Catalog& catalog, std::string_view name) {
  const Json gpu = catalog.load(name).json();
  return fmt::format("{}: {}, {}, {} in 16 bits", gpu["description"].get<std::string>(),
                     to_text(parse_quantity<Bytes>(gpu["memory"].get<std::string>())),
                     gpu["memory_bandwidth"].get<std::string>(), gpu["peak"]["fp16"].get<std::string>());
}

std::string describe_system(const Catalog& catalog, std::string_view name) {
  const Json system = catalog.load(name).json();
  const Json& network = system["network"];
  return fmt::format("{} x {}, {} x {} {}", system["gpus_per_node"].get<int>(), system["gpu"].get<std::string>(),
                     network["nics_per_node"].get<int>(), network["bandwidth"].get<std::string>(),
                     network["transport"].get<std::string>());
}

struct Kind {
  std::string_view name;
  Catalog catalog;
  std::string (*describe)(const Catalog&, std::string_view) = stated_description;
};

std::vector<Kind> kinds_named(std::string_view wanted) {
  std::vector<Kind> kinds{{"models", models::model_catalog(), describe_model},
                          {"gpus", topologies::gpu_catalog(), describe_gpu},
                          {"systems", topologies::system_catalog(), describe_system},
                          {"fabrics", topologies::fabric_catalog()},
                          {"transports", topologies::transport_catalog()},
                          {"libraries", sim::library_catalog()},
                          {"software", sim::software_catalog()},
                          {"frameworks", sim::framework_catalog()},
                          {"optimizers", sim::optimizer_catalog()}};
  if (wanted.empty()) return kinds;
  Names names;
  for (const Kind& kind : kinds) names.push_back(kind.name);
  return {kinds[index_of_name("kind of preset", wanted, names)]};
}

std::string presets_text(std::string_view kind) {
  std::string text;
  for (const auto& [title, catalog, describe] : kinds_named(kind)) {
    if (kind.empty()) {
      text += paragraph(title, fmt::format("{}", fmt::join(catalog.names(), ", ")), 12);
      continue;
    }
    std::vector<Row> rows;
    for (const std::string_view name : catalog.names()) rows.push_back({std::string(name), describe(catalog, name)});
    text += table(rows, "<<");
  }
  return kind.empty() ? text + "\nName a kind for details, as in: steptime list gpus\n" : text;
}

Json presets_json(std::string_view kind) {
  Json json = Json::object();
  for (const auto& [title, catalog, describe] : kinds_named(kind)) {
    for (const std::string_view name : catalog.names()) {
      json[std::string(title)].push_back({{"name", name}, {"description", describe(catalog, name)}});
    }
  }
  return json;
}

}  // namespace

Report presets_report(std::string_view kind) {
  Report report;
  report.show(presets_text(kind));
  report.data = presets_json(kind);
  return report;
}

}  // namespace steptime::report
