// Lessons on where the time goes.
#include <cmath>

#include <fmt/format.h>

#include "apps/lessons/workbench.hpp"
#include "report/collective_report.hpp"
#include "sim/analysis/collective_sweep.hpp"
#include "sim/analysis/stragglers.hpp"

namespace steptime::lessons {
namespace {

/// The inputs of the textbook formulas, in bytes and seconds.
struct Textbook {
  Textbook(const sim::Scenario& scenario, const sim::Prediction& prediction)
      : ranks(scenario.platform.cluster.ranks()),
        gradients(real(prediction.parameters) * real(size_of(scenario.training.reduce).count())) {
    const topologies::Cluster& cluster = scenario.platform.cluster;
    if (!cluster.spans_fabrics()) throw InputError("this lesson is about the network, and needs two nodes or more");
    const topologies::Network& network = cluster.network.value();
    bandwidth = real(network.bandwidth.count()) * network.nics_per_node;
    for (const sim::Task& task : prediction.job.programs.front().tasks)
      calls += task.activity == sim::Activity::reduce ? 1 : 0;
  }

  double ring() const { return 2 * (ranks - 1) / ranks * gradients / bandwidth; }

  Row ranks_input() const { return {"N", grouped_count(round_to_count(ranks)), "ranks"}; }
  Row gradients_input() const { return {"S", fmt::format("{:.1f} MB", gradients / 1e6), "of gradients"}; }
  Row bandwidth_input() const {
    return {"B", to_text(Bandwidth(round_to_count(bandwidth))), "into each node, and out of it"};
  }

