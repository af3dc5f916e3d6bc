#include "sim/analysis/collective_sweep.hpp"

namespace steptime {

double CollectiveSweep::bus_bandwidth(const SweepPoint& point) const {
  const double others = real(ranks - 1) / ranks;
  const double factor = operation == Operation::all_reduce                                       ? 2 * others
                        : operation == Operation::broadcast || operation == Operation::send_recv ? 1
                                                                                                 : others;
  return point.algorithm_bandwidth() * factor;
}

CollectiveSweep sweep_collective(const Platform& platform, Operation operation, const std::vector<Bytes>& sizes,
                                 int most_links) {
  const int ranks = platform.cluster.ranks();
  Job job{{{"all ranks", ranks}}, {{}}, std::vector<int>(ranks)};
  const Topology topology(platform.cluster);
  Planner planner(topology, job.communicators, platform.collectives);

  CollectiveSweep sweep{operation, ranks};
  std::map<Collective, Count> calls;
  for (const Bytes size : sizes) {
    const Collective collective{0, operation, size};
    job.programs.front().tasks = {{.collective = collective}};
    const Duration time = run_on_network(job, planner).end;
    const Plan& plan = planner.plan(collective);
    sweep.points.push_back({size, time, plan.method.algorithm, plan.encoding.protocol});
    sweep.total_time += time;
    ++calls[collective];
  }
  sweep.traffic = measure_traffic(planner, calls, most_links);
  return sweep;
}

}  // namespace steptime
