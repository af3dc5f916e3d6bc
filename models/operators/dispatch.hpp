// How tokens travel to their experts and back.
//
// A rank has T tokens of width h, and each chooses k of E experts. The P ranks of an expert group each hold E/P
// experts. The fullest rank gets R = L T k rows, and every rank is taken to be that one. With a capacity factor c,
// every expert gets exactly ceil(c T k / E) rows from each rank.
//
//   all-to-all   The tokens are permuted into T k rows, R rows arrive, and they are sorted by expert. An expert-tensor
//                group then all-gathers its rows.
//   all-gather   Every rank gathers all the group's tokens, and picks out its own rows.
//   forwarding   DeepEP and HybridEP send a token once to each NVLink domain that it needs, and from there once to each
//                rank. The two levels are two all-to-alls that run side by side.
//
// The combine mirrors the dispatch, and backward mirrors both. Unless the rows are padded to a capacity, the host waits
// in forward for the count of each expert's rows.
//
// Under learned routing, the experts' loads have a standard deviation of s sqrt(E/k - 1) times their mean, where s = 1
// would send every token to the same k experts. The fullest of P ranks then has about
//
//   L = 1 + s sqrt(E/k - 1) sqrt((1 - 1/P) P/E) sqrt(2 ln P)
//
// Sources: Megatron-Core 0.21.0, transformer/moe/token_dispatcher.py; torchtitan 0.4.0; deepseek-ai/DeepEP.
#pragma once

#include "models/graph_builder.hpp"

namespace steptime::models {

struct Routing {
  Count experts = 1;
  Count per_token = 1;
  /// The experts form `groups` groups, and a token's experts come from `groups_per_token` of them.
  Count groups = 1;
  Count groups_per_token = 1;

  /// Returns how many of `parts` equal runs of experts an evenly routed token reaches, on average.
  double parts_reached(Count parts) const;
  /// Returns L above.
  double imbalance(const ExpertWork& work, Count ranks) const;

  bool operator==(const Routing&) const = default;
};

class Dispatcher {
 public:
  /// Keeps a reference to `builder`. `tokens` are this rank's, each `width` wide.
  Dispatcher(GraphBuilder& builder, const Routing& routing, const Activation& tokens, Count width);

  /// The rows that this rank's experts get, and those that they would get if routing were even and nothing padded.
  Count rows() const { return received_rows_ * tensor_ranks_; }
  Count useful_rows() const { return std::min(rows(), token_count_ * routing_.per_token * tensor_ranks_); }

  /// Returns this rank's rows, sorted by expert.
  Activation dispatch();
  /// Returns the sum of each of this rank's tokens' results, weighted by its scores.
  Activation combine(const Activation& results, const Activation& scores);

 private:
  /// The collectives that move tokens one way, and those that move them back.
  struct Exchange {
    std::vector<Kernel> outward;
    std::vector<Kernel> back;
    /// The rows that a rank has before and after the outward collectives.
    Count rows_before = 0;
    Count rows_after = 0;
  };

  Bytes size_of_rows(double count) const { return (size_of(tokens_.format) * width_).scaled(count); }
  /// Whether a token is copied for each of its experts, and summed again, on its own rank. Otherwise that happens on
  /// the experts' ranks.
  bool sends_rows() const {
    return exchanges_.empty() || (expert_ranks_ > 1 && work_.dispatch == Dispatch::all_to_all);
  }
  /// Whether rows arrive from several ranks for several experts, and so must be sorted by expert.
  bool sorts_rows() const { return expert_ranks_ > 1 && routing_.experts > expert_ranks_; }
  Exchange all_to_all() const;
  Exchange all_gather(Axes axes, Count own_rows) const;
  Exchange forwarding() const;
  std::vector<Kernel> count_rows() const;
  Activation exchange(const Activation& input, const Exchange& calls, bool is_outward);
  Activation permute(const Activation& input, Count count);

  GraphBuilder& builder_;
  const ExpertWork& work_;
  Routing routing_;
  Activation tokens_;
  Count width_;
  Count token_count_;
  Count expert_ranks_;
  /// The expert-tensor ranks that pool their tokens here. It is one if they are the tensor group, which has done so.
  Count tensor_ranks_;
  Count sent_rows_;
  double imbalance_;
  Count received_rows_;
  /// The exchanges of the dispatch, in order.
  std::vector<Exchange> exchanges_;
};

}  // namespace steptime::models
