#include <set>

#include <fmt/format.h>

#include "report/assumptions.hpp"
#include "report/charts.hpp"
#include "report/job_report.hpp"
#include "report/lanes.hpp"
#include "report/lockstep_report.hpp"
#include "report/run_report.hpp"
#include "report/straggler_report.hpp"

namespace steptime {
namespace {

constexpr int drawn_stages = 8;
constexpr int drawn_columns = 1000;

/// Draws `ranks`, and the first of each of some stages.
void draw_timeline(const Scenario& scenario, const Prediction& prediction, std::set<Rank> ranks, Page& page) {
  const int stages = scenario.policy.stages();
  for (int index = 0; index < drawn_stages; ++index)
    ranks.insert(scenario.policy.mesh.stage_ranks(index * (stages - 1) / (drawn_stages - 1)).front());
  const Duration end = prediction.simulation.timeline.end;
  std::vector<Row> lanes;
  for (const Rank rank : ranks) {
    auto [compute, network] = lane_letters(prediction, rank, end, drawn_columns);
    lanes.push_back({fmt::format("rank {} compute", rank), std::move(compute)});
    lanes.push_back({fmt::format("rank {} network", rank), std::move(network)});
  }
  page.open("Timeline of one step");
  page.draw_lanes(std::move(lanes), seconds(end));
}

void describe_step(const AnalysedRun& run, Page& page) {
  const auto& [scenario, prediction, bottleneck, range, job, stragglers] = run;
  const MemoryReport& memory = prediction.memory;
  page.headline("Step time", to_text(prediction.step_time),
                range.is_validated() ? describe_range(range) : "not validated");
  page.headline("Throughput", throughput_text(prediction), prediction.mfu > 0 ? "MFU " + percent(prediction.mfu) : "");
  page.headline("Peak memory", to_text(memory.peak_allocated()),
                (memory.is_tight() ? "fits tightly in "
                 : memory.fits()   ? "fits in "
                                   : "does not fit in ") +
                    to_text(memory.capacity));
  if (job && job->seconds)
    page.headline("Whole run", period_text(*job->seconds), job->cost ? "costs " + short_count(*job->cost) : "");

  page.open("Where the time goes");
  page.say(bottleneck.explanation);
  if (stragglers) page.say(stragglers_text(scenario, prediction, *stragglers));
  page.plot(time_chart({{"", &prediction}}));
  draw_timeline(scenario, prediction, {stragglers && !stragglers->ranks.empty() ? stragglers->ranks.front() : 0}, page);

  const bool has_links = !prediction.simulation.traffic.links.empty();
  page.open("Memory over the step", !has_links);
  page.plot(memory_over_step(prediction));
  if (has_links) {
    page.open("The busiest links", false);
    page.plot(link_chart(prediction));
  }
  page.open("Assumptions");
  page.say("Range", describe_range(range));
  for (const Row& line : job ? job_lines(scenario, prediction, *job) : std::vector<Row>()) page.say(line[0], line[1]);
}

}  // namespace

Page run_page(const AnalysedRun& run) {
  const Scenario& scenario = run.scenario;
  const Prediction& prediction = run.prediction;
  Page page(title_of(scenario), scenario.description);
  if (const std::optional<Deadlock>& deadlock = prediction.deadlock) {
    page.open("The job hangs");
    page.show(deadlock_text(*deadlock, prediction.simulation.timeline.end, 12));
    draw_timeline(scenario, prediction, {deadlock->culprits.empty() ? 0 : deadlock->culprits.front()}, page);
    page.open("Assumptions");
  } else {
    describe_step(run, page);
  }
  for (const Row& line : list_assumptions(scenario, prediction)) page.say(line[0], line[1]);
  for (const std::string& warning : run_warnings(prediction)) page.say("Warning", warning);
  return page;
}

}  // namespace steptime
