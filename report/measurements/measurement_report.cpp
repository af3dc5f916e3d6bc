#include "report/measurements/measurement_report.hpp"

#include <cmath>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "report/charts.hpp"
#include "report/layout.hpp"
#include "report/sections.hpp"

namespace steptime::report {
namespace {

std::string name_of(const validate::Measurement& measurement, const validate::Point& point) {
  if (!point.name.empty()) return point.name;
  if (measurement.subject == validate::Subject::step) return "step time";
  if (point.ran_out) return "ran out of";
  if (measurement.subject == validate::Subject::memory)
    return fmt::format("peak {}", validate::memory_kinds.name(measurement.memory_kind));
  return measurement.subject == validate::Subject::matmuls ? models::to_text(point.shape) : to_text(point.size);
}

std::string comparison_text(const validate::Comparison& comparison, std::optional<double> tolerance) {
  const validate::Measurement& measurement = *comparison.measurement;
  const auto spelled = [&](double value) {
    return measurement.subject == validate::Subject::memory ? to_text(Bytes(round_to_count(value)))
                                                            : to_text(from_seconds(value));
  };
  std::vector<Row> rows{{"", "measured", "predicted", "error", ""}};
  for (std::size_t index = 0; index < measurement.points.size(); ++index) {
    const validate::Point& point = measurement.points[index];
    const std::optional<double> error = validate::relative_error(point, comparison.predicted[index]);
    const bool exceeds = error && tolerance && std::abs(*error) > *tolerance;
    rows.push_back({name_of(measurement, point), spelled(point.value), spelled(comparison.predicted[index]),
                    error ? fmt::format("{:+.1f}%", 100 * *error) : "",
                    point.ran_out && error < 0 ? "predicted to fit"
                    : exceeds                  ? "over the tolerance"
                    : error                    ? ""
                                               : "not counted: one thread's launches set this time"});
  }
  return fmt::format("{}: {}\n", measurement.source, describe(measurement)) +
         (comparison.calibration.file.empty()
              ? ""
              : paragraph("", "Calibration: " + coverage_text(comparison.calibration), 2)) +
         table(rows, ">>>><", "  ") + '\n';
}

std::string series_text(validate::Subject subject, const validate::SeriesErrors& errors) {
  std::vector<Row> rows{
      {fmt::format("{} by series", validate::subjects.name(subject)), "points", "mean error", "bias", "worst"}};
  for (const auto& [series, summary] : errors) {
    rows.push_back({series, grouped_count(summary.points), fmt::format("{:.1f}%", 100 * summary.mean()),
                    fmt::format("{:+.1f}%", 100 * summary.bias()), fmt::format("{:+.1f}%", 100 * summary.worst)});
  }
  rows.push_back({"median", "", fmt::format("{:.1f}%", 100 * validate::median_error(errors)), "", ""});
  return table(rows, "<>>>>") + '\n';
}

Json comparison_json(const validate::Comparison& comparison) {
  const validate::Measurement& measurement = *comparison.measurement;
  const std::string unit = measurement.subject == validate::Subject::memory ? "_bytes" : "_s";
  Json points = Json::array();
  for (std::size_t index = 0; index < measurement.points.size(); ++index) {
    const validate::Point& point = measurement.points[index];
    Json& entry = points.emplace_back();
    if (point.size > Bytes()) entry["bytes"] = point.size.count();
    if (point.shape.rows > 0) entry["shape"] = {point.shape.rows, point.shape.inner, point.shape.columns};
    if (point.ran_out) entry["out_of_memory"] = true;
    entry["measured" + unit] = point.value;
    entry["predicted" + unit] = comparison.predicted[index];
    const std::optional<double> error = validate::relative_error(point, comparison.predicted[index]);
    entry["error"] = error ? Json(*error) : Json();
  }
  const sim::Platform& platform = measurement.platform();
  Json json{{"source", measurement.source},       {"subject", validate::subjects.name(measurement.subject)},
            {"gpu", platform.cluster.gpu().name}, {"nodes", platform.cluster.nodes.size()},
            {"ranks", platform.cluster.ranks()},  {"library", platform.collectives.library}};
  if (measurement.subject == validate::Subject::collective) json["op"] = operation_name(measurement.operation);
  json.update({{"points", points},
               {"mean_error", validate::summarise({comparison}).mean()},
               {"calibration", coverage_json(comparison.calibration)}});
  return json;
}

std::string check_text(const std::vector<validate::Comparison>& comparisons, std::optional<double> tolerance) {
  std::string text;
  for (const validate::Comparison& comparison : comparisons) text += comparison_text(comparison, tolerance);
  for (const auto& [subject, errors] : validate::summarise_by_series(comparisons)) text += series_text(subject, errors);
  const validate::ErrorSummary summary = validate::summarise(comparisons);
  return text + fmt::format("Over {}, the mean error is {:.1f}% and the worst {:+.1f}%.\n",
                            counted(summary.points, "point"), 100 * summary.mean(), 100 * summary.worst);
}

Json check_json(const std::vector<validate::Comparison>& comparisons) {
  const validate::ErrorSummary summary = validate::summarise(comparisons);
  Json json{{"mean_error", summary.mean()}, {"worst_error", summary.worst}, {"measurements", Json::array()}};
  for (const validate::Comparison& comparison : comparisons)
    json["measurements"].push_back(comparison_json(comparison));
  for (const auto& [subject, errors] : validate::summarise_by_series(comparisons)) {
    for (const auto& [series, own] : errors) {
      json["series"].push_back({{"name", series},
                                {"subject", validate::subjects.name(subject)},
                                {"points", own.points},
                                {"mean_error", own.mean()},
                                {"bias", own.bias()},
                                {"worst_error", own.worst}});
    }
  }
  return json;
}

struct FitErrors {
  validate::ErrorSummary before, after, left_out;

