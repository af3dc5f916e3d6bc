#include "validate/fit/calibrate.hpp"

#include <cmath>
#include <numeric>
#include <set>

#include <fmt/format.h>

#include "sim/analysis/prediction.hpp"
#include "validate/fit/robust_fit.hpp"

namespace steptime {
namespace {

constexpr int folds = 5;
/// Derivatives are taken over this change in a constant, which is wide enough to span small jumps.
constexpr double nudge = 0.01;
/// In doubts. A constant that moves further hints at a wrong description, or at broken hardware.
constexpr double surprising_move = 5;

/// The standard deviation of a point's log error, after a good fit.
double expected_miss(const Measurement& measurement, const Point& point) {
  if (measurement.subject == Subject::step) return 0.02;
  // Published sweeps follow the model closely only where bandwidth, and not latency, sets their time.
  const double alone = 0.03 + 0.09 / (1 + point.value / 200e-6);
  return measurement.in_job ? 2 * alone : alone;
}

/// One unknown.
struct Knob {
  Hardware hardware;
  ConstantFamily family;
  /// The defaults for hosts are only round guesses.
  bool is_rough;
  std::map<const Constant*, double> before;

  double value(const Constant& constant, double unknown) const {
    return constant.bounded(before.at(&constant) * std::exp(unknown * family.doubt));
  }

  Unknown range() const {
    Unknown unknown{-HUGE_VAL, HUGE_VAL, nudge / family.doubt};
    for (const auto& [constant, start] : before) {
      unknown.least = std::max(unknown.least, std::min(0.0, std::log(constant->bounded(0) / start) / family.doubt));
      unknown.most = std::min(unknown.most, std::log(constant->bounded(HUGE_VAL) / start) / family.doubt);
    }
    return unknown;
  }
};

class Fitter {
 public:
  explicit Fitter(const std::vector<Measurement>& measurements) {
    for (const Measurement& measurement : measurements) {
      if (measurement.subject != Subject::memory) add(measurement);
    }
    if (cases_.empty()) throw InputError("there are no times to fit; peak memory is only checked, by `steptime check`");
  }

  Fit fit() const {
    const Numbers untouched(knobs_.size());
    std::vector<int> all(knobs_.size());
    std::iota(all.begin(), all.end(), 0);
    const FitProblem whole = problem(std::nullopt);
    const Numbers rough = minimise(whole, untouched, all);
    const std::vector<int> determined = determined_unknowns(whole, rough);
    Numbers start = untouched;
    for (const int index : determined) start[index] = rough[index];
    const Numbers solution = minimise(whole, start, determined);

    Fit fit;
    for (const Case& each : cases_)
      fit.measurements.push_back({each.measurement, predict_with(each, untouched), predict_with(each, solution)});
    for (int fold = 0; fold < std::min(folds, points_) && points_ > 1; ++fold)
      predict_left_out(fold, minimise(problem(fold), solution, determined), fit);
    record(solution, determined, fit);
    return fit;
  }

 private:
  struct Case {
    const Measurement* measurement;
    /// Its first point's number among all points.
    int first_point;
    /// The constants that it may depend on, each with its knob.
    std::vector<std::pair<const Constant*, int>> constants;
  };

  void add(const Measurement& measurement) {
    Case& added = cases_.emplace_back(Case{&measurement, points_});
    points_ += length(measurement.points);
    const Platform& platform = measurement.scenario.platform;
    for (const Constant& constant : calibrated_constants()) {
      const ConstantFamily& family = constant.family();
      const std::optional<Hardware> hardware = hardware_of(platform, family.part);
      const std::optional<double> value = constant.open_value(platform);
      const bool is_relevant = measurement.subject == Subject::step ||
                               (family.part == Part::gpu) != (measurement.subject == Subject::collective);
      if (!hardware || !value || !is_relevant) continue;
      const auto [entry, is_new] = knob_numbers_.try_emplace({*hardware, family.name}, length(knobs_));
      if (is_new)
        knobs_.push_back({*hardware, family, platform.collectives.on_hosts || platform.cluster.gpu().name == "cpu"});
      knobs_[entry->second].before.emplace(&constant, *value);
      added.constants.emplace_back(&constant, entry->second);
    }
  }

  Numbers predict_with(const Case& each, const Numbers& x) const try {
    Platform platform = each.measurement->scenario.platform;
    for (const auto& [constant, knob] : each.constants) constant->set(platform, knobs_[knob].value(*constant, x[knob]));
    return estimate(*each.measurement, platform);
  } catch (const InputError& error) {
    throw InputError(each.measurement->source + ": " + error.what());
  }

