// Lessons on where the memory goes.
#include <fmt/format.h>

#include "apps/lessons/workbench.hpp"
#include "report/charts.hpp"

namespace steptime::lessons {
namespace {

/// Two moments of rank 0's step.
struct MemoryMoments {
  explicit MemoryMoments(const sim::Prediction& prediction) {
    const sim::Program& program = prediction.job.programs.front();
    sim::MemoryUse level = program.resident;
    Bytes highest;
    for (const sim::Task& task : program.tasks) {
      if (const Bytes peak = (level + task.memory.peak).total(); task.computes() && peak > highest) {
        highest = peak;
        peak_during = sim::activities.name(task.activity);
      }
      level = level + task.memory.change;
      if (task.activity == sim::Activity::forward) after_forward = level;
    }
  }

  sim::MemoryUse after_forward;
  std::string peak_during;
};

/// The lessons count in GB, as the ZeRO paper does, and the reports' charts in GiB.
Chart in_gigabytes(Chart chart) {
  for (Chart::Series& series : chart.series) {
    for (Chart::Point& point : series.points) point.y *= real(gibibytes(1).count()) / 1e9;
  }
  (chart.kind == Chart::Kind::bars ? chart.x_title : chart.y_title) = "GB allocated";
  return chart;
}

}  // namespace

void teach_memory(Workbench& bench, Report& report) {
  const sim::Prediction ideal = bench.simulate("ideal", {"parallel.framework=ideal"}).prediction;
  const sim::Prediction pytorch = bench.simulate("pytorch", {"parallel.framework=pytorch"}).prediction;
  const models::Workload workload = bench.base().training.workload;
  const MemoryMoments moments(pytorch);
  const double parameters = real(ideal.parameters);
  const std::array columns{ideal.memory.at_peak, moments.after_forward, pytorch.memory.at_peak};
  const auto row = [&](std::string_view name, std::string formula, const auto& cell) {
    return Row{std::string(name), std::move(formula), cell(columns[0]), cell(columns[1]), cell(columns[2])};
  };
  const std::map<sim::Category, int> textbook{
      {sim::Category::parameters, 2}, {sim::Category::gradients, 2}, {sim::Category::optimizer, 12}};
  std::vector<Row> rows{{"", "formula", "ZeRO paper, peak", "PyTorch, after forward", "PyTorch, peak"}};
  for (std::size_t index = 0; index < sim::categories.words.size(); ++index) {
    const auto category = static_cast<sim::Category>(index);
    const bool is_counted = textbook.contains(category);
    if (is_counted ||
        (columns[0][category] + columns[1][category] + columns[2][category]) * 1000 >= columns[0].total()) {
      rows.push_back(row(sim::categories.name(category),
                         is_counted ? gigabytes(textbook.at(category) * parameters) : "",
                         [&](const sim::MemoryUse& use) { return gigabytes(use[category]); }));
    }
  }
  const auto per_parameter = [&](const sim::MemoryUse& use) {
    return fmt::format("{:.1f}", real(use.total().count()) / parameters);
  };
  rows.push_back(
      row("in all", gigabytes(16 * parameters), [](const sim::MemoryUse& use) { return gigabytes(use.total()); }));
  rows.push_back(row("bytes per parameter", "16", per_parameter));
  rows.push_back({"comes during", "", MemoryMoments(ideal).peak_during, "", moments.peak_during});
  rows.push_back({"fits", "", ideal.memory.fits() ? "yes" : "no", "", pytorch.memory.fits() ? "yes" : "no"});
  bench.note("per_parameter", {real(columns[2].total().count()) / parameters, per_parameter(columns[2])});
  bench.note("peak", size_figure(columns[2].total()));
  bench.note("activations", size_figure(moments.after_forward[sim::Category::activations]));
  bench.note("gradients", size_figure(columns[2][sim::Category::gradients]));
  bench.note("peak_during", {moments.peak_during, moments.peak_during});

  report.say(
      "In mixed precision, each parameter has a 16-bit weight and a 16-bit gradient, and Adam keeps a 32-bit copy and "
      "two 32-bit moments:");
  show_formula("  memory = (2 + 2 + 12) P = 16 P bytes",
               {{"P", short_count(parameters), "parameters"},
                {"", grouped_count(workload.samples * workload.sequence_length), "tokens in a micro-batch"},
                {"", gigabytes(pytorch.memory.room()), "of room on each GPU"}},
               report);
  bench.ask(report);
  report.tabulate(rows);
  report.say({}, "PyTorch's memory over one step:", Report::Medium::html);
  report.plot(in_gigabytes(report::memory_over_step(pytorch)));
  report.say(
      "The formula counts only the model's state. Activations and logits come on top, and grow with the tokens in a "
      "micro-batch. PyTorch splits the 16 as 4 + 4 + 8, and keeps a second copy of the gradients in its buckets. Its "
      "activations are larger too: autocast saves a 16-bit copy of each weight, and leaves the norms and the residuals "
      "in fp32.");
  report.say(
      "A peak is one moment. Activations are largest after forward, when no gradient exists yet, and the gradients are "
      "complete only once the activations are gone. So a change that lowers one summit may move the peak to the other, "
      "where its rows are quite different.");
}

void teach_zero(Workbench& bench, Report& report) {
  struct Stage {
    const char* strategy;
    const char* formula;
    /// In bytes per parameter: `whole` is the state that stays unsharded, and `sent` is what a rank sends in a step.
    double whole;
    double sent;
  };
  std::vector<Row> rows{{"", "model state", "formula", "simulated", "sent: formula", "simulated", "peak"}};
  std::map<std::string, sim::Prediction> predictions;
  const int ranks = bench.base().platform.cluster.ranks();
  for (const auto& [strategy, formula, whole, sent] :
       {Stage{.strategy = "ddp", .formula = "16 P", .whole = 16, .sent = 4},
        Stage{.strategy = "zero1", .formula = "4 P + 12 P / N", .whole = 4, .sent = 4},
        Stage{.strategy = "zero2", .formula = "2 P + 14 P / N", .whole = 2, .sent = 4},
        Stage{.strategy = "zero3", .formula = "16 P / N", .whole = 0, .sent = 6}}) {
    const sim::Prediction& prediction = predictions[strategy] =
        bench.simulate(strategy, {fmt::format("parallel.strategy={}", strategy)}).prediction;
    const double parameters = real(prediction.parameters);
    rows.push_back({strategy, formula, gigabytes(parameters * (whole + (16 - whole) / ranks)),
                    gigabytes(prediction.memory.model_state), gigabytes(parameters * sent * (ranks - 1) / ranks),
                    gigabytes(prediction.simulation.traffic.sent_per_rank),
                    gigabytes(prediction.memory.peak_allocated())});
    bench.note(strategy, size_figure(prediction.memory.model_state));
  }
  const Bytes of_ddp = std::max(Bytes(1), predictions.at("ddp").simulation.traffic.sent_per_rank);
  bench.note("zero2_traffic", ratio_figure(predictions.at("zero2").simulation.traffic.sent_per_rank / of_ddp));
  bench.note("zero3_traffic", ratio_figure(predictions.at("zero3").simulation.traffic.sent_per_rank / of_ddp));

  report.say(
      "Under DDP, N ranks hold N copies of the same state. ZeRO gives each an Nth: of the optimizer's state at stage "
      "1, of the gradients too at stage 2, and of the weights too at stage 3 (arXiv 1910.02054). In bytes per rank:");
  show_formula(
      "  stage 1 = 4 P + 12 P / N\n  stage 2 = 2 P + 14 P / N\n  stage 3 = 16 P / N",
      {{"P", short_count(real(predictions.at("ddp").parameters)), "parameters"}, {"N", grouped_count(ranks), "ranks"}},
      report);
  bench.ask(report);
  report.tabulate(rows);
  report::NamedPredictions named;
  for (const auto& [name, prediction] : predictions) named.emplace_back(name, &prediction);
  report.plot(in_gigabytes(report::peak_memory_chart(named)));
  report.say(
      "A reduce-scatter or an all-gather sends (N - 1) / N x 2 P bytes from each rank. An all-reduce is one of each, "
      "so stages 1 and 2 only put the update between the two, and with one micro-batch per step send no more. Stage 3 "
      "gathers twice. That is the paper's scheme; PyTorch's stage 1 all-reduces and then broadcasts, and so sends "
      "more. The peak is above the formula by the activations, and by whatever is whole for the moment.");
  report.say("None of this changes the arithmetic, as the second exercise of lesson 1 shows by really training.");
}

}  // namespace steptime::lessons
