// Lessons on splitting the model itself.
#include <fmt/format.h>

#include "apps/lessons/workbench.hpp"
#include "report/charts.hpp"
#include "report/layout.hpp"

namespace steptime::lessons {

void teach_four_parallelisms(Workbench& bench, Report& report) {
  std::vector<Row> rows{
      {"t x c x p x d", "m", "weights: formula", "simulated", "bubble: formula", "simulated", "step", "peak"}};
  std::vector<std::pair<std::string, Workbench::Trial>> trials;
  for (const auto& [tensor, context, pipeline] :
       std::initializer_list<std::array<int, 3>>{{8, 2, 4}, {16, 2, 2}, {4, 2, 8}, {8, 1, 4}, {8, 2, 16}}) {
    // The question needs the first two layouts.
    if (trials.size() >= 2 && bench.base().platform.cluster.ranks() % (tensor * context * pipeline) != 0) continue;
    Workbench::Trial trial =
        bench.simulate(fmt::format("t{}-c{}-p{}", tensor, context, pipeline),
                       {fmt::format("parallel.tensor={}", tensor), fmt::format("parallel.context={}", context),
                        fmt::format("parallel.pipeline={}", pipeline)});
    const auto& [scenario, prediction] = trial;
    const std::string layout = fmt::format("{} x {} x {} x {}", tensor, context, pipeline,
                                           scenario.platform.cluster.ranks() / (tensor * context * pipeline));
    const double passes = real(scenario.training.accumulation * scenario.parallel.pipeline.virtual_stages);
    const double waiting = (prediction.breakdown.idle - prediction.breakdown.waiting_for_host) / prediction.step_time;
    rows.push_back({layout, grouped_count(scenario.training.accumulation),
                    gigabytes(2 * real(prediction.parameters) / (tensor * pipeline)),
                    gigabytes(prediction.memory.at_peak[sim::Category::parameters]),
                    report::percent((pipeline - 1) / (passes + pipeline - 1)), report::percent(waiting),
                    to_text(prediction.step_time), gigabytes(prediction.memory.peak_allocated())});
    if (trials.empty()) bench.note("bubble", share_figure(waiting));
    trials.emplace_back(layout, std::move(trial));
  }
  const auto& [scenario, usual] = trials.front().second;
  bench.note("per_node", Count{scenario.platform.cluster.nodes.front().gpus});
  bench.note("step", usual.step_time);
  bench.note("peak", size_figure(usual.memory.peak_allocated()));
  bench.note("wide", ratio_figure(trials[1].second.prediction.step_time / usual.step_time));

  report.say(
      "A model that is too large for one GPU is split in up to four ways at once, whose degrees multiply to the count "
      "of GPUs. Tensor and pipeline parallelism divide the weights. A pipeline's stages stand idle while it fills and "
      "drains:");
  show_formula(
      "  N       = t x c x p x d\n  m       = G / (d b) micro-batches per step\n  weights = 2 P / (t p) bytes per "
      "GPU\n  bubble  = (p - 1) / (v m + p - 1) of the step",
      {{"N", grouped_count(scenario.platform.cluster.ranks()), "GPUs"},
       {"P", short_count(real(usual.parameters)), "parameters"},
       {"G", grouped_count(usual.global_batch), "samples in the global batch"},
       {"b", grouped_count(scenario.training.workload.samples), "in a micro-batch"},
       {"v", grouped_count(scenario.parallel.pipeline.virtual_stages), "virtual stages on each GPU"}},
      report);
  bench.ask(report);
  report.tabulate(rows);
  report::NamedPredictions named;
  for (const auto& [layout, trial] : trials) named.emplace_back(layout, &trial.prediction);
  report.plot(report::time_chart(named));
  const int last = scenario.parallel.stages() - 1;
  draw_steps({{"First stage", usual, scenario.parallel.mesh.stage_ranks(0).front()},
              {"Last stage", usual, scenario.parallel.mesh.stage_ranks(last).front()}},
             report);
  report.say(
      "Tensor parallelism exchanges a whole activation several times in every layer, however large t is, and compute "
      "waits for that. So twice the t at half the p gives each GPU twice the layers, and twice that traffic for the "
      "same compute. It also needs the fastest links, which is why t usually stays inside one node. A pipeline sends "
      "little, and so may cross nodes, but pays its bubble. Context parallelism divides the activations and not the "
      "weights. Data parallelism takes the GPUs that remain, and leaves each pipeline fewer micro-batches.");
  report.say(
      "The first and last stages also hold the embedding and the head. So the fullest GPU has more weights than the "
      "formula says, and the other stages wait for the last one beyond the bubble.");
}

void teach_experts(Workbench& bench, Report& report) {
  const sim::Scenario base = bench.base();
  const topologies::Cluster& cluster = base.platform.cluster;
  const models::Experts* experts = base.model.experts();
  if (experts == nullptr || !cluster.spans_fabrics())
    throw InputError("this lesson needs a mixture of experts, and two nodes or more");
  const int per_node = cluster.nodes.front().gpus;
  const Count tokens =
      base.training.workload.samples * base.training.workload.sequence_length * base.training.accumulation;
  const Count hidden = base.model.hidden_size().value();
  const double bytes = 4 * real(base.model.layer_count() * tokens) * real(experts->routing.per_token * hidden) * 2;
  const Bandwidth inside = cluster.fabric.bandwidth;
  const Bandwidth outside(cluster.network->bandwidth.count() * cluster.network->nics_per_node / per_node);

  std::vector<Row> rows{{"e", "experts per GPU", "peak", "step", "all-to-alls: formula", "simulated", "difference"}};
  std::map<int, sim::Prediction> predictions;
  std::map<int, Duration> exchanges;
  for (const int degree : {4, 8, 16, 32}) {
    // The question needs all but the last.
    if (degree == 32 && cluster.ranks() % degree != 0) continue;
    const sim::Prediction& prediction = predictions[degree] =
        bench.simulate(fmt::format("expert-{}", degree), {fmt::format("parallel.expert={}", degree)}).prediction;
    for (const sim::IssuedCollective& call : sim::collectives_of_rank(prediction, 0)) {
      if (call.operation == Operation::all_to_all) exchanges[degree] += call.plan.time_alone;
    }
    const int near = std::min(degree, per_node);
    const double formula =
        bytes / degree * std::max((near - 1) / real(inside.count()), (degree - near) / real(outside.count()));
    rows.push_back(beside({grouped_count(degree), grouped_count(experts->routing.experts / degree),
                           gigabytes(prediction.memory.peak_allocated()), to_text(prediction.step_time)},
                          formula, exchanges[degree]));
  }
  bench.note("one_node", exchanges[8]);
  bench.note("widest", exchanges.rbegin()->second);
  bench.note("growth", ratio_figure(exchanges[16] / std::max(Duration(1), exchanges[8])));
  bench.note("step", predictions.at(8).step_time);

  report.say(
      "Expert parallelism spreads each layer's experts over e GPUs, and sends every token to the GPUs of its k "
      "experts. That takes an all-to-all there and another back, in forward and again in backward. An even share goes "
      "to each of the e GPUs, of which n are in the same node:");
  show_formula("  V    = 4 L T k h x 2 bytes\n  time = V / e x max((n - 1) / B_in, (e - n) / B_out)",
               {{"L", grouped_count(base.model.layer_count()), "layers"},
                {"T", grouped_count(tokens), "tokens per GPU in one step"},
                {"k", grouped_count(experts->routing.per_token),
                 fmt::format("of {} experts for each token", experts->routing.experts)},
                {"h", grouped_count(hidden), "as the hidden size"},
                {"n", fmt::format("min(e, {})", per_node), "GPUs"},
                {"B_in", to_text(inside), "per GPU, inside a node"},
                {"B_out", to_text(outside),
                 fmt::format("per GPU, between nodes, which is {:.0f} Gbit/s", gigabits_per_second(outside))}},
               report);
  bench.ask(report);
  report.tabulate(rows);
  report::NamedPredictions named;
  for (const auto& [degree, prediction] : predictions) named.emplace_back(fmt::format("e = {}", degree), &prediction);
  report.plot(report::time_chart(named));
  report.say(
      "A larger e leaves each GPU fewer experts to hold. The all-to-alls are cheap while they stay on NVLink. Once "
      "they cross nodes, the slower links set their time, and compute waits for them. The formula takes the routing to "
      "be even, leaves out each call's fixed cost, and takes the links at their nameplate rate, of which an all-to-all "
      "reaches less on NVLink than on the network.");
}

}  // namespace steptime::lessons
