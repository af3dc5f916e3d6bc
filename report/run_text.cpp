#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "report/cluster_summary.hpp"
#include "report/cover_report.hpp"
#include "report/job_report.hpp"
#include "report/layout.hpp"
#include "report/link_report.hpp"
#include "report/lockstep_report.hpp"
#include "report/run_report.hpp"
#include "report/straggler_report.hpp"
#include "sim/analysis/bottleneck.hpp"
#include "sim/analysis/range.hpp"

namespace steptime {
namespace {

constexpr std::size_t indent = 12;

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::string describe_algorithms(const Prediction& prediction) {
  std::set<std::string_view> used;
  for (const auto& [collective, plan] : prediction.simulation.plans)
    used.insert(algorithms.name(plan.method.algorithm));
  return fmt::format("; {} collectives", fmt::join(used, " and "));
}

std::string describe_layout(const Policy& policy, const Split& split) {
  const Pipeline& pipeline = policy.pipeline;
  if (split.tensor * split.context * pipeline.stages == 1) return "";
  std::string text = "; ";
  if (split.tensor > 1) {
    text += fmt::format("tensor {}{}{} x ", split.tensor, split.sequence_parallel ? ", sequence parallel" : "",
                        split.tensor_overlap ? ", overlapped" : "");
  }
  if (split.context > 1) text += fmt::format("context {} x ", split.context);
  text += fmt::format("data {}", grouped_count(policy.data_ranks));
  if (pipeline.stages == 1) return text;
  const auto [fewest, most] = std::ranges::minmax(pipeline.layers);
  return text +
         fmt::format(" x pipeline {} ({}, {}{} each)", pipeline.stages,
                     pipeline.virtual_stages == 1 ? "1F1B" : fmt::format("interleaved in {} chunks", pipeline.chunks()),
                     fewest == most ? "" : fmt::format("{} to ", fewest), counted(most, "layer"));
}

std::string describe_buckets(const Buckets& buckets) {
  if (buckets.elements) return fmt::format("; buckets of {} elements", short_count(real(*buckets.elements)));
  return buckets.size ? fmt::format("; {} buckets", to_text(*buckets.size)) : "; one bucket";
}

std::string describe_policy(const Scenario& scenario, const Prediction& prediction) {
  const Policy& policy = scenario.policy;
  const Split& split = scenario.training.workload.split;
  std::string text = fmt::format("{}, framework {}", strategies.name(policy.strategy), policy.framework);
  if (scenario.platform.cluster.ranks() == 1) return text + "; one rank";
  text += describe_layout(policy, split);
  const int ranks = policy.holders;
  if (ranks == 1) return text + describe_algorithms(prediction);
  if (policy.sharding != Sharding::none) text += fmt::format("; sharded over {}", counted(policy.shard_group, "rank"));
  if (prediction.padding > notable_padding)
    text += fmt::format(", for which padding adds {:.0f}% to the tensors", 100 * prediction.padding);
  if (ranks > policy.shard_group) text += fmt::format("; {}", counted(ranks / policy.shard_group, "replica"));
  if (!policy.has_units()) text += describe_buckets(policy.buckets);
  return text + describe_algorithms(prediction) + (policy.overlap ? "" : "; no overlap");
}

std::string describe_training(const Scenario& scenario, const Prediction& prediction) {
  const Training& training = scenario.training;
  const Workload& workload = training.workload;
  std::vector<std::string> parts{fmt::format(
      "global batch {} = {} a rank x {} x {} micro-batch{}", grouped_count(prediction.global_batch),
      grouped_count(workload.samples),
      counted(scenario.policy.data_ranks,
              scenario.policy.data_ranks == scenario.platform.cluster.ranks() ? "rank" : "data-parallel rank"),
      grouped_count(training.accumulation), training.accumulation == 1 ? "" : "es")};
  if (training.accumulation > 1)
    parts.push_back(fmt::format("gradient sync {}", gradient_syncs.name(scenario.policy.gradient_sync)));
  if (training.counts_tokens) parts.push_back(fmt::format("sequence {}", grouped_count(workload.sequence_length)));
  parts.push_back(fmt::format("{} with {} master weights, reduced in {}", number_formats.name(workload.block_products),
                              number_formats.name(training.master), number_formats.name(training.reduce)));
  parts.push_back("optimizer " + training.optimizer.name);
  if (std::holds_alternative<Transformer>(scenario.model.architecture)) {
    parts.push_back(
        fmt::format("{} attention, {} kernels", attentions.name(workload.attention), fusions.name(workload.fusion)));
  }
  if (const auto& [kind, fraction, replays_whole_layers] = training.recomputation; kind != Recompute::none) {
    parts.push_back(fraction == 1 ? fmt::format("recompute {}", recomputes.name(kind))
                                  : fmt::format("recompute {:.0f}% of layers", 100 * fraction));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

std::string assumptions(const Scenario& scenario, const Prediction& prediction) {
  const Model& model = scenario.model;
  const int slow = length(scenario.platform.slow_ranks);
  const std::string slow_ranks = slow > 0 ? "; " + counted(slow, "slow rank") : "";
  const CollectiveSettings& settings = scenario.platform.collectives;
  const std::string library = settings.on_hosts ? "; on host buffers, by " + settings.library : "";
  const std::string shape = model.shape_is_assumed ? "; assumed shape: " + model.shape() : "";
  return paragraph("Model",
                   fmt::format("{}, {} parameters{}", model.name, short_count(real(prediction.parameters)), shape),
                   indent) +
         paragraph("Cluster", describe(scenario.platform.cluster) + slow_ranks, indent) +
         paragraph("Parallel", describe_policy(scenario, prediction) + library, indent) +
         paragraph("Training", describe_training(scenario, prediction), indent) +
         paragraph("Calibration", cover_text(prediction.calibration), indent);
}

std::string describe_range(const StepRange& range) {
  if (!range.is_validated()) return fmt::format("not validated: {}", fmt::join(range.doubts, "; "));
  return fmt::format("likely {} to {}", to_text(range.least), to_text(range.most));
}

std::string headline(const Scenario& scenario, const Prediction& prediction) {
  const int ranks = scenario.platform.cluster.ranks();
  const std::string text = paragraph(
      "Step time",
      fmt::format("{}{} ({})", to_text(prediction.step_time), prediction.memory.fits() ? "" : ", if it fitted",
                  describe_range(estimate_range(scenario, prediction.step_time))),
      indent);
  std::vector<std::string> rates;
  if (prediction.tokens_per_second > 0) {
    rates.push_back(fmt::format("{} tokens/s ({} a GPU)", short_count(prediction.tokens_per_second),
                                short_count(prediction.tokens_per_second / ranks)));
  }
  rates.push_back(short_count(prediction.samples_per_second) + " samples/s");
  if (prediction.mfu > 0) rates.push_back("MFU " + percent(prediction.mfu));
  const StepSeries& steps = prediction.simulation.steps;
  return text + (prediction.steps_differ() ? paragraph("", spread_text(steps), indent) : "") +
         paragraph("Throughput", fmt::format("{}", fmt::join(rates, ", ")), indent);
}

void add_time_rows(const Prediction& prediction, std::vector<Row>& rows) {
  const auto add = [&](std::string name, Duration time) {
    const double share = time / prediction.step_time;
    if (time > Duration() && share >= 0.0005) {
      rows.push_back({rows.empty() ? "Time" : "", std::move(name), to_text(time), percent(share), bar(share)});
    }
  };
  const Breakdown& breakdown = prediction.breakdown;
  for (const auto& [activity, time] : breakdown.compute_by_activity) {
    add(activity == Activity::copy ? "copies" : std::string(activities.name(activity)), time);
  }
  add("exposed communication", breakdown.exposed_communication);
  add("waiting for the host", breakdown.waiting_for_host);
  add("waiting for other ranks", breakdown.idle - breakdown.waiting_for_host);
}

void add_memory_rows(const MemoryReport& memory, std::vector<Row>& rows) {
  const std::size_t first = rows.size();
  const auto add = [&](std::string_view name, Bytes size) {
    const double share = size / memory.capacity;
    rows.push_back(
        {rows.size() == first ? "Memory    " : "", std::string(name), to_text(size), percent(share), bar(share)});
  };
  for (std::size_t index = 0; index < categories.words.size(); ++index) {
    const Bytes size = memory.at_peak.sizes[index];
    if (size * 1000 > memory.peak_allocated()) add(categories.words[index], size);
  }
  add("peak allocated", memory.peak_allocated());
}

std::string memory_verdict(const MemoryReport& memory) {
  if (!memory.fits()) {
    return fmt::format("does not fit in {}, of which the runtime takes {}", to_text(memory.capacity),
                       to_text(memory.context));
  }
  return fmt::format("fits in {} with {} to spare ({} reserved, {} in nvidia-smi)", to_text(memory.capacity),
                     to_text(memory.headroom()), to_text(memory.peak_reserved), to_text(memory.peak_device()));
}

std::string list_collectives(const Prediction& prediction) {
  std::vector<Row> rows{{"start", "time", "operation", "size", "ranks", "algorithm", "protocol", "of"}};
  for (const auto& [subject, operation, size, ranks, plan, span] : collectives_of_rank(prediction, 0)) {
    rows.push_back({to_text(span.start), to_text(span.end - span.start), std::string(operations.name(operation)),
                    to_text(size), grouped_count(ranks), std::string(algorithms.name(plan.method.algorithm)),
                    std::string(protocols.name(plan.encoding.protocol)), subject});
  }
  return "\nCollectives of rank 0\n" + table(rows, ">><>><<<", "  ");
}

}  // namespace

std::vector<std::string> run_warnings(const Prediction& prediction) {
  std::vector<std::string> warnings = cover_warnings(prediction.calibration);
  for (const Mixup& mixup : prediction.mixups) warnings.push_back(describe(mixup));
  if (const MemoryReport& memory = prediction.memory; memory.is_tight()) {
    warnings.push_back(
        fmt::format("only {} of {} is spare; fragmentation may slow the allocator or run the job out of memory",
                    to_text(memory.headroom()), to_text(memory.capacity)));
  }
  return warnings;
}

std::string run_text(const Scenario& scenario, const Prediction& prediction, const RunReportOptions& options) {
  if (prediction.deadlock) {
    return assumptions(scenario, prediction) + '\n' +
           deadlock_text(*prediction.deadlock, prediction.simulation.timeline.end, indent);
  }
  const std::optional<Stragglers> stragglers = find_stragglers(scenario, prediction);
  const std::optional<TimeToTrain> job = estimate_time_to_train(scenario, prediction);
  std::vector<Row> rows;
  add_time_rows(prediction, rows);
  if (!rows.empty()) rows.emplace_back();
  add_memory_rows(prediction.memory, rows);
  const std::string stage =
      scenario.policy.pipeline.stages > 1 ? fmt::format("stage {}, the fullest, ", prediction.fullest_stage) : "";
  return assumptions(scenario, prediction) + '\n' + headline(scenario, prediction) + '\n' + table(rows, "<<>><") +
         paragraph("", stage + memory_verdict(prediction.memory), indent) + '\n' +
         paragraph("Bottleneck", find_bottleneck(scenario, prediction).explanation, indent) +
         (stragglers ? paragraph("Stragglers", stragglers_text(scenario, prediction, *stragglers), indent) : "") +
         (job ? '\n' + job_text(scenario, prediction, *job, indent) : "") +
         (options.collectives ? list_collectives(prediction) : "") +
         (options.links ? links_text(prediction.simulation.traffic, prediction.step_time) : "");
}

}  // namespace steptime
