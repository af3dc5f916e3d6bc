// One rank of a real training run: what each task of its Program means for the small network.
//
// A rank that updates only a shard overwrites its unsharded weights with NaN at the update, so only the Program's
// gathers bring them back.
#pragma once

#include <map>
#include <string>

#include "apps/lessons/trainer.hpp"
#include "sim/training/buckets.hpp"
#include "validate/runner/collective_runner.hpp"

namespace steptime::lessons {

/// The read-only inputs of a training run, which all ranks share.
struct Course {
  const sim::Scenario& scenario;
  const Recipe& recipe;
  NetworkShape shape;
  std::vector<sim::Bucket> buckets;
  /// Each layer's index, keyed by the name of its block.
  std::map<std::string, int> layers;
  Examples examples;
  Examples unseen;
};

class Replica {
 public:
  /// `runner` is null for a lone rank.
  Replica(const Course& course, validate::Transport& transport, validate::CollectiveRunner* runner);

  /// Returns false, and makes no update, once the loss is at the target.
  bool run_step(const sim::Program& program);

  // These write this rank's shard into `all`, which covers all the layers.
  void write_weights(FloatVector& all) const;
  void write_gradient(FloatVector& all) const;
  /// Returns a hash of all the weights that this rank's forward passes have used.
  Seed fingerprint() const { return fingerprint_; }

 private:
  /// One bucket's state. `weights` and `unsummed` cover the whole bucket, and the other vectors cover only the shard
  /// that this rank updates.
  struct Holding {
    const sim::Bucket* bucket;
    FloatVector weights;
    FloatVector unsummed;
    FloatVector master;
    FloatVector gradient;
    FloatVector first_moment;
    FloatVector second_moment;
  };

  std::span<float> tensor(int layer, FloatVector Holding::*member);
  std::size_t own_start(const Holding& holding) const;
  void write_share(FloatVector Holding::*member, FloatVector& all) const;
  std::vector<Holding*> holdings_of(const sim::Task& task);
  validate::Floats communicate(const sim::Collective& collective, const FloatVector& input);
  void read_micro_batch();
  void forward(int layer);
  void backward(int layer);
  void gather(const sim::Task& task);
  void reduce(const sim::Task& task);
  double squares_of(FloatVector Holding::*member) const;
  void clip(FloatVector Holding::*member, double squares);
  bool is_at_target();
  void update();

  const Course& course_;
  validate::Transport& transport_;
  validate::CollectiveRunner* runner_;
  int ranks_;
  int shards_;
  std::vector<Holding> holdings_;
  /// For each layer, the index of its holding and its offset in that holding.
  std::vector<std::pair<int, std::size_t>> places_;

  Count micro_batches_ = 0;
  int updates_ = 0;
  Count epoch_ = -1;
  std::vector<int> order_;
  /// Each layer's input, followed by the network's output.
  std::vector<FloatVector> values_;
  FloatVector targets_;
  FloatVector gradient_;
  bool has_reduced_ = false;
  Seed fingerprint_ = 0;
};

}  // namespace steptime::lessons
