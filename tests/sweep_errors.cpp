#include "tests/sweep_errors.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <sstream>

#include "core/text_file.hpp"
#include "sim/analysis/collective_sweep.hpp"

namespace steptime::testing {

double SweepErrors::median(Band band) const {
  std::vector<double> errors;
  for (const auto& [series, mean] : means.at(band)) errors.push_back(mean);
  std::ranges::sort(errors);
  return std::midpoint(errors[errors.size() / 2], errors[(errors.size() - 1) / 2]);
}

SweepErrors measure_sweep_errors() {
  const std::string file = "tests/data/nccl_sweeps.jsonl";
  std::map<std::pair<Band, std::string>, std::vector<double>> errors;
  std::istringstream lines(read_text_file(file));
  for (std::string line; std::getline(lines, line);) {
    const Value run = Value::from_text(line, {file});
    std::vector<Bytes> sizes;
    std::vector<double> measured;
    for (const Value& point : run.member("points").value().elements()) {
      sizes.emplace_back(point.elements().at(0).integer(1, gibibytes(1024).count()));
      measured.push_back(point.elements().at(1).number(0, 1000));
    }
    Reading reading;
    const CollectiveSweep sweep = sweep_collective(read_platform({run.member("scenario").value()}, reading),
                                                   run.member("collective").value().choice(operations), sizes);
    for (std::size_t index = 0; index < sizes.size(); ++index) {
      const Band band = sizes[index] >= mebibytes(128) ? Band::large
                        : sizes[index] > kibibytes(64) ? Band::middle
                                                       : Band::small;
      errors[{band, run.member("series").value().text()}].push_back(
          std::abs(seconds(sweep.points[index].time) / measured[index] - 1));
    }
  }
  SweepErrors result;
  for (const auto& [key, values] : errors)
    result.means[key.first][key.second] = std::reduce(values.begin(), values.end()) / length(values);
  return result;
}

}  // namespace steptime::testing
