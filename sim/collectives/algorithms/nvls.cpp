// The NVSwitch adds and multicasts, so a GPU sends S (1 + 1 / N) where a ring sends nearly 2 S. Between NVLink domains,
// the heads use the same two trees. Source: NCCL 2.28, src/graph/tuning.cc and src/graph/connect.cc.
#include "sim/collectives/algorithms.hpp"
#include "sim/collectives/binary_trees.hpp"

namespace steptime::sim {
namespace {

enum Stage { to_switch, up, down, to_all };

/// A channel's sum goes from the switch to the NVLink domain's head and back. Each channel has its own head, so
/// together the channels spread that load.
void connect_all_reduce(const Shape& shape, Peer peer, std::vector<Connection>& out) {
  const int nvlink_domain = shape.domain_of(peer);
  const Peer head = shape.head(nvlink_domain);
  const Peer hub = shape.switch_of(nvlink_domain);
  if (peer == hub) {
    out.push_back({.from = hub, .to = head, .adding = 1, .stage = up, .awaited_stage = to_switch});
    for (Peer rank = head; rank <= shape.tail(nvlink_domain); ++rank) {
      out.push_back({.from = hub, .to = rank, .stage = to_all, .awaited_stage = down});
    }
    return;
  }
  out.push_back({.from = peer, .to = hub, .adding = 1, .gives_away = peer == head, .stage = to_switch});
  if (peer != head) return;

  const TreeNeighbours neighbours = tree_neighbours(nvlink_domain, shape.nvlink_domains(), shape.second_tree);
  if (neighbours.parent)
    out.push_back({.from = head, .to = shape.head(*neighbours.parent), .adding = 1, .stage = up, .awaited_stage = up});
  const int whole_after = neighbours.parent ? down : up;
  for (const int child : neighbours.children) {
    out.push_back({.from = head, .to = shape.head(child), .stage = down, .awaited_stage = whole_after});
  }
  out.push_back({.from = head, .to = hub, .stage = down, .awaited_stage = whole_after});
}

/// A reduce-scatter sends everything up and one chunk down; an all-gather, the reverse.
void connect_half(const Shape& shape, Peer peer, std::vector<Connection>& out) {
  const int ranks = shape.ranks();
  const bool sums = shape.operation == Operation::reduce_scatter;
  const Peer hub = shape.switch_of(0);
  if (peer != hub) {
    out.push_back(
        {.from = peer, .to = hub, .first_chunk = sums ? 0 : peer, .width = sums ? ranks : 1, .adding = sums ? 1 : 0});
    return;
  }
  for (Peer rank = 0; rank < ranks; ++rank) {
    out.push_back({.from = hub,
                   .to = rank,
                   .first_chunk = sums ? rank : 0,
                   .width = sums ? 1 : ranks,
                   .stage = to_all,
                   .awaited_stage = to_switch});
  }
}

Schedule nvls_schedule(const Shape& shape) {
  const bool is_all_reduce = shape.operation == Operation::all_reduce;
  return {.chunks = is_all_reduce ? 1 : shape.ranks(), .connections_from = [=](Peer peer, auto& out) {
            const auto connect = is_all_reduce ? connect_all_reduce : connect_half;
            if (shape.ranks() > 1) connect(shape, peer, out);
          }};
}

}  // namespace

Algorithm nvls_algorithm() {
  using enum Operation;
  static const AlgorithmTraits traits{.name = "nvls",
                                      .schedule = nvls_schedule,
                                      .spread = Spread::heads,
                                      .serves = {all_reduce, all_gather, reduce_scatter},
                                      .multicasts = true};
  return Algorithm(traits);
}

}  // namespace steptime::sim
