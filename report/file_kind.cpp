#include "report/file_kind.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/text_file.hpp"
#include "frameworks/export.hpp"
#include "report/schema.hpp"
#include "report/snapshot.hpp"
#include "report/trace.hpp"
#include "sim/scenario/calibration.hpp"
#include "sim/scenario/scenario.hpp"
#include "topologies/cluster_reader.hpp"

namespace steptime::report {
namespace {

bool has_only_keys(const Json& json, const Names& keys) {
  if (!json.is_object()) return false;
  for (const auto& entry : json.items()) {
    if (std::ranges::count(keys, entry.key()) == 0) return false;
  }
  return true;
}

/// Other tools' configs may have a `model` and a `training` too, with other keys inside.
bool is_scenario(const Json& json) {
  if (!has_only_keys(json, sim::scenario_keys().names())) return false;
  for (const KeyGroup* part : std::initializer_list<const KeyGroup*>{&sim::parallel_keys(), &sim::training_keys()}) {
    const Json stated = json.value(std::string(part->name()), Json());
    for (const auto& entry : stated.items()) {
      if (part->find(entry.key()) == nullptr) return false;
    }
  }
  return true;
}

/// A sweep is written as CSV, as a table of text whose last column is the limit, or as a JSON list.
bool is_sweep(std::string_view text) {
  const std::string_view heading = text.substr(0, text.find('\n'));
  return heading.find(",step_time_s,samples_per_s,") != std::string_view::npos ||
         (heading.find(" GPUs ") != std::string_view::npos && heading.ends_with(" limit")) ||
         (heading == "[" && text.find(R"("varied":)") != std::string_view::npos);
}

}  // namespace

bool is_of_kind(const std::string& text, FileKind kind) {
  const auto json = [&] { return parse_json(text, "the output"); };
  const auto states = [&](const char* key, const Json& value) {
    const Json object = json();
    return object.is_object() && object.value(key, Json()) == value;
  };
  switch (kind) {
    case FileKind::scenario:
      return is_scenario(json());
    case FileKind::cluster:
      return has_only_keys(json(), topologies::cluster_keys().names());
    case FileKind::graph:
      return text.starts_with("graph cluster {");
    case FileKind::schema:
      return states("title", scenario_schema().at("title"));
    case FileKind::calibration:
      return states("format", sim::calibration_format);
    case FileKind::captured_graph:
      return states("format", models::graph_file_format);
    case FileKind::timeline:
      return text.starts_with(trace_opening);
    case FileKind::snapshot:
      return is_own_snapshot(text);
    case FileKind::settings:
      return frameworks::is_unedited_export(text);
    case FileKind::sweep:
      return is_sweep(text);
    case FileKind::page:
      return text.starts_with("<!DOCTYPE html>") && text.find("<title>steptime</title>") != std::string::npos;
  }
  return false;
}

namespace {

bool may_replace(const std::filesystem::path& path, FileKind kind) try {
  return is_of_kind(read_text_file(path, max_measurement_file_size), kind);
} catch (const InputError&) {
  return false;
}

}  // namespace

void refuse_other_kind(const std::filesystem::path& path, FileKind kind, std::string_view override) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error) || std::filesystem::is_empty(path, error) ||
      may_replace(path, kind))
    return;
  throw InputError(fmt::format("{}: exists, and is not a {}; write to another file, or replace it with {}",
                               path.string(), file_kinds.name(kind), override));
}

}  // namespace steptime::report
