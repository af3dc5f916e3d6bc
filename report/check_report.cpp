#include <cmath>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "report/cover_report.hpp"
#include "report/layout.hpp"
#include "report/measurement_report.hpp"

namespace steptime {
namespace {

std::string name_of(const Measurement& measurement, const Point& point) {
  if (measurement.subject == Subject::step) return "step time";
  if (measurement.subject == Subject::memory) return fmt::format("peak {}", memory_kinds.name(measurement.memory_kind));
  return measurement.subject == Subject::products ? to_text(point.shape) : to_text(point.size);
}

std::string comparison_text(const Comparison& comparison, std::optional<double> tolerance) {
  const Measurement& measurement = *comparison.measurement;
  const auto spelled = [&](double value) {
    return measurement.subject == Subject::memory ? to_text(Bytes(round_to_count(value)))
                                                  : to_text(from_seconds(value));
  };
  std::vector<Row> rows{{"", "measured", "predicted", "error", ""}};
  for (std::size_t index = 0; index < measurement.points.size(); ++index) {
    const Point& point = measurement.points[index];
    const std::optional<double> error = relative_error(point, comparison.predicted[index]);
    const bool exceeds = error && tolerance && std::abs(*error) > *tolerance;
    rows.push_back({name_of(measurement, point), spelled(point.value), spelled(comparison.predicted[index]),
                    error ? fmt::format("{:+.1f}%", 100 * *error) : "",
                    exceeds ? "over the tolerance"
                    : error ? ""
                            : "not counted: one thread's launches set this time"});
  }
  return fmt::format("{}: {}\n", measurement.source, describe(measurement)) +
         (comparison.calibration.file.empty()
              ? ""
              : paragraph("", "Calibration: " + cover_text(comparison.calibration), 2)) +
         table(rows, ">>>><", "  ") + '\n';
}

std::string series_text(Subject subject, const SeriesErrors& errors) {
  std::vector<Row> rows{{fmt::format("{} by series", subjects.name(subject)), "points", "mean error", "bias", "worst"}};
  for (const auto& [series, summary] : errors) {
    rows.push_back({series, grouped_count(summary.points), fmt::format("{:.1f}%", 100 * summary.mean()),
                    fmt::format("{:+.1f}%", 100 * summary.bias()), fmt::format("{:+.1f}%", 100 * summary.worst)});
  }
  rows.push_back({"median", "", fmt::format("{:.1f}%", 100 * median_error(errors)), "", ""});
  return table(rows, "<>>>>") + '\n';
}

Json comparison_json(const Comparison& comparison) {
  const Measurement& measurement = *comparison.measurement;
  const std::string unit = measurement.subject == Subject::memory ? "_bytes" : "_s";
  Json points = Json::array();
  for (std::size_t index = 0; index < measurement.points.size(); ++index) {
    const Point& point = measurement.points[index];
    Json& entry = points.emplace_back();
    if (point.size > Bytes()) entry["bytes"] = point.size.count();
    if (point.shape.rows > 0) entry["shape"] = {point.shape.rows, point.shape.inner, point.shape.columns};
    entry["measured" + unit] = point.value;
    entry["predicted" + unit] = comparison.predicted[index];
    const std::optional<double> error = relative_error(point, comparison.predicted[index]);
    entry["error"] = error ? Json(*error) : Json();
  }
  const Platform& platform = measurement.platform();
  Json json{{"source", measurement.source},       {"subject", subjects.name(measurement.subject)},
            {"gpu", platform.cluster.gpu().name}, {"nodes", platform.cluster.nodes.size()},
            {"ranks", platform.cluster.ranks()},  {"library", platform.collectives.library}};
  if (measurement.subject == Subject::collective) json["op"] = operation_name(measurement.operation);
  json.update({{"points", points},
               {"mean_error", summarise({comparison}).mean()},
               {"calibration", cover_json(comparison.calibration)}});
  return json;
}

}  // namespace

std::string describe(const Measurement& measurement) {
  const Scenario& scenario = *measurement.scenario;
  const Cluster& cluster = scenario.platform.cluster;
  const CollectiveSettings& settings = scenario.platform.collectives;
  if (measurement.subject == Subject::products)
    return fmt::format("{} products on {}", number_formats.name(measurement.format), cluster.gpu().name);
  if (measurement.subject == Subject::traffic) return "memory traffic on " + cluster.gpu().name;
  std::string what = fmt::format("{} {}", scenario.model.name, strategies.name(scenario.policy.strategy));
  if (measurement.subject == Subject::collective) {
    what = operation_name(measurement.operation);
    if (settings.algorithm)
      what += fmt::format(
          " {}", nearest_able(*settings.algorithm, measurement.operation, cluster.spans_fabrics() ? 2 : 1)->name);
  }
  return fmt::format("{} on {} x {} {}, {}", what, cluster.nodes.size(), cluster.nodes.front().gpus, cluster.gpu().name,
                     settings.library);
}

std::string check_text(const std::vector<Comparison>& comparisons, std::optional<double> tolerance) {
  std::string text;
  for (const Comparison& comparison : comparisons) text += comparison_text(comparison, tolerance);
  for (const auto& [subject, errors] : summarise_by_series(comparisons)) text += series_text(subject, errors);
  const ErrorSummary summary = summarise(comparisons);
  return text + fmt::format("Over {}, the mean error is {:.1f}% and the worst {:+.1f}%.\n",
                            counted(summary.points, "point"), 100 * summary.mean(), 100 * summary.worst);
}

Json check_json(const std::vector<Comparison>& comparisons) {
  const ErrorSummary summary = summarise(comparisons);
  Json json{{"mean_error", summary.mean()}, {"worst_error", summary.worst}, {"measurements", Json::array()}};
  for (const Comparison& comparison : comparisons) json["measurements"].push_back(comparison_json(comparison));
  for (const auto& [subject, errors] : summarise_by_series(comparisons)) {
    for (const auto& [series, own] : errors) {
      json["series"].push_back({{"name", series},
                                {"subject", subjects.name(subject)},
                                {"points", own.points},
                                {"mean_error", own.mean()},
                                {"bias", own.bias()},
                                {"worst_error", own.worst}});
    }
  }
  return json;
}

}  // namespace steptime
