// Lessons that train the small network.
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "apps/lessons/trainer.hpp"
#include "apps/lessons/workbench.hpp"
#include "core/statistics.hpp"
#include "report/layout.hpp"
#include "report/lockstep_report.hpp"

namespace steptime::lessons {
namespace {

std::string describe_network(const sim::Scenario& scenario) {
  const NetworkShape shape = shape_of(scenario);
  return fmt::format("a real network of {} and {} parameters", counted(shape.layers, "layer"),
                     grouped_count(Count{shape.layers} * shape.layer_size()));
}

void teach_early_clipping(Workbench& bench, Report& report) {
  const sim::Scenario scenario = bench.vary("clipping", {"training.clip_gradients=true", "parallel.overlap=false"});
  std::vector<Row> rows{{"largest norm", "angle from the true gradient, clipped after", "clipped before"}};
  const FloatVector truth = train(scenario, {.max_norm = HUGE_VAL}).first_gradient;
  for (const double norm : {10.0, 1.0, 0.1}) {
    const auto angle = [&](bool before) {
      const double degrees =
          degrees_between(truth, train(scenario, {.max_norm = norm, .clips_before_sum = before}).first_gradient);
      return FigureValue(degrees, fmt::format("{:.2f} degrees", degrees));
    };
    const FigureValue early = angle(true);
    rows.push_back({fmt::format("{}", norm), angle(false).text, early.text});
    bench.note("angle", early);
  }
  report.say(
      "1. Clipping before the all-reduce. Clipping should only shorten the gradient. Here each rank clips its own "
      "gradient g_r to a largest norm, before their mean is taken:");
  report.show(
      "  clipped after:  clip(mean(g_r))\n  clipped before: mean(clip(g_r))\n  clip(g) = g x min(1, largest norm / "
      "|g|)");
  bench.ask(report);
  report.say("The ranks' gradients are scaled by different factors, so their mean points elsewhere:");
  report.tabulate(rows);
}

void teach_sampler(Workbench& bench, Report& report) {
  constexpr int seeds = 8;
  constexpr int epochs = 20;
  constexpr int steps_in_epoch = 8;
  const auto [scenario, prediction] = bench.simulate("sampler", {});
  Recipe recipe{.steps = epochs * steps_in_epoch,
                .examples = static_cast<int>(prediction.global_batch) * steps_in_epoch};
  std::vector<Row> rows{{"sampler", "epoch 0 begins", "epoch 1 begins", "mean loss on unseen examples"}};
  std::array<std::vector<double>, 2> losses;
  for (const bool reshuffles : {true, false}) {
    recipe.reshuffles = reshuffles;
    std::vector<double>& own = losses.at(reshuffles ? 0 : 1);
    for (recipe.seed = 0; recipe.seed < seeds; ++recipe.seed) own.push_back(train(scenario, recipe).loss);
    const auto start = [&](int epoch) {
      const std::vector<int> order = order_of_epoch(recipe, epoch);
      return fmt::format("{}", fmt::join(order.begin(), order.begin() + 4, " "));
    };
    rows.push_back({reshuffles ? "with set_epoch" : "without", start(0), start(1), fmt::format("{:.4f}", mean(own))});
  }
  sim::Tally change;
  for (int seed = 0; seed < seeds; ++seed) change.add(losses[1][seed] / losses[0][seed] - 1);
  report.say(fmt::format(
      "2. A sampler without set_epoch. It seeds its shuffle with the epoch's number, so if nobody tells it that, every "
      "epoch has the same batches in the same order. Here are {} epochs, from each of {} seeds:",
      epochs, seeds));
  report.tabulate(rows);
  report.say(
      fmt::format("The loss changes by {:+.2f}%, with a standard error of {:.2f}%. {}", 100 * change.mean(),
                  100 * change.standard_error(),
                  std::abs(change.mean()) < 2.5 * change.standard_error()
                      ? "On this network that cannot be told from chance, so a loss curve would not reveal the bug."
                      : "That is more than chance, but one loss curve alone would not reveal the bug."));
}

void teach_conditional_collective(Workbench& bench, Report& report) {
  const sim::Prediction prediction = sim::predict(bench.vary(
      "skipped", {"parallel.bucket_size=1 B", R"(faults=[{"kind": "skip_collective", "rank": 1, "index": 0}])"}));
  report.say(
      "3. A collective inside an if statement. Collectives match by their order and by nothing else. Here each layer "
      "has its own bucket, and rank 1 skips its first all-reduce. The simulator finds:");
  std::string findings;
  for (const sim::BufferMismatch& mismatch : prediction.mismatches)
    findings += report::paragraph("First", report::describe(mismatch), 14);
  if (prediction.deadlock)
    findings += report::deadlock_text(*prediction.deadlock, prediction.simulation.timeline.end, 14);
  report.show(findings);
}

/// Returns the fewest steps that reach the target loss at any of several learning rates, or nullopt if no rate does.
std::optional<int> steps_to_target(const sim::Scenario& scenario, Recipe recipe) {
  std::optional<int> best;
  for (const double rate : {0.02, 0.04, 0.01, 0.005, 0.08}) {
    recipe.learning_rate = rate;
    if (const std::optional<int> steps = train(scenario, recipe).steps) best = recipe.steps = *steps;
  }
  return best;
}

struct BatchCurve {
  double min_steps = 0;
  double critical_batch = 0;

