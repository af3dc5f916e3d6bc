// Lessons on where the time goes.
#include <cmath>

#include <fmt/format.h>

#include "apps/lessons/workbench.hpp"
#include "report/lanes.hpp"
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

  double ranks;
  double gradients;
  double bandwidth = 0;
  int calls = 0;
};

std::string time_text(double time) { return to_text(from_seconds(time)); }

Row beside(Row row, double formula, Duration simulated) {
  row.insert(row.end(), {time_text(formula), to_text(simulated), excess_text(seconds(simulated), formula)});
  return row;
}

double seconds_in(const sim::Prediction& prediction, sim::Activity activity) {
  const auto found = prediction.breakdown.compute_by_activity.find(activity);
  return found == prediction.breakdown.compute_by_activity.end() ? 0 : seconds(found->second);
}

}  // namespace

void teach_ring(Workbench& bench, Report& report) {
  std::vector<Row> rows{
      {"ranks", "server: formula", "simulated", "difference", "ring: formula", "simulated", "difference"}};
  std::string setting;
  for (const int nodes : {2, 4, 16, 64}) {
    const auto run = [&](std::string_view algorithm) {
      return bench.simulate(
          fmt::format("{}-{}", algorithm, nodes),
          {fmt::format("cluster.nodes={}", nodes), fmt::format("collectives.algorithm={}", algorithm)});
    };
    const auto [scenario, ring] = run("ring");
    const Textbook book(scenario, ring);
    const Row row = beside({grouped_count(scenario.platform.cluster.ranks())},
                           2 * (book.ranks - 1) * book.gradients / book.bandwidth,
                           run("parameter-server").prediction.breakdown.communication);
    rows.push_back(beside(row, book.ring(), ring.breakdown.communication));
    setting = fmt::format("S = {} and B = {}", to_text(Bytes(round_to_count(book.gradients))),
                          to_text(Bandwidth(round_to_count(book.bandwidth))));
  }
  report.say(
      "N ranks must sum S bytes of gradients over links of rate B. If one of them is a parameter server, everything "
      "comes in "
      "and goes out again over its one link. In a ring, each rank passes an Nth to its neighbour 2 (N - 1) times, and "
      "all links work at once:");
  report.show("  server = 2 (N - 1) S / B\n  ring   = 2 (N - 1) / N x S / B");
  report.say(fmt::format("With {}:", setting));
  report.tabulate(rows);
  report.say(
      "The server's time grows with N, and the ring's levels off. The formulas leave out latency, which the ring pays "
      "on each "
      "of its 2 (N - 1) steps. `steptime collective SCENARIO --steps` walks a small ring chunk by chunk.");
}

void teach_small_tensors(Workbench& bench, Report& report) {
  const Duration fixed = sim::times_alone(bench.base().platform, Operation::all_reduce, {Bytes(4)}).front();
  std::vector<Row> rows{{"bucket", "calls", "bytes alone", "formula", "simulated", "difference"}};
  for (const Bytes size : {kibibytes(64), mebibytes(1), mebibytes(8), mebibytes(128)}) {
    const auto [scenario, prediction] =
        bench.simulate(fmt::format("bucket-{}", size.count()), {"parallel.bucket_size=" + to_text(size)});
    const Textbook book(scenario, prediction);
    rows.push_back(beside({to_text(size), grouped_count(book.calls), time_text(book.ring())},
                          book.calls * seconds(fixed) + book.ring(), prediction.breakdown.communication));
  }
  report.say(
      "Every collective has a fixed cost A, for its launch and its hops, however small it is. So k calls that carry S "
      "bytes between them take");
  report.show("  time = k A + 2 (N - 1) / N x S / B");
  report.say(fmt::format(
      "Here A, the time of an all-reduce of one number, is {}. The same gradients go in buckets of growing size:",
      to_text(fixed)));
  report.tabulate(rows);
  report.say(
      "With small calls the links mostly stand idle, which is why DDP fills buckets. The formula takes A to be fixed. "
      "In fact only "
      "the shortest messages take the network's quickest path, and larger calls change to protocols that cost more for "
      "each hop and less for each byte.");
}

void teach_overlap(Workbench& bench, Report& report) {
  std::vector<Row> rows{{"", "buckets", "formula", "simulated", "difference"}};
  std::vector<std::pair<std::string, sim::Prediction>> steps;
  const Workbench::Trial serial =
      bench.simulate("no-overlap", {"parallel.overlap=false", "parallel.bucket_size=1 TiB"});
  const Textbook whole(serial.scenario, serial.prediction);
  const double backward = seconds_in(serial.prediction, sim::Activity::backward);
  const double rest = seconds(serial.prediction.breakdown.compute) - backward;
  rows.push_back(beside({"no overlap", "1"}, rest + backward + whole.ring(), serial.prediction.step_time));
  steps.emplace_back("No overlap", serial.prediction);
  for (const int parts : {2, 4, 24}) {
    const auto [scenario, prediction] = bench.simulate(
        fmt::format("buckets-{}", parts),
        {"parallel.overlap=true", fmt::format("parallel.bucket_size={:.0f} B", whole.gradients / parts)});
    const int buckets = Textbook(scenario, prediction).calls;
    rows.push_back(beside({"overlap", grouped_count(buckets)},
                          rest + std::max(backward, whole.ring()) + std::min(backward, whole.ring()) / buckets,
                          prediction.step_time));
    if (parts != 4) steps.emplace_back(counted(buckets, "bucket"), prediction);
  }
  report.say(
      "Backward finishes the last layer's gradient first, so that one can travel while the others are computed. With "
      "forward F, "
      "backward W, all-reduce C and k equal buckets, only one bucket's worth of the shorter is left in the open:");
  report.show("  step = F + max(W, C) + min(W, C) / k");
  report.tabulate(rows);
  draw_steps(steps, report);
  report.say(
      "The formula's C is the bytes at the links' nameplate rate. The simulated links deliver a little less, and each "
      "call has the fixed cost of the last lesson, so ever more buckets stop paying.");
}

