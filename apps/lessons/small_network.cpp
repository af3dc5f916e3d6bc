#include "apps/lessons/small_network.hpp"

#include <cmath>

#include "core/hashing.hpp"

namespace steptime::lessons {
namespace {

/// The seed of the fixed network that makes the targets. Any seed that no trained network starts from would do.
constexpr Seed teacher_seed = ~Seed{0};
constexpr double label_noise = 0.2;

FloatVector forward_all(const NetworkShape& shape, std::span<const float> weights, FloatVector values) {
  for (int layer = 0; layer < shape.layers; ++layer, weights = weights.subspan(shape.layer_size()))
    values = forward_layer(shape, layer, weights, values);
  return values;
}

}  // namespace

FloatVector forward_layer(const NetworkShape& shape, int layer, std::span<const float> weights,
                          const FloatVector& values) {
  const std::size_t width = shape.width;
  FloatVector result(values.size());
  for (std::size_t row = 0; row < values.size(); row += width) {
    for (std::size_t unit = 0; unit < width; ++unit) {
      const std::span<const float> own = weights.subspan(unit * (width + 1));
      float sum = own[width];
      for (std::size_t input = 0; input < width; ++input) sum += own[input] * values[row + input];
      result[row + unit] = layer + 1 < shape.layers ? std::tanh(sum) : sum;
    }
  }
  return result;
}

FloatVector backward_layer(const NetworkShape& shape, std::span<const float> weights, const FloatVector& input,
                           const FloatVector& slope, std::span<float> gradient) {
  const std::size_t width = shape.width;
  FloatVector earlier(input.size());
  for (std::size_t row = 0; row < input.size(); row += width) {
    for (std::size_t unit = 0; unit < width; ++unit) {
      const std::size_t own = unit * (width + 1);
      gradient[own + width] += slope[row + unit];
      for (std::size_t index = 0; index < width; ++index) {
        gradient[own + index] += slope[row + unit] * input[row + index];
        earlier[row + index] += slope[row + unit] * weights[own + index];
      }
    }
  }
  for (std::size_t index = 0; index < input.size(); ++index) earlier[index] *= 1 - input[index] * input[index];
  return earlier;
}

FloatVector initial_weights(const NetworkShape& shape, Seed seed) {
  FloatVector weights(static_cast<std::size_t>(shape.layers) * shape.layer_size());
  for (std::size_t index = 0; index < weights.size(); ++index)
    weights[index] = static_cast<float>(standard_normal(hash_of(seed, index)) / std::sqrt(shape.width));
  return weights;
}

Examples make_examples(const NetworkShape& shape, int first, int count) {
  const auto draw = [&](int use, std::size_t index) {
    return standard_normal(hash_of(teacher_seed, use, static_cast<std::size_t>(first) * shape.width + index));
  };
  Examples examples{FloatVector(static_cast<std::size_t>(count) * shape.width)};
  for (std::size_t index = 0; index < examples.inputs.size(); ++index)
    examples.inputs[index] = static_cast<float>(draw(0, index));
  examples.targets = forward_all(shape, initial_weights(shape, teacher_seed), examples.inputs);
  for (std::size_t index = 0; index < examples.targets.size(); ++index)
    examples.targets[index] += static_cast<float>(label_noise * draw(1, index));
  return examples;
}

double mean_squared_error(const NetworkShape& shape, std::span<const float> weights, const Examples& examples) {
  const FloatVector outputs = forward_all(shape, weights, examples.inputs);
  double sum = 0;
  for (std::size_t index = 0; index < outputs.size(); ++index)
    sum += std::pow(outputs[index] - examples.targets[index], 2);
  return sum / static_cast<double>(outputs.size());
}

}  // namespace steptime::lessons
