#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/plain_text.hpp"
#include "report/assumptions.hpp"
#include "report/charts.hpp"
#include "report/layout.hpp"
#include "report/planning_report.hpp"
#include "report/whole_run.hpp"

namespace steptime::report {
namespace {

constexpr std::array side_letters{"A", "B"};
constexpr const char* too_close = "too close to call";

std::optional<double> price_of(const planning::Result& side) {
  return side.scenario.training_run ? side.scenario.training_run->hourly_cost() : std::nullopt;
}

bool both_have(const planning::Contrast& contrast, std::optional<double> planning::TimeToTrain::*member) {
  return std::ranges::all_of(
      contrast.sides, [&](const planning::Result& side) { return side.time_to_train && *side.time_to_train.*member; });
}

bool compares_costs(const planning::Contrast& contrast) {
  return both_have(contrast, &planning::TimeToTrain::cost) && contrast.shares_currency();
}

std::string verdict_on(const planning::Contrast& contrast, std::optional<int> winner,
                       const std::array<double, 2>& values, std::string_view better, std::string_view what) {
  const auto& [first, second] = contrast.sides;
  if (!first.fits() && !second.fits()) return "Neither fits.";
  if (!first.fits() || !second.fits()) return fmt::format("Only {} fits.", side_letters.at(winner.value()));
  if (values[0] == values[1]) return "They are the same.";
  const int less = values[1] < values[0] ? 1 : 0;
  const std::string gap = fmt::format("{:.1f}% less {}", 100 * (1 - values.at(less) / values.at(1 - less)), what);
  if (winner) return fmt::format("{} is {}: it takes {}.", side_letters.at(*winner), better, gap);
  return fmt::format("It is {}: {} is predicted to take {}, which is within the model's error.", too_close,
                     side_letters.at(less), gap);
}

std::string describe_break_even(const planning::Contrast& contrast) {
  const std::optional<double> price = price_of(contrast.sides[0]);
  const double ratio = contrast.break_even_ratio();
  return fmt::format(
      "B costs the same as A at {:.3g} times A's price per GPU-hour{}.", ratio,
      price ? ", which is " + money_text(ratio * *price, contrast.sides[0].scenario.training_run.value().currency)
            : "");
}

class SideBySide {
 public:
  SideBySide(const planning::Contrast& contrast, std::string heading)
      : contrast_(contrast), rows_{{std::move(heading), "A", "B", "change"}} {}

  /// Adds a row, unless both sides are zero. `value` reads the quantity from a Result, and `spell` formats it.
  template <class Read, class Spell>
  void add(std::string_view name, Read value, Spell spell) {
    const auto first = value(contrast_.sides[0]);
    const auto second = value(contrast_.sides[1]);
    const decltype(first) none{};
    if (first == none && second == none) return;
    rows_.push_back({std::string(name), spell(first), spell(second),
                     first == none || first == second ? "" : fmt::format("{:+.1f}%", 100 * (second / first - 1))});
  }

  template <class Read>
  void add(std::string_view name, Read value) {
    add(name, value, [](auto quantity) { return to_text(quantity); });
  }

  std::vector<Row> rows() && { return std::move(rows_); }