void teach_stage_3(Workbench& bench, Report& report) {
  std::vector<Row> rows{{"network per node", "tokens needed", "formula", "simulated", "difference", "MFU"}};
  std::vector<std::pair<std::string, sim::Prediction>> steps;
  Count tokens = 0;
  for (const int rate : {6, 25, 50, 100, 400}) {
    const auto [scenario, prediction] =
        bench.simulate(fmt::format("{}-gbit", rate), {fmt::format("cluster.network.bandwidth={} Gbit/s", rate)});
    const Textbook book(scenario, prediction);
    const double compute = seconds(prediction.breakdown.compute);
    const double transfer = 1.5 * book.ring() * real(scenario.training.accumulation);
    tokens = scenario.training.workload.samples * scenario.training.workload.sequence_length;
    const std::string network = to_text(Bandwidth(round_to_count(book.bandwidth)));
    rows.push_back(beside({network, grouped_count(round_to_count(real(tokens) * transfer / compute))},
                          std::max(compute, transfer), prediction.step_time));
    rows.back().push_back(fmt::format("{:.0f}%", 100 * prediction.mfu));
    if (rate == 25 || rate == 400) steps.emplace_back(network, prediction);
  }
  report.say(
      "Stage 3 gathers the P parameters for forward, gathers them again for backward, and scatters the gradients: 3 x "
      "2 P bytes into "
      "each node, at a rate B. Meanwhile each GPU spends 6 P FLOPs on each of its T tokens, at a rate R. P cancels, so "
      "the model's size does not matter:");
  report.show("  step = max(6 P T / R, 6 P / B)        compute hides the network if T > R / B");
  report.say(fmt::format("Here each GPU has {} tokens:", grouped_count(tokens)));
  report.tabulate(rows);
  draw_steps(steps, report);
  report.say(
      "The formula takes the links at their nameplate rate, and the overlap to be perfect. But the embedding gathers "
      "much and computes "
      "little, and the first gather and the last scatter have nothing to hide behind. That shows most near the turning "
      "point.");
}

void teach_straggler(Workbench& bench, Report& report) {
  const sim::Prediction healthy = bench.simulate("healthy", {"faults=null"}).prediction;
  const auto [scenario, slow] = bench.simulate("slow-rank", {});
  if (scenario.platform.slow_ranks.empty()) throw InputError("this lesson needs a slow_rank among the faults");
  const auto [rank, slowdown] =
      *std::ranges::max_element(scenario.platform.slow_ranks, {}, [](const auto& entry) { return entry.second; });
  const int ranks = scenario.platform.cluster.ranks();
  constexpr double sigma = 0.1;
  const sim::Prediction uneven =
      bench.simulate("uneven", {fmt::format(R"(faults=[{{"kind": "uneven_sequences", "sigma": {}}}])", sigma)})
          .prediction;
  const double usual = seconds(healthy.step_time);
  report.say(
      "Every all-reduce waits for its last rank, so a step takes as long as the slowest of N, and not the mean. With "
      "one rank "
      "k times as slow, or with all of them scattered by a share s:");
  report.show("  step = k x healthy        step = (1 + s sqrt(2 ln N)) x healthy");
  report.tabulate({{counted(ranks, "rank"), "formula", "simulated", "difference"},
                   beside({"healthy"}, usual, healthy.step_time),
                   beside({fmt::format("k = {:.3g}", slowdown)}, slowdown * usual, slow.step_time),
                   beside({fmt::format("s = {}", sigma)}, (1 + sigma * std::sqrt(2 * std::log(ranks))) * usual,
                          uneven.mean_step_time())});
  const Rank other = (rank + 1) % ranks;
  report.show(fmt::format("  Rank {}, the slow one\n{}  Rank {}, a healthy one\n{}  {}", rank,
                          report::lanes_text(slow, rank, slow.step_time), other,
                          report::lanes_text(slow, other, slow.step_time), report::lanes_legend));
  report.say(
      fmt::format("The first formula also stretches the last bucket's all-reduce, which is no slower. The second is a "
                  "bound that N ranks only approach. "
                  "Note the trap: ranks spend {:.0f}% of the step waiting inside collectives, and a profiler calls "
                  "that communication. The culprit is the one rank that never waits.",
                  100 * (slow.breakdown.idle / slow.step_time)));
}

}  // namespace steptime::lessons
