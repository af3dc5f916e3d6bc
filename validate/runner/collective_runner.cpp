#include "validate/runner/collective_runner.hpp"

namespace steptime::validate {

CollectiveRunner::CollectiveRunner(Transport& transport, sim::CollectiveTuner& tuner, int communicator, GroupId group,
                                   Stream stream, Executor executor, std::optional<Rank> planned_rank)
    : transport_(transport),
      processor_(transport.processor()),
      tuner_(tuner),
      group_number_(tuner.communicators()[communicator].group_of(planned_rank.value_or(transport.rank()))),
      group_(group),
      stream_(stream),
      executor_(executor) {
  const std::vector<Rank> members = tuner.communicators()[communicator].members(group_number_);
  members_ = length(members);
  member_ = static_cast<int>(std::ranges::find(members, planned_rank.value_or(transport.rank())) - members.begin());
}

Count CollectiveRunner::elements_of(const sim::Collective& collective) const {
  const Count elements = std::max<Count>(1, divide_up(collective.size.count(), float_size.count()));
  return sim::has_blocks(collective.operation) ? round_up(elements, members_) : elements;
}

Floats CollectiveRunner::floats_of(const Piece& piece) const {
  const Buffer& buffer = buffers_[static_cast<std::size_t>(piece.area)];
  ensure(piece.range.first + piece.range.size <= buffer.size(), "a collective is prepared before it runs");
  return buffer.floats().subspan(piece.range.first, piece.range.size);
}

void CollectiveRunner::make_room(Area area, Count elements) {
  Buffer& buffer = buffers_[static_cast<std::size_t>(area)];
  if (elements <= buffer.size()) return;
  buffer = {};
  buffer = processor_.allocate(elements);
  if (area == Area::input) processor_.fill(stream_, buffer.floats(), TestData::of_rank(member_));
}

void CollectiveRunner::prepare(const sim::Collective& collective) {
  const auto [entry, is_new] = calls_.try_emplace(collective);
  if (!is_new) return;
  const Count elements = elements_of(collective);
  make_room(Area::input, elements);
  make_room(Area::output, elements);
  if (executor_ == Executor::library) return;

  const sim::CollectivePlan& plan = tuner_.plan(collective);
  const RankRounds& rank_rounds =
      rank_rounds_.try_emplace(plan.method, tuner_.channels(plan.method, group_number_), member_).first->second;
  entry->second = {rank_rounds.rounds(elements, plan.encoding.slices), rank_rounds.plays_switch()};
  if (rank_rounds.plays_switch()) make_room(Area::hub, elements);
  for (const Round& round : entry->second.rounds) make_room(Area::landing, round.landed);
}

void CollectiveRunner::enqueue_rounds(const Call& call, Operation operation, const sim::Range& whole) {
  // The output starts as a copy of the input, wherever no message would replace it.
  const bool keeps_own_block = operation == Operation::all_gather || operation == Operation::all_to_all;
  const bool keeps_nothing = ((operation == Operation::broadcast || operation == Operation::send) && member_ > 0) ||
                             (operation == Operation::ring_shift && members_ > 1);
  const sim::Range kept = keeps_own_block ? whole.part(member_, members_) : whole;
  if (!keeps_nothing) processor_.copy(stream_, floats_of({Area::input, kept}), floats_of({Area::output, kept}));
  if (call.plays_switch) processor_.fill(stream_, floats_of({Area::hub, whole}), {});

  for (const Round& round : call.rounds) {
    Exchange exchange;
    for (const auto& [peer, piece] : round.sends) exchange.sends.push_back({peer, floats_of(piece)});
    for (const auto& [peer, piece] : round.receives) exchange.receives.push_back({peer, floats_of(piece)});
    transport_.exchange(stream_, group_, std::move(exchange));
    for (const Piece& piece : round.given_away) processor_.fill(stream_, floats_of(piece), {});
    for (const auto& [from, to] : round.additions) processor_.add(stream_, floats_of(from), floats_of(to));
  }
}

void CollectiveRunner::enqueue(const sim::Collective& collective) {
  const sim::Range whole{0, elements_of(collective)};
  if (executor_ == Executor::schedule) return enqueue_rounds(calls_.at(collective), collective.operation, whole);
  transport_.run_collective(stream_, group_, collective.operation, floats_of({Area::input, whole}),
                            floats_of({Area::output, whole}));
}

void CollectiveRunner::verify(const sim::Collective& collective, const std::function<void()>& run) {
  const sim::Range whole{0, elements_of(collective)};
  processor_.fill(stream_, floats_of({Area::output, whole}), {});
  run();

  const auto expect = [&](const sim::Range& range, const TestData& data) {
    processor_.compare(stream_, floats_of({Area::output, range}), data);
  };
  const sim::Range own = whole.part(member_, members_);
  TestData sum;
  for (int member = 0; member < members_; ++member) sum = sum + TestData::of_rank(member);
  switch (collective.operation) {
    case Operation::all_reduce:
      return expect(whole, sum);
    case Operation::reduce_scatter:
      return expect(own, sum.from(own.first));
    case Operation::broadcast:
      return expect(whole, TestData::of_rank(0));
    case Operation::send:
      if (member_ > 0) expect(whole, TestData::of_rank(0));
      return;
    case Operation::ring_shift:
      return expect(whole, TestData::of_rank((member_ + members_ - 1) % members_));
    case Operation::all_gather:
    case Operation::all_to_all:
      for (int member = 0; member < members_; ++member) {
        const sim::Range block = whole.part(member, members_);
        expect(block,
               TestData::of_rank(member).from((collective.operation == Operation::all_gather ? block : own).first));
      }
  }
}

}  // namespace steptime::validate