 private:
  const planning::Contrast& contrast_;
  std::vector<Row> rows_;
};

std::vector<Row> time_rows(const planning::Contrast& contrast) {
  SideBySide rows(contrast, "Time");
  const auto names = contrast.sides[0].prediction.breakdown.parts();
  for (std::size_t index = 0; index < names.size(); ++index)
    rows.add(names[index].first,
             [&](const planning::Result& side) { return side.prediction.breakdown.parts()[index].second; });
  rows.add("step", [](const planning::Result& side) { return side.prediction.step_time; });
  rows.add(
      "global batch", [](const planning::Result& side) { return real(side.prediction.global_batch); },
      [](double batch) { return grouped_count(round_to_count(batch)); });
  rows.add(
      "samples/s", [](const planning::Result& side) { return side.prediction.samples_per_second; }, short_count);
  rows.add(
      "tokens/s", [](const planning::Result& side) { return side.prediction.tokens_per_second; }, short_count);
  rows.add(
      "MFU", [](const planning::Result& side) { return side.prediction.mfu; }, percent);
  if (both_have(contrast, &planning::TimeToTrain::seconds))
    rows.add(
        "whole run", [](const planning::Result& side) { return *side.time_to_train->seconds; }, period_text);
  if (compares_costs(contrast))
    rows.add(
        "cost, " + contrast.sides[0].scenario.training_run.value().currency,
        [](const planning::Result& side) { return *side.time_to_train->cost; }, short_count);
  return std::move(rows).rows();
}

std::vector<Row> memory_rows(const planning::Contrast& contrast) {
  SideBySide rows(contrast, "Memory");
  for (std::size_t index = 0; index < sim::categories.words.size(); ++index)
    rows.add(sim::categories.words[index],
             [&](const planning::Result& side) { return side.prediction.memory.at_peak.sizes[index]; });
  rows.add("peak allocated", [](const planning::Result& side) { return side.prediction.memory.peak_allocated(); });
  rows.add("capacity", [](const planning::Result& side) { return side.prediction.memory.capacity; });
  return std::move(rows).rows();
}

std::vector<std::string> list_caveats(const planning::Contrast& contrast) {
  const auto& [first, second] = contrast.sides;
  std::vector<std::string> caveats;
  if (first.prediction.parameters != second.prediction.parameters)
    caveats.emplace_back("The models differ, so this is not the same work.");
  const auto data_of = [](const planning::Result& side) {
    return side.scenario.training_run->samples.value() * real(side.scenario.training.workload.tokens_per_sample());
  };
  if (both_have(contrast, &planning::TimeToTrain::seconds) && std::abs(data_of(first) / data_of(second) - 1) > 1e-6)
    caveats.emplace_back("The amounts of data differ, so this is not the same work.");
  if (first.prediction.global_batch != second.prediction.global_batch) {
    caveats.push_back(fmt::format(
        "The global batches are {} and {}, so their steps are not alike; training.global_batch would fix one for both.",
        grouped_count(first.prediction.global_batch), grouped_count(second.prediction.global_batch)));
  }
  if (both_have(contrast, &planning::TimeToTrain::cost) && !contrast.shares_currency())
    caveats.emplace_back("The currencies differ, so the costs are not compared.");
  return caveats;
}

void introduce_side(const planning::Contrast& contrast, int index, Report& report) {
  const planning::Result& side = contrast.sides.at(index);
  const bool has_run = has_whole_run(side);
  const std::string whole = has_run ? "; " + describe_whole_run(side) : "";
  report.headline(fmt::format("{}: {}", side_letters.at(index), title_of(side.scenario)),
                  has_run ? period_text(*side.time_to_train->seconds) : throughput_text(side.prediction),
                  !side.fits()                          ? "does not fit"
                  : side.prediction.memory.is_tight()   ? "memory is tight"
                  : has_run && side.time_to_train->cost ? cost_with_range(side)
                                                        : to_text(side.step_time()) + " per step");
  for (const std::string& risk : list_risks(side))
    report.decision.risks.push_back(fmt::format("{}: {}", side_letters.at(index), risk));
  report.say(side_letters.at(index),
             fmt::format("{}: {}, {}; {} per step ({}){}", contrast.names.at(index), title_of(side.scenario),
                         describe_layout(side), to_text(side.step_time()), describe_range(side.range), whole));
  add_omissions(side.scenario.not_modelled, report);
}

Json contrast_json(const planning::Contrast& contrast) {
  const auto name_of_side = [](std::optional<int> side) { return !side ? too_close : *side == 0 ? "a" : "b"; };
  const std::optional<double> price = price_of(contrast.sides[0]);
  Json json{{"a", result_json(contrast.sides[0])},
            {"b", result_json(contrast.sides[1])},
            {"differences", Json::array()},
            {"time_ratio", contrast.times()[1] / contrast.times()[0]},
            {"quicker", name_of_side(contrast.quicker())},
            {"cheaper", compares_costs(contrast) ? Json(name_of_side(contrast.cheaper())) : Json()},
            {"break_even_ratio", contrast.break_even_ratio()},
            {"break_even_price", price ? Json(*price * contrast.break_even_ratio()) : Json()}};
  for (const auto& [key, values] : contrast.differences())
    json["differences"].push_back({{"key", key}, {"a", values[0]}, {"b", values[1]}});
  return json;
}

}  // namespace

Report contrast_report(const planning::Contrast& contrast) {
  const auto& [first, second] = contrast.sides;
  Report report("Two scenarios compared", fmt::format("{} against {}", contrast.names[0], contrast.names[1]));
  report.data = contrast_json(contrast);
  for (const int index : {0, 1}) introduce_side(contrast, index, report);
  std::string& verdict = report.decision.text;
  verdict = verdict_on(
      contrast, contrast.quicker(), contrast.times(), "quicker",
      both_have(contrast, &planning::TimeToTrain::seconds) ? "time for its whole run" : "time for as much data");
  report.say("Time", verdict, Report::Medium::text);
  for (const std::string& caveat : list_caveats(contrast)) report.say("Note", caveat);
  if (compares_costs(contrast)) {
    const std::string cost = verdict_on(contrast, contrast.cheaper(),
                                        {*first.time_to_train->cost, *second.time_to_train->cost}, "cheaper", "money");
    report.say("Cost", cost, Report::Medium::text);
    if (cost != verdict) verdict += " On cost: " + cost;
  }
  if (first.fits() && second.fits()) report.say("Break-even", describe_break_even(contrast));
  report.say("Why", fmt::format("B's step has {}.", describe_gap(second, first)));

  const NamedPredictions named{{"A", &first.prediction}, {"B", &second.prediction}};
  report.open("Where the time went", false);
  report.plot(time_chart(named));
  report.tabulate(time_rows(contrast));
  report.open("Where the memory went", false);
  report.plot(peak_memory_chart(named));
  report.tabulate(memory_rows(contrast));

  std::vector<Row> rows{{"Inputs", "A", "B"}};
  const auto shortened = [](const std::string& text) { return text.empty() ? "-" : excerpt(text, 29); };
  for (const auto& [key, values] : contrast.differences())
    rows.push_back({key, shortened(values[0]), shortened(values[1])});
  report.open("What differs, with the defaults filled in");
  if (rows.size() > 1) {
    report.tabulate(std::move(rows), "<<<");
  } else {
    report.say("The inputs are the same.");
  }
  for (const int index : {0, 1}) {
    const planning::Result& side = contrast.sides.at(index);
    report.open_appendix(fmt::format("Assumptions of {}", side_letters.at(index)));
    for (const Row& row : list_assumptions(side.scenario, side.prediction))
      report.say(row[0], row[1], Report::Medium::html);
  }
  return report;
}

}  // namespace steptime::report
