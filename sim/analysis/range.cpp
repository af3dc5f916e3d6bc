#include "sim/analysis/range.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sim/analysis/exposure.hpp"
#include "sim/catalogs.hpp"

namespace steptime::sim {
namespace {

/// Even the same job differs from run to run, by this share of the variance of a run's own error.
constexpr double min_unlikeness = 0.05;

class Traits {
 public:
  /// Adds a trait whose time follows from parts that were measured, even if no whole run has it.
  void add(std::string trait) {
    if (std::ranges::count(words, trait) == 0) words.push_back(std::move(trait));
  }
  void add_if(bool holds, std::string trait) {
    if (holds) add(std::move(trait));
  }
  /// Adds a trait that only a measured run with that trait can vouch for.
  void require(std::string trait) {
    required.insert(trait);
    add(std::move(trait));
  }
  void require_if(bool holds, std::string trait) {
    if (holds) require(std::move(trait));
  }

  std::vector<std::string> words;
  std::set<std::string> required;
};

void add_model(const Scenario& scenario, Traits& traits) {
  const models::Architecture& architecture = scenario.model.architecture;
  const models::Workload& workload = scenario.training.workload;
  if (const auto* transformer = std::get_if<models::Transformer>(&architecture)) {
    traits.add(transformer->experts() != nullptr ? "a mixture of experts"
               : transformer->reads_images()     ? "a vision transformer"
                                                 : "a dense transformer");
    traits.add_if(transformer->find<models::LatentAttention>() != nullptr, "latent attention");
    traits.require_if(transformer->find<models::LinearAttention>() != nullptr, "linear attention");
    traits.add_if(workload.images_per_sample > 0, "a vision tower");
    traits.add_if(workload.multi_token_layers > 0, "multi-token prediction");
    traits.add(fmt::format("{} attention", models::attentions.name(workload.attention)));
  } else if (scenario.model.captured() != nullptr) {
    traits.require("a captured graph");
  } else {
    traits.require(std::holds_alternative<models::ResNet>(architecture) ? "a convolutional network"
                                                                        : "explicit layers");
  }
  traits.add(fmt::format("{} arithmetic", number_formats.name(workload.block_matmul_format)));
  traits.add_if(scenario.training.optimizer.newton_schulz_steps > 0, "Muon");
  traits.add_if(scenario.training.offloaded_layers > 0, "activation offload");
  traits.add_if(workload.cuda_graphs, "CUDA graphs");
  traits.add_if(workload.loss == models::Loss::chunked, "a chunked loss");
  traits.add_if(workload.fine_tuning.freezes_any(), workload.fine_tuning.lora ? "LoRA" : "frozen weights");
  traits.add_if(scenario.parallel.options.offload != Offload::none, "offload");
  traits.require_if(!scenario.model.treated_as.empty(), "a model that is treated as another");
}

void add_parallelism(const Scenario& scenario, Traits& traits) {
  const Parallelism& parallel = scenario.parallel;
  if (scenario.platform.cluster.ranks() > 1) {
    traits.add(parallel.framework.sharding == Sharding::none
                   ? fmt::format("{} without sharding", parallel.framework.name)
                   : fmt::format("{} with sharded {}", parallel.framework.name,
                                 parallel.framework.sharding == Sharding::optimizer
                                     ? "optimizer state"
                                     : shardings.name(parallel.framework.sharding)));
  }
  traits.add_if(parallel.mesh.size(models::Axis::tensor) > 1, "tensor parallelism");
  traits.add_if(parallel.mesh.size(models::Axis::context) > 1, "context parallelism");
  traits.add_if(scenario.training.workload.context_exchange == models::ContextExchange::all_to_all, "Ulysses");
  traits.add_if(parallel.mesh.separates_experts(), "expert parallelism");
  traits.add_if(parallel.stages() > 1, "a pipeline");
  traits.add_if(parallel.stages() > 1 && parallel.pipeline.schedule.name != Pipeline().schedule.name,
                fmt::format("the {} schedule", parallel.pipeline.schedule.name));
}

void add_platform(const Platform& platform, Traits& traits) {
  const topologies::Cluster& cluster = platform.cluster;
  for (const topologies::Gpu& gpu : cluster.gpu_kinds) {
    traits.require(gpu.is_host() ? "host cores in place of GPUs" : gpu.generation + " GPUs");
    traits.require_if(gpu.flat_efficiency.has_value(), "a flat efficiency");
  }
  traits.require_if(cluster.gpu_kinds.size() > 1, "GPUs of several kinds");
  traits.add_if(cluster.nodes.front().gpus > 1,
                fmt::format("the fabric {}", topologies::fabric_kinds.name(cluster.fabric.kind)));
  traits.add_if(cluster.fabric.nodes_per_domain > 1 && cluster.nodes.size() > 1, "NVLink between nodes");
  bool has_faults = !platform.slow_ranks.empty() || !platform.call_faults.empty() || !platform.noise.sources.empty();
  if (cluster.spans_fabrics()) {
    const topologies::Network& network = cluster.network.value();
    traits.add("the transport " + network.transport);
    traits.add_if(network.oversubscription > 1 || network.core_oversubscription > 1, "oversubscription");
    traits.require_if(network.routing == topologies::Routing::ecmp, "ECMP routing");
    for (const topologies::Node& node : cluster.nodes)
      has_faults =
          has_faults || std::ranges::any_of(node.nics, [](const topologies::Nic& nic) { return nic.slowdown > 1; });
  }
  traits.require_if(has_faults, "faults");
  traits.require_if(cluster.ranks() > 1 && platform.collectives.library != "nccl",
                    "the library " + platform.collectives.library);
}

using Shares = std::array<double, cause_count>;

Shares times_covariance(const StepRange& range, const Shares& shares) {
  Shares product{};
  for (std::size_t row = 0; row < cause_count; ++row)
    product[row] = std::inner_product(shares.begin(), shares.end(), range.covariance[row].begin(), 0.0);
  return product;
}

double variance_of(const StepRange& range, const Shares& shares) {
  return std::inner_product(shares.begin(), shares.end(), times_covariance(range, shares).begin(), 0.0);
}

/// Returns the exposures of `other` to the causes that it shares with `own`, and zero for the rest.
Shares shared_with(const Exposures& own, const Exposures& other) {
  Shares shares{};
  for (std::size_t cause = 0; cause < cause_count; ++cause)
    shares[cause] = own.shares_cause(other, cause) ? other.shares[cause] : 0;
  return shares;
}

/// Returns the share of a run's own variance that the other does not have too. Two jobs of one model on one stack have
/// more of it in common the nearer their steps are, in time and in what they depend on.
double unlikeness(const Exposures& one, const Exposures& other) {
  if (one.parameters != other.parameters || one.gpu != other.gpu || one.framework != other.framework ||
      std::min(one.step_seconds, other.step_seconds) == 0)
    return 1;
  double distance = std::abs(std::log(one.step_seconds / other.step_seconds));
  for (std::size_t cause = 0; cause < cause_count; ++cause)
    distance += std::abs(one.shares[cause] - other.shares[cause]);
  return std::clamp(distance, min_unlikeness, 1.0);
}

/// Narrows the causes by what each measurement showed. What it was exposed to besides counts as its noise.
void observe(const std::vector<Exposures>& measurements, StepRange& range) {
  const double own = range.own_variance;
  const auto prior = range.covariance;
  for (const Exposures& measured : measurements) {
    const Shares shares = shared_with(range.exposures, measured);
    const double noise = own * unlikeness(range.exposures, measured);
    range.own_variance = std::min(range.own_variance, noise);
    double variance = noise + variance_of(range, shares);
    for (std::size_t cause = 0; cause < cause_count; ++cause)
      variance += std::pow(measured.shares[cause] - shares[cause], 2) * prior[cause][cause];
    const Shares gain = times_covariance(range, shares);
    for (std::size_t row = 0; row < cause_count; ++row) {
      for (std::size_t column = 0; column < cause_count; ++column)
        range.covariance[row][column] -= gain[row] * gain[column] / variance;
    }
  }
}

void check_traits(const Scenario& scenario, const Value& record, StepRange& range) {
  Traits traits;
  add_model(scenario, traits);
  add_parallelism(scenario, traits);
  add_platform(scenario.platform, traits);
  range.traits = traits.words;
  range.not_modelled = scenario.not_modelled;
  if (!range.not_modelled.empty()) range.caveats.emplace_back("part of the job is not modelled");

  std::set<std::string> seen;
  for (const Value& trait : record.member("traits").value().elements()) seen.insert(trait.text());
  std::vector<std::string> unsupported;
  std::vector<std::string> untried;
  for (const std::string& trait : range.traits) {
    if (!seen.contains(trait)) (traits.required.contains(trait) ? unsupported : untried).push_back(trait);
  }
  if (const Count ranks = record.member("ranks").value().integer(1, max_ranks);
      scenario.platform.cluster.ranks() > ranks)
    unsupported.push_back(fmt::format("more than {} GPUs", grouped_count(ranks)));
  if (!unsupported.empty())
    range.caveats.push_back(fmt::format("no measured run has {}", fmt::join(unsupported, ", or ")));
  if (!untried.empty()) range.widened_by.push_back(fmt::format("no measured run has {}", fmt::join(untried, ", or ")));
  range.own_variance += length(untried) * std::pow(record.member("untried").value().number(0, 1), 2);
}

}  // namespace

StepRange estimate_range(const Scenario& scenario, const Prediction& prediction) {
  const Value record = validation_catalog().load("steps");
  const auto variance_in = [](const Value& object, std::string_view key) {
    return std::pow(object.member(key).value().number(0, 10), 2);
  };
  StepRange range{.exposures = find_exposures(scenario, prediction), .own_variance = variance_in(record, "own")};
  const std::string& lender = scenario.platform.cluster.gpu().borrows_from;
  if (!lender.empty()) range.widened_by.push_back("kernel rates are borrowed from " + lender);
  for (std::size_t index = 0; index < cause_count; ++index) {
    const auto cause = static_cast<Cause>(index);
    const bool is_borrowed = !lender.empty() && (cause == Cause::matmuls || cause == Cause::attention);
    range.covariance[index][index] = variance_in(record.member("causes").value(), causes.name(cause)) +
                                     (is_borrowed ? variance_in(record, "borrowed") : 0);
  }
  if (const auto& calibration = scenario.platform.calibration) observe(calibration->exposures, range);
  // The nearer a measured step is to this one, the more this error is like that of a pair of runs.
  const double blindness = range.own_variance / variance_in(record, "own");
  check_traits(scenario, record, range);

  const double deviation = std::sqrt(variance_of(range, range.exposures.shares) + range.own_variance);
  const auto number = [&](std::string_view key) { return record.member(key).value().number(-10, 10); };
  const auto at = [&](double of_pair, double alone) {
    return prediction.step_time.scaled(std::exp(deviation * std::lerp(of_pair, alone, blindness)));
  };
  range.min = at(-number("pairs"), number("least"));
  range.max = at(number("pairs"), number("most"));
  return range;
}

double doubt_of_ratio(const StepRange& one, const StepRange& other) {
  const Shares own = shared_with(other.exposures, one.exposures);
  const Shares its = shared_with(one.exposures, other.exposures);
  Shares difference{};
  Shares own_alone{};
  Shares its_alone{};
  for (std::size_t cause = 0; cause < cause_count; ++cause) {
    difference[cause] = own[cause] - its[cause];
    own_alone[cause] = one.exposures.shares[cause] - own[cause];
    its_alone[cause] = other.exposures.shares[cause] - its[cause];
  }
  const double variance = (variance_of(one, difference) + variance_of(other, difference)) / 2 +
                          variance_of(one, own_alone) + variance_of(other, its_alone) +
                          (one.own_variance + other.own_variance) * unlikeness(one.exposures, other.exposures);
  return std::exp(validation_catalog().load("steps").member("pairs").value().number(0, 10) * std::sqrt(variance));
}

}  // namespace steptime::sim
