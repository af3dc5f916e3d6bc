#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "report/assumptions.hpp"
#include "report/charts.hpp"
#include "report/plans/sweep.hpp"
#include "report/sections.hpp"

namespace steptime::report {
namespace {

constexpr std::size_t max_curves = 8;

std::string cell_text(const Json& value) { return value.is_null() ? "" : Value(value, {}).spelling(); }

Json found_at(const Json& row, const char* pointer) { return row.value(Json::json_pointer(pointer), Json()); }

bool any_has(const Json& records, const char* key) {
  return std::ranges::any_of(records, [&](const Json& record) { return record[key].is_number() && record[key] != 0; });
}

/// Escapes a cell. Text that begins like a formula gets a leading quote, or a spreadsheet would run it.
std::string csv_cell(const Json& value) {
  std::string text = cell_text(value);
  if (value.is_string() && text.find_first_of("=+-@\t\r") == 0) text.insert(0, 1, '\'');
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

std::string verdict_of(const Json& record) {
  if (!record["error"].is_null()) return record["error"] == "hangs" ? "hangs" : "error";
  if (record["fits"] == false) return "does not fit";
  return cell_text(record["limit"]) + (record["tight"] == true ? "; tight" : "") +
         (record["meets_deadline"] == false ? "; late" : "");
}

struct Column {
  const char* key;
  const char* heading;
  std::string (*spell)(double);
};

bool all_count_tokens(const Json& records) {
  return std::ranges::none_of(records, [](const Json& record) { return record["tokens_per_s"] == 0; });
}

std::vector<Column> columns_of(const Json& records, bool scales) {
  std::vector<Column> columns{
      {"gpus", "GPUs", [](double count) { return grouped_count(round_to_count(count)); }},
      {"step_time_s", "step", [](double time) { return to_text(from_seconds(time)); }},
      all_count_tokens(records) ? Column{"tokens_per_s", "tokens/s", short_count}
                                : Column{"samples_per_s", "samples/s", short_count},
      {"mfu", "MFU", percent},
      {"scaling_efficiency", "scaling", percent},
      {"peak_allocated_bytes", "memory", [](double size) { return to_text(Bytes(round_to_count(size))); }},
      {"job_time_s", "whole run", period_text},
      {"job_cost", "cost", short_count}};
  std::erase_if(columns, [&](const Column& column) {
    return !any_has(records, column.key) || (!scales && std::string_view(column.heading) == "scaling");
  });
  return columns;
}

/// Chooses the x axis: `cluster.nodes` if it has over two values, and otherwise the varied key with the most values.
std::string choose_axis(const Json& rows) {
  std::string best;
  std::size_t max = 0;
  for (const auto& entry : rows.front()["varied"].items()) {
    std::set<std::string> values;
    for (const Json& row : rows) values.insert(compact_text(row["varied"][entry.key()]));
    if (entry.key() == "cluster.nodes" && values.size() > 2) return entry.key();
    if (values.size() > max) std::tie(best, max) = std::pair(entry.key(), values.size());
  }
  return best;
}

/// Draws a curve for each combination of the varied keys other than the x axis. Rows that do not fit in memory leave
/// gaps, except in the chart of memory.
Chart curves_of(const Json& rows, const Json& records, const std::string& key, const std::string& title, double scale) {
  const std::string axis = choose_axis(rows);
  Chart chart{Chart::Kind::lines, axis, title};
  for (std::size_t index = 0; index < rows.size(); ++index) {
    std::vector<std::string> others;
    for (const auto& entry : rows[index]["varied"].items()) {
      if (entry.key() != axis)
        others.push_back(
            fmt::format("{} {}", entry.key().substr(entry.key().rfind('.') + 1), cell_text(entry.value())));
    }
    const Json& record = records[index];
    if (const std::string label = cell_text(record[axis]); std::ranges::count(chart.labels, label) == 0)
      chart.labels.push_back(label);
    const bool is_shown = record[key].is_number() && (record["fits"] == true || key == "peak_allocated_bytes");
    chart.series_named(others.empty() ? title : fmt::format("{}", fmt::join(others, ", ")))
        .points.push_back({.y = is_shown ? record[key].get<double>() * scale : NAN});
    if (chart.series.size() > max_curves) chart.series.pop_back();
  }
  for (Chart::Series& series : chart.series) {
    if (std::ranges::all_of(series.points, [](const Chart::Point& point) { return std::isnan(point.y); }))
      series.name += " (cannot run)";
  }
  return chart;
}

std::string first_title(const Json& rows) {
  return std::ranges::find_if(rows, [](const Json& row) { return row.contains("title"); })->at("title");
}

void plot_curves(const Json& rows, const Json& records, bool scales, Report& report) {
  const auto plot = [&](const std::string& heading, const char* key, const std::string& title, double scale) {
    if (!any_has(records, key)) return;
    Chart chart = curves_of(rows, records, key, title, scale);
    const bool is_cut = chart.series.size() * chart.labels.size() < rows.size();
    chart.is_logarithmic = scales && heading == "Throughput";
    report.open(is_cut ? fmt::format("{} (the first {} curves)", heading, max_curves) : heading, false);
    report.plot(std::move(chart));
  };
  if (all_count_tokens(records)) {
    plot("Throughput", "tokens_per_s", "tokens/s", 1);
  } else {
    plot("Throughput", "samples_per_s", "samples/s", 1);
  }
  plot(scales ? "Scaling efficiency" : "Model FLOPs utilisation", scales ? "scaling_efficiency" : "mfu", "%", 100);
  plot("Peak memory", "peak_allocated_bytes", "GiB", in_gibibytes(Bytes(1)));
  if (any_has(records, "job_time_s")) {
    plot("Whole run", "job_time_s", "days", 1.0 / 86400);
  } else {
    plot("Step time", "step_time_s", "seconds", 1);
  }
}

}  // namespace

Json sweep_records(const Json& rows) {
  Json records = Json::array();
  for (const Json& row : rows) {
    Json record = row["varied"];
    record.update(row["defaults"]);
    for (const char* pointer : {"/gpus", "/global_batch", "/step_time_s", "/samples_per_s", "/tokens_per_s", "/mfu",
                                "/scaling_efficiency", "/breakdown/compute_s", "/breakdown/exposed_communication_s",
                                "/breakdown/idle_s", "/memory/peak_allocated_bytes", "/memory/peak_reserved_bytes",
                                "/memory/fits", "/bottleneck/limit", "/range/validated"})
      record[Json::json_pointer(pointer).back()] = found_at(row, pointer);
    record.update({{"job_time_s", found_at(row, "/job/time_s")},
                   {"job_cost", found_at(row, "/job/cost")},
                   {"meets_deadline", found_at(row, "/job/meets_deadline")},
                   {"error", row.contains("deadlock") ? Json("hangs") : found_at(row, "/error")},
                   {"tight", found_at(row, "/memory/tight")}});
    record["not_modelled"] = fmt::format("{}", fmt::join(row.value("not_modelled", std::vector<std::string>()), "; "));
    records.push_back(std::move(record));
  }
  return records;
}

std::string sweep_csv(const Json& rows) {
  const Json records = sweep_records(rows);
  Row cells;
  for (const auto& entry : records.front().items()) cells.push_back(csv_cell(entry.key()));
  std::string text = fmt::format("{}\n", fmt::join(cells, ","));
  for (const Json& record : records) {
    std::ranges::transform(record, cells.begin(), csv_cell);
    text += fmt::format("{}\n", fmt::join(cells, ","));
  }
  return text;
}

Report sweep_report(const Json& rows) {
  const Json records = sweep_records(rows);
  std::vector<std::string> keys;
  for (const auto& entry : rows.front()["varied"].items()) keys.push_back(entry.key());
  Report report(fmt::format("Sweep of {}", fmt::join(keys, " and ")),
                fmt::format("{}, from {}", counted(length(rows), "scenario"), first_title(rows)));
  report.data = rows;
  const bool scales = std::ranges::count(keys, "cluster.nodes") + std::ranges::count(keys, "cluster.gpus_per_node") > 0;
  plot_curves(rows, records, scales, report);

  const std::size_t varied = keys.size();
  for (const auto& entry : rows.front()["defaults"].items()) keys.push_back(entry.key());
  const std::vector<Column> columns = columns_of(records, scales);
  std::vector<Row> lines(1);
  for (const std::string& key : keys)
    lines[0].push_back(key.substr(key.find('.') + 1) + (lines[0].size() < varied ? "" : "*"));
  for (const Column& column : columns) lines[0].emplace_back(column.heading);
  lines[0].emplace_back("limit");
  for (const Json& record : records) {
    Row& line = lines.emplace_back();
    for (const std::string& key : keys) line.push_back(cell_text(record[key]));
    for (const Column& column : columns)
      line.push_back(record[column.key].is_number() ? column.spell(record[column.key].get<double>()) : "");
    line.push_back(verdict_of(record));
  }
  report.open("Every row");
  report.tabulate(std::move(lines), std::string(keys.size(), '<') + std::string(columns.size(), '>') + '<');
  if (keys.size() > varied) report.say("* A default that changes between rows.");
  std::set<std::string> omissions;
  for (const Json& row : rows) omissions.merge(row.value("not_modelled", std::set<std::string>()));
  add_omissions({omissions.begin(), omissions.end()}, report);
  return report;
}

}  // namespace steptime::report
