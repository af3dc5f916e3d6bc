#include <algorithm>

#include <fmt/format.h>

#include "report/charts.hpp"
#include "report/measurement_report.hpp"

namespace steptime {
namespace {

void add_points(const Measurement& measurement, const std::vector<double>& predicted, const std::string& series,
                Chart& chart) {
  const double scale = measurement.subject == Subject::memory ? in_gibibytes(Bytes(1)) : 1;
  for (std::size_t index = 0; index < predicted.size(); ++index) {
    const Point& point = measurement.points[index];
    if (const std::optional<double> error = relative_error(point, predicted[index]))
      chart.series_named(series).points.push_back({point.value * scale, predicted[index] * scale,
                                                   fmt::format("{}: {:+.1f}%", describe(measurement), 100 * *error)});
  }
}

Chart empty_scatter(Subject subject) {
  const std::string unit = subject == Subject::memory ? "GiB" : "seconds";
  return {.kind = Chart::Kind::points,
          .x_title = "measured " + unit,
          .y_title = "predicted " + unit,
          .is_logarithmic = true};
}

void plot_with_diagonals(std::map<Subject, Chart> charts, Page& page) {
  std::erase_if(charts, [](const auto& entry) { return entry.second.series.empty(); });
  for (auto& [subject, chart] : charts) {
    std::vector<double> values;
    for (const Chart::Series& series : chart.series) {
      for (const Chart::Point& point : series.points) values.push_back(point.x);
    }
    const auto [least, most] = std::ranges::minmax(values);
    chart.series.push_back({"exact", {{least / 1.2, least / 1.2}, {most * 1.2, most * 1.2}}, true});
    page.open(fmt::format("Predicted against measured: {}", subjects.name(subject)),
              charts.size() == 1 || chart.series.size() > 6);
    page.plot(std::move(chart));
  }
}

}  // namespace

Page check_page(const std::vector<Comparison>& comparisons) {
  Page page("Predictions beside measurements", "An error is predicted over measured, less one.");
  const ErrorSummary all = summarise(comparisons);
  page.headline("Mean error", percent(all.mean()), "over " + counted(all.points, "point"));
  page.headline("Bias", fmt::format("{:+.1f}%", 100 * all.bias()));
  page.headline("Worst error", fmt::format("{:+.1f}%", 100 * all.worst));

  std::map<Subject, Chart> charts;
  std::vector<Row> rows{{"source", "what", "of", "points", "mean error", "worst"}};
  for (const Comparison& comparison : comparisons) {
    const Measurement& measurement = *comparison.measurement;
    Chart& chart = charts.try_emplace(measurement.subject, empty_scatter(measurement.subject)).first->second;
    add_points(measurement, comparison.predicted,
               measurement.series.empty() ? describe(measurement) : measurement.series, chart);
    const ErrorSummary own = summarise({comparison});
    rows.push_back({measurement.source, std::string(subjects.name(measurement.subject)), describe(measurement),
                    grouped_count(own.points), percent(own.mean()), fmt::format("{:+.1f}%", 100 * own.worst)});
  }
  plot_with_diagonals(std::move(charts), page);
  page.open("Measurements");
  page.tabulate(std::move(rows), "<<<>>>");
  return page;
}

Page fit_page(const Fit& fit) {
  Page page("Calibration", "");
  std::map<Subject, Chart> charts;
  for (const auto& [measurement, before, after, left_out] : fit.measurements) {
    Chart& chart = charts.try_emplace(measurement->subject, empty_scatter(measurement->subject)).first->second;
    add_points(*measurement, after, "after", chart);
    add_points(*measurement, before, "before", chart);
  }
  plot_with_diagonals(std::move(charts), page);
  page.open("Constants");
  page.show(fit_text(fit));
  return page;
}

}  // namespace steptime
