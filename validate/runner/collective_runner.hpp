// Runs one communicator's collectives on real buffers, and checks their results.
#pragma once

#include "sim/network/tuner.hpp"
#include "validate/measurements/format.hpp"
#include "validate/runner/rounds.hpp"
#include "validate/runner/transport.hpp"

namespace steptime::validate {

class CollectiveRunner {
 public:
  /// `group` holds the members of this rank's group in `communicator`. Keeps references to its arguments. If the tuner
  /// knows only a part of the cluster, `planned_rank` is this rank's number in that part.
  CollectiveRunner(Transport& transport, sim::CollectiveTuner& tuner, int communicator, GroupId group, Stream stream,
                   Executor executor, std::optional<Rank> planned_rank = {});

  /// Returns the size that really runs: rounded up to whole floats, and to equal blocks if there is a block per rank.
  Bytes real_size(const sim::Collective& collective) const { return float_size * elements_of(collective); }
  /// Works out the collective's rounds and allocates its buffers. Call this before `enqueue` or `verify`, while no work
  /// is queued.
  void prepare(const sim::Collective& collective);
  // These return a collective's whole buffers. An all-gather reads only this rank's block, and a reduce-scatter writes
  // only that block.
  Floats input(const sim::Collective& collective) const {
    return floats_of({Area::input, {0, elements_of(collective)}});
  }
  Floats output(const sim::Collective& collective) const {
    return floats_of({Area::output, {0, elements_of(collective)}});
  }
  /// Queues the collective. The input is not changed, so every run must produce the same output.
  void enqueue(const sim::Collective& collective);
  /// Zeroes the output, calls `run`, and queues a comparison of the output with the result that the operation defines.
  void verify(const sim::Collective& collective, const std::function<void()>& run);

 private:
  struct Call {
    std::vector<Round> rounds;
    bool plays_switch = false;
  };

  Count elements_of(const sim::Collective& collective) const;
  Floats floats_of(const Piece& piece) const;
  void make_room(Area area, Count elements);
  void enqueue_rounds(const Call& call, Operation operation, const sim::Range& whole);

  Transport& transport_;
  Processor& processor_;
  sim::CollectiveTuner& tuner_;
  /// The index of this rank's group among the communicator's groups.
  int group_number_;
  GroupId group_;
  Stream stream_;
  Executor executor_;
  int members_;
  int member_;
  /// One buffer for each Area.
  std::array<Buffer, 4> buffers_;
  std::map<sim::Method, RankRounds> rank_rounds_;
  std::map<sim::Collective, Call> calls_;
};

}  // namespace steptime::validate
