#include "apps/lessons/replica.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "sim/training/update.hpp"

namespace steptime::lessons {
namespace {

constexpr double first_decay = 0.9;
constexpr double second_decay = 0.999;
constexpr double adam_epsilon = 1e-8;

}  // namespace

Replica::Replica(const Course& course, validate::Transport& transport, validate::CollectiveRunner* runner)
    : course_(course),
      transport_(transport),
      runner_(runner),
      ranks_(transport.ranks()),
      shards_(course.scenario.parallel.shard_ranks()),
      places_(course.shape.layers),
      values_(course.shape.layers + 1) {
  const FloatVector all = initial_weights(course.shape, course.recipe.seed);
  const Count size = course.shape.layer_size();
  for (const sim::Bucket& bucket : course.buckets) {
    const FloatVector whole(bucket.elements);
    const FloatVector shard(bucket.elements / shards_);
    Holding& holding = holdings_.emplace_back(Holding{.bucket = &bucket,
                                                      .weights = whole,
                                                      .unsummed = whole,
                                                      .master = shard,
                                                      .gradient = shard,
                                                      .first_moment = shard,
                                                      .second_moment = shard});
    for (int index = 0; index < length(bucket.tensors); ++index) {
      places_[bucket.tensors[index]] = {length(holdings_) - 1, index * size};
      std::copy_n(all.begin() + bucket.tensors[index] * size, size, holding.weights.begin() + index * size);
    }
    std::copy_n(&holding.weights[own_start(holding)], shard.size(), holding.master.begin());
  }
}

std::span<float> Replica::tensor(int layer, FloatVector Holding::*member) {
  const auto [holding, start] = places_[layer];
  return std::span(holdings_[holding].*member).subspan(start, course_.shape.layer_size());
}

std::size_t Replica::own_start(const Holding& holding) const {
  return transport_.rank() % shards_ * holding.master.size();
}

void Replica::write_share(FloatVector Holding::*member, FloatVector& all) const {
  if (transport_.rank() >= shards_) return;
  const std::size_t size = course_.shape.layer_size();
  for (const Holding& holding : holdings_) {
    for (std::size_t index = 0; index < holding.master.size(); ++index) {
      const std::size_t place = own_start(holding) + index;
      if (place / size < holding.bucket->tensors.size())
        all[holding.bucket->tensors[place / size] * size + place % size] = (holding.*member)[index];
    }
  }
}

void Replica::write_weights(FloatVector& all) const { write_share(&Holding::master, all); }
void Replica::write_gradient(FloatVector& all) const { write_share(&Holding::gradient, all); }

/// Returns the holding of the bucket that the task names, or else all holdings.
std::vector<Replica::Holding*> Replica::holdings_of(const sim::Task& task) {
  std::vector<Holding*> all;
  for (Holding& holding : holdings_) {
    if (holding.bucket->name == task.subject) return {&holding};
    all.push_back(&holding);
  }
  return all;
}

validate::Floats Replica::communicate(const sim::Collective& collective, const FloatVector& input) {
  // The gather of all buckets at once is a little larger than the Program says, if each has padding.
  const sim::Collective padded{collective.communicator, collective.operation, validate::float_size * std::ssize(input)};
  runner_->prepare(padded);
  transport_.finish();
  std::ranges::copy(input, runner_->input(padded).begin());
  runner_->enqueue(padded);
  transport_.finish();
  return runner_->output(padded);
}

void Replica::read_micro_batch() {
  const Count samples = course_.scenario.training.workload.samples;
  const Count width = course_.shape.width;
  const Count first = (micro_batches_++ * ranks_ + transport_.rank()) * samples;
  values_.front().clear();
  targets_.clear();
  for (Count position = first; position < first + samples; ++position) {
    if (const Count epoch = position / course_.recipe.examples; std::exchange(epoch_, epoch) != epoch)
      order_ = order_of_epoch(course_.recipe, epoch);
    const Count start = order_[position % course_.recipe.examples] * width;
    std::copy_n(course_.examples.inputs.begin() + start, width, std::back_inserter(values_.front()));
    std::copy_n(course_.examples.targets.begin() + start, width, std::back_inserter(targets_));
  }
}

void Replica::forward(int layer) {
  if (layer == 0) read_micro_batch();
  const std::span<const float> weights = tensor(layer, &Holding::weights);
  for (const float weight : weights) fingerprint_ = hash_of(fingerprint_ ^ std::bit_cast<std::uint32_t>(weight));
  values_[layer + 1] = forward_layer(course_.shape, layer, weights, values_[layer]);
}

void Replica::backward(int layer) {
  if (layer + 1 == course_.shape.layers) {
    const auto terms = static_cast<float>(std::ssize(targets_) * course_.scenario.training.accumulation);
    gradient_.resize(targets_.size());
    std::ranges::transform(values_.back(), targets_, gradient_.begin(),
                           [&](float output, float target) { return 2 * (output - target) / terms; });
  }
  gradient_ = backward_layer(course_.shape, tensor(layer, &Holding::weights), values_[layer], gradient_,
                             tensor(layer, &Holding::unsummed));
}

void Replica::gather(const sim::Task& task) {
  const std::vector<Holding*> wanted = holdings_of(task);
  FloatVector own;
  for (const Holding* holding : wanted) own.insert(own.end(), holding->master.begin(), holding->master.end());
  FloatVector input(own.size() * shards_);
  std::ranges::copy(own, &input[transport_.rank() * own.size()]);
  const float* next = communicate(task.call().value(), input).data();
  for (int shard = 0; shard < shards_; ++shard) {
    for (Holding* holding : wanted) {
      const std::size_t size = holding->master.size();
      std::copy_n(std::exchange(next, next + size), size, &holding->weights[shard * size]);
    }
  }
}

void Replica::reduce(const sim::Task& task) {
  if (!std::exchange(has_reduced_, true) && course_.recipe.clips_before_sum)
    clip(&Holding::unsummed, squares_of(&Holding::unsummed));
  Holding& holding = *holdings_of(task).front();
  const validate::Floats sum = communicate(task.call().value(), holding.unsummed).subspan(own_start(holding));
  for (std::size_t index = 0; index < holding.gradient.size(); ++index)
    holding.gradient[index] += sum[index] / static_cast<float>(ranks_);
  std::ranges::fill(holding.unsummed, 0);
}

double Replica::squares_of(FloatVector Holding::*member) const {
  double sum = 0;
  for (const Holding& holding : holdings_) {
    for (const double value : holding.*member) sum += value * value;
  }
  return sum;
}

void Replica::clip(FloatVector Holding::*member, double squares) {
  const auto factor = static_cast<float>(std::min(1.0, course_.recipe.max_norm / std::sqrt(squares)));
  for (Holding& holding : holdings_) {
    for (float& value : holding.*member) value *= factor;
  }
}

bool Replica::is_at_target() {
  if (!course_.recipe.target_loss) return false;
  FloatVector all;
  for (int layer = 0; layer < course_.shape.layers; ++layer)
    std::ranges::copy(tensor(layer, &Holding::weights), std::back_inserter(all));
  return mean_squared_error(course_.shape, all, course_.unseen) <= *course_.recipe.target_loss;
}

/// Applies Adam (Kingma and Ba, arXiv 1412.6980), or SGD with momentum.
void Replica::update() {
  ++updates_;
  const bool is_adam = course_.scenario.training.optimizer.states > 1;
  const double first_bias = 1 - std::pow(first_decay, updates_);
  const double second_bias = 1 - std::pow(second_decay, updates_);
  for (Holding& holding : holdings_) {
    for (std::size_t index = 0; index < holding.master.size(); ++index) {
      const double gradient = holding.gradient[index];
      float& first = holding.first_moment[index];
      float& second = holding.second_moment[index];
      first = static_cast<float>(first_decay * first + (is_adam ? 1 - first_decay : 1) * gradient);
      second = static_cast<float>(second_decay * second + (1 - second_decay) * gradient * gradient);
      const double change = is_adam ? first / first_bias / (std::sqrt(second / second_bias) + adam_epsilon) : first;
      holding.master[index] -= static_cast<float>(course_.recipe.learning_rate * change);
    }
    holding.weights =
        shards_ == 1 ? holding.master : FloatVector(holding.weights.size(), std::numeric_limits<float>::quiet_NaN());
  }
}

bool Replica::run_step(const sim::Program& program) {
  has_reduced_ = false;
  for (Holding& holding : holdings_) std::ranges::fill(holding.gradient, 0);
  double squares = 0;
  for (const sim::Task& task : program.tasks) {
    if (task.activity == sim::Activity::forward) forward(course_.layers.at(task.subject));
    if (task.activity == sim::Activity::backward) backward(course_.layers.at(task.subject));
    if (task.activity == sim::Activity::gather) gather(task);
    if (task.activity == sim::Activity::reduce) reduce(task);
    // A lone rank's gradient needs no summing.
    if (task.activity == sim::Activity::optimizer && ranks_ == 1 && !std::exchange(has_reduced_, true)) {
      for (Holding& holding : holdings_) holding.gradient.swap(holding.unsummed);
    }
    if (task.subject == sim::norm_subject) {
      squares = task.call() ? communicate(*task.call(), {static_cast<float>(squares)}).front()
                            : squares_of(&Holding::gradient);
    } else if (task.subject == sim::clipping_subject) {
      clip(&Holding::gradient, squares);
    } else if (task.activity == sim::Activity::optimizer) {
      if (is_at_target()) return false;
      update();
    }
  }
  return true;
}

}  // namespace steptime::lessons
