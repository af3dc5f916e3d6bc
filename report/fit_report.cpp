#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "report/layout.hpp"
#include "report/measurement_report.hpp"

namespace steptime {
namespace {

struct FitErrors {
  ErrorSummary before, after, left_out;

  explicit FitErrors(std::span<const FittedMeasurement> measurements) {
    for (const FittedMeasurement& fitted : measurements) {
      before.add(fitted.measurement->points, fitted.before);
      after.add(fitted.measurement->points, fitted.after);
      left_out.add(fitted.measurement->points, fitted.left_out);
    }
  }

  Row row(std::string name) const {
    const auto mean = [](const ErrorSummary& errors) { return errors.points > 0 ? percent(errors.mean()) : "-"; };
    return {std::move(name), std::to_string(after.points), mean(before), mean(after), mean(left_out)};
  }

  Json json() const {
    return {{"points", after.points},
            {"before", before.mean()},
            {"after", after.mean()},
            {"left_out", left_out.points > 0 ? Json(left_out.mean()) : Json()}};
  }
};

std::string constants_text(const Fit& fit, const Hardware& hardware) {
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
  return fmt::format("{}: {}\n", hardware_parts.name(hardware.part), describe(hardware)) +
         (rows.size() > 1 ? table(rows, "<>>>", "  ") : "") +
         (left_alone.empty()
              ? ""
              : paragraph("", fmt::format("Not determined, and left alone: {}", fmt::join(left_alone, ", ")), 2)) +
         '\n';
}

}  // namespace

std::string fit_text(const Fit& fit) {
  std::set<Hardware> hardware;
  for (const ConstantChange& change : fit.constants) hardware.insert(change.hardware);
  std::string text;
  for (const Hardware& each : hardware) text += constants_text(fit, each);

  std::vector<Row> rows{{"Mean error", "points", "before", "after", "left out"}};
  for (const FittedMeasurement& fitted : fit.measurements)
    rows.push_back(FitErrors({&fitted, 1}).row("  " + describe(*fitted.measurement)));
  if (fit.measurements.size() > 1) rows.push_back(FitErrors(fit.measurements).row("  all"));
  return text + table(rows, "<>>>>");
}

Json fit_json(const Fit& fit) {
  Json json{{"constants", Json::array()}, {"errors", FitErrors(fit.measurements).json()}};
  for (const auto& [hardware, constant, before, after] : fit.constants) {
    json["constants"].push_back({{"key", constant->key()},
                                 {"hardware", hardware.name},
                                 {"library", hardware.library},
                                 {"before", before},
                                 {"after", after.value_or(before)},
                                 {"determined", after.has_value()}});
  }
  for (const FittedMeasurement& fitted : fit.measurements) {
    json["measurements"].push_back({{"source", fitted.measurement->source},
                                    {"description", describe(*fitted.measurement)},
                                    {"errors", FitErrors({&fitted, 1}).json()}});
  }
  return json;
}

}  // namespace steptime
