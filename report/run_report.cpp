#include "report/run_report.hpp"

#include <set>

#include <fmt/ranges.h>

#include "core/unit_text.hpp"
#include "report/assumptions.hpp"
#include "report/bottleneck_report.hpp"
#include "report/charts.hpp"
#include "report/lanes.hpp"
#include "report/layout.hpp"
#include "report/lockstep_report.hpp"
#include "report/memory_report.hpp"
#include "report/render.hpp"
#include "report/sections.hpp"
#include "report/whole_run.hpp"

namespace steptime::report {
namespace {

constexpr std::size_t label_indent = 12;
constexpr int drawn_stages = 8;

/// Draws the timelines of `ranks`, and of the first rank of up to `drawn_stages` evenly spaced pipeline stages.
void draw_timeline(const sim::Scenario& scenario, const sim::Prediction& prediction, std::set<Rank> ranks,
                   Report& report) {
  const int stages = scenario.parallel.stages();
  for (int index = 0; index < drawn_stages; ++index)
    ranks.insert(scenario.parallel.mesh.stage_ranks(index * (stages - 1) / (drawn_stages - 1)).front());
  Report::Lanes timeline{.seconds = seconds(prediction.simulation.timeline.end)};
  // A pipeline's wave shows only if its stages' compute lanes lie side by side.
  for (const bool computes : {true, false}) {
    for (const Rank rank : ranks) {
      const int stage = scenario.parallel.mesh.coordinate(rank, models::Axis::pipeline);
      const bool stands_for_stage = stages > 1 && rank == scenario.parallel.mesh.stage_ranks(stage).front();
      add_lane(prediction, rank, computes,
               fmt::format("{} {} {}", stands_for_stage ? "stage" : "rank", stands_for_stage ? stage : rank,
                           computes ? "compute" : "network"),
               timeline);
    }
  }
  report.open("Timeline of one step");
  report.draw_lanes(std::move(timeline));
}

void add_time_rows(const sim::Prediction& prediction, std::vector<Row>& rows) {
  const auto add = [&](std::string name, Duration time) {
    const double share = time / prediction.step_time;
    if (time > Duration() && share >= 0.0005) {
      rows.push_back({rows.empty() ? "Time" : "", std::move(name), to_text(time), percent(share), bar(share)});
    }
  };
  for (const auto& [name, time] : prediction.breakdown.parts()) add(name, time);
}

Json seconds_by_activity(const std::map<sim::Activity, Duration>& times) {
  Json json = Json::object();
  for (const auto& [activity, time] : times) json[std::string(sim::activities.name(activity))] = seconds(time);
  return json;
}

void add_assumptions(const planning::Result& result, Report& report) {
  const sim::Prediction& prediction = result.prediction;
  const std::vector<Row> assumptions = list_assumptions(result.scenario, prediction);
  add_assumption_rows(assumptions, report);
  report.record("assumptions", Json::array_t(assumptions.begin(), assumptions.end()));
  report.record("not_modelled", result.scenario.not_modelled);
  if (!prediction.mismatches.empty() || prediction.deadlock)
    report.record("mixed_buffers", mismatches_json(prediction.mismatches));
  if (prediction.deadlock) return;
  report.record("parameters", prediction.parameters);
  report.record("trainable_parameters", prediction.trainable_parameters);
  report.record("padding", prediction.padding);
  report.record("global_batch", prediction.global_batch);
  report.record("calibration", coverage_json(prediction.calibration));
}

std::string describe_rates(const planning::Result& result) {
  const sim::Prediction& prediction = result.prediction;
  std::vector<std::string> rates;
  if (prediction.tokens_per_second > 0) {
    rates.push_back(fmt::format("{} tokens/s ({} per GPU)", short_count(prediction.tokens_per_second),
                                short_count(prediction.tokens_per_second / result.gpus())));
  }
  rates.push_back(short_count(prediction.samples_per_second) + " samples/s");
  if (prediction.mfu > 0) rates.push_back(utilisation_text(prediction));
  if (const sim::ModelFlops& flops = prediction.flops; flops.unmasked > flops.useful * 1.005)
    rates.back() += fmt::format(" ({} as torchtitan counts)", tflops_text(flops.unmasked, prediction));
  return fmt::format("{}", fmt::join(rates, ", "));
}

/// Adds the figures at the top of the report. To add a figure, add a call to `report.figure`.
void add_figures(const planning::Result& result, Report& report) {
  const sim::Prediction& prediction = result.prediction;
  const sim::StepRange& range = result.range;
  const std::string step = to_text(prediction.step_time);
  report.open("The step");
  report.figure("step_time_s", "Step time",
                {seconds(prediction.step_time),
                 fmt::format("{}{} ({})", step, result.fits() ? "" : ", if it fitted", describe_range(range))});
  Json depends_on = Json::object();
  for (std::size_t cause = 0; cause < sim::cause_count; ++cause)
    depends_on[std::string(sim::causes.name(static_cast<sim::Cause>(cause)))] = range.exposures.shares[cause];
  report.record("range", {{"least_s", seconds(range.min)},
                          {"most_s", seconds(range.max)},
                          {"validated", range.is_validated()},
                          {"doubts", range.caveats},
                          {"widened_by", range.widened_by},
                          {"depends_on", std::move(depends_on)},
                          {"traits", range.traits}});
  if (range.is_validated() && !range.widened_by.empty())
    report.say(continued, fmt::format("The range is wider because {}.", fmt::join(range.widened_by, ", and ")));
  if (const sim::StepSeries& steps = prediction.simulation.steps; prediction.steps_differ())
    report.figure("steps", continued, {spread_json(steps), spread_text(steps)});
  report.figure("samples_per_s", "Throughput", {prediction.samples_per_second, describe_rates(result)});
  report.record("tokens_per_s", prediction.tokens_per_second);
  report.record("mfu", prediction.mfu);
  report.record("tflops_per_gpu", tflops(prediction.flops.useful, prediction));
  report.record("tflops_per_gpu_unmasked", tflops(prediction.flops.unmasked, prediction));
}

void add_decision(const planning::Result& result, Report& report) {
  const sim::MemoryReport& memory = result.prediction.memory;
  const char* verdict = memory.is_tight() ? "fits tightly" : memory.fits() ? "fits" : "does not fit in memory";
  report.decision = {
      .text = has_whole_run(result)
                  ? fmt::format("The job {}. The whole run takes {}.", verdict, describe_whole_run(result))
                  : fmt::format("The job {}. A step {} {} ({}).", verdict, memory.fits() ? "takes" : "would take",
                                to_text(result.prediction.step_time), describe_range(result.range)),
      .risks = list_risks(result),
      .tone = tone_of(result)};
  for (const std::string& omission : result.range.not_modelled)
    report.decision.risks.push_back("Left out: " + omission);
  add_headlines(result, report);
}

void record_breakdown(const sim::Prediction& prediction, Report& report) {
  const sim::Breakdown& breakdown = prediction.breakdown;
  report.record("breakdown", {{"compute_s", seconds(breakdown.compute)},
                              {"exposed_communication_s", seconds(breakdown.exposed_communication)},
                              {"idle_s", seconds(breakdown.idle)}});
  report.record("activities", {{"compute_s", seconds_by_activity(breakdown.compute_by_activity)},
                               {"exposed_communication_s", seconds_by_activity(breakdown.exposed_by_activity)},
                               {"waiting_for_host_s", seconds(breakdown.waiting_for_host)}});
  report.record("traffic.sent_bytes_per_rank", prediction.simulation.traffic.sent_per_rank.count());
}

void add_time_and_memory(const planning::Result& result, Report& report) {
  const sim::Prediction& prediction = result.prediction;
  const models::Mesh& mesh = result.scenario.parallel.mesh;
  record_breakdown(prediction, report);
  report.record("memory", memory_json(prediction.memory));

  std::vector<Row> rows;
  add_time_rows(prediction, rows);
  if (!rows.empty()) rows.emplace_back();
  add_memory_rows(prediction.memory, rows);
  const std::string stage =
      mesh.size(models::Axis::pipeline) > 1
          ? fmt::format("stage {}, the fullest, ", mesh.coordinate(prediction.fullest_rank, models::Axis::pipeline))
          : "";
  report.show(table(rows, "<<>><") + paragraph("", stage + memory_verdict(prediction.memory), label_indent),
              Report::Medium::text);
}

void add_bottleneck(const planning::Result& result, Report& report) {
  const std::string explanation = explain_bottleneck(result);
  report.open("Where the time goes");
  report.record("bottleneck.limit", sim::limits.name(result.bottleneck.limit));
  report.figure("bottleneck.explanation", "Bottleneck", {explanation, explanation});
  if (result.bottleneck.link) report.record("bottleneck.link", *result.bottleneck.link);
  if (const std::optional<sim::Stragglers>& stragglers = result.stragglers)
    report.figure("stragglers", "Stragglers",
                  {stragglers_json(*stragglers), stragglers_text(result.scenario, result.prediction, *stragglers)});
}

void add_charts(const planning::Result& result, Report& report) {
  const sim::Prediction& prediction = result.prediction;
  const bool has_straggler = result.stragglers && !result.stragglers->ranks.empty();
  report.plot(time_chart({{"", &prediction}}));
  draw_timeline(result.scenario, prediction, {has_straggler ? result.stragglers->ranks.front() : 0}, report);
  const bool has_links = !prediction.simulation.traffic.links.empty();
  report.open("Memory over the step", !has_links);
  report.plot(memory_over_step(prediction));
  if (!has_links) return;
  report.open("The busiest links", false);
  report.plot(link_chart(prediction));
}

void add_collectives(const sim::Prediction& prediction, Report& report) {
  Json list = Json::array();
  std::vector<Row> rows{{"start", "time", "operation", "size", "ranks", "algorithm", "protocol", "of"}};
  for (const auto& [subject, operation, size, ranks, plan, span] : sim::collectives_of_rank(prediction, 0)) {
    const std::string op(operation_name(operation));
    const std::string algorithm(plan.method.algorithm->name);
    const std::string protocol(topologies::protocols.name(plan.encoding.protocol));
    rows.push_back({to_text(span.start), to_text(span.end - span.start), op, to_text(size), grouped_count(ranks),
                    algorithm, protocol, subject});
    list.push_back({{"op", op},
                    {"bytes", size.count()},
                    {"ranks", ranks},
                    {"subject", subject},
                    {"algorithm", algorithm},
                    {"protocol", protocol},
                    {"start_s", seconds(span.start)},
                    {"time_s", seconds(span.end - span.start)}});
  }
  report.show("Collectives of rank 0\n" + table(rows, ">><>><<<", "  "), Report::Medium::text);
  report.record("collectives", std::move(list));
}

void add_hang(const planning::Result& result, const sim::Deadlock& deadlock, bool draws, Report& report) {
  const Duration end = result.prediction.simulation.timeline.end;
  report.status = Report::Status::hung;
  report.open("The job hangs");
  report.show(deadlock_text(deadlock, end, label_indent));
  report.record("deadlock", deadlock_json(deadlock, end));
  if (draws)
    draw_timeline(result.scenario, result.prediction, {deadlock.culprits.empty() ? 0 : deadlock.culprits.front()},
                  report);
}

}  // namespace

std::vector<std::string> run_warnings(const sim::Prediction& prediction) {
  std::vector<std::string> warnings = coverage_warnings(prediction.calibration);
  for (const sim::BufferMismatch& mismatch : prediction.mismatches) warnings.push_back(describe(mismatch));
  std::ranges::move(memory_warnings(prediction.memory), std::back_inserter(warnings));
  return warnings;
}

void add_headlines(const planning::Result& result, Report& report) {
  const sim::Prediction& prediction = result.prediction;
  const sim::MemoryReport& memory = prediction.memory;
  add_run_headlines(result, report);
  report.headline("Step time", to_text(prediction.step_time),
                  result.range.is_validated() ? describe_range(result.range) : "not validated");
  const bool has_tokens = prediction.tokens_per_second > 0;
  report.headline(has_tokens ? "Tokens per second" : "Samples per second",
                  short_count(has_tokens ? prediction.tokens_per_second : prediction.samples_per_second),
                  prediction.mfu > 0 ? utilisation_text(prediction) : "");
  const char* verdict = memory.is_tight() ? "fits tightly in " : memory.fits() ? "fits in " : "does not fit in ";
  report.headline("Peak memory", to_text(memory.peak_allocated()), verdict + to_text(memory.capacity));
}

Report run_report(const planning::Result& result, const RunReportOptions& options) {
  const sim::Prediction& prediction = result.prediction;
  Report report(title_of(result.scenario), result.scenario.description);
  add_assumptions(result, report);
  if (prediction.deadlock) {
    add_hang(result, *prediction.deadlock, options.draws, report);
    return report;
  }
  add_decision(result, report);
  add_figures(result, report);
  add_time_and_memory(result, report);
  add_bottleneck(result, report);
  if (options.draws) add_charts(result, report);
  if (result.time_to_train) {
    report.open("The whole run");
    add_run_lines(result, report);
    report.record("job", job_json(result));
  }
  if (options.collectives) add_collectives(prediction, report);
  if (options.links) report.show(links_text(prediction.simulation.traffic, prediction.step_time), Report::Medium::text);
  report.record("links", links_json(prediction.simulation.traffic, prediction.step_time));
  return report;
}

}  // namespace steptime::report