  FitProblem problem(std::optional<int> left_out_fold) const {
    FitProblem result;
    for (const Knob& knob : knobs_) result.unknowns.push_back(knob.range());
    for (const Case& each : cases_) {
      std::set<int> unknowns;
      for (const auto& [constant, knob] : each.constants) unknowns.insert(knob);
      const auto residuals = [this, &each, left_out_fold](const Numbers& x) {
        Numbers values = predict_with(each, x);
        for (int index = 0; index < length(values); ++index) {
          const Point& point = each.measurement->points[index];
          const double error = relative_error(point, std::max(values[index], 1e-12)).value_or(0);
          const bool is_left_out = (each.first_point + index) % folds == left_out_fold;
          values[index] = is_left_out ? 0 : std::log1p(error) / expected_miss(*each.measurement, point);
        }
        return values;
      };
      result.blocks.push_back({{unknowns.begin(), unknowns.end()}, residuals});
    }
    return result;
  }

  void predict_left_out(int fold, const Numbers& x, Fit& fit) const {
    for (std::size_t number = 0; number < cases_.size(); ++number) {
      const Numbers values = predict_with(cases_[number], x);
      Numbers& left_out = fit.measurements[number].left_out;
      left_out.resize(values.size());
      for (int index = 0; index < length(values); ++index) {
        if ((cases_[number].first_point + index) % folds == fold) left_out[index] = values[index];
      }
    }
  }

  void record(const Numbers& solution, const std::vector<int>& determined, Fit& fit) const {
    for (const Case& each : cases_) {
      if (const auto& earlier = each.measurement->scenario.platform.calibration) fit.calibration = *earlier;
    }
    for (int index = 0; index < length(knobs_); ++index) {
      const Knob& knob = knobs_[index];
      const bool is_fitted = std::ranges::count(determined, index) > 0;
      for (const auto& [constant, before] : knob.before) {
        ConstantChange& change = fit.constants.emplace_back(ConstantChange{knob.hardware, constant, before});
        if (!is_fitted) continue;
        change.after = knob.value(*constant, solution[index]);
        fit.calibration.parts[knob.hardware].constants[std::string(constant->key())] = *change.after;
      }
      if (std::abs(solution[index]) > surprising_move && !knob.is_rough) {
        fit.warnings.push_back(
            fmt::format("{} of {} came out {:.2g} times the usual; the hardware may be unhealthy, or not as described",
                        knob.family.name, knob.hardware.name, std::exp(solution[index] * knob.family.doubt)));
      }
    }
    if (determined.empty())
      fit.warnings.emplace_back("the measurements determine no constant, so the calibration changes nothing");
    describe_measurements(fit.measurements, fit.calibration);
  }

  static Bytes largest_collective(const Measurement& measurement) {
    if (measurement.subject == Subject::step) return predict(measurement.scenario).largest_collective;
    return measurement.subject == Subject::collective ? std::ranges::max(measurement.points, {}, &Point::size).size
                                                      : Bytes();
  }

  /// Records what was measured, by which `run` knows when it extrapolates.
  static void describe_measurements(const std::vector<FittedMeasurement>& measurements, Calibration& calibration) {
    std::set<std::string> hosts(calibration.hosts.begin(), calibration.hosts.end());
    std::set<std::string> libraries;
    for (const FittedMeasurement& fitted : measurements) {
      const Platform& platform = fitted.measurement->scenario.platform;
      hosts.insert(fitted.measurement->hosts.begin(), fitted.measurement->hosts.end());
      const Bytes largest = largest_collective(*fitted.measurement);
      if (largest == Bytes()) continue;
      libraries.insert(platform.collectives.on_hosts ? platform.collectives.library : "");
      for (const Part part : {Part::node, Part::network}) {
        const std::optional<Hardware> hardware = hardware_of(platform, part);
        if (!hardware || !calibration.parts.contains(*hardware)) continue;
        Extent& measured = calibration.parts[*hardware].measured;
        const Extent used = extent_of(platform, part, largest);
        measured = {std::max(measured.members, used.members), std::max(measured.rate, used.rate),
                    std::max(measured.largest_collective, largest)};
      }
    }
    calibration.hosts.assign(hosts.begin(), hosts.end());
    if (!libraries.empty()) calibration.library = libraries.size() == 1 ? *libraries.begin() : "";
  }

  std::vector<Case> cases_;
  std::vector<Knob> knobs_;
  std::map<std::pair<Hardware, std::string_view>, int> knob_numbers_;
  int points_ = 0;
};

}  // namespace

Fit calibrate(const std::vector<Measurement>& measurements) { return Fitter(measurements).fit(); }

}  // namespace steptime
