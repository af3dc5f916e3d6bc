#include "validate/runner/rounds.hpp"

#include <map>

#include "sim/collectives/reference_executor.hpp"

namespace steptime::validate {
namespace {

bool is_switch(const sim::Channel& channel, sim::Peer peer) { return peer >= channel.shape.ranks(); }

int player_of(const sim::Channel& channel, sim::Peer peer) {
  return channel.members[is_switch(channel, peer) ? channel.shape.head(channel.shape.domain_of(peer)) : peer];
}

}  // namespace

RankRounds::RankRounds(const sim::Channels& channels, int member) : member_(member) {
  for (int index = 0; index < channels.count(); ++index) {
    const sim::Channel& channel = channels_.emplace_back(channels.channel(index));
    sim::ReferenceExecutor executor(
        channel.schedule, channel.shape,
        std::vector(channel.shape.ranks(), sim::ReferenceExecutor::Buffer(channel.schedule.chunks)));
    for (int round = 0; !executor.finished(); ++round) {
      for (const auto& [connection, step] : executor.advance()) {
        const bool sends = player_of(channel, connection.from) == member;
        if (sends || player_of(channel, connection.to) == member)
          steps_.push_back({.channel = index, .connection = connection, .index = step, .round = round});
        plays_switch_ = plays_switch_ || (sends && is_switch(channel, connection.from));
      }
    }
  }
}

void RankRounds::add_slice(const Step& step, Count elements, int slice, int slices, Round& round) const {
  const sim::Channel& channel = channels_[step.channel];
  const sim::Connection& connection = step.connection;
  const auto piece_at = [&](sim::Peer peer, Area area, int chunk) {
    return Piece{is_switch(channel, peer) ? Area::hub : area, channel.range_of(chunk, elements).part(slice, slices)};
  };
  const int sender = player_of(channel, connection.from);
  const int receiver = player_of(channel, connection.to);

  for (int position = 0; position < connection.width; ++position) {
    const int chunk = connection.chunk(step.index, position, channel.schedule.chunks);
    const Piece source = piece_at(connection.from, channel.schedule.in_place ? Area::output : Area::input, chunk);
    if (source.range.size == 0) continue;
    if (sender == member_) {
      round.sends.push_back({receiver, source});
      if (connection.gives_away) round.given_away.push_back(source);
    }
    if (receiver != member_) continue;
    Piece target = piece_at(connection.to, Area::output, chunk + connection.shift);
    if (step.index < connection.adding) {
      const Piece landing{Area::landing, {round.landed, target.range.size}};
      round.additions.emplace_back(landing, target);
      target = landing;
      round.landed += target.range.size;
    }
    round.receives.push_back({sender, target});
  }
}

std::vector<Round> RankRounds::rounds(Count elements, int slices) const {
  std::map<int, Round> by_number;
  for (const Step& step : steps_) {
    const int own_slices = step.connection.lag > 0 ? 1 : slices;
    const int first = step.round + step.connection.phase * (slices - 1);
    for (int slice = 0; slice < own_slices; ++slice)
      add_slice(step, elements, slice, own_slices, by_number[first + slice]);
  }
  std::vector<Round> rounds;
  for (auto& [number, round] : by_number) {
    if (!round.sends.empty() || !round.receives.empty()) rounds.push_back(std::move(round));
  }
  return rounds;
}

}  // namespace steptime::validate
