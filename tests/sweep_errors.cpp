#include "tests/sweep_errors.hpp"

#include <cmath>

#include <nlohmann/json.hpp>

#include "core/statistics.hpp"
#include "validate/fit/calibrate.hpp"
#include "validate/measurements/importers.hpp"

namespace steptime::testing {

double SweepErrors::median(Band band) const {
  std::vector<double> errors;
  for (const auto& [series, error] : means.at(band)) errors.push_back(error);
  return steptime::median(errors);
}

void SweepErrors::add(const std::string& series, const std::vector<Measurement>& sweeps) {
  std::map<Band, std::vector<double>> errors;
  for (const Measurement& sweep : sweeps) {
    const std::vector<double> predicted = compare(sweep).predicted;
    for (std::size_t index = 0; index < predicted.size(); ++index) {
      const Point& point = sweep.points[index];
      const Band band = point.size >= mebibytes(128) ? Band::large
                        : point.size > kibibytes(64) ? Band::middle
                                                     : Band::small;
      errors[band].push_back(std::abs(predicted[index] / point.value - 1));
    }
  }
  for (const auto& [band, values] : errors) means[band][series] = mean(values);
}

std::map<std::string, std::vector<Measurement>> published_sweeps() {
  const std::string file = "tests/data/nccl_sweeps.jsonl";
  std::map<std::string, std::string> lines_by_series;
  for (const Value& line : import_lines({file, read_text_file(file)}).lines)
    lines_by_series[line.member("series").value().text()] += line.json().dump() + '\n';
  std::map<std::string, std::vector<Measurement>> sweeps;
  for (const auto& [series, lines] : lines_by_series)
    sweeps[series] = read_evidence({{file, lines}}, {}, {}).measurements;
  return sweeps;
}

SweepErrors measure_sweep_errors() {
  SweepErrors errors;
  for (const auto& [series, sweeps] : published_sweeps()) errors.add(series, sweeps);
  return errors;
}

CalibratedErrors measure_calibrated_errors(const Choice& is_known) {
  CalibratedErrors errors;
  for (const auto& [series, sweeps] : published_sweeps()) {
    std::vector<Measurement> known;
    std::vector<Measurement> rest;
    for (const Measurement& sweep : sweeps) (is_known(sweep, sweeps) ? known : rest).push_back(sweep);
    if (known.empty() || rest.empty()) continue;
    errors.before.add(series, rest);
    const Calibration calibration = calibrate(known).calibration;
    for (Measurement& sweep : rest) {
      auto calibrated = std::make_shared<Scenario>(*sweep.scenario);
      apply(calibration, calibrated->platform);
      sweep.scenario = std::move(calibrated);
    }
    errors.after.add(series, rest);
  }
  return errors;
}

bool is_on_two_nodes_or_fewer(const Measurement& sweep, const std::vector<Measurement>& series) {
  const auto nodes = [](const Measurement& each) { return length(each.platform().cluster.nodes); };
  return nodes(sweep) <= 2 && std::ranges::count(series, 2, nodes) > 0;
}

}  // namespace steptime::testing
