#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "core/plain_text.hpp"
#include "frameworks/export.hpp"
#include "frameworks/words.hpp"
#include "report/assumptions.hpp"
#include "report/bottleneck_report.hpp"
#include "report/charts.hpp"
#include "report/layout.hpp"
#include "report/memory_report.hpp"
#include "report/planning_report.hpp"
#include "report/plans/frontier_report.hpp"
#include "report/run_report.hpp"
#include "report/whole_run.hpp"

namespace steptime::report {
namespace {

using Question = planning::Plans::Question;

std::string recompute_text(const sim::Recomputation& recomputation) {
  if (recomputation.submodules.size() > 1) return counted(length(recomputation.submodules), "module");
  return recomputation.fraction < 1 ? fmt::format("{:g}", recomputation.fraction) : recomputation.text("");
}

struct OptionWord {
  std::string_view word;
  std::string_view meaning;
};

/// Returns the words for the table's "options" column, which show differences that no other column does.
std::vector<OptionWord> option_words(const planning::Result& result) {
  const sim::Parallelism& parallel = result.scenario.parallel;
  std::vector<OptionWord> words;
  const sim::Training& training = result.scenario.training;
  if (parallel.stages() > 1 && parallel.pipeline.schedule.name != sim::Pipeline().schedule.name)
    words.push_back({parallel.pipeline.schedule.name, "the pipeline's schedule"});
  if (parallel.expert_overlap) words.push_back({"paired", "one micro-batch computes beside another's dispatch"});
  if (parallel.framework.sharding != sim::Sharding::none && parallel.mesh.size(models::Axis::replica) > 1)
    words.push_back({"replicas", "the shard group has only some of the data-parallel ranks"});
  if (parallel.options.offload != sim::Offload::none || training.offloaded_layers > 0)
    words.push_back({"offload", "the host's memory holds part of the model's state or of its activations"});
  if (training.workload.loss == models::Loss::chunked)
    words.push_back({"chunked", "the loss never makes all the logits"});
  if (parallel.has_units() && !parallel.reshard_ranks()) {
    words.push_back(parallel.options.reshard_after_backward
                        ? OptionWord{"unsharded", "reshard_after_forward is false"}
                        : OptionWord{"whole", "parameters stay gathered for the whole step"});
  }
  if (parallel.reshard_ranks().value_or(parallel.shard_ranks()) < parallel.shard_ranks())
    words.push_back({"hpZ", "after forward, parameters are sharded only within a node"});
  if (!parallel.options.overlap) words.push_back({"serial", "data-parallel collectives do not overlap compute"});
  if (result.prediction.memory.is_tight())
    words.push_back({"tight", "its memory is within the model's error of not fitting"});
  if (!result.range.is_validated()) words.push_back({"unchecked", "its prediction is not validated"});
  return words;
}

void tabulate_configurations(const std::vector<planning::Result>& best, Report& report) {
  Report::Table grid{{{"", "layout", "step", "MFU", "TFLOP/s", "memory", "batch", "recompute", "options"}},
                     "><>>>>><<"};
  std::string legend =
      "The batch is samples per micro-batch x micro-batches per step. TFLOP/s are per GPU." + explain_initials(best);
  if (std::ranges::any_of(
          best, [](const planning::Result& each) { return each.scenario.parallel.pipeline.virtual_stages > 1; }))
    legend += " VP: virtual stages.";
  std::set<std::string_view> explained;
  for (const planning::Result& each : best) {
    Names options;
    for (const auto& [word, meaning] : option_words(each)) {
      options.push_back(word);
      if (explained.insert(word).second) legend += fmt::format(" {}: {}.", word, meaning);
    }
    const sim::Prediction& prediction = each.prediction;
    const sim::Training& training = each.scenario.training;
    const int chunks = each.scenario.parallel.pipeline.virtual_stages;
    grid.tones.push_back(grid.rows.size() == 1 ? Report::Tone::good : Report::Tone::plain);
    grid.rows.push_back({std::to_string(grid.rows.size()),
                         brief_layout(each) + (chunks > 1 ? fmt::format(" VP{}", chunks) : ""),
                         to_text(each.step_time()), prediction.mfu > 0 ? percent(prediction.mfu) : "-",
                         prediction.mfu > 0 ? tflops_text(prediction.flops.useful, prediction) : "-",
                         to_text(prediction.memory.peak_allocated()),
                         fmt::format("{} x {}", training.workload.samples, training.accumulation),
                         recompute_text(training.recomputation), fmt::format("{}", fmt::join(options, " "))});
  }
  report.tabulate(std::move(grid));
  report.say(legend);
}

std::string describe_search(const planning::Ranking& ranking) {
  std::string text = fmt::format(
      "{} simulated at a global batch of {}; {} skipped since they cannot fit, and {} since they could not beat the "
      "best. ",
      counted(ranking.simulated, "configuration"), grouped_count(ranking.global_batch),
      grouped_count(ranking.too_large), grouped_count(ranking.too_slow));
  if (ranking.refused > 0)
    text += fmt::format("Others cannot be run or simulated; the first, because {}. ", ranking.first_refusal);
  if (ranking.untried > 0)
    text +=
        fmt::format("{} that look slower were not tried; --effort 5 goes further. ", grouped_count(ranking.untried));
  if (!ranking.pinned.empty())
    text += fmt::format("The scenario pins {}; --free lets them vary.", fmt::join(ranking.pinned, ", "));
  return std::string(trimmed(text));
}

/// Says why the winner is not the quickest, if it is not.
std::string explain_caution(const std::vector<planning::Result>& best) {
  const planning::Result& winner = best.front();
  if (best.size() < 2 || best[1].step_time() >= winner.step_time()) return "";
  const sim::MemoryReport& own = winner.prediction.memory;
  const sim::MemoryReport& other = best[1].prediction.memory;
  const std::string reason =
      other.on_host > Bytes() && own.on_host == Bytes() ? "needs no offload"
      : (other.is_tight() && !own.is_tight()) || planning::spare_tenths(own) > planning::spare_tenths(other)
          ? fmt::format("has {} to spare, against {}", to_text(own.headroom()), to_text(other.headroom()))
      : winner.range.is_validated() && !best[1].range.is_validated() ? "is validated"
                                                                     : "is simpler";
  return fmt::format("Number 2 takes {:.1f}% less time, which the model cannot tell apart, and number 1 {}. ",
                     100 * (1 - best[1].step_time() / winner.step_time()), reason);
}

std::string explain_winner(const planning::Plans& plans) {
  const planning::Result& winner = plans.ranking.best.front();
  std::string text = explain_caution(plans.ranking.best);
  const auto against = [&](const planning::Result& other, const std::string& name) {
    const double gain = other.step_time() / winner.step_time() - 1;
    text += fmt::format("Against {}, it has {:.1f}% {} throughput: {}. ", name, 100 * std::abs(gain),
                        gain < 0 ? "less" : "more", describe_gap(winner, other));
  };
  if (const std::optional<planning::Result>& rival = plans.ranking.rival;
      rival && rival->step_time() > winner.step_time().scaled(1.001))
    against(*rival, fmt::format("the best other layout ({})", describe_layout(*rival)));
  if (const std::optional<planning::Result>& written = plans.as_written) {
    const models::Workload& tuned = winner.scenario.training.workload;
    if (tuned.fusion != written->scenario.training.workload.fusion ||
        tuned.loss != written->scenario.training.workload.loss)
      text += fmt::format("It uses {} kernels and the {} loss. ", models::fusions.name(tuned.fusion),
                          models::losses.name(tuned.loss));
    if (!written->fits()) {
      text += "The scenario's own layout does not fit, but this one does. ";
    } else if (written->step_time() > winner.step_time()) {
      against(*written, "the scenario as written");
    }
  }
  const std::vector<planning::Result>& best = plans.ranking.best;
  const auto roomy =
      std::ranges::find_if(best, [](const planning::Result& each) { return !each.prediction.memory.is_tight(); });
  if (roomy != best.end() && roomy->step_time() > winner.step_time())
    text += fmt::format("Number {} has memory to spare, for {:.1f}% more time. ", roomy - best.begin() + 1,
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
    if (!plans.alternatives.empty())
      return fmt::format("The training that was asked for does not fit, but it does with {}, which {}.{}",
                         plans.alternatives.front().concession.name, plans.alternatives.front().concession.effect,
                         pins);
    return fmt::format(
        "Nothing fits: each GPU would need at least {} for its tensors, besides the context, NCCL and the allocator's "
        "free blocks, or a node lacks the memory to offload them. Try more GPUs, or a shorter sequence.{}",
        to_text(*ranking.min_memory), pins);
  }
  const planning::Result& winner = ranking.best.front();
  const topologies::Cluster& cluster = winner.scenario.platform.cluster;
  switch (plans.question) {
    case Question::fewest_gpus:
      return fmt::format("The smallest cluster that is likely to meet the deadline is {} in {}, under {}.",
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
    case Question::frontier:
      return frontier_answer(plans);
    default:
      return fmt::format("{}: {} per step ({}).", describe_layout(winner), to_text(winner.step_time()),
                         describe_range(winner.range));
  }
}

void show_alternatives(const planning::Plans& plans, Report& report) {
  if (plans.alternatives.empty()) return;
  report.open("If the training itself may change");
  report.say(
      "Trade-offs",
      "These change the training itself, so the plan does not take them. Plan again with one to get its settings.");
  std::vector<Row> rows{{"with", "step", "memory", "layout", "plan with"}};
  std::string effects;
  for (const auto& [concession, result] : plans.alternatives) {
    Row words;
    for (const std::string& change : concession.changes) words.push_back("--set " + frameworks::for_shell(change));
    rows.push_back({concession.name, to_text(result.step_time()), to_text(result.prediction.memory.peak_allocated()),
                    brief_layout(result) + (result.prediction.memory.on_host > Bytes() ? ", offload" : "") +
                        (result.prediction.memory.is_tight() ? ", tight" : ""),
                    fmt::format("{}", fmt::join(words, " "))});
    if (concession.departure != planning::Departure::numerics)
      effects += fmt::format("{} {}. ", concession.name, concession.effect);
  }
  report.tabulate(std::move(rows), "<>><<");
  if (!effects.empty()) report.say(std::string(trimmed(effects)));
}

void show_ranking(const planning::Plans& plans, Report& report) {
  const std::vector<planning::Result>& best = plans.ranking.best;
  const planning::Result& winner = best.front();
  if (has_whole_run(winner)) add_run_lines(winner, report);
  if (winner.time_to_train && winner.time_to_train->budget > planning::Outlook::met)
    report.say("Budget", "--within-budget tries other sizes of this cluster, and --frontier other hardware.");
  if (const std::optional<planning::Result>& safer = plans.without_risk)
    report.say("Safer", fmt::format("{} take {}.", counted(safer->gpus(), "GPU"), describe_whole_run(*safer)));
  report.say("Why", plans.question == Question::min_bandwidth ? explain_bottleneck(winner) : explain_winner(plans));
  report.open("The best that fit");
  tabulate_configurations(best, report);
  show_alternatives(plans, report);

  NamedPredictions named;
  for (const planning::Result& each : best) named.emplace_back(std::to_string(named.size() + 1), &each.prediction);
  report.open("Where the time goes", false);
  report.plot(time_chart(named));
  report.open("Where the memory goes", false);
  report.plot(peak_memory_chart(named));
}

void show_settings(const planning::Result& winner, Report& report) {
  const std::vector<frameworks::LaunchSettings> files =
      frameworks::launch_files(winner.settings, winner.scenario, winner.reading);
  if (files.front().text.empty()) return;
  report.open_appendix("Settings");
  for (const frameworks::LaunchSettings& file : files) {
    report.show(fmt::format("For {}{}:\n  {}\n", file.tool,
                            &file == &files.front() ? "" : ", which supplies the layout that the first file cannot",
                            fmt::join(lines_of(trimmed(file.text)), "\n  ")));
  }
}

std::vector<std::string> risks_of_plan(const planning::Result& result, std::vector<std::string> left_out) {
  std::vector<std::string> risks = list_risks(result);
  if (result.scenario.model.experts() != nullptr && result.scenario.platform.calibration == nullptr)
    risks.emplace_back(
        "The model is least sure of mixtures of experts, and a search favours what it overrates, so expect the slow "
        "end of the range or worse.");
  if (std::erase_if(left_out, [](const std::string& setting) { return setting.starts_with("model="); }) > 0)
    risks.push_back(fmt::format("The settings for {} cannot describe this model, so you must supply it yourself.",
                                result.scenario.software.name()));
  if (!left_out.empty())
    risks.insert(risks.begin(),
                 fmt::format("The settings for {} cannot express {}, so they run another job than was timed.",
                             result.scenario.software.name(), fmt::join(left_out, ", ")));
  return risks;
}

Json plan_json(const planning::Plans& plans) {
  const planning::Ranking& ranking = plans.ranking;
  Json json{{"answer", answer_of(plans)},
            {"not_modelled", plans.not_modelled},
            {"candidates", Json::array()},
            {"explanation", nullptr}};
  for (const planning::Result& each : ranking.best) {
    Json& candidate = json["candidates"].emplace_back(result_json(each));
    const frameworks::LaunchSettings settings = frameworks::launch_settings(each.settings, each.scenario, each.reading);
    candidate["settings"] = settings.text;
    candidate["settings_leave_out"] = settings.left_out;
    candidate["recommended"] = &each == &plans.recommended();
    candidate["risks"] =
        risks_of_plan(each, settings.left_out.empty() ? settings.left_out : planning::inexpressible(each));
    if (plans.question == Question::frontier) candidate["on_frontier"] = plans.is_on_frontier(each);
  }
  json["alternatives"] = Json::array();
  for (const auto& [concession, result] : plans.alternatives) {
    json["alternatives"]
        .emplace_back(result_json(result))
        .update({{"name", concession.name},
                 {"set", concession.changes},
                 {"changes_training", planning::departures.name(concession.departure)},
                 {"caveat", concession.effect}});
  }
  if (plans.without_risk) json["without_risk"] = result_json(*plans.without_risk);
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
  report.decision = {.text = answer_of(plans), .tone = Report::Tone::bad};
  report.say(plans.question == Question::quickest && !best.empty() ? "Best" : "Answer", report.decision.text,
             Report::Medium::text);
  if (best.empty()) {
    add_omissions(plans.not_modelled, report);
    show_alternatives(plans, report);
    if (plans.question != Question::largest_batch && plans.ranking.refused > 0)
      report.say("Search", describe_search(plans.ranking));
    return report;
  }

  const planning::Result& chosen = plans.recommended();
  if (has_whole_run(chosen) && plans.question == Question::quickest) {
    report.decision.text =
        fmt::format("The whole run takes {}. The layout is {}.", describe_whole_run(chosen), describe_layout(chosen));
  } else if (has_whole_run(chosen) && !is_frontier) {
    report.decision.text += fmt::format(" The whole run takes {}.", describe_whole_run(chosen));
  }
  report.decision.risks = risks_of_plan(chosen, planning::inexpressible(chosen));
  report.decision.tone = tone_of(chosen);
  add_headlines(chosen, report);
  for (const std::string& risk : report.decision.risks) report.say("Risk", risk, Report::Medium::text);
  if (is_frontier) {
    show_frontier(plans, report);
  } else {
    show_ranking(plans, report);
  }
  add_assumption_rows(list_assumptions(chosen.scenario, chosen.prediction), report,
                      is_frontier ? "Assumptions of the recommendation" : "Assumptions of the winner");
  if (plans.question != Question::largest_batch) report.say("Search", describe_search(plans.ranking));
  if (!is_frontier) show_settings(chosen, report);
  return report;
}

}  // namespace steptime::report
