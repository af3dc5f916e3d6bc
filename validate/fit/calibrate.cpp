#include "validate/fit/calibrate.hpp"

#include <cmath>
#include <set>

#include "validate/fit/findings.hpp"
#include "validate/fit/rival_causes.hpp"
#include "validate/fit/robust_fit.hpp"

namespace steptime::validate {
namespace {

constexpr int folds = 5;
/// Derivatives are taken over this change in a constant, which is wide enough to span small jumps.
constexpr double relative_nudge = 0.01;
/// Reserved memory jumps by whole segments, and is flat where it has reached the room. So the factor on allocations
/// starts at the best of a grid, which has this many steps to each side, of a quarter of a prior sigma each.
constexpr int scan_steps = 16;
/// A latency, or any constant in a step, is fitted only if it accounts for this share of some point's time. Otherwise
/// it would soak up errors of another kind.
constexpr double min_leverage = 0.1;
/// A job that ran out of memory is taken to have needed at least this many times the capacity, so that the fit, which
/// its prior holds back a little, still ends beyond the capacity.
constexpr double min_overflow = 1.01;

/// NCCL gives sends and receives fewer channels than its collectives, which the model does not know.
bool is_nccl_pairwise(const Measurement& measurement) {
  return measurement.subject == Subject::collective && measurement.platform().collectives.library == "nccl" &&
         (measurement.operation == Operation::ring_shift || measurement.operation == Operation::all_to_all);
}

/// Returns the standard deviation that a point's log error should have after a good fit.
double expected_miss(const Measurement& measurement, const Point& point) {
  if (measurement.subject == Subject::step) return 0.03;
  // An allocated peak repeats exactly, and so does a failure. What is reserved depends on small things.
  if (measurement.subject == Subject::memory)
    return point.ran_out || measurement.memory_kind == MemoryKind::allocated ? 0.005 : 0.02;
  // Published sweeps follow the model closely only where bandwidth, and not latency, sets their time.
  const double alone = 0.03 + 0.09 / (1 + point.value / 200e-6);
  return measurement.in_job ? 2 * alone : alone;
}

/// One unknown of the fit: a factor on one family of constants, for one kind of hardware.
struct Knob {
  sim::Hardware hardware;
  sim::ConstantFamily family;
  std::map<const sim::Constant*, double> before;

  double value(const sim::Constant& constant, double unknown) const {
    return constant.bounded(before.at(&constant) * std::exp(unknown * family.prior_sigma));
  }

  Unknown range() const {
    Unknown unknown{-HUGE_VAL, HUGE_VAL, relative_nudge / family.prior_sigma};
    for (const auto& [constant, start] : before) {
      unknown.min = std::max(unknown.min, std::min(0.0, std::log(constant->bounded(0) / start) / family.prior_sigma));
      unknown.max = std::min(unknown.max, std::log(constant->bounded(HUGE_VAL) / start) / family.prior_sigma);
    }
    return unknown;
  }
};

class Fitter {
 public:
  explicit Fitter(const std::vector<const Measurement*>& measurements) {
    for (const Measurement* measurement : measurements) add(*measurement);
  }

  Fit fit(const Progress& progress) const {
    // The search for leverage, the rough fit, the final one and each fold count as a round each.
    const double rounds = 3 + folds;
    const Numbers untouched(knobs_.size());
    const std::set<int> of_steps = knobs_with_leverage(true);
    std::set<int> movable = knobs_with_leverage(false);
    movable.insert(of_steps.begin(), of_steps.end());
    const std::vector<int> open(movable.begin(), movable.end());
    progress(1 / rounds);
    const FitProblem whole = problem(std::nullopt);
    const Numbers scanned = scan_allocations(whole);
    const Numbers rough = minimise(whole, scanned, open);
    std::vector<int> determined = determined_unknowns(whole, rough, open);
    for (const int knob : open) {
      if (!of_steps.contains(knob) && scanned[knob] == 0) continue;
      if (std::ranges::count(determined, knob) == 0) determined.push_back(knob);
    }
    progress(2 / rounds);
    Numbers start = untouched;
    for (const int index : determined) start[index] = rough[index];
    const Numbers solution = minimise(whole, start, determined);

    Fit fit;
    for (const Case& each : cases_)
      fit.measurements.push_back({each.measurement, predict_with(each, untouched), predict_with(each, solution)});
    for (int fold = 0; fold < std::min(folds, points_) && points_ > 1; ++fold) {
      progress((3 + fold) / rounds);
      predict_left_out(fold, minimise(problem(fold), solution, determined), fit);
    }
    for (int index = 0; index < length(knobs_); ++index) {
      for (const auto& [constant, before] : knobs_[index].before) {
        ConstantChange& change = fit.constants.emplace_back(ConstantChange{knobs_[index].hardware, constant, before});
        if (std::ranges::count(determined, index) > 0) change.after = knobs_[index].value(*constant, solution[index]);
      }
    }
    return fit;
  }

 private:
  struct Case {
    const Measurement* measurement;
    /// The index of the measurement's first point among the points of all cases.
    int first_point;
    /// Cached predictions, keyed by the values of the case's own unknowns. Cases with the same Question share one
    /// cache.
    std::map<Numbers, Numbers>* predictions;
    /// The constants that the measurement may depend on, each with the index of its knob.
    std::vector<std::pair<const sim::Constant*, int>> constants;
  };

