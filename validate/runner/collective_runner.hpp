// Runs one communicator's collectives on real buffers, and checks what they leave.
#pragma once

#include "sim/network/tuner.hpp"
#include "validate/measurements/format.hpp"
#include "validate/runner/rounds.hpp"
#include "validate/runner/transport.hpp"

namespace steptime::validate {

class CollectiveRunner {
 public:
  /// `group` holds the members of this rank's group in `communicator`. Keeps references to its arguments.
  /// If the planner knows only a part of the cluster, `planned_rank` is this rank's number there.
  CollectiveRunner(Transport& transport, sim::CollectiveTuner& tuner, int communicator, GroupId group, Stream stream,
                   Executor executor, std::optional<Rank> planned_rank = {});

  /// What really runs for that size: whole floats, and equally many for each rank where there are blocks.
  Bytes real_size(const sim::Collective& collective) const { return float_size * elements_of(collective); }
  /// Works out its rounds and makes room for it. Nothing may be queued, and it comes before the next two.
  void prepare(const sim::Collective& collective);
  // Its whole buffers. An all-gather reads only this rank's block, and a reduce-scatter writes only that.
  Floats input(const sim::Collective& collective) const {
    return floats_of({Area::input, {0, elements_of(collective)}});
  }
  Floats output(const sim::Collective& collective) const {
    return floats_of({Area::output, {0, elements_of(collective)}});
  }
  /// It leaves the input alone, so every run must leave the same output.
  void enqueue(const sim::Collective& collective);
  /// Wipes the output, calls `run`, and queues the comparison with what the collective's definition gives.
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
  /// Among the communicator's groups.
  int group_number_;
  GroupId group_;
  Stream stream_;
  Executor executor_;
  int members_;
  int member_;
  /// By Area.
  std::array<Buffer, 4> buffers_;
  std::map<sim::Method, RankRounds> rank_rounds_;
  std::map<sim::Collective, Call> calls_;
};

}  // namespace steptime::validate
