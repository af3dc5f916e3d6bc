#include "sim/analysis/collective_sweep.hpp"

namespace steptime::sim {

CollectiveSweep sweep_collective(const Platform& platform, Operation operation, const std::vector<Bytes>& sizes,
                                 int max_links, const Progress& progress) {
  const int ranks = platform.cluster.ranks();
  Job job{{{"all ranks", ranks}}, {{}}, std::vector<int>(ranks)};
  const topologies::Topology topology(platform.cluster);
  CollectiveTuner tuner(topology, job.communicators, platform.collectives);

  CollectiveSweep sweep{operation, ranks};
  std::map<Collective, Count> calls;
  for (const Bytes size : sizes) {
    const Collective collective{0, operation, size};
    job.programs.front().tasks = TaskList({Task{.work = collective}});
    const Duration time = run_on_network(job, tuner, progress.part(length(sweep.points), length(sizes))).end;
    const CollectivePlan& plan = tuner.plan(collective);
    sweep.points.push_back(
        {.size = size, .time = time, .algorithm = plan.method.algorithm, .protocol = plan.encoding.protocol});
    sweep.total_time += time;
    ++calls[collective];
  }
  sweep.traffic = measure_traffic(tuner, calls, max_links);
  sweep.calibration = assess_calibration(platform, calls.empty() ? Bytes() : calls.rbegin()->first.size, false);
  return sweep;
}

std::vector<Duration> times_alone(const Platform& platform, Operation operation, const std::vector<Bytes>& sizes) {
  const std::vector<Communicator> communicators{{"all ranks", platform.cluster.ranks()}};
  const topologies::Topology topology(platform.cluster);
  CollectiveTuner tuner(topology, communicators, platform.collectives);
  std::vector<Duration> times;
  times.reserve(sizes.size());
  for (const Bytes size : sizes) times.push_back(tuner.plan({0, operation, size}).time_alone);
  return times;
}

}  // namespace steptime::sim
