// Each NVLink domain sums onto its head, the heads all-reduce in a ring, and each passes the result round its NVLink
// domain. Over M NVLink domains, a head sends 2 (M - 1) S / M on the network, as in any ring (Patarasuk and Yuan,
// 2009).
#include "sim/collectives/algorithms.hpp"

namespace steptime::sim {
namespace {

enum Phase { sum_inside, between_domains, share_inside, phase_count };

void connect_in_hierarchy(const Shape& shape, Peer peer, std::vector<Connection>& out) {
  const int nvlink_domain = shape.domain_of(peer);
  const int nvlink_domains = shape.nvlink_domains();
  const Peer head = shape.head(nvlink_domain);
  const Peer next = peer == shape.tail(nvlink_domain) ? head : peer + 1;
  if (peer != head) {
    out.push_back(
        {.from = peer, .to = next, .phase = sum_inside, .width = nvlink_domains, .adding = 1, .awaited_stage = 0});
  } else if (nvlink_domains > 1) {
    Connection& connection = out.emplace_back(ring_connection(Operation::all_reduce, nvlink_domain, nvlink_domains));
    connection.from = head;
    connection.to = shape.head((nvlink_domain + 1) % nvlink_domains);
    connection.phase = between_domains;
  }
  if (next != head)
    out.push_back({.from = peer, .to = next, .phase = share_inside, .width = nvlink_domains, .awaited_stage = 0});
}

Schedule hierarchical_schedule(const Shape& shape) {
  return {.chunks = shape.nvlink_domains(), .phases = phase_count, .connections_from = [shape](Peer peer, auto& out) {
            if (peer < shape.ranks()) connect_in_hierarchy(shape, peer, out);
          }};
}

}  // namespace

Algorithm hierarchical_algorithm() {
  using enum Operation;
  static const AlgorithmTraits traits{.name = "hierarchical",
                                      .schedule = hierarchical_schedule,
                                      .spread = Spread::rings,
                                      .serves = {all_reduce},
                                      .min_domains = 2};
  return Algorithm(traits);
}

}  // namespace steptime::sim
