#include "report/plans/sweep.hpp"

#include <map>
#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "frameworks/load.hpp"
#include "planning/search/grid.hpp"
#include "report/assumptions.hpp"
#include "report/run_report.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::report {
namespace {

constexpr int max_sweep_warnings = 10;

/// Returns a key that is equal for rows that differ only in cluster size, whose throughput can be compared.
std::string scaling_group(const Json& row) {
  Json others = row["varied"];
  for (const char* key : {"cluster.nodes", "cluster.gpus_per_node"}) others.erase(key);
  return compact_text(others);
}

void add_scaling_efficiency(Json& rows) {
  const auto counts = [](const Json& row) {
    return row.contains("memory") && row["memory"]["fits"] == true && row["samples_per_s"] > 0;
  };
  const auto rate_of_gpu = [](const Json& row) {
    return row["samples_per_s"].get<double>() / row["gpus"].get<double>();
  };
  std::map<std::string, std::pair<int, double>> smallest;
  for (const Json& row : rows) {
    if (!counts(row)) continue;
    const std::pair own(row["gpus"].get<int>(), rate_of_gpu(row));
    auto& kept = smallest.try_emplace(scaling_group(row), own).first->second;
    kept = std::min(kept, own);
  }
  for (Json& row : rows)
    row["scaling_efficiency"] = counts(row) ? Json(rate_of_gpu(row) / smallest.at(scaling_group(row)).second) : Json();
}

/// Reduces each row's `defaults`, which starts with all of them, to those that differ between rows.
void keep_changing_defaults(Json& rows) {
  std::map<std::string, std::set<std::string>> values;
  for (const Json& row : rows) {
    for (const auto& entry : row["defaults"].items()) values[entry.key()].insert(compact_text(entry.value()));
  }
  for (Json& row : rows) {
    Json changing = Json::object();
    for (const auto& [key, seen] : values) {
      if (seen.size() > 1) changing[key] = row["defaults"].value(key, Json());
    }
    row["defaults"] = std::move(changing);
  }
}

}  // namespace

Json sweep_row(const Settings& settings, const std::vector<std::string>& changes) {
  Json row{{"varied", Json::object()}, {"defaults", Json::object()}};
  try {
    for (const std::string& change : changes) row["varied"][key_of(change)] = change.substr(change.find('=') + 1);
    for (const std::string& change : changes) row["varied"][key_of(change)] = value_of(change);
    const Settings changed = settings.with(changes);
    const planning::Result run = planning::full_result(planning::build_scenario(changed));
    sim::Reading reading = run.reading;
    const Json written = leaves_of(changed.json());
    const Json resolved = leaves_of(*reading.resolved);
    // A shorthand counts as stating the key that it stands for, as "precision": "fp8" states precision.compute.
    const auto names_it = [&](const std::string& key) {
      return written.value(key.substr(0, key.rfind('.')), Json()) == resolved[key];
    };
    for (const auto& entry : resolved.items()) {
      const bool is_default =
          !written.contains(entry.key()) && !row["varied"].contains(entry.key()) && !names_it(entry.key());
      if (is_default && !entry.key().starts_with("model.")) row["defaults"][entry.key()] = entry.value();
    }
    for (const std::string& change : changes) {
      const std::optional<Value> replaced = settings.stated(key_of(change));
      if (replaced && replaced->is_object() && replaced->member("preset") && replaced->json().size() > 1 &&
          value_of(change).is_string())
        reading.warnings.push_back(
            {.message =
                 fmt::format("{0} replaces the whole object; vary {0}.preset to keep its other keys", key_of(change))});
    }
    std::vector<std::string> warnings = texts_of(reading.warnings);
    std::ranges::move(run_warnings(run.prediction), std::back_inserter(warnings));
    row.update(
        {{"title", title_of(run.scenario)}, {"gpus", run.scenario.platform.cluster.ranks()}, {"warnings", warnings}});
    row.update(run_report(run).data);
  } catch (const InputError& error) {
    const std::string_view message = error.what();
    row["error"] = message.starts_with("--set: ") ? message.substr(message.find(' ') + 1) : message;
  }
  return row;
}

Json finish_sweep(Json rows) {
  if (!rows.empty() && std::ranges::all_of(rows, [](const Json& row) { return row.contains("error"); }))
    throw InputError(rows.front()["error"].get<std::string>());
  add_scaling_efficiency(rows);
  keep_changing_defaults(rows);
  return rows;
}

Json run_sweep(const Settings& settings, const std::vector<std::string>& axes, const Workers& workers) {
  const std::vector<std::vector<std::string>> grid = planning::expand_grid(axes);
  Json::array_t rows(grid.size());
  workers.for_each(length(grid), [&](int index) { rows[index] = sweep_row(settings, grid[index]); });
  return finish_sweep(std::move(rows));
}

std::vector<std::string> sweep_warnings(const Json& rows) {
  std::vector<std::string> messages;
  std::set<std::string> seen;
  for (const bool errors : {true, false}) {
    for (int index = 0; index < length(rows); ++index) {
      const Json& row = rows[index];
      const Json own = errors ? (row.contains("error") ? Json::array({row["error"]}) : Json::array())
                              : row.value("warnings", Json::array());
      for (const Json& message : own) {
        if (seen.insert(message).second && length(seen) <= max_sweep_warnings)
          messages.push_back(fmt::format("row {}: {}", index + 1, message.get<std::string>()));
      }
    }
  }
  if (length(seen) > max_sweep_warnings)
    messages.push_back(fmt::format("and {} more, which --json lists", seen.size() - max_sweep_warnings));
  return messages;
}

}  // namespace steptime::report
