#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "report/assumptions.hpp"
#include "report/charts.hpp"
#include "report/layout.hpp"
#include "report/plans/sweep.hpp"
#include "report/whole_run.hpp"

namespace steptime::report {
namespace {

constexpr std::size_t max_curves = 8;
/// The last columns of the CSV, and where a row has each.
constexpr auto later_columns =
    std::to_array<std::pair<const char*, const char*>>({{"least_step_time_s", "/range/least_s"},
                                                        {"most_step_time_s", "/range/most_s"},
                                                        {"tflops_per_gpu", "/tflops_per_gpu"},
                                                        {"least_job_time_s", "/job/least_time_s"},
                                                        {"most_job_time_s", "/job/most_time_s"},
                                                        {"gpu_hours", "/job/gpu_hours"},
                                                        {"currency", "/job/currency"},
                                                        {"least_job_cost", "/job/least_cost"},
                                                        {"most_job_cost", "/job/most_cost"},
                                                        {"deadline", "/job/deadline"},
                                                        {"budget", "/job/budget"},
                                                        {"allows_for_failures", "/job/allows_for_failures"}});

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
  using enum planning::Outlook;
  std::vector<std::string> words{record["tight"] == true ? "tight memory" : "fits"};
  if (record["deadline"] == "at risk") {
    words.push_back(lateness_text(record["meets_deadline"] == true ? may_miss : likely_missed));
  } else if (record["deadline"].is_string()) {
    words.push_back(lateness_text(record["deadline"] == "met" ? met : missed));
  }
  if (record["budget"].is_string() && record["budget"] != "met")
    words.emplace_back(record["budget"] == "missed" ? "over budget" : "may be over budget");
  return fmt::format("{}", fmt::join(words, ", "));
}

Report::Tone tone_of_record(const Json& record) {
  if (record["fits"] != true || record["deadline"] == "missed" || record["budget"] == "missed")
    return Report::Tone::bad;
  return record["tight"] == true || record["deadline"] == "at risk" || record["budget"] == "at risk"
             ? Report::Tone::risky
             : Report::Tone::plain;
}

/// Returns the ends of a row's range, as factors on its times and its cost.
std::optional<std::array<double, 2>> range_of(const Json& record) {
  if (record["validated"] != true || record["step_time_s"] == 0) return std::nullopt;
  const double step = record["step_time_s"];
  return std::array{record["least_step_time_s"].get<double>() / step, record["most_step_time_s"].get<double>() / step};
}

std::string range_text(const Json& record) {
  if (const auto range = range_of(record)) return factors_text(range->front(), range->back());
  return record["validated"] == false ? "not validated" : "";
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
      {"job_time_s", "whole run", period_text}};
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
    Chart::Point point{.y = is_shown ? record[key].get<double>() * scale : NAN};
    if (const auto range = range_of(record); range && is_shown && key.ends_with("_s")) {
      point.y_range = key.ends_with("_per_s") ? std::array{point.y / range->back(), point.y / range->front()}
                                              : std::array{point.y * range->front(), point.y * range->back()};
    }
    chart.series_named(others.empty() ? title : fmt::format("{}", fmt::join(others, ", "))).points.push_back(point);
    if (chart.series.size() > max_curves) chart.series.pop_back();
  }
  for (Chart::Series& series : chart.series) {
    if (std::ranges::all_of(series.points, [](const Chart::Point& point) { return std::isnan(point.y); }))
      series.name += " (cannot run)";
  }
  return chart;
}

Json::const_iterator first_good(const Json& rows) {
  return std::ranges::find_if(rows, [](const Json& row) { return row.contains("title"); });
}

