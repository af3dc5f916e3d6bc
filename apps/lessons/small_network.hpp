// A perceptron that is small enough to train in a moment, and something for it to learn.
//
// Every layer but the last ends in tanh. The inputs are standard normal, the targets are what a fixed network of the
// same shape makes of them plus noise, and the loss is the mean squared error.
#pragma once

#include <span>
#include <vector>

#include "core/hashing.hpp"

namespace steptime::lessons {

using FloatVector = std::vector<float>;

/// Each layer is one tensor: `width` rows of `width` weights and a bias.
struct NetworkShape {
  int layers = 0;
  int width = 0;

  int layer_size() const { return width * (width + 1); }
};

/// `values` and the result have a row of `width` for each example.
FloatVector forward_layer(const NetworkShape& shape, int layer, std::span<const float> weights,
                          const FloatVector& values);
/// `slope` is the loss's gradient at this layer's output. Adds the weights' gradient to `gradient`, and returns the
/// loss's gradient at the previous layer's output, before its tanh.
FloatVector backward_layer(const NetworkShape& shape, std::span<const float> weights, const FloatVector& input,
                           const FloatVector& slope, std::span<float> gradient);

/// Returns the weights of all layers, one layer after another.
FloatVector initial_weights(const NetworkShape& shape, Seed seed);

struct Examples {
  FloatVector inputs;
  FloatVector targets;
};

/// Returns `count` examples, numbered from `first`. The same number always gives the same example.
Examples make_examples(const NetworkShape& shape, int first, int count);
double mean_squared_error(const NetworkShape& shape, std::span<const float> weights, const Examples& examples);

}  // namespace steptime::lessons
