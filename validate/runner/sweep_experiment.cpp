#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "sim/engine/program.hpp"
#include "validate/runner/collective_runner.hpp"
#include "validate/runner/experiments.hpp"
#include "validate/runner/growing_line.hpp"
#include "validate/runner/team.hpp"

namespace steptime::validate {
namespace {

/// Past this time a collective is bound by bandwidth, and larger sizes would teach nothing more.
constexpr Duration slow_collective = milliseconds(200);
/// Free memory must be this many times a collective's size: for the input, the output, a switch's buffer and arriving
/// data, with a margin.
constexpr double buffers_needed = 8;

std::vector<Bytes> default_sizes(Transport& transport, Operation operation) {
  // As in nccl-tests, blocks are multiples of 16 bytes, without which NCCL is slower.
  const Count multiple = sim::has_blocks(operation) ? Count{16} * transport.ranks() : 1;
  const double room = min_over_ranks(transport, real(transport.processor().memory().free.count()));
  const Bytes largest = transport.processor().is_gpu() ? gibibytes(4) : mebibytes(256);
  std::vector<Bytes> sizes;
  for (Bytes size = kibibytes(1); size <= largest && real(size.count()) * buffers_needed < room; size = size * 2) {
    if (size.count() >= multiple) sizes.emplace_back(size.count() / multiple * multiple);
  }
  return sizes;
}

void sweep(const Experiment& experiment, const SweepPlan& request, Operation operation, const sim::Platform& platform,
           Json line) {
  Transport& transport = experiment.transport;
  const topologies::Topology topology(platform.cluster);
  const std::vector<sim::Communicator> communicators{{"all ranks", transport.ranks()}};
  sim::CollectiveTuner tuner(topology, communicators, platform.collectives);
  CollectiveRunner runner(transport, tuner, 0, all_ranks, sim::compute_stream, request.executor);

  line["collective"] = operation_name(operation);
  const std::optional<sim::Algorithm> wanted = platform.collectives.algorithm;
  if (request.executor == Executor::schedule && wanted && (*wanted)->multicasts)
    line.emplace("unrepresentative", "a rank played the switch");
  GrowingLine growing(experiment.observer, std::move(line), "points");

  for (const Bytes size : request.sizes.empty() ? default_sizes(transport, operation) : request.sizes) {
    const sim::Collective collective{0, operation, runner.real_size({0, operation, size})};
    const std::string subject = fmt::format(
        "{} {}", operation_name(operation),
        request.executor == Executor::library ? transport.name() : tuner.plan(collective).method.algorithm->name);
    const std::string full_subject = fmt::format("{} of {}", subject, to_text(collective.size));
    const auto once = [&] { runner.enqueue(collective); };
    runner.prepare(collective);
    runner.verify(collective, once);
    demand_right_data(transport, full_subject);
    Timing timing;
    runner.verify(collective, [&] { timing = time_work(transport, experiment.effort, once); });
    demand_right_data(transport, full_subject);

    const double bus_rate =
        real(collective.size.count()) / seconds(timing.time) * sim::bus_factor(operation, transport.ranks());
    const bool is_host_bound =
        transport.processor().is_gpu() && max_over_ranks(transport, timing.is_host_bound() ? 1 : 0) > 0;
    if (is_host_bound) growing.mark_launch_bound(collective.size);
    growing.add({collective.size.count()}, {.subject = subject,
                                            .extent = to_text(collective.size),
                                            .timing = timing,
                                            .remark = to_text(Bandwidth(round_to_count(bus_rate))) +
                                                      (is_host_bound ? " bus; bound by the host" : " bus")});
    if (request.sizes.empty() && timing.time > slow_collective) break;
  }
  growing.flush();
}

}  // namespace

void measure_collectives(const Experiment& experiment, const SweepPlan& request) {
  if (experiment.transport.ranks() < 2)
    throw InputError(
        "collectives need at least two ranks; start more with mpirun or srun, or for threads and nccl with --ranks");
  const auto sweep_all = [&](const std::vector<Operation>& some, const std::vector<std::string>& assignments) {
    sim::Reading reading;
    const sim::Platform platform = sim::read_platform(experiment.site.settings(request.executor, assignments), reading);
    for (const Operation operation : some)
      sweep(experiment, request, operation, platform, experiment.site.line(reading, request.executor));
  };
  if (request.executor == Executor::library || request.algorithms.empty()) return sweep_all(request.operations, {});

  sim::Reading reading;
  const topologies::Cluster cluster = sim::read_platform(experiment.site.settings(request.executor), reading).cluster;
  bool ran_any = false;
  for (const sim::Algorithm algorithm : request.algorithms) {
    std::vector<Operation> served = request.operations;
    std::erase_if(served, [&](Operation operation) {
      return sim::nearest_able(algorithm, operation, cluster.spans_fabrics() ? 2 : 1) != algorithm;
    });
    if (served.empty() || (algorithm->multicasts && cluster.fabric.multicast_efficiency == 0)) {
      experiment.observer.note(fmt::format("{} does not suit this cluster and these operations", algorithm->name));
      continue;
    }
    sweep_all(served, {fmt::format("collectives.algorithm={}", algorithm->name)});
    ran_any = true;
  }
  if (!ran_any) throw InputError("--algorithm: nothing is left to run");
}

}  // namespace steptime::validate