void plot_curves(const Json& rows, const Json& records, bool scales, Report& report) {
  const auto plot = [&](const std::string& heading, const char* key, const std::string& title, double scale) {
    if (!any_has(records, key)) return;
    Chart chart = curves_of(rows, records, key, title, scale);
    const bool is_cut = chart.series.size() * chart.labels.size() < rows.size();
    chart.is_logarithmic = scales && heading == "Throughput";
    std::set<Json> deadlines;
    for (const Json& row : rows) deadlines.insert(found_at(row, "/job/deadline_s"));
    deadlines.erase(Json());
    if (heading == "Whole run" && deadlines.size() == 1)
      chart.limits.push_back({"deadline", false, deadlines.begin()->get<double>() * scale});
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

/// A table with one row for each of a sweep's, which begins with the varied keys.
class SweepTable {
 public:
  SweepTable(const Json& rows, const Json& records) : grid{std::vector<Row>(records.size() + 1)}, records_(records) {
    add_keys(rows.front()["varied"]);
  }

  void add_column(std::string heading, char alignment, const std::function<std::string(const Json&)>& cell_of) {
    grid.rows.front().push_back(std::move(heading));
    grid.alignment += alignment;
    for (std::size_t index = 0; index < records_.size(); ++index)
      grid.rows[index + 1].push_back(cell_of(records_[index]));
  }

  void add_keys(const Json& keys, const std::string& mark = {}) {
    for (const auto& entry : keys.items())
      add_column(entry.key().substr(entry.key().find('.') + 1) + mark, '<',
                 [&](const Json& record) { return cell_text(record[entry.key()]); });
  }

  Report::Table grid;

 private:
  const Json& records_;
};

Report::Table tabulate_results(const Json& rows, const Json& records, bool scales) {
  SweepTable results(rows, records);
  results.add_column("verdict", '<', verdict_of);
  for (const Column& column : columns_of(records, scales)) {
    results.add_column(column.heading, '>', [&](const Json& record) {
      return record[column.key].is_number() ? column.spell(record[column.key].get<double>()) : "";
    });
  }
  if (any_has(records, "job_cost")) {
    results.add_column("cost", '>', [](const Json& record) {
      return record["job_cost"].is_number() ? money_text(record["job_cost"], cell_text(record["currency"])) : "";
    });
  }
  results.add_column("range", '>', range_text);
  results.add_column("limit", '<', [](const Json& record) { return cell_text(record["limit"]); });
  for (const Json& record : records) results.grid.tones.push_back(tone_of_record(record));
  return std::move(results.grid);
}

/// Counts the rows that fit and that are on time.
Report::Decision summarise(const Json& rows, const Json& records) {
  const auto count = [&](const char* key, const Json& value) {
    return std::ranges::count_if(records,
                                 [&](const Json& record) { return record["fits"] == true && record[key] == value; });
  };
  Report::Decision decision{
      fmt::format("Of {}, {} in memory", counted(length(records), "scenario"),
                  count("fits", true) == 1 ? "1 fits" : grouped_count(count("fits", true)) + " fit")};
  for (const char* limit : {"deadline", "budget"}) {
    if (count(limit, Json()) < count("fits", true))
      decision.text += fmt::format("; the {} is met in {}, at risk in {} and missed in {}", limit, count(limit, "met"),
                                   count(limit, "at risk"), count(limit, "missed"));
  }
  decision.text += '.';
  if (const auto bad = std::ranges::count_if(records, [](const Json& record) { return !record["error"].is_null(); });
      bad > 0)
    decision.text += fmt::format(" {} cannot be run.", counted(bad, "scenario"));
  std::set<std::string> doubts;
  for (const Json& row : rows) doubts.merge(row.value(Json::json_pointer("/range/doubts"), std::set<std::string>()));
  if (!doubts.empty())
    decision.risks.push_back(fmt::format("The rows marked so are not validated: {}.", fmt::join(doubts, "; ")));
  if (any_has(records, "job_time_s") && count("allows_for_failures", false) > 0)
    decision.risks.emplace_back("Nothing is allowed for failures where job.node_mtbf is not given.");
  return decision;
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
    for (const auto& [name, pointer] : later_columns) record[name] = found_at(row, pointer);
    record["doubts"] =
        fmt::format("{}", fmt::join(row.value(Json::json_pointer("/range/doubts"), std::vector<std::string>()), "; "));
    std::vector<std::string> assumptions;
    for (const Row& line : row.value("assumptions", std::vector<Row>()))
      assumptions.push_back(line[0] + ": " + line[1]);
    record["assumptions"] = fmt::format("{}", fmt::join(assumptions, ". "));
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
  Report report(
      fmt::format("Sweep of {}", fmt::join(keys, " and ")),
      fmt::format("{}, from {}", counted(length(rows), "scenario"), first_good(rows)->at("title").get<std::string>()));
  report.data = rows;
  const bool scales = std::ranges::count(keys, "cluster.nodes") + std::ranges::count(keys, "cluster.gpus_per_node") > 0;
  report.decision = summarise(rows, records);
  plot_curves(rows, records, scales, report);

  report.open("Every row");
  report.tabulate(tabulate_results(rows, records, scales));
  report.say("Eight real runs in ten fall within the range, which applies to every time and cost.");
  if (const Json& defaults = rows.front()["defaults"]; !defaults.empty()) {
    SweepTable changing(rows, records);
    changing.add_keys(defaults, "*");
    report.tabulate(std::move(changing.grid));
    report.say("* A default that changes between rows.");
  }
  for (const std::string& risk : report.decision.risks) report.say("Risk", risk, Report::Medium::text);
  std::set<std::string> omissions;
  for (const Json& row : rows) omissions.merge(row.value("not_modelled", std::set<std::string>()));
  std::vector<Row> assumptions{
      {"Assumed", fmt::format("as follows in row {}; --csv has every row's", first_good(rows) - rows.begin() + 1)}};
  for (Row& line : first_good(rows)->value("assumptions", std::vector<Row>())) {
    if (!omissions.contains(line[1])) assumptions.push_back(std::move(line));
  }
  add_assumption_rows(assumptions, report);
  add_omissions({omissions.begin(), omissions.end()}, report);
  return report;
}

}  // namespace steptime::report