  double ranks;
  double gradients;
  double bandwidth = 0;
  int calls = 0;
};

double seconds_in(const sim::Prediction& prediction, sim::Activity activity) {
  const auto found = prediction.breakdown.compute_by_activity.find(activity);
  return found == prediction.breakdown.compute_by_activity.end() ? 0 : seconds(found->second);
}

}  // namespace

void teach_ring(Workbench& bench, Report& report) {
  std::vector<Row> rows{
      {"ranks", "server: formula", "simulated", "difference", "ring: formula", "simulated", "difference"}};
  Chart chart{.x_title = "ranks, not to scale", .y_title = "seconds to sum the gradients", .is_logarithmic = true};
  std::vector<Row> inputs;
  std::vector<Duration> ring_times;
  for (const int nodes : {2, 4, 16, 64}) {
    const auto run = [&](std::string_view algorithm) {
      return bench.simulate(
          fmt::format("{}-{}", algorithm, nodes),
          {fmt::format("cluster.nodes={}", nodes), fmt::format("collectives.algorithm={}", algorithm)});
    };
    const auto [scenario, ring] = run("ring");
    const Textbook book(scenario, ring);
    const Duration of_server = run("parameter-server").prediction.breakdown.communication;
    const Duration of_ring = ring_times.emplace_back(ring.breakdown.communication);
    const Row row = beside({chart.labels.emplace_back(grouped_count(scenario.platform.cluster.ranks()))},
                           book.ranks * book.ring(), of_server);
    rows.push_back(beside(row, book.ring(), of_ring));
    chart.series_named("parameter server").points.push_back({.y = seconds(of_server)});
    chart.series_named("ring").points.push_back({.y = seconds(of_ring)});
    inputs = {book.gradients_input(), book.bandwidth_input()};
    bench.note("server", of_server);
    bench.note("ring", of_ring);
  }
  bench.note("growth", ratio_figure(ring_times.back() / ring_times.front()));

  report.say(
      "N ranks must sum S bytes of gradients. If one of them is a parameter server, everything comes in and goes out "
      "again over its one link. In a ring, the gradients are cut into N chunks. Each rank passes one chunk to its "
      "neighbour 2 (N - 1) times, and all links work at once:");
  const sim::Scenario four =
      bench.vary("walk", {"cluster.nodes=4", "cluster.gpus_per_node=1", "collectives.algorithm=ring"});
  report::animate_walk(sim::walk_collective(four.platform, Operation::all_reduce), report);
  show_formula("  server = 2 (N - 1) x S / B\n  ring   = 2 (N - 1) x (S / N) / B", inputs, report);
  bench.ask(report);
  report.tabulate(rows);
  report.plot(std::move(chart));
  report.say(
      "The server's time grows with N. The ring has more steps too, but its chunks shrink, so its time levels off at 2 "
      "S / B. The formulas leave out latency, which the ring pays on each of its 2 (N - 1) steps.");
}

void teach_small_tensors(Workbench& bench, Report& report) {
  const Duration fixed = sim::times_alone(bench.base().platform, Operation::all_reduce, {Bytes(4)}).front();
  std::vector<Row> rows{{"bucket", "calls k", "bytes alone", "formula", "simulated", "difference"}};
  std::vector<Row> inputs;
  std::vector<Duration> times;
  for (const Bytes size : {kibibytes(64), mebibytes(1), mebibytes(8), mebibytes(128)}) {
    const auto [scenario, prediction] =
        bench.simulate(fmt::format("bucket-{}", size.count()), {"parallel.bucket_size=" + to_text(size)});
    const Textbook book(scenario, prediction);
    rows.push_back(beside({to_text(size), grouped_count(book.calls), time_text(book.ring())},
                          book.calls * seconds(fixed) + book.ring(),
                          times.emplace_back(prediction.breakdown.communication)));
    inputs = {{"A", to_text(fixed), "for an all-reduce of one number"},
              book.ranks_input(),
              book.gradients_input(),
              book.bandwidth_input()};
    bench.note("even_size", Bytes(round_to_count(book.gradients * seconds(fixed) / book.ring())));
  }
  bench.note("fixed", fixed);
  bench.note("largest", times.back());
  bench.note("slowdown", ratio_figure(times.front() / times.back()));

  report.say(
      "Every collective has a fixed cost A, for its launch and its hops, however small it is. So k calls that carry S "
      "bytes between them take:");
  show_formula("  time = k A + 2 (N - 1) / N x S / B", inputs, report);
  bench.ask(report);
  report.tabulate(rows);
  report.say(
      "With small calls the links mostly stand idle, which is why DDP fills buckets. On this lesson's ideal network, A "
      "is exactly the ring's 2 (N - 1) hops. On a real one it is not quite fixed, since NCCL gives the shortest "
      "messages a quicker protocol.");
}

void teach_overlap(Workbench& bench, Report& report) {
  std::vector<Row> rows{{"", "buckets k", "formula", "simulated", "difference"}};
  const Workbench::Trial serial =
      bench.simulate("no-overlap", {"parallel.overlap=false", "parallel.bucket_size=1 TiB"});
  const Textbook whole(serial.scenario, serial.prediction);
  const double backward = seconds_in(serial.prediction, sim::Activity::backward);
  const double rest = seconds(serial.prediction.breakdown.compute) - backward;
  rows.push_back(beside({"no overlap", "1"}, rest + backward + whole.ring(), serial.prediction.step_time));
  std::vector<DrawnStep> steps{{"No overlap", serial.prediction}};
  for (const int parts : {2, 4, 24}) {
    const auto [scenario, prediction] = bench.simulate(
        fmt::format("buckets-{}", parts),
        {"parallel.overlap=true", fmt::format("parallel.bucket_size={:.0f} B", whole.gradients / parts)});
    const int buckets = Textbook(scenario, prediction).calls;
    rows.push_back(beside({"overlap", grouped_count(buckets)},
                          rest + std::max(backward, whole.ring()) + std::min(backward, whole.ring()) / buckets,
                          prediction.step_time));
    if (parts != 4) steps.push_back({counted(buckets, "bucket"), prediction});
  }
  const Duration saved = std::max(Duration(), serial.prediction.step_time - steps.back().prediction.step_time);
  bench.note("saved", saved);
  bench.note("hidden", share_figure(saved / serial.prediction.breakdown.communication));
  bench.note("whole", serial.prediction.breakdown.communication);
  bench.note("backward", from_seconds(backward));

  report.say(
      "Backward finishes the last layer's gradient first, so that one can travel while the others are computed. With k "
      "equal buckets, only one bucket's worth of the shorter of the two is left in the open:");
  show_formula("  step = F + max(W, C) + min(W, C) / k",
               {{"F", time_text(rest), "for forward"},
                {"W", time_text(backward), "for backward"},
                {"C", time_text(whole.ring()), "for the whole all-reduce, which is 2 (N - 1) / N x S / B"},
                whole.ranks_input(),
                whole.gradients_input(),
                whole.bandwidth_input()},
               report);
  bench.ask(report);
  report.tabulate(rows);
  draw_steps(steps, report);
  report.say(
      "The formula's C is the bytes at the links' nameplate rate. The simulated links deliver a little less, and each "
      "call has the fixed cost of the last lesson, so buckets far smaller than these would stop paying.");
}

void teach_stage_3(Workbench& bench, Report& report) {
  std::vector<Row> rows{{"B per node", "tokens needed", "formula", "simulated", "difference", "MFU"}};
  std::vector<DrawnStep> steps;
  std::vector<Row> inputs;
  // Collectives slow the kernels beside them a little, so the quickest network gives the one rate that all rows use.
  const double compute =
      seconds(bench.simulate("400-gbit", {"cluster.network.bandwidth=400 Gbit/s"}).prediction.breakdown.compute);
  for (const int rate : {6, 25, 50, 100, 400}) {
    const auto [scenario, prediction] =
        bench.simulate(fmt::format("{}-gbit", rate), {fmt::format("cluster.network.bandwidth={} Gbit/s", rate)});
    const Textbook book(scenario, prediction);
    const double passes = real(scenario.training.accumulation);
    const double transfer = 1.5 * book.ring() * passes;
    const Count tokens = scenario.training.workload.samples * scenario.training.workload.sequence_length;
    const Bandwidth network(round_to_count(book.bandwidth));
    rows.push_back(beside({to_text(network), grouped_count(round_to_count(real(tokens) * transfer / compute))},
                          std::max(compute, transfer), prediction.step_time));
    rows.back().push_back(fmt::format("{:.0f}%", 100 * prediction.mfu));
    if (rate == 25 || rate == 400) steps.push_back({to_text(network), prediction});
    inputs = {
        {"P", short_count(real(prediction.parameters)), "parameters"},
        {"T", grouped_count(tokens), "tokens per GPU in one micro-batch"},
        {"R", fmt::format("{:.0f} TFLOP/s", 6 * real(prediction.parameters) * real(tokens) * passes / compute / 1e12),
         "that one GPU achieves, counting 6 P per token"},
        book.ranks_input(),
        {"m", grouped_count(scenario.training.accumulation), "micro-batches per step"}};
    const Bandwidth needed(round_to_count(book.bandwidth * transfer / compute));
    bench.note("needed", {needed.count(), to_text(needed)});
    bench.note("fast", {network.count(), to_text(network)});
  }
  bench.note("slowdown", ratio_figure(steps.front().prediction.step_time / steps.back().prediction.step_time));

  report.say(
      "Stage 3 gathers the P parameters for forward, gathers them again for backward, and scatters the gradients. That "
      "is nearly 3 x 2 P bytes into each node, at its rate B. Meanwhile each GPU spends 6 P FLOPs on each of its T "
      "tokens. P cancels, so the model's size does not matter:");
  show_formula(
      "  step = m x max(6 P T / R, (N - 1) / N x 6 P / B)\n  compute hides the network if T > (N - 1) / N x R / B",
      inputs, report);
  bench.ask(report);
  report.tabulate(rows);
  draw_steps(steps, report);
  report.say(
      "The formula takes the links at their nameplate rate, and the overlap to be perfect. But the embedding gathers "
      "much and computes little, and the first gather and the last scatter have nothing to hide behind. That shows "
      "most near the turning point.");
}

void teach_straggler(Workbench& bench, Report& report) {
  const sim::Prediction healthy = bench.simulate("healthy", {"faults=null"}).prediction;
  const auto [scenario, slow] = bench.simulate("slow-rank", {});
  if (scenario.platform.slow_ranks.empty()) throw InputError("this lesson needs a slow_rank among the faults");
  const auto [rank, slowdown] =
      *std::ranges::max_element(scenario.platform.slow_ranks, {}, [](const auto& entry) { return entry.second; });
  const int ranks = scenario.platform.cluster.ranks();
  constexpr double sigma = 0.1;
  const Duration uneven =
      bench.simulate("uneven", {fmt::format(R"(faults=[{{"kind": "uneven_sequences", "sigma": {}}}])", sigma)})
          .prediction.mean_step_time();
  const double usual = seconds(healthy.step_time);
  bench.note("ranks", Count{ranks});
  bench.note("slowdown", ratio_figure(slowdown));
  bench.note("slow_loss", share_figure(seconds(slow.step_time) / usual - 1));
  bench.note("uneven_loss", share_figure(seconds(uneven) / usual - 1));

  report.say(
      "Every all-reduce waits for its last rank. A rank may be late because it is always slow, or because in this step "
      "it drew the longest sequences:");
  show_formula("  one slow rank:  step = k x H\n  uneven batches: step = (1 + s sqrt(2 ln N)) x H",
               {{"H", time_text(usual), "for a healthy step"},
                {"k", fmt::format("{:.3g}", slowdown), "times as long, for the slow rank's compute"},
                {"s", fmt::format("{}", sigma), "as the standard deviation of a rank's work, over its mean"},
                {"N", grouped_count(ranks), "ranks"}},
               report);
  bench.ask(report);
  report.tabulate({{"", "formula", "simulated", "difference"},
                   beside({"healthy"}, usual, healthy.step_time),
                   beside({"one slow rank"}, slowdown * usual, slow.step_time),
                   beside({"uneven batches"}, (1 + sigma * std::sqrt(2 * std::log(ranks))) * usual, uneven)});
  draw_steps({{"The slow rank", slow, rank}, {"A healthy rank", slow, (rank + 1) % ranks}}, report);
  report.say(fmt::format(
      "The first formula also stretches the last bucket's all-reduce, which is no slower. The second estimates the "
      "longest of N draws. Note the trap: ranks spend {:.0f}% of the step with nothing to compute, waiting inside "
      "collectives, and a profiler calls that communication. The culprit is the one rank that never waits.",
      100 * (slow.breakdown.idle / slow.step_time)));
}

}  // namespace steptime::lessons
