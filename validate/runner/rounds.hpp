// Turns a Schedule into one rank's rounds of sends and receives.
//
// NCCL's sends and receives block a stream until they meet, so all ranks must agree on which go together. A
// ReferenceExecutor gives that: a step belongs to the first round in which all that it waits for has arrived. Slice s
// of a step goes s rounds later, which makes a pipeline; rings send whole steps. The head of an NVLink domain plays its
// switch.
#pragma once

#include "sim/collectives/channels.hpp"

namespace steptime::validate {

/// A rank's buffers. Steps that are added arrive in `landing` first.
enum class Area { input, output, hub, landing };

struct Piece {
  Area area = Area::output;
  sim::Range range;
};

struct Round {
  struct Message {
    /// A place among the group's members.
    int peer;
    Piece piece;
  };

  std::vector<Message> sends;
  std::vector<Message> receives;
  // After those have all ended.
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
  /// In an order that all members share.
  std::vector<Step> steps_;
};

}  // namespace steptime::validate
