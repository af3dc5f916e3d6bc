#include "report/assumptions.hpp"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "report/cluster_summary.hpp"
#include "report/sections.hpp"

namespace steptime::report {
namespace {

std::string describe_algorithms(const sim::Prediction& prediction) {
  std::set<std::string_view> used;
  for (const auto& [collective, plan] : prediction.simulation.plans) used.insert(plan.method.algorithm->name);
  return fmt::format("; {} collectives", fmt::join(used, " and "));
}

std::string describe_degrees(const sim::Parallelism& parallel, const models::TensorParallel& tensor_parallel) {
  const sim::Pipeline& pipeline = parallel.pipeline;
  if (parallel.mesh.size(models::Axis::tensor) * parallel.mesh.size(models::Axis::context) * parallel.stages() == 1)
    return "";
  std::string text = "; ";
  if (parallel.mesh.size(models::Axis::tensor) > 1) {
    text += fmt::format("tensor {}{}{} x ", parallel.mesh.size(models::Axis::tensor),
                        tensor_parallel.sequence_parallel ? ", sequence parallel" : "",
                        tensor_parallel.overlap ? ", overlapped" : "");
  }
  if (parallel.mesh.size(models::Axis::context) > 1)
    text += fmt::format("context {} x ", parallel.mesh.size(models::Axis::context));
  text += fmt::format("data {}", grouped_count(parallel.mesh.size(models::Axis::data)));
  if (parallel.stages() == 1) return text;
  const auto [min, max] = std::ranges::minmax(pipeline.layers);
  return text +
         fmt::format(" x pipeline {} ({}, {}{} each)", parallel.stages(),
                     fmt::format("{}{}", pipeline.schedule.name,
                                 pipeline.virtual_stages == 1 ? "" : fmt::format(" in {} chunks", parallel.chunks())),
                     min == max ? "" : fmt::format("{} to ", min), counted(max, "layer"));
}

std::string describe_experts(const sim::Scenario& scenario) {
  const models::Mesh& mesh = scenario.parallel.mesh;
  if (!mesh.separates_experts()) return "";
  const models::ExpertWork& work = scenario.training.workload.experts;
  const int ranks = mesh.size(models::Axis::expert);
  const int splits = mesh.size(models::Axis::expert_tensor);
  std::string layout = fmt::format("; experts over {}{}", counted(ranks, "rank"),
                                   splits > 1 ? fmt::format(", each split over {}", splits) : "");
  if (ranks == 1) return layout;
  const double load = scenario.model.experts()->routing.imbalance(work, ranks);
  return fmt::format("{} by {}{}, {}", layout, models::dispatches.name(work.dispatch),
                     scenario.parallel.expert_overlap ? " in paired micro-batches" : "",
                     work.capacity_factor ? fmt::format("capacity factor {:g}", *work.capacity_factor)
                     : load == 1          ? "balanced"
                                          : fmt::format("the fullest at {:.2f} times the mean load", load));
}

std::string describe_buckets(const sim::BucketRule& buckets) {
  if (buckets.elements) return fmt::format("; buckets of {} elements", short_count(real(*buckets.elements)));
  return buckets.size ? fmt::format("; {} buckets", to_text(*buckets.size)) : "; one bucket";
}

std::string describe_parallelism(const sim::Scenario& scenario, const sim::Prediction& prediction) {
  const sim::Parallelism& parallel = scenario.parallel;
  const models::TensorParallel& tensor_parallel = scenario.training.workload.tensor_parallel;
  std::string text = fmt::format("{}, framework {}", sim::strategies.name(parallel.strategy), parallel.framework.name);
  if (scenario.software.name() != parallel.framework.name && scenario.software.name() != "pytorch")
    text += ", software " + scenario.software.name();
  if (scenario.platform.cluster.ranks() == 1) return text + "; one rank";
  text += describe_degrees(parallel, tensor_parallel) + describe_experts(scenario);
  const int ranks = parallel.mesh.size(models::data_parallel);
  if (ranks == 1) return text + describe_algorithms(prediction);
  if (parallel.framework.sharding != sim::Sharding::none)
    text += fmt::format("; sharded over {}", counted(parallel.shard_ranks(), "rank"));
  if (prediction.padding > sim::notable_padding)
    text += fmt::format(", for which padding adds {:.0f}% to the tensors", 100 * prediction.padding);
  if (ranks > parallel.shard_ranks()) text += fmt::format("; {}", counted(ranks / parallel.shard_ranks(), "replica"));
  if (!parallel.has_units()) text += describe_buckets(parallel.options.buckets);
  return text + describe_algorithms(prediction) + (parallel.options.overlap ? "" : "; no overlap");
}

std::string describe_training(const sim::Scenario& scenario, const sim::Prediction& prediction) {
  const sim::Training& training = scenario.training;
  const models::Workload& workload = training.workload;
  std::vector<std::string> parts{
      fmt::format("global batch {} = {} per rank x {} x {} micro-batch{}", grouped_count(prediction.global_batch),
                  grouped_count(workload.samples),
                  counted(scenario.parallel.mesh.size(models::Axis::data),
                          scenario.parallel.mesh.size(models::Axis::data) == scenario.platform.cluster.ranks()
                              ? "rank"
                              : "data-parallel rank"),
                  grouped_count(training.accumulation), training.accumulation == 1 ? "" : "es")};
  if (training.accumulation > 1)
    parts.push_back(fmt::format("gradient sync {}", sim::gradient_syncs.name(scenario.parallel.options.gradient_sync)));
  if (training.counts_tokens) parts.push_back(fmt::format("sequence {}", grouped_count(workload.sequence_length)));
  if (workload.mean_sequence_length)
    parts.push_back(fmt::format("{}samples of {} tokens on average", workload.is_packed ? "packed " : "",
                                grouped_count(*workload.mean_sequence_length)));
  if (workload.objective == models::Objective::reward) parts.emplace_back("a reward model on pairs of sequences");
  if (workload.objective == models::Objective::dpo)
    parts.push_back(
        fmt::format("DPO on pairs of sequences, with{} a reference pass", training.runs_reference ? "" : "out"));
  if (workload.images_per_sample > 0)
    parts.push_back(
        fmt::format("{} of {} pixels per sample", counted(workload.images_per_sample, "image"), workload.image_size));
  parts.push_back(fmt::format("{} with {} master weights, reduced in {}",
                              number_formats.name(workload.block_matmul_format), number_formats.name(training.master),
                              number_formats.name(training.reduce)));
  parts.push_back("optimizer " + training.optimizer.name + (training.clip_gradients ? ", with clipping" : ""));
  if (const std::optional<models::Lora>& lora = workload.fine_tuning.lora) {
    parts.push_back(fmt::format("LoRA of rank {} on a base in {}", lora->rank,
                                lora->base == models::BaseFormat::plain  ? number_formats.name(workload.weights)
                                : lora->base == models::BaseFormat::int8 ? "int8"
                                                                         : "nf4"));
  }
  if (workload.fine_tuning.freezes_any() || prediction.trainable_parameters < prediction.parameters)
    parts.push_back(short_count(real(prediction.trainable_parameters)) + " parameters train");
  if (scenario.model.transformer() != nullptr) {
    parts.push_back(fmt::format("{} attention, {} kernels", models::attentions.name(workload.attention),
                                models::fusions.name(workload.fusion)));
    if (workload.loss != models::Loss::unfused)
      parts.back() += fmt::format(", a {} loss", models::losses.name(workload.loss));
  }
  if (const models::CapturedModel* captured = scenario.model.captured()) {
    parts.emplace_back("the kernels that were captured");
    if (captured->has_fused_attention())
      parts.back() += fmt::format(", with {} attention", models::attentions.name(workload.attention));
  }
  if (scenario.model.widens_matmuls(workload)) {
    parts.push_back(fmt::format("{} run in {}, outside autocast",
                                scenario.model.experts() != nullptr ? "grouped experts" : "some matmuls",
                                number_formats.name(workload.uncast_matmul_format)));
  }
  if (training.offloaded_layers > 0)
    parts.push_back(fmt::format("activations of {:.0f}% of layers offloaded", 100 * training.offloaded_layers));
  if (workload.cuda_graphs) parts.emplace_back("CUDA graphs");
  if (workload.multi_token_layers > 0) parts.push_back(counted(workload.multi_token_layers, "multi-token layer"));
  if (training.recomputation.kind != sim::Recompute::none) {
    const double fraction = training.recomputation.fraction;
    parts.push_back(fraction == 1 ? fmt::format("recompute {}", training.recomputation.text(" + "))
                                  : fmt::format("recompute {:.0f}% of layers", 100 * fraction));
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace

std::vector<Row> list_assumptions(const sim::Scenario& scenario, const sim::Prediction& prediction) {
  const models::Model& model = scenario.model;
  const int slow = length(scenario.platform.slow_ranks);
  const std::string slow_ranks = slow > 0 ? "; " + counted(slow, "slow rank") : "";
  const sim::CollectiveSettings& settings = scenario.platform.collectives;
  const std::string library = settings.on_hosts ? "; on host buffers, by " + settings.library : "";
  const std::string shape = model.shape_is_assumed     ? "; assumed shape: " + model.shape()
                            : model.treated_as.empty() ? ""
                                                       : "; approximate, treated as " + model.treated_as;
  const sim::Offload offload = scenario.parallel.options.offload;
  const std::string offloaded =
      offload == sim::Offload::none ? "" : fmt::format("; offload {}", sim::offloads.name(offload));
  std::vector<Row> rows{
      {"Model", fmt::format("{}, {} parameters{}", model.name, short_count(real(prediction.parameters)), shape)},
      {"Cluster", describe(scenario.platform.cluster) + slow_ranks},
      {"Parallel", describe_parallelism(scenario, prediction) + offloaded + library},
      {"Training", describe_training(scenario, prediction)},
      {"Calibration", coverage_text(prediction.calibration)}};
  std::ranges::move(omission_rows(scenario.not_modelled), std::back_inserter(rows));
  return rows;
}

std::vector<Row> omission_rows(const std::vector<std::string>& not_modelled) {
  std::vector<Row> rows;
  rows.reserve(not_modelled.size());
  for (const std::string& omission : not_modelled) rows.push_back({"Left out", omission});
  return rows;
}

void add_omissions(const std::vector<std::string>& not_modelled, Report& report) {
  for (const Row& row : omission_rows(not_modelled)) report.say(row[0], row[1]);
}

void add_assumption_rows(const std::vector<Row>& rows, Report& report, std::string heading) {
  report.open_appendix(std::move(heading));
  for (const Row& row : rows) report.say(row[0], row[1]);
}

std::string describe_range(const sim::StepRange& range) {
  if (!range.is_validated()) return fmt::format("not validated: {}", fmt::join(range.caveats, "; "));
  return fmt::format("likely {} to {}", to_text(range.min), to_text(range.max));
}

std::string title_of(const sim::Scenario& scenario) {
  const topologies::Cluster& cluster = scenario.platform.cluster;
  return fmt::format("{} on {} x {}", scenario.model.name, grouped_count(cluster.ranks()), cluster.gpu().name);
}

}  // namespace steptime::report
