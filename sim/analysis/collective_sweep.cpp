#include "sim/analysis/collective_sweep.hpp"

namespace steptime {

double CollectiveSweep::bus_bandwidth(const SweepPoint& point) const {
  const double others = real(ranks - 1) / ranks;
  const double factor = operation == Operation::all_reduce                                       ? 2 * others
                        : operation == Operation::broadcast || operation == Operation::send_recv ? 1
                                                                                                 : others;
  return point.algorithm_bandwidth() * factor;
}

CollectiveSweep sweep_collective(const Platform& platform, Operation operation, const std::vector<Bytes>& sizes) {
  const int ranks = platform.cluster.ranks();
  Job job{{{"all ranks", ranks}}, {{}}, std::vector<int>(ranks)};
  for (const Bytes size : sizes) job.programs.front().tasks.push_back({.collective = Collective{0, operation, size}});
  const Simulation simulation = simulate(job, platform.cluster, platform.collectives);

  CollectiveSweep sweep{operation, ranks};
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    const Span& span = simulation.timeline.of_rank(0)[index];
    const Plan& plan = simulation.plans.at({0, operation, sizes[index]});
    sweep.points.push_back({sizes[index], span.end - span.start, plan.method.algorithm, plan.encoding.protocol});
  }
  return sweep;
}

}  // namespace steptime
