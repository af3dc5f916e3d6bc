// Turns a Schedule into one rank's rounds of sends and receives.
//
// NCCL's sends and receives block a stream until they meet, so all ranks must agree on which go together. A
// ReferenceExecutor decides that: a step belongs to the first round in which all that it waits for has arrived. Slice s
// of a step goes s rounds later, which makes a pipeline; rings send whole steps. The head rank of an NVLink domain
// stands in for the domain's switch.
#pragma once

#include "sim/collectives/channels.hpp"

namespace steptime::validate {

/// A rank's buffers. Data that is to be added arrives in `landing` first. `hub` is the buffer of an emulated switch.
enum class Area { input, output, hub, landing };

struct Piece {
  Area area = Area::output;
  sim::Range range;
};

struct Round {
  struct Message {
    /// The peer's index among the group's members.
    int peer;
    Piece piece;
  };

  std::vector<Message> sends;
  std::vector<Message> receives;
  // Once all sends and receives have ended, the pieces in `given_away` are zeroed and the `additions` are done.
  std::vector<Piece> given_away;
  std::vector<std::pair<Piece, Piece>> additions;
  Count landed = 0;
};

/// The steps of a collective that one member takes part in, at any size.
class RankRounds {
 public:
  RankRounds(const sim::Channels& channels, int member);

  bool plays_switch() const { return plays_switch_; }
  std::vector<Round> rounds(Count elements, int slices) const;

 private:
  struct Step {
    int channel;
    sim::Connection connection;
    int index;
    int round;
  };

  void add_slice(const Step& step, Count elements, int slice, int slices, Round& round) const;

  int member_;
  bool plays_switch_ = false;
  std::vector<sim::Channel> channels_;
  /// This member's steps, in an order that all members agree on.
  std::vector<Step> steps_;
};

}  // namespace steptime::validate