  double steps(double batch) const { return min_steps * (1 + critical_batch / batch); }
};

/// Fits the curve by least squares on the logarithms of the step counts.
BatchCurve fit_curve(const std::map<Count, double>& steps) {
  BatchCurve best;
  double min = HUGE_VAL;
  for (int notch = 0; notch < 1000; ++notch) {
    const BatchCurve unit{1, std::pow(1.01, notch)};
    sim::Tally logs;
    for (const auto& [batch, count] : steps) logs.add(std::log(count / unit.steps(real(batch))));
    if (logs.standard_error() >= min) continue;
    min = logs.standard_error();
    best = {std::exp(logs.mean()), unit.critical_batch};
  }
  return best;
}

}  // namespace

void teach_gradients(Workbench& bench, Report& report) {
  const auto [spread, prediction] = bench.simulate("ranks", {});
  const Count batch = prediction.global_batch;
  const Count samples = spread.training.workload.samples;
  const std::vector<std::string> alone{"cluster.nodes=1", "cluster.gpus_per_node=1", "training.global_batch=null",
                                       "parallel.strategy=ddp"};
  const auto on_one_rank = [&](const std::string& name, Count micro_batch) {
    std::vector<std::string> changes = alone;
    changes.insert(changes.end(), {fmt::format("training.micro_batch={}", micro_batch),
                                   fmt::format("training.accumulation={}", batch / micro_batch)});
    return bench.vary(name, changes);
  };
  const Recipe recipe{.steps = 20};
  const TrainingRecord reference = train(on_one_rank("one-batch", batch), recipe);
  std::vector<Row> rows{{"ranks x passes x samples", "formula", "gradient differs by",
                         fmt::format("weights after {} steps", recipe.steps), "replicas"}};
  for (const sim::Scenario& scenario : {on_one_rank("accumulation", samples), spread}) {
    const TrainingRecord record = train(scenario, recipe);
    const int ranks = scenario.parallel.mesh.size(models::Axis::data);
    const double difference = relative_difference(reference.first_gradient, record.first_gradient);
    const double drift = relative_difference(reference.weights, record.weights);
    bench.note("difference", {difference, fmt::format("{:.1e}", difference)});
    bench.note("drift", {drift, fmt::format("{:.1e}", drift)});
    bench.note("ranks", Count{ranks});
    rows.push_back({fmt::format("{} x {} x {}", ranks, scenario.training.accumulation, samples), "0",
                    fmt::format("{:.1e}", difference), fmt::format("{:.1e}", drift),
                    ranks == 1              ? ""
                    : record.replicas_agree ? "bit-identical"
                                            : "differ"});
  }
  report.say(
      "The loss is a mean over examples, so its gradient is the mean of the gradients of any equal parts of the "
      "batch:");
  report.show("  g(batch) = (g(part 1) + ... + g(part N)) / N");
  report.say(fmt::format(
      "The parts can run one after another, or on N ranks at once. That is all that data parallelism is. Here {} is "
      "trained both ways, on threads that really exchange their gradients, and compared with one batch of {}.",
      describe_network(spread), batch));
  bench.ask(report);
  report.tabulate(rows);
  report.say(
      fmt::format("The differences are shares of the largest element. A sum of floats depends on its order, and one "
                  "rounding is up to {:.1e}. This network accumulates sample by sample, so on one rank the order is "
                  "kept and the result is exact; PyTorch's matmuls would round there too. Replicas agree exactly, "
                  "since each piece is summed once and then copied to all.",
                  0x1p-24));
}

void teach_silent_failures(Workbench& bench, Report& report) {
  const sim::Scenario base = bench.base();
  if (base.parallel.mesh.size(models::Axis::data) < 2) throw InputError("this lesson needs two ranks or more");
  report.say(fmt::format("Three bugs that raise no error. The first two run on {}, with {}.", describe_network(base),
                         counted(base.parallel.mesh.size(models::Axis::data), "rank")));
  teach_early_clipping(bench, report);
  report.open("The second failure");
  teach_sampler(bench, report);
  report.open("The third failure");
  teach_conditional_collective(bench, report);
}

void teach_critical_batch(Workbench& bench, Report& report) {
  constexpr int seeds = 3;
  constexpr double target = 0.07;
  std::map<Count, double> steps;
  for (Count samples = 1; samples <= 256; samples *= 4) {
    const auto [scenario, prediction] =
        bench.simulate(fmt::format("micro-batch-{}", samples), {fmt::format("training.micro_batch={}", samples)});
    std::vector<double> counts;
    for (Seed seed = 0; seed < seeds; ++seed) {
      if (const std::optional<int> count =
              steps_to_target(scenario, {.steps = 1000, .seed = seed, .target_loss = target}))
        counts.push_back(*count);
    }
    if (counts.size() == seeds) steps[prediction.global_batch] = mean(counts);
  }
  if (steps.size() < 3)
    throw InputError(
        fmt::format("this network reaches a loss of {} at too few of the batch sizes to show a curve", target));
  const BatchCurve curve = fit_curve(steps);
  std::vector<Row> rows{{"batch", "formula's steps", "measured", "difference", "examples read"}};
  for (const auto& [batch, count] : steps) {
    rows.push_back({grouped_count(batch), fmt::format("{:.0f}", curve.steps(real(batch))), fmt::format("{:.0f}", count),
                    excess_text(count, curve.steps(real(batch))), grouped_count(round_to_count(count * real(batch)))});
  }
  report.say(
      "More ranks mean a larger batch. While the gradient is mostly noise, twice the batch halves the steps. Once it "
      "is nearly exact, more examples add nothing (McCandlish and others, arXiv 1812.06162):");
  show_formula("  steps = S_min (1 + B_crit / B)",
               {{"S_min", fmt::format("{:.1f}", curve.min_steps), "steps, with an endless batch"},
                {"B_crit", fmt::format("{:.1f}", curve.critical_batch), "samples"}},
               report);
  report.say(
      fmt::format("Here {} is trained to a loss of {}, at the best of several learning rates, from each of {} seeds. B "
                  "is the global batch; S_min and B_crit are fitted to the runs.",
                  describe_network(bench.base()), target, seeds));
  bench.ask(report);
  const auto [larger, smaller] = std::pair(steps.rbegin(), std::next(steps.rbegin()));
  bench.note("smaller", smaller->first);
  bench.note("larger", larger->first);
  bench.note("gain", ratio_figure(smaller->second / larger->second));
  bench.note("critical_batch", round_to_count(curve.critical_batch));
  bench.note("min_steps", round_to_count(curve.min_steps));
  Chart chart{.x_title = "global batch", .y_title = "steps to reach the loss", .is_logarithmic = true};
  for (const auto& [batch, count] : steps) {
    chart.labels.push_back(grouped_count(batch));
    chart.series_named("measured").points.push_back({.y = count});
    chart.series_named("formula").points.push_back({.y = curve.steps(real(batch))});
  }
  chart.series.back().is_guide = true;
  report.plot(std::move(chart));
  report.tabulate(rows);
  report.say(
      "The formula misses some because the learning rates are few, and because the true critical batch grows as the "
      "loss falls. Past B_crit, more GPUs mostly buy more examples read. A scenario's job.critical_batch applies this "
      "to a real run.");
}

}  // namespace steptime::lessons
