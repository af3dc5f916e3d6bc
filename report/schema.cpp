#include "report/schema.hpp"

#include <nlohmann/json.hpp>

#include "models/families/family_config.hpp"
#include "report/preset_list.hpp"
#include "sim/collectives/algorithms.hpp"

namespace steptime {
namespace {

void fill_in_names(Json& node) {
  if (!node.is_structured()) return;
  for (Json& inner : node) fill_in_names(inner);
  constexpr std::string_view mark = "names of ";
  const std::string comment = node.is_object() ? node.value("$comment", "") : "";
  if (!comment.starts_with(mark)) return;
  const std::string kind = comment.substr(mark.size());
  node.erase("$comment");
  if (kind == "algorithms") {
    node["enum"] = algorithms.names();
    node["enum"].insert(node["enum"].end(), {"auto", nullptr});
  } else {
    node["examples"] = kind == "families" ? family_catalog().names() : preset_names(kind);
  }
}

}  // namespace

Json scenario_schema() {
  Json schema = Catalog(report_files(), "schema", "schema").load("scenario").json();
  fill_in_names(schema);
  return schema;
}

}  // namespace steptime