  explicit FitErrors(std::span<const validate::FittedMeasurement> measurements) {
    for (const validate::FittedMeasurement& fitted : measurements) {
      before.add(fitted.measurement->points, fitted.before);
      after.add(fitted.measurement->points, fitted.after);
      left_out.add(fitted.measurement->points, fitted.left_out);
    }
  }

  Row row(std::string name) const {
    const auto mean = [](const validate::ErrorSummary& errors) {
      return errors.points > 0 ? percent(errors.mean()) : "-";
    };
    return {std::move(name), std::to_string(after.points), mean(before), mean(after), mean(left_out)};
  }

  Json json() const {
    return {{"points", after.points},
            {"before", before.mean()},
            {"after", after.mean()},
            {"left_out", left_out.points > 0 ? Json(left_out.mean()) : Json()}};
  }
};

std::string constants_text(const validate::Fit& fit, const sim::Hardware& hardware) {
  std::vector<Row> rows{{"", "before", "after", ""}};
  Names left_alone;
  for (const auto& [own_hardware, constant, before, after] : fit.constants) {
    if (own_hardware != hardware) continue;
    if (after) {
      rows.push_back({std::string(constant->key()), constant->to_text(before), constant->to_text(*after),
                      fmt::format("{:+.1f}%", 100 * (*after / before - 1))});
    } else if (std::ranges::count(left_alone, constant->family().name) == 0) {
      left_alone.push_back(constant->family().name);
    }
  }
  return fmt::format("{}: {}\n", sim::hardware_parts.name(hardware.part), sim::describe(hardware)) +
         (rows.size() > 1 ? table(rows, "<>>>", "  ") : "") +
         (left_alone.empty()
              ? ""
              : paragraph("", fmt::format("Not determined, and left alone: {}", fmt::join(left_alone, ", ")), 2)) +
         '\n';
}

std::string fit_text(const validate::Fit& fit) {
  std::set<sim::Hardware> hardware;
  for (const validate::ConstantChange& change : fit.constants) hardware.insert(change.hardware);
  std::string text;
  for (const sim::Hardware& each : hardware) text += constants_text(fit, each);

  std::vector<Row> rows{{"Mean error", "points", "before", "after", "left out"}};
  for (const validate::FittedMeasurement& fitted : fit.measurements)
    rows.push_back(FitErrors({&fitted, 1}).row("  " + describe(*fitted.measurement)));
  if (fit.measurements.size() > 1) rows.push_back(FitErrors(fit.measurements).row("  all"));
  return text + table(rows, "<>>>>");
}

Json fit_json(const validate::Fit& fit) {
  Json json{{"constants", Json::array()}, {"errors", FitErrors(fit.measurements).json()}};
  for (const auto& [hardware, constant, before, after] : fit.constants) {
    json["constants"].push_back({{"key", constant->key()},
                                 {"hardware", hardware.name},
                                 {"library", hardware.library},
                                 {"before", before},
                                 {"after", after.value_or(before)},
                                 {"determined", after.has_value()}});
  }
  for (const validate::FittedMeasurement& fitted : fit.measurements) {
    json["measurements"].push_back({{"source", fitted.measurement->source},
                                    {"description", describe(*fitted.measurement)},
                                    {"errors", FitErrors({&fitted, 1}).json()}});
  }
  return json;
}

void add_points(const validate::Measurement& measurement, const std::vector<double>& predicted,
                const std::string& series, Chart& chart) {
  const double scale = measurement.subject == validate::Subject::memory ? in_gibibytes(Bytes(1)) : 1;
  for (std::size_t index = 0; index < predicted.size(); ++index) {
    const validate::Point& point = measurement.points[index];
    if (const std::optional<double> error = validate::relative_error(point, predicted[index]))
      chart.series_named(series).points.push_back({point.value * scale, predicted[index] * scale,
                                                   fmt::format("{}: {:+.1f}%", describe(measurement), 100 * *error)});
  }
}

Chart empty_scatter(validate::Subject subject) {
  const std::string unit = subject == validate::Subject::memory ? "GiB" : "seconds";
  return {.kind = Chart::Kind::points,
          .x_title = "measured " + unit,
          .y_title = "predicted " + unit,
          .is_logarithmic = true};
}

void plot_with_diagonals(std::map<validate::Subject, Chart> charts, Report& report) {
  std::erase_if(charts, [](const auto& entry) { return entry.second.series.empty(); });
  for (auto& [subject, chart] : charts) {
    std::vector<double> values;
    for (const Chart::Series& series : chart.series) {
      for (const Chart::Point& point : series.points) values.push_back(point.x);
    }
    const auto [min, max] = std::ranges::minmax(values);
    chart.series.push_back({"exact", {{min / 1.2, min / 1.2}, {max * 1.2, max * 1.2}}, true});
    report.open(fmt::format("Predicted against measured: {}", validate::subjects.name(subject)),
                charts.size() == 1 || chart.series.size() > 6);
    report.plot(std::move(chart));
  }
}

}  // namespace

std::string describe(const validate::Measurement& measurement) {
  const sim::Scenario& scenario = *measurement.scenario;
  const topologies::Cluster& cluster = scenario.platform.cluster;
  const sim::CollectiveSettings& settings = scenario.platform.collectives;
  if (measurement.subject == validate::Subject::matmuls)
    return fmt::format("{} matmuls on {}", number_formats.name(measurement.format), cluster.gpu().name);
  if (measurement.subject == validate::Subject::attention) return "attention on " + cluster.gpu().name;
  if (measurement.subject == validate::Subject::traffic) return "memory traffic on " + cluster.gpu().name;
  std::string what = fmt::format("{}{} {}", measurement.subject == validate::Subject::memory ? "memory of " : "",
                                 scenario.model.name, sim::strategies.name(scenario.parallel.strategy));
  if (measurement.subject == validate::Subject::collective) {
    what = operation_name(measurement.operation);
    if (settings.algorithm)
      what += fmt::format(
          " {}", sim::nearest_able(*settings.algorithm, measurement.operation, cluster.spans_fabrics() ? 2 : 1)->name);
  }
  return fmt::format("{} on {} x {} {}, {}", what, cluster.nodes.size(), cluster.nodes.front().gpus, cluster.gpu().name,
                     settings.library);
}

Report check_report(const std::vector<validate::Comparison>& comparisons, std::optional<double> tolerance) {
  Report report("Predictions beside measurements", "An error is predicted over measured, less one.");
  const validate::ErrorSummary all = validate::summarise(comparisons);
  report.headline("Mean error", percent(all.mean()), "over " + counted(all.points, "point"));
  report.headline("Bias", fmt::format("{:+.1f}%", 100 * all.bias()));
  report.headline("Worst error", fmt::format("{:+.1f}%", 100 * all.worst));

  std::map<validate::Subject, Chart> charts;
  std::vector<Row> rows{{"source", "what", "of", "points", "mean error", "worst"}};
  for (const validate::Comparison& comparison : comparisons) {
    const validate::Measurement& measurement = *comparison.measurement;
    Chart& chart = charts.try_emplace(measurement.subject, empty_scatter(measurement.subject)).first->second;
    add_points(measurement, comparison.predicted,
               measurement.series.empty() ? describe(measurement) : measurement.series, chart);
    const validate::ErrorSummary own = validate::summarise({comparison});
    rows.push_back({measurement.source, std::string(validate::subjects.name(measurement.subject)),
                    describe(measurement), grouped_count(own.points), percent(own.mean()),
                    fmt::format("{:+.1f}%", 100 * own.worst)});
  }
  plot_with_diagonals(std::move(charts), report);
  report.open("Measurements");
  report.tabulate(std::move(rows), "<<<>>>", Report::Medium::html);
  report.show(check_text(comparisons, tolerance), Report::Medium::text);
  report.data = check_json(comparisons);
  return report;
}

Report fit_report(const validate::Fit& fit) {
  Report report("Calibration", "");
  std::map<validate::Subject, Chart> charts;
  for (const auto& [measurement, before, after, left_out] : fit.measurements) {
    Chart& chart = charts.try_emplace(measurement->subject, empty_scatter(measurement->subject)).first->second;
    add_points(*measurement, after, "after", chart);
    add_points(*measurement, before, "before", chart);
  }
  plot_with_diagonals(std::move(charts), report);
  report.open("Constants");
  report.show(fit_text(fit));
  report.data = fit_json(fit);
  return report;
}

}  // namespace steptime::report
