#include <filesystem>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "report/planning_report.hpp"
#include "report/run_report.hpp"
#include "report/sweep.hpp"
#include "sim/scenario/overrides.hpp"

namespace steptime {
namespace {

void warn_of(const Forecast& forecast, const Console& console) {
  console.report(forecast.reading.warnings, "warning");
  console.report(run_warnings(forecast.prediction), "warning");
}

Plans plan_with_progress(const Draft& draft, const Arguments& arguments, const Console& console) {
  PlanRequest request = arguments.plan;
  if (arguments.efficiency) request.least_bandwidth = read_percentage("--least-bandwidth", *arguments.efficiency);
  std::optional<ProgressBar> bar(std::in_place, console, arguments.threads);
  request.options.workers = bar->workers();
  Plans plans = plan(draft, request);
  bar.reset();
  console.report(plans.ranking.notes, "note");
  return plans;
}

Forecast forecast_side(const std::string& file, const Arguments& arguments, const Console& console) {
  const Draft draft(console.load(file), arguments.assignments);
  if (!arguments.plans_first) return make_forecast(draft);
  Plans plans = plan_with_progress(draft, arguments, console);
  if (!plans.ranking.best.empty()) return std::move(plans.ranking.best.front());
  console.say(fmt::format("note: {}: no configuration fits, so it is compared as it is written", file));
  return make_forecast(draft);
}

}  // namespace

ExitStatus sweep_command(const Arguments& arguments, const Console& console) {
  prepare_outputs(arguments);
  if (arguments.output.ends_with(".html")) throw InputError("-o writes a table; for a page, use --html");
  const Json rows = run_sweep(Draft(console.load(arguments.subject), arguments.assignments), arguments.axes,
                              ProgressBar(console, arguments.threads).workers());
  console.report(sweep_warnings(rows), "warning");
  const bool as_json = arguments.json || (!arguments.csv && arguments.output.ends_with(".json"));
  const std::string report = as_json                                               ? to_text(rows)
                             : arguments.csv || arguments.output.ends_with(".csv") ? sweep_csv(rows)
                                                                                   : sweep_page(rows).text();
  if (!arguments.output.empty()) console.write(arguments.output, report);
  deliver(
      arguments, console, [&] { return sweep_page(rows); }, arguments.output.empty() ? report : "");
  return ExitStatus::answered;
}

ExitStatus plan_command(const Arguments& arguments, const Console& console) {
  prepare_outputs(arguments);
  const Plans plans =
      plan_with_progress(Draft(console.load(arguments.subject), arguments.assignments), arguments, console);
  if (!plans.ranking.best.empty()) {
    const Forecast& winner = plans.ranking.best.front();
    warn_of(winner, console);
    if (!arguments.output.empty())
      console.write(arguments.output,
                    to_text(flatten(winner.draft.layers(), std::filesystem::path(arguments.output).parent_path())));
  } else if (!arguments.output.empty()) {
    console.say(fmt::format("note: there is no plan, so {} was not written", arguments.output));
  }
  deliver(
      arguments, console, [&] { return plan_page(plans); },
      arguments.json ? to_text(plan_json(plans)) : plan_page(plans).text());
  return ExitStatus::answered;
}

ExitStatus compare_command(const Arguments& arguments, const Console& console) {
  prepare_outputs(arguments);
  const std::vector<std::string>& files = arguments.files;
  const Contrast contrast{{files[0], files[1]},
                          {forecast_side(files[0], arguments, console), forecast_side(files[1], arguments, console)}};
  for (const Forecast& side : contrast.sides) warn_of(side, console);
  deliver(
      arguments, console, [&] { return contrast_page(contrast); },
      arguments.json ? to_text(contrast_json(contrast)) : contrast_page(contrast).text());
  return ExitStatus::answered;
}

}  // namespace steptime