  void add(const Measurement& measurement) {
    Case& added = cases_.emplace_back(Case{&measurement, points_, &predictions_[measurement.question()]});
    points_ += length(measurement.points);
    const sim::Platform& platform = measurement.platform();
    for (const sim::Constant& constant : sim::calibrated_constants()) {
      const sim::ConstantFamily& family = constant.family();
      const std::optional<sim::Hardware> hardware = sim::hardware_of(platform, family.part);
      const std::optional<double> value = constant.open_value(platform);
      const bool is_relevant =
          measurement.is_of_step() ||
          (measurement.subject == Subject::collective ? family.part != sim::Part::gpu
                                                      : family.part == sim::Part::gpu && !family.shows_in_a_step);
      if (!hardware || !value || !is_relevant || family.is_of_peaks != (measurement.subject == Subject::memory))
        continue;
      const auto [entry, is_new] = knob_numbers_.try_emplace({*hardware, family.name}, length(knobs_));
      if (is_new) knobs_.push_back({*hardware, family});
      knobs_[entry->second].before.emplace(&constant, *value);
      added.constants.emplace_back(&constant, entry->second);
    }
  }

  Numbers predict_with(const Case& each, const Numbers& x) const {
    Numbers own;
    for (const auto& [constant, knob] : each.constants) own.push_back(x[knob]);
    if (const auto known = each.predictions->find(own); known != each.predictions->end()) return known->second;
    sim::Platform platform = each.measurement->platform();
    for (const auto& [constant, knob] : each.constants) constant->set(platform, knobs_[knob].value(*constant, x[knob]));
    return (*each.predictions)[own] =
               at_place(each.measurement->source, [&] { return estimate(*each.measurement, platform); });
  }

  Numbers scan_allocations(const FitProblem& whole) const {
    Numbers grid;
    for (int step = -scan_steps; step <= scan_steps; ++step) grid.push_back(step / 4.0);
    Numbers x(knobs_.size());
    for (int index = 0; index < length(knobs_); ++index) {
      const Knob& knob = knobs_[index];
      if (knob.family.is_of_peaks && knob.before.begin()->first->kind() == sim::Constant::Kind::factor)
        x = scan(whole, x, index, grid);
    }
    return x;
  }

  /// Looks either at the steps, or at all other measurements.
  std::set<int> knobs_with_leverage(bool is_step) const {
    std::set<int> open;
    for (const Case& each : cases_) {
      if ((each.measurement->subject == Subject::step) != is_step) continue;
      const Numbers usual = predict_with(each, Numbers(knobs_.size()));
      for (const auto& [constant, knob] : each.constants) {
        if (!is_step && constant->kind() != sim::Constant::Kind::time) open.insert(knob);
        if (open.contains(knob) || (is_step && !constant->family().shows_in_a_step)) continue;
        Numbers x(knobs_.size());
        x[knob] = std::log(0.5) / knobs_[knob].family.prior_sigma;
        const auto barely_moves = [](double before, double halved) {
          return std::abs(halved - before) < before * min_leverage / 2;
        };
        if (!std::ranges::equal(usual, predict_with(each, x), barely_moves)) open.insert(knob);
      }
    }
    return open;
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
          const double error =
              relative_error(point, std::max(values[index], 1e-12) / (point.ran_out ? min_overflow : 1)).value_or(0);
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

  std::vector<Case> cases_;
  std::map<Measurement::Question, std::map<Numbers, Numbers>> predictions_;
  std::vector<Knob> knobs_;
  std::map<std::pair<sim::Hardware, std::string_view>, int> knob_numbers_;
  int points_ = 0;
};

}  // namespace

Fit calibrate(const std::vector<Measurement>& measurements, const Progress& progress) {
  std::vector<const Measurement*> used;
  used.reserve(measurements.size());
  for (const Measurement& measurement : measurements) {
    if (!measurement.echoes_prediction) used.push_back(&measurement);
  }
  if (used.empty()) throw InputError("there is nothing to fit: stand-in compute allocates only what was predicted");
  const auto is_pairwise = [](const Measurement* measurement) { return is_nccl_pairwise(*measurement); };
  const bool only_pairwise = std::ranges::all_of(used, is_pairwise);
  const std::size_t dropped = only_pairwise ? 0 : std::erase_if(used, is_pairwise);

  Fit fit = Fitter(used).fit(progress);
  if (dropped > 0)
    fit.notes.push_back(counted(static_cast<Count>(dropped), "sweep") +
                        " of send_recv or all_to_all left out, since NCCL runs those unlike its collectives");
  fit.warnings = find_warnings(fit);
  if (std::optional<std::string> rivals = find_rival_causes(fit)) fit.warnings.push_back(std::move(*rivals));
  if (only_pairwise)
    fit.warnings.emplace_back(
        "only send_recv and all_to_all were measured, which NCCL runs unlike its collectives; add an all_reduce");
  fit.calibration = assemble_calibration(fit);
  return fit;
}

}  // namespace steptime::validate
