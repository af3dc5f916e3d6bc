#include "apps/lessons/trainer.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include <fmt/format.h>

#include "apps/lessons/replica.hpp"
#include "sim/analysis/prediction.hpp"
#include "sim/training/step_builder.hpp"
#include "validate/runner/threads.hpp"

namespace steptime::lessons {
namespace {

constexpr int unseen_examples = 128;
constexpr int max_trained_ranks = 32;
constexpr Count max_trained_parameters = 20'000;
constexpr Count max_trained_batch = 8192;

void demand(bool holds, std::string_view need) {
  if (!holds) throw InputError(fmt::format("real training needs {}", need));
}

void check_trainable(const sim::Scenario& scenario) {
  const sim::Parallelism& parallel = scenario.parallel;
  const sim::Training& training = scenario.training;
  const int ranks = scenario.platform.cluster.ranks();
  demand(parallel.framework.name == "ideal", R"(parallel.framework to be "ideal")");
  demand(parallel.mesh.size(models::Axis::data) == ranks &&
             (parallel.shard_ranks() == 1 || parallel.shard_ranks() == ranks),
         "one data-parallel group, sharded over all its ranks or none");
  demand(ranks <= max_trained_ranks, fmt::format("at most {} ranks", max_trained_ranks));
  demand(training.workload.samples * ranks * training.accumulation <= max_trained_batch,
         fmt::format("a global batch of at most {}", max_trained_batch));
  demand(training.workload.compute == NumberFormat::fp32 && training.master == NumberFormat::fp32 &&
             training.reduce == NumberFormat::fp32,
         R"(training.precision to be "fp32")");
  demand(training.optimizer.name == "adam" || training.optimizer.name == "sgd",
         R"(training.optimizer to be "adam" or "sgd")");
  demand(training.recomputation.kind == sim::Recompute::none && parallel.options.offload == sim::Offload::none,
         "no recomputation or offload");
  demand(scenario.platform.call_faults.empty(), "ranks that issue the same collectives");
}

Course plan_course(const sim::Scenario& scenario, const Recipe& recipe) {
  const NetworkShape shape = shape_of(scenario);
  check_trainable(scenario);
  demand(!recipe.clips_before_sum || !scenario.parallel.options.overlap,
         "parallel.overlap to be false, to clip before the sum");
  const sim::PipelinedModel model(scenario.model.graph(scenario.training.workload, scenario.parallel.mesh),
                                  scenario.parallel, scenario.training);
  const sim::Chunk& chunk = model.chunks.front();
  const models::Graph& graph = chunk.slice.graph;
  const sim::Passes passes = sim::time_passes(chunk.tape, graph, sim::DeviceTimes(scenario.platform.cluster.gpu()),
                                              scenario.training.workload, scenario.parallel);
  Course course{.scenario = scenario,
                .recipe = recipe,
                .shape = shape,
                .buckets = sim::make_buckets(graph, passes, scenario.parallel, NumberFormat::fp32),
                .layers = {},
                .examples = make_examples(shape, unseen_examples, recipe.examples),
                .unseen = make_examples(shape, 0, unseen_examples)};
  for (int layer = 0; layer < shape.layers; ++layer) course.layers[graph.blocks[layer].name] = layer;
  return course;
}

}  // namespace

NetworkShape shape_of(const sim::Scenario& scenario) {
  const auto* layers = std::get_if<models::ExplicitLayers>(&scenario.model.architecture);
  demand(layers != nullptr && layers->size() > 1, "a model of two or more explicit layers");
  const Count size = layers->front().parameters;
  demand(size * std::ssize(*layers) <= max_trained_parameters,
         fmt::format("at most {} parameters", max_trained_parameters));
  const NetworkShape shape{length(*layers), static_cast<int>(std::sqrt(size))};
  for (const models::ExplicitLayer& layer : *layers) {
    demand(layer.parameters == shape.layer_size(), "equal layers of w x (w + 1) parameters, such as 72 or 272");
    demand(layer.forward > Duration() && layer.backward > Duration(), "layers that take some time");
  }
  return shape;
}

std::vector<int> order_of_epoch(const Recipe& recipe, Count epoch) {
  std::vector<int> order(recipe.examples);
  std::iota(order.begin(), order.end(), 0);
  const Seed seed = hash_of(recipe.seed, recipe.reshuffles ? epoch : 0);
  for (std::size_t index = 1; index < order.size(); ++index)
    std::swap(order[index], order[hash_of(seed, index) % (index + 1)]);
  return order;
}

TrainingRecord train(const sim::Scenario& scenario, const Recipe& recipe) {
  const Course course = plan_course(scenario, recipe);
  const sim::Job job = sim::predict_to_end(scenario).job;
  const FloatVector blank(static_cast<std::size_t>(course.shape.layers) * course.shape.layer_size());
  TrainingRecord record{.first_gradient = blank, .weights = blank};
  std::vector<Seed> fingerprints(job.program_of_rank.size());

  validate::run_on_threads(length(fingerprints), milliseconds(60'000), [&](validate::Transport& transport) {
    const topologies::Topology topology(scenario.platform.cluster);
    sim::CollectiveTuner tuner(topology, job.communicators, scenario.platform.collectives);
    std::optional<validate::CollectiveRunner> runner;
    if (transport.ranks() > 1)
      runner.emplace(transport, tuner, 0, validate::all_ranks, sim::compute_stream, validate::Executor::schedule);
    Replica replica(course, transport, runner ? &*runner : nullptr);
    int steps = 0;
    for (; steps < recipe.steps && replica.run_step(job.programs[job.program_of_rank[transport.rank()]]); ++steps) {
      if (steps == 0) replica.write_gradient(record.first_gradient);
    }
    replica.write_weights(record.weights);
    fingerprints[transport.rank()] = replica.fingerprint();
    if (transport.rank() == 0 && (!recipe.target_loss || steps < recipe.steps)) record.steps = steps;
  });
  record.loss = mean_squared_error(course.shape, record.weights, course.unseen);
  record.replicas_agree = std::ranges::count(fingerprints, fingerprints.front()) == std::ssize(fingerprints);
  return record;
}

double relative_difference(const FloatVector& left, const FloatVector& right) {
  double difference = 0;
  double largest = 0;
  for (std::size_t index = 0; index < left.size(); ++index) {
    if (std::isnan(left[index] - right[index])) return HUGE_VAL;
    difference = std::max<double>(difference, std::abs(left[index] - right[index]));
    largest = std::max<double>(largest, std::abs(left[index]));
  }
  return difference / largest;
}

double degrees_between(const FloatVector& left, const FloatVector& right) {
  const auto dot = [](const FloatVector& one, const FloatVector& other) {
    return std::inner_product(one.begin(), one.end(), other.begin(), 0.0, std::plus(),
                              [](double first, double second) { return first * second; });
  };
  return std::acos(std::clamp(dot(left, right) / std::sqrt(dot(left, left) * dot(right, right)), -1.0, 1.0)) * 180 /
         std::numbers::pi;
}

}  // namespace steptime::lessons
