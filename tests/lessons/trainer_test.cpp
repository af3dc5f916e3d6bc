#include "apps/lessons/trainer.hpp"

#include <cmath>

#include <fmt/format.h>

#include "apps/lessons/workbench.hpp"
#include "tests/support.hpp"

namespace steptime::testing {

TEST_CASE("The small network's gradient is the slope of its loss", "[trainer]") {
  // One batch of all the examples, which are numbered from 128, against central differences.
  const Scenario scenario = small_network_scenario({"cluster.nodes=1", "training.micro_batch=16"});
  const NetworkShape shape = shape_of(scenario);
  const FloatVector gradient = train(scenario, {.examples = 16}).first_gradient;
  const Examples examples = make_examples(shape, 128, 16);
  for (std::size_t index = 0; index < gradient.size(); ++index) {
    const auto loss_at = [&](float change) {
      FloatVector weights = initial_weights(shape, 0);
      weights[index] += change;
      return mean_squared_error(shape, weights, examples);
    };
    REQUIRE_THAT(gradient[index], WithinAbs((loss_at(0.01F) - loss_at(-0.01F)) / 0.02, 1e-4));
  }
}

TEST_CASE("Every strategy and split of one batch trains to the same weights", "[trainer]") {
  const std::string clips = GENERATE("false", "true");
  const std::vector<std::string> common{"training.optimizer=sgd", "training.clip_gradients=" + clips};
  const auto run = [&](std::vector<std::string> changes) {
    changes.insert(changes.end(), common.begin(), common.end());
    return train(small_network_scenario(changes), {.steps = 5, .max_norm = 0.1});
  };
  const TrainingRecord reference = run({"cluster.nodes=1", "training.micro_batch=20"});
  CHECK(relative_difference(reference.weights, initial_weights({3, 8}, 0)) > 1e-4);
  for (const std::string strategy : {"ddp", "zero1", "zero2", "zero3"}) {
    // Five ranks do not divide a layer, so its shards are padded.
    for (const auto& [ranks, accumulation] : {std::pair{1, 4}, {2, 1}, {4, 5}, {5, 2}}) {
      CAPTURE(clips, strategy, ranks);
      const TrainingRecord record =
          run({"parallel.strategy=" + strategy, fmt::format("cluster.nodes={}", ranks), "parallel.bucket_size=300 B",
               fmt::format("training.accumulation={}", accumulation),
               fmt::format("training.micro_batch={}", 20 / ranks / accumulation)});
      CHECK(relative_difference(reference.first_gradient, record.first_gradient) < 1e-5);
      CHECK(relative_difference(reference.weights, record.weights) < 1e-6);
      CHECK(record.replicas_agree);
    }
  }
}

TEST_CASE("Clipping after the sum only shortens the gradient, and before it turns it", "[trainer]") {
  const Scenario scenario = small_network_scenario({"training.clip_gradients=true", "parallel.overlap=false"});
  const FloatVector truth = train(scenario, {.max_norm = HUGE_VAL}).first_gradient;
  const FloatVector after = train(scenario, {.max_norm = 0.1}).first_gradient;
  double squares = 0;
  for (const double value : after) squares += value * value;
  CHECK_THAT(std::sqrt(squares), WithinRel(0.1, 1e-5));
  CHECK(degrees_between(truth, after) < 1e-3);
  CHECK(degrees_between(truth, train(scenario, {.max_norm = 0.1, .clips_before_sum = true}).first_gradient) > 0.1);
  CHECK_THAT(degrees_between({1, 0}, {2, 2}), WithinAbs(45, 1e-9));
}

TEST_CASE("Without set_epoch, every epoch has one order", "[trainer]") {
  CHECK(order_of_epoch({.reshuffles = false}, 0) == order_of_epoch({.reshuffles = false}, 7));
  std::vector<int> order = order_of_epoch({}, 1);
  CHECK(order != order_of_epoch({}, 0));
  std::ranges::sort(order);
  CHECK(std::ranges::adjacent_find(order) == order.end());
}

}  // namespace steptime::testing
