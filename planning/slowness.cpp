#include "planning/slowness.hpp"

#include <cmath>
#include <functional>
#include <set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/statistics.hpp"
#include "frameworks/load.hpp"

namespace steptime::planning {
namespace {

using Cause = Suspect::Cause;
using Changes = std::vector<std::string>;

constexpr double min_gap = 0.02;
constexpr double close_enough = 0.1;
constexpr double wanted_match = 0.002;
constexpr double finest_ratio = 1.0002;
/// The slowest plausible TCP, in bytes per second: 1 Gbit/s for a whole node.
constexpr double slowest_tcp = 1.25e8;

struct Hypothesis {
  Cause cause;
  /// Returns the assignments that inject the cause at a factor from 1, where it is mildest, to `max`.
  std::function<Changes(double)> changes;
  double max = 1;
  /// Converts a factor to the Suspect::size that is reported. It is empty if the cause has no size.
  std::function<double(double)> size;
};

std::string with_fault(const Settings& settings, const Json& fault) {
  const std::optional<Value> stated = settings.stated("faults");
  Json faults = stated ? stated->json() : Json::array();
  faults.push_back(fault);
  return "faults=" + compact_text(faults);
}

Json to_four_digits(double value) { return Json::parse(fmt::format("{:.4g}", value)); }

void add_network_hypotheses(const Settings& settings, const topologies::Network& network, int nodes,
                            std::vector<Hypothesis>& all) {
  const double nics = network.nics_per_node;
  if (network.transport != "tcp") {
    const Settings over_tcp = settings.with({topologies::cluster_keys().network.transport.set("tcp")});
    const topologies::Network tcp = frameworks::load_scenario(over_tcp).platform.cluster.network.value();
    const double useful = real(tcp.software_limit.value_or(tcp.bandwidth).count()) / tcp.medium.efficiency;
    const double rate = std::min(real(tcp.bandwidth.count()), useful);
    const auto changes = [rate](double factor) {
      Changes own{topologies::cluster_keys().network.transport.set("tcp")};
      if (factor > 1)
        own.push_back(topologies::cluster_keys().network.bandwidth.set(
            fmt::format("{:.4g} Gbit/s", gigabits_per_second(Bandwidth(round_to_count(rate / factor))))));
      return own;
    };
    all.push_back({.cause = Cause::tcp_fallback,
                   .changes = changes,
                   .max = std::max(1.0, rate * nics / slowest_tcp),
                   .size = [rate, nics](double factor) { return rate * nics / factor; }});
  }
  if (nics > 1)
    all.push_back({Cause::one_nic,
                   [](double /*factor*/) { return Changes{topologies::cluster_keys().network.nics_per_node.set(1)}; }});
  // Several nodes are tried, because a tree loads its nodes unevenly.
  for (const int node : std::set{0, 1, nodes / 2, nodes - 1}) {
    const auto changes = [&settings, node](double factor) {
      return Changes{
          with_fault(settings, {{"kind", "slow_link"}, {"node", node}, {"slowdown", to_four_digits(factor)}})};
    };
    all.push_back({.cause = Cause::slow_link, .changes = changes, .max = 1000, .size = std::identity()});
  }
}

std::vector<Hypothesis> list_hypotheses(const Result& expected) {
  const Settings& settings = expected.settings;
  const sim::Platform& platform = expected.scenario.platform;
  const sim::Parallelism& parallel = expected.scenario.parallel;
  const sim::Training& training = expected.scenario.training;
  const topologies::Cluster& cluster = platform.cluster;
  std::vector<Hypothesis> all;
  if (cluster.spans_fabrics()) add_network_hypotheses(settings, cluster.network.value(), length(cluster.nodes), all);
  if (cluster.nodes.front().gpus > 1 && cluster.fabric.kind != topologies::FabricKind::pcie_no_p2p)
    all.push_back({Cause::no_p2p,
                   [](double /*factor*/) { return Changes{topologies::cluster_keys().fabric.set("pcie-no-p2p")}; }});
  if (training.accumulation > 1 && parallel.mesh.size(models::data_parallel) > 1 &&
      parallel.options.gradient_sync != sim::GradientSync::every)
    all.push_back({Cause::sync_every_micro_batch,
                   [](double /*factor*/) { return Changes{sim::parallel_keys().gradient_sync.set("every")}; }});
  if (cluster.ranks() > 1) {
    const Rank rank = expected.prediction.breakdown.busiest_rank;
    all.push_back({.cause = Cause::straggler,
                   .changes =
                       [&settings, rank](double factor) {
                         return Changes{with_fault(
                             settings, {{"kind", "slow_rank"}, {"rank", rank}, {"slowdown", to_four_digits(factor)}})};
                       },
                   .max = 100,
                   .size = std::identity()});
  }
  if (!expected.scenario.model.has_stated_times() && !cluster.gpu().flat_efficiency) {
    const double present = cluster.gpu().kernels.step_factor;
    all.push_back({.cause = Cause::slow_gpus,
                   .changes =
                       [present](double factor) {
                         return Changes{topologies::cluster_keys().gpu.kernels.step_factor.set(
                             fmt::format("{:.4g}", present * factor))};
                       },
                   .max = 10,
                   .size = std::identity()});
  }
  std::ranges::stable_sort(all, {}, &Hypothesis::cause);
  return all;
}

Suspect weigh_hypothesis(const Hypothesis& hypothesis, const Result& expected, Duration measured) {
  const auto at = [&](double factor) {
    const Changes changes = hypothesis.changes(factor);
    return Suspect{
        .cause = hypothesis.cause,
        .fit = Suspect::Fit::explains,
        .size = hypothesis.size ? std::optional(hypothesis.size(factor)) : std::nullopt,
        .sizes = {},
        .step_time = sim::predict_to_end(frameworks::load_scenario(expected.settings.with(changes))).step_time,
        .changes = changes};
  };
  const auto miss_of = [&](const Suspect& suspect) { return std::abs(suspect.step_time / measured - 1); };
  Suspect nearest = at(1);
  const auto try_factor = [&](double factor) {
    nearest = at(factor);
    if (miss_of(nearest) <= wanted_match) return Side::close_enough;
    return nearest.step_time < measured ? Side::below : Side::above;
  };
  const bool is_too_small = nearest.step_time < measured && miss_of(nearest) > wanted_match;
  if (is_too_small && hypothesis.max > 1 && try_factor(hypothesis.max) == Side::above)
    bisect({1, hypothesis.max}, finest_ratio, try_factor);
  if (miss_of(nearest) > std::min(close_enough, (1 - expected.prediction.step_time / measured) / 2))
    nearest.fit = nearest.step_time < measured ? Suspect::Fit::too_small : Suspect::Fit::too_large;
  return nearest;
}

/// One cause in several places is one suspect.
void add_suspect(const Suspect& suspect, std::vector<Suspect>& suspects) {
  if (suspects.empty() || suspects.back().cause != suspect.cause) return suspects.push_back(suspect);
  Suspect& known = suspects.back();
  if (suspect.fit != Suspect::Fit::explains) return;
  if (known.fit != Suspect::Fit::explains) known = suspect;
  const auto [min, max] = known.sizes.value_or(std::pair(known.size.value(), known.size.value()));
  known.sizes = {std::min(min, suspect.size.value()), std::max(max, suspect.size.value())};
}

}  // namespace

Slowness explain_slowness(const Settings& settings, Duration measured, const Workers& workers) {
  const Result expected = brief_result(settings);
  Slowness slowness{measured, expected.prediction.step_time, expected.range};
  if (measured < slowness.predicted.scaled(1 + min_gap)) return slowness;

  const std::vector<Hypothesis> hypotheses = list_hypotheses(expected);
  std::vector<Suspect> weighed(hypotheses.size());
  workers.for_each(length(hypotheses),
                   [&](int index) { weighed[index] = weigh_hypothesis(hypotheses[index], expected, measured); });
  for (const Suspect& suspect : weighed) add_suspect(suspect, slowness.suspects);
  // A wait before the step adds its whole length to the step, so data loading needs no simulation.
  const double gap = seconds(measured - slowness.predicted);
  slowness.suspects.push_back(
      {.cause = Cause::data_loading,
       .fit = Suspect::Fit::explains,
       .size = gap,
       .sizes = {},
       .step_time = measured,
       .changes = {
           with_fault(settings, {{"kind", "pause"}, {"when", "start"}, {"duration", fmt::format("{:.4g} s", gap)}})}});
  return slowness;
}

}  // namespace steptime::planning
