// Lessons on where the memory goes.
#include <fmt/format.h>

#include "apps/lessons/trainer.hpp"
#include "apps/lessons/workbench.hpp"

namespace steptime::lessons {
namespace {

std::string gigabytes(double bytes) { return fmt::format("{:.1f} GB", bytes / 1e9); }
std::string gigabytes(Bytes size) { return gigabytes(real(size.count())); }

}  // namespace

void teach_memory(Workbench& bench, Report& report) {
  const sim::Prediction ideal = bench.simulate("ideal", {"parallel.framework=ideal"}).prediction;
  const sim::Prediction pytorch = bench.simulate("pytorch", {"parallel.framework=pytorch"}).prediction;
  const double parameters = real(ideal.parameters);
  const std::map<sim::Category, int> textbook{
      {sim::Category::parameters, 2}, {sim::Category::gradients, 2}, {sim::Category::optimizer, 12}};
  std::vector<Row> rows{{"at the peak", "formula", "the ZeRO paper's way", "PyTorch's"}};
  for (std::size_t index = 0; index < sim::categories.words.size(); ++index) {
    const auto category = static_cast<sim::Category>(index);
    if (!textbook.contains(category) &&
        (ideal.memory.at_peak[category] + pytorch.memory.at_peak[category]) * 1000 < ideal.memory.peak_allocated())
      continue;
    rows.push_back({std::string(sim::categories.name(category)),
                    textbook.contains(category) ? gigabytes(textbook.at(category) * parameters) : "",
                    gigabytes(ideal.memory.at_peak[category]), gigabytes(pytorch.memory.at_peak[category])});
  }
  const auto each = [&](const sim::Prediction& prediction) {
    return fmt::format("{:.1f}", real(prediction.memory.peak_allocated().count()) / parameters);
  };
  rows.push_back({"in all", gigabytes(16 * parameters), gigabytes(ideal.memory.peak_allocated()),
                  gigabytes(pytorch.memory.peak_allocated())});
  rows.push_back({"bytes per parameter", "16", each(ideal), each(pytorch)});
  rows.push_back({"fits", "", ideal.memory.fits() ? "yes" : "no", pytorch.memory.fits() ? "yes" : "no"});
  report.say(
      "In mixed precision, each parameter has a 16-bit weight and a 16-bit gradient, and Adam keeps a 32-bit copy and "
      "two 32-bit moments:");
  report.show("  memory = (2 + 2 + 12) P = 16 P bytes");
  report.say(fmt::format("For {} parameters, on GPUs with room for {}:", short_count(parameters),
                         gigabytes(ideal.memory.capacity - ideal.memory.context)));
  report.tabulate(rows);
  report.say(
      "The formula counts only the model's state. Activations and logits come on top, and grow with the tokens in a "
      "micro-batch. PyTorch "
      "splits the 16 as 4 + 4 + 8, casts the weights as it goes, and keeps a second copy of the gradients in its "
      "buckets; its peak may come before all the gradients exist. "
      "Under DDP every GPU holds all of this, so more GPUs do not help.");
}

void teach_zero(Workbench& bench, Report& report) {
  struct Stage {
    const char* strategy;
    const char* formula;
    /// In bytes per parameter: `whole` is the state that stays unsharded, and `sent` is what a rank sends in a step.
    double whole;
    double sent;
  };
  const Recipe recipe{.steps = 20};
  std::vector<Row> rows{{"", "model state", "formula", "simulated", "sent: formula", "simulated", "peak"}};
  std::vector<Row> trained{{"", "weights differ from DDP's by", "replicas"}};
  FloatVector reference;
  for (const auto& [strategy, formula, whole, sent] :
       {Stage{.strategy = "ddp", .formula = "16 P", .whole = 16, .sent = 4},
        Stage{.strategy = "zero1", .formula = "4 P + 12 P / N", .whole = 4, .sent = 4},
        Stage{.strategy = "zero2", .formula = "2 P + 14 P / N", .whole = 2, .sent = 4},
        Stage{.strategy = "zero3", .formula = "16 P / N", .whole = 0, .sent = 6}}) {
    const std::string change = fmt::format("parallel.strategy={}", strategy);
    const auto [scenario, prediction] = bench.simulate(strategy, {change});
    const double ranks = scenario.platform.cluster.ranks();
    const double parameters = real(prediction.parameters);
    rows.push_back({strategy, formula, gigabytes(parameters * (whole + (16 - whole) / ranks)),
                    gigabytes(prediction.memory.model_state), gigabytes(parameters * sent * (ranks - 1) / ranks),
                    gigabytes(prediction.simulation.traffic.sent_per_rank),
                    gigabytes(prediction.memory.peak_allocated())});
    const TrainingRecord record = train(small_network_scenario({change}), recipe);
    if (reference.empty()) reference = record.weights;
    trained.push_back({strategy, fmt::format("{:.1e}", relative_difference(reference, record.weights)),
                       record.replicas_agree ? "bit-identical" : "differ"});
  }
  const sim::Scenario base = bench.base();
  report.say(
      fmt::format("Under DDP, N ranks hold N copies of the same state. ZeRO gives each an Nth: of the optimizer's "
                  "state at stage 1, of the gradients too "
                  "at stage 2, and of the weights too at stage 3 (arXiv 1910.02054). With P = {} and N = {}:",
                  short_count(real(base.model.outline().parameters())), base.platform.cluster.ranks()));
  report.tabulate(rows);
  report.say(
      "An all-reduce is a reduce-scatter and an all-gather, so stages 1 and 2 only put the update between the two, and "
      "send no more. Stage 3 gathers "
      "twice. The peak is above the formula by the activations, and by whatever is whole for the moment.");
  report.say(fmt::format(
      "None of this changes the arithmetic. The first lesson's network, really trained for {} steps:", recipe.steps));
  report.tabulate(trained);
}

}  // namespace steptime::lessons
