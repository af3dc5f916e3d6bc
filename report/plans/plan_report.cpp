#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "core/plain_text.hpp"
#include "frameworks/export.hpp"
#include "report/assumptions.hpp"
#include "report/bottleneck_report.hpp"
#include "report/charts.hpp"
#include "report/layout.hpp"
#include "report/memory_report.hpp"
#include "report/planning_report.hpp"
#include "report/sections.hpp"

namespace steptime::report {
namespace {

using Question = planning::Plans::Question;

/// Returns the GPU, the system and the price per GPU-hour, as in "h100-sxm (dgx-h100) at 2.5".
std::string offer_of(const planning::Result& result) {
  const std::optional<Value> system = result.settings.stated("cluster.preset");
  return fmt::format("{}{} at {:g}", result.scenario.platform.cluster.gpu().name,
                     system ? " (" + system->spelling() + ")" : "",
                     result.scenario.training_run.value().price_per_gpu_hour.value());
}

std::string hardware_of(const planning::Result& result) {
  return fmt::format("{} x {}", grouped_count(result.gpus()), offer_of(result));
}

std::string recompute_text(const sim::Recomputation& recomputation) {
  return recomputation.fraction < 1 ? fmt::format("{:g}", recomputation.fraction) : recomputation.text("+");
}

struct OptionWord {
  std::string_view word;
  std::string_view meaning;
};

/// Returns the words for the table's "options" column, which show differences that no other column does.
std::vector<OptionWord> option_words(const planning::Result& result) {
  const sim::Parallelism& parallel = result.scenario.parallel;
  std::vector<OptionWord> words;
  if (result.scenario.training.workload.tensor_parallel.sequence_parallel)
    words.push_back({"SP", "sequence parallelism"});
  if (parallel.has_units() && !parallel.reshard_ranks()) {
    words.push_back(parallel.options.reshard_after_backward
                        ? OptionWord{"unsharded", "reshard_after_forward is false"}
                        : OptionWord{"whole", "parameters stay gathered for the whole step"});
  }
  if (parallel.reshard_ranks().value_or(parallel.shard_ranks()) < parallel.shard_ranks())
    words.push_back({"hpZ", "after forward, parameters are sharded only within a node"});
  if (!parallel.options.overlap) words.push_back({"serial", "data-parallel collectives do not overlap compute"});
  if (result.prediction.memory.is_tight())
    words.push_back(
        {"tight", "its memory is within the model's error of not fitting, so it ranks as if it took 3% longer"});
  return words;
}

void tabulate_configurations(const std::vector<planning::Result>& best, Report& report) {
  std::vector<Row> rows{
      {"", "strategy", "shard", "TP", "PP", "batch", "recompute", "options", "step", "MFU", "memory"}};
  std::string legend =
      "TP and PP are the tensor-parallel and pipeline degrees. The batch is samples per micro-batch x micro-batches "
      "per step.";
  std::set<std::string_view> explained;
  for (const planning::Result& each : best) {
    Names options;
    for (const auto& [word, meaning] : option_words(each)) {
      options.push_back(word);
      if (explained.insert(word).second) legend += fmt::format(" {}: {}.", word, meaning);
    }
    const sim::Parallelism& parallel = each.scenario.parallel;
    const sim::Training& training = each.scenario.training;
    rows.push_back({std::to_string(rows.size()),
                    fmt::format("{} {}", parallel.framework.name, sim::strategies.name(parallel.strategy)),
                    parallel.framework.sharding == sim::Sharding::none ? "-" : grouped_count(parallel.shard_ranks()),
                    std::to_string(parallel.mesh.size(models::Axis::tensor)), std::to_string(parallel.stages()),
                    fmt::format("{} x {}", training.workload.samples, training.accumulation),
                    recompute_text(training.recomputation), fmt::format("{}", fmt::join(options, " ")),
                    to_text(each.step_time()), each.prediction.mfu > 0 ? percent(each.prediction.mfu) : "-",
                    to_text(each.prediction.memory.peak_allocated())});
  }
  report.tabulate(std::move(rows), "><>>>><<>>>");
  report.say(legend);
}

std::string describe_search(const planning::Ranking& ranking) {
  std::string text = fmt::format(
      "{} simulated at a global batch of {}; {} skipped since they cannot fit, and {} since they could not beat the "
      "best. ",
      counted(ranking.simulated, "configuration"), grouped_count(ranking.global_batch),
      grouped_count(ranking.too_large), grouped_count(ranking.too_slow));
  if (ranking.refused > 0)
    text += fmt::format("{} cannot be run or simulated; the first, because {}. ", grouped_count(ranking.refused),
                        ranking.first_refusal);
  if (ranking.untried > 0)
    text +=
        fmt::format("{} that look slower were not tried; --effort 5 goes further. ", grouped_count(ranking.untried));
  if (!ranking.pinned.empty())
    text += fmt::format("The scenario pins {}; --free lets them vary.", fmt::join(ranking.pinned, ", "));
  return std::string(trimmed(text));
}

std::string describe_whole_run(const planning::Result& result) {
  return result.time_to_train && result.time_to_train->seconds
             ? job_lines(result.scenario, result.prediction, *result.time_to_train).front()[1]
             : "";
}

std::string explain_winner(const planning::Plans& plans) {
  const planning::Result& winner = plans.ranking.best.front();
  std::string text;
  const auto against = [&](const planning::Result& other, const std::string& name) {
    const double gain = other.step_time() / winner.step_time() - 1;
    text += fmt::format("Against {}, it has {:.1f}% {} throughput: {}. ", name, 100 * std::abs(gain),
                        gain < 0 ? "less" : "more", describe_gap(winner, other));
  };
  if (const std::optional<planning::Result>& rival = plans.ranking.rival)
    against(*rival, fmt::format("the best other layout ({})", describe_layout(*rival)));
  if (const std::optional<planning::Result>& written = plans.as_written) {
    if (const models::Loss loss = winner.scenario.training.workload.loss;
        loss != written->scenario.training.workload.loss)
      text += fmt::format("Its framework brings a {} loss. ", models::losses.name(loss));
    if (const models::Fusion fusion = winner.scenario.training.workload.fusion;
        fusion != written->scenario.training.workload.fusion)
      text += fmt::format("Its software brings {} kernels. ", models::fusions.name(fusion));
    if (!written->fits()) {
      text += "The scenario's own layout does not fit, but this one does. ";
    } else if (written->step_time() > winner.step_time()) {
      against(*written, "the scenario as written");
    }
  }
  const std::vector<planning::Result>& best = plans.ranking.best;
  const auto roomy =
      std::ranges::find_if(best, [](const planning::Result& each) { return !each.prediction.memory.is_tight(); });
  if (roomy != best.begin() && roomy != best.end())
    text += fmt::format("Its memory is tight; number {} is safer, for {:.1f}% more time. ", roomy - best.begin() + 1,
                        100 * (roomy->step_time() / winner.step_time() - 1));
  return text + explain_bottleneck(winner);
}

std::string answer_of(const planning::Plans& plans) {
  const planning::Ranking& ranking = plans.ranking;
  if (ranking.best.empty()) {
    const std::string pins = ranking.pinned.empty() ? ""
                                                    : fmt::format(" The scenario pins {}; --free lets them vary.",
                                                                  fmt::join(ranking.pinned, ", "));
    if (plans.question == Question::largest_batch && plans.as_written.value().fits())
      return "Not even one sample is sure to fit: it " + memory_verdict(plans.as_written->prediction.memory) +
             (plans.as_written->prediction.memory.if_expandable ? ". Try training.allocator=expandable." : ".");
    if (plans.question == Question::largest_batch)
      return "Not even one sample fits. " + explain_bottleneck(plans.as_written.value());
    if (ranking.refused > 0 && ranking.simulated + ranking.too_slow + ranking.too_large == 0)
      return fmt::format("No configuration can be run or simulated; the first, because {}.{}", ranking.first_refusal,
                         pins);
    if (plans.question == Question::fewest_gpus && ranking.simulated + ranking.too_slow + ranking.too_large == 0)
      return "No cluster can meet the deadline: this global batch leaves too little work to share out. Try a larger "
             "global batch.";
    if (plans.question == Question::fewest_gpus && ranking.simulated + ranking.too_slow > 0)
      return "No cluster that was tried meets the deadline with a configuration that fits. Try a larger global batch." +
             pins;
    if (!ranking.min_memory)
      return fmt::format(
          "No configuration keeps what the scenario states, and divides both the GPUs and a global batch of {}.{}",
          grouped_count(ranking.global_batch), pins);
    return fmt::format(
        "Nothing fits: each GPU would need at least {} for its tensors, besides the context, NCCL and the allocator's "
        "free blocks. Try more GPUs, a shorter sequence, training.allocator=expandable, training.loss=chunked "
        "(Liger or Cut Cross Entropy), offload or LoRA.{}",
        to_text(*ranking.min_memory), pins);
  }
  const planning::Result& winner = ranking.best.front();
  const topologies::Cluster& cluster = winner.scenario.platform.cluster;
  switch (plans.question) {
    case Question::fewest_gpus:
      return fmt::format("The smallest cluster that meets the deadline is {} in {}, under {}.",
                         counted(winner.gpus(), "GPU"), counted(length(cluster.nodes), "node"),
                         describe_layout(winner));
    case Question::min_bandwidth:
      return fmt::format(
          "{} x {:.3g} Gbit/s per node keeps {} of the throughput that an unlimited network would give, under {}.",
          cluster.network->nics_per_node, gigabits_per_second(cluster.network->bandwidth), percent(plans.efficiency),
          describe_layout(winner));
    case Question::largest_batch:
      return fmt::format(
          "A micro-batch of {} is the largest that fits, with {} to spare; that is a global batch of {}.",
          grouped_count(winner.scenario.training.workload.samples), to_text(winner.prediction.memory.headroom()),
          grouped_count(ranking.global_batch));
    case Question::frontier: {
      const auto cost_if_on_time = [](const planning::Result& each) {
        return std::pair(each.time_to_train.value().meets_deadline == false, each.time_to_train->cost);
      };
      const planning::Result& cheapest = *std::ranges::min_element(ranking.best, {}, cost_if_on_time);
      return fmt::format("The quickest is {}: {}. The cheapest{} is {}: {}.", hardware_of(winner),
                         describe_whole_run(winner), cheapest.time_to_train->meets_deadline == true ? " on time" : "",
                         hardware_of(cheapest), describe_whole_run(cheapest));
    }
    default:
      return fmt::format("{}: {} per step ({}).", describe_layout(winner), to_text(winner.step_time()),
                         describe_range(winner.range));
  }
}

void show_frontier(const planning::Plans& plans, Report& report) {
  Chart chart{Chart::Kind::points, "days", "cost"};
  Chart::Series frontier{"frontier", {}, true};
  std::vector<Row> rows{{"cluster", "best layout", "MFU", "whole run", "cost", ""}};
  for (const planning::Result& each : plans.ranking.best) {
    const planning::TimeToTrain& job = each.time_to_train.value();
    const Chart::Point point{job.seconds.value() / 86400, job.cost.value(),
                             hardware_of(each) + ": " + describe_whole_run(each)};
    chart.series_named(offer_of(each)).points.push_back(point);
    if (plans.is_on_frontier(each)) frontier.points.push_back(point);
    rows.push_back({hardware_of(each), describe_layout(each), percent(each.prediction.mfu), period_text(*job.seconds),
                    short_count(*job.cost),
                    std::string(trimmed(fmt::format("{} {}", plans.is_on_frontier(each) ? "frontier" : "",
                                                    job.meets_deadline == false ? "late" : "")))});
  }
  chart.series.push_back(std::move(frontier));
  report.open("Cost against time");
  report.plot(std::move(chart));
  report.tabulate(std::move(rows), "<<>>><");
}

void show_ranking(const planning::Plans& plans, Report& report) {
  const std::vector<planning::Result>& best = plans.ranking.best;
  const planning::Result& winner = best.front();
  report.headline("Step time", to_text(winner.step_time()), describe_layout(winner));
  report.headline("Throughput", throughput_text(winner.prediction),
                  winner.prediction.mfu > 0 ? "MFU " + percent(winner.prediction.mfu) : "");
  report.headline("Peak memory", to_text(winner.prediction.memory.peak_allocated()),
                  "of " + to_text(winner.prediction.memory.capacity));
  if (const std::string whole = describe_whole_run(winner); !whole.empty()) {
    report.headline("Whole run", period_text(*winner.time_to_train->seconds),
                    winner.time_to_train->cost ? "costs " + short_count(*winner.time_to_train->cost) : "");
    report.say("Whole run", whole);
  }
  report.say("Why", plans.question == Question::min_bandwidth ? explain_bottleneck(winner) : explain_winner(plans));
  report.open("The quickest that fit");
  tabulate_configurations(best, report);

  NamedPredictions named;
  for (const planning::Result& each : best) named.emplace_back(std::to_string(named.size() + 1), &each.prediction);
  report.open("Where the time goes", false);
  report.plot(time_chart(named));
  report.open("Where the memory goes", false);
  report.plot(peak_memory_chart(named));
  if (const frameworks::LaunchSettings settings =
          frameworks::launch_settings(winner.settings, winner.scenario, winner.reading);
      !settings.text.empty()) {
    report.open("Settings");
    report.show(fmt::format("For {}:\n  {}\n", settings.tool, fmt::join(lines_of(trimmed(settings.text)), "\n  ")));
  }
}

Json plan_json(const planning::Plans& plans) {
  const planning::Ranking& ranking = plans.ranking;
  Json json{{"answer", answer_of(plans)}, {"not_modelled", plans.not_modelled}, {"candidates", Json::array()}};
  for (const planning::Result& each : ranking.best) {
    Json& candidate = json["candidates"].emplace_back(result_json(each));
    const frameworks::LaunchSettings settings = frameworks::launch_settings(each.settings, each.scenario, each.reading);
    candidate["settings"] = settings.text;
    candidate["settings_leave_out"] = settings.left_out;
    if (plans.question == Question::frontier) candidate["on_frontier"] = plans.is_on_frontier(each);
  }
  if (!ranking.best.empty() && plans.question == Question::quickest) json["explanation"] = explain_winner(plans);
  if (!ranking.best.empty() && plans.question == Question::min_bandwidth) {
    json["bandwidth_bytes_per_s"] = ranking.best.front().scenario.platform.cluster.network->bandwidth.count();
    json["efficiency"] = plans.efficiency;
  }
  json["search"] = {{"global_batch", ranking.global_batch},
                    {"pinned", ranking.pinned},
                    {"simulated", ranking.simulated},
                    {"too_large", ranking.too_large},
                    {"too_slow", ranking.too_slow},
                    {"untried", ranking.untried},
                    {"refused", ranking.refused}};
  return json;
}

}  // namespace

Report plan_report(const planning::Plans& plans) {
  const std::vector<planning::Result>& best = plans.ranking.best;
  const bool is_frontier = plans.question == Question::frontier;
  Report report(best.empty()
                    ? "Plan"
                    : "Plan for " + (is_frontier ? best.front().scenario.model.name : title_of(best.front().scenario)),
                best.empty() ? "" : best.front().scenario.description);
  report.data = plan_json(plans);
  report.say(plans.question == Question::quickest && !best.empty() ? "Best" : "Answer", answer_of(plans));
  add_omissions(plans.not_modelled, report);
  if (!best.empty() && is_frontier) show_frontier(plans, report);
  if (!best.empty() && !is_frontier) show_ranking(plans, report);
  if (plans.question == Question::largest_batch || (best.empty() && plans.ranking.refused == 0)) return report;
  report.say("Search", describe_search(plans.ranking));
  return report;
}

}  // namespace steptime::report
