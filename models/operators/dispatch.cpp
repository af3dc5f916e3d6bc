#include "models/operators/dispatch.hpp"

#include <algorithm>
#include <cmath>

#include "models/operators/pointwise.hpp"

namespace steptime::models {
namespace {

/// Returns the chance that `drawn` of `all` things include none of `marked` particular ones.
double chance_of_none(Count all, Count marked, Count drawn) {
  double chance = 1;
  for (Count index = 0; index < drawn && chance > 0; ++index)
    chance *= real(std::max<Count>(0, all - marked - index)) / real(std::max<Count>(1, all - index));
  return chance;
}

Kernel exchange_call(Axes axes, Operation operation, Bytes size, bool beside_next = false) {
  return CollectiveCall{
      .axes = axes, .operation = operation, .size = size, .beside_next = beside_next, .is_exchange = true};
}

Count rows_sent(const Routing& routing, const ExpertWork& work, Count tokens) {
  const Count rows = checked_product(tokens, routing.per_token);
  if (!work.capacity_factor) return rows;
  return checked_product(round_to_count(std::ceil(*work.capacity_factor * real(rows) / real(routing.experts))),
                         routing.experts);
}

}  // namespace

double Routing::parts_reached(Count parts) const {
  const Count group_size = experts / groups;
  const Count own_groups = std::max<Count>(1, groups / parts);
  // `chances[j]` is the chance that j of the token's groups are among those of one part.
  std::vector<double> chances{1};
  for (Count drawn = 0; drawn < groups_per_token; ++drawn) {
    chances.push_back(0);
    for (Count own = drawn; own >= 0; --own) {
      const double moved = chances[own] * real(std::max<Count>(0, own_groups - own)) / real(groups - drawn);
      chances[own + 1] += moved;
      chances[own] -= moved;
    }
  }
  double missed = 0;
  for (Count own = 0; own < std::ssize(chances); ++own)
    missed +=
        chances[own] * chance_of_none(groups_per_token * group_size, own * (experts / parts) / own_groups, per_token);
  return real(parts) * (1 - missed);
}

double Routing::imbalance(const ExpertWork& work, Count ranks) const {
  if (work.capacity_factor) return 1;
  const double variance = (real(experts) / real(per_token) - 1) * real(ranks - 1) / real(experts);
  const double learned = 1 + work.spread * std::sqrt(variance * 2 * std::log(real(ranks)));
  // At worst, every token of the group chooses as many of this rank's experts as it can.
  return std::min({work.imbalance.value_or(learned), real(ranks), real(experts) / real(per_token)});
}

Dispatcher::Dispatcher(GraphBuilder& builder, const Routing& routing, const Activation& tokens, Count width)
    : builder_(builder),
      work_(builder.workload().experts),
      routing_(routing),
      tokens_(tokens),
      width_(width),
      token_count_(tokens.elements / width),
      expert_ranks_(builder.mesh().size(Axis::expert)),
      tensor_ranks_(builder.mesh().separates_experts() ? builder.mesh().size(Axis::expert_tensor) : 1),
      sent_rows_(rows_sent(routing, work_, token_count_)),
      imbalance_(routing.imbalance(work_, expert_ranks_)),
      received_rows_(round_to_count(real(sent_rows_) * imbalance_)) {
  if (expert_ranks_ == 1 || work_.dispatch == Dispatch::all_gather) {
    if (expert_ranks_ * tensor_ranks_ > 1) exchanges_ = {all_gather(expert_parallel, token_count_)};
  } else if (work_.forwards()) {
    exchanges_ = {forwarding()};
  } else {
    exchanges_ = {all_to_all()};
    if (tensor_ranks_ > 1) exchanges_.push_back(all_gather(Axis::expert_tensor, received_rows_));
  }
}

Dispatcher::Exchange Dispatcher::all_to_all() const {
  const Kernel call = exchange_call(Axis::expert, Operation::all_to_all, size_of_rows(real(received_rows_)));
  return {.outward = {call}, .back = {call}, .rows_before = sent_rows_, .rows_after = received_rows_};
}

Dispatcher::Exchange Dispatcher::all_gather(Axes axes, Count own_rows) const {
  const Count all_rows = checked_product(own_rows, builder_.mesh().size(axes));
  return {.outward = {exchange_call(axes, Operation::all_gather, size_of_rows(real(all_rows)))},
          .back = {exchange_call(axes, Operation::reduce_scatter, size_of_rows(real(all_rows)))},
          .rows_before = own_rows,
          .rows_after = all_rows};
}

Dispatcher::Exchange Dispatcher::forwarding() const {
  const Count domains = builder_.mesh().size(Axis::expert_far);
  const double arriving =
      std::min(real(token_count_) * routing_.parts_reached(expert_ranks_) * imbalance_, real(received_rows_));
  std::vector<Kernel> calls;
  if (domains > 1) {
    const double crossing =
        std::min(real(token_count_) * routing_.parts_reached(domains) * routing_.imbalance(work_, domains), arriving);
    calls.push_back(
        exchange_call(Axis::expert_far, Operation::all_to_all, size_of_rows(crossing), domains < expert_ranks_));
  }
  if (domains < expert_ranks_)
    calls.push_back(exchange_call(Axis::expert_near, Operation::all_to_all, size_of_rows(arriving)));
  return {.outward = calls, .back = calls, .rows_before = token_count_, .rows_after = round_to_count(arriving)};
}

/// Returns what learns the count of each expert's rows, for the host to size its buffers and its matmuls.
std::vector<Kernel> Dispatcher::count_rows() const {
  const bool needs_counts = !exchanges_.empty() || work_.is_sequential || work_.sends_scores;
  if (!needs_counts || work_.capacity_factor) return {};
  const Bytes counts = Bytes(8) * routing_.experts;
  std::vector<Kernel> kernels;
  if (expert_ranks_ > 1 && work_.dispatch == Dispatch::all_to_all) {
    kernels = {work_.sends_scores
                   ? CollectiveCall{expert_parallel, Operation::all_gather, counts * expert_ranks_ * tensor_ranks_}
                   : CollectiveCall{Axis::expert, Operation::all_to_all, counts}};
  }
  kernels.insert(kernels.end(), {Elementwise{counts, 2}, HostWait{}});
  return kernels;
}

Activation Dispatcher::exchange(const Activation& input, const Exchange& calls, bool is_outward) {
  const Activation output =
      builder_.activation(checked_product(is_outward ? calls.rows_after : calls.rows_before, width_), input.format);
  builder_.add({.inputs = {input.id},
                .outputs = {output.id},
                .forward = is_outward ? calls.outward : calls.back,
                .backward = is_outward ? calls.back : calls.outward,
                .role = Role::exchange});
  return output;
}

Activation Dispatcher::permute(const Activation& input, Count count) {
  return rearrange(builder_, input, checked_product(count, width_));
}

Activation Dispatcher::dispatch() {
  // The first operator of the dispatch learns the counts before it does anything else.
  std::vector<Operator>& operators = builder_.graph().blocks.back().operators;
  const std::size_t first = operators.size();
  Activation moved = sends_rows() ? permute(tokens_, sent_rows_) : tokens_;
  for (const Exchange& calls : exchanges_) moved = exchange(moved, calls, true);
  if (!sends_rows() || sorts_rows()) moved = permute(moved, rows());
  const std::vector<Kernel> counting = count_rows();
  operators[first].forward.insert(operators[first].forward.begin(), counting.begin(), counting.end());
  return moved;
}

Activation Dispatcher::combine(const Activation& results, const Activation& scores) {
  const auto weighted_sum = [&](const Activation& input, Count count) {
    const Activation output = builder_.activation(checked_product(count, width_), tokens_.format);
    const Kernel kernel =
        work_.sends_scores ? Elementwise{input.size + output.size} : Elementwise{input.size * 3 + output.size, 2};
    builder_.add({.inputs = {input.id, scores.id},
                  .outputs = {output.id},
                  .saved = work_.sends_scores ? std::vector{scores.id} : std::vector{input.id, scores.id},
                  .forward = {kernel},
                  .backward = {kernel}});
    return output;
  };
  Activation moved = results;
  if (!sends_rows()) {
    moved = weighted_sum(moved, exchanges_.back().rows_after);
  } else if (sorts_rows()) {
    moved = permute(moved, rows());
  }
  for (auto calls = exchanges_.rbegin(); calls != exchanges_.rend(); ++calls) moved = exchange(moved, *calls, false);
  return sends_rows() ? weighted_sum(moved, token_count_) : moved;
}

}  // namespace steptime::models
