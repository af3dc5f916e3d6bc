#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "validate/runner/collective_runner.hpp"
#include "validate/runner/experiments.hpp"
#include "validate/runner/matrices.hpp"
#include "validate/runner/team.hpp"

namespace steptime::validate {
namespace {

constexpr Duration long_enough = milliseconds(100);
constexpr models::MatmulShape gpu_test_shape{8192, 8192, 8192};
constexpr models::MatmulShape host_test_shape{128, 128, 128};

/// Nodes that run one all-reduce together.
using NodeTeam = std::vector<int>;

/// Pairs each node with its neighbours in a ring, in rounds in which no node is in two pairs.
std::vector<std::vector<NodeTeam>> pair_rounds(int nodes) {
  std::vector<std::vector<NodeTeam>> rounds(nodes <= 2 ? nodes - 1 : 2 + nodes % 2);
  for (int node = 0; node < (nodes <= 2 ? nodes - 1 : nodes); ++node) {
    std::vector<NodeTeam>& round = node + 1 == nodes ? rounds.back() : rounds[node % 2];
    round.push_back({std::min(node, (node + 1) % nodes), std::max(node, (node + 1) % nodes)});
  }
  return rounds;
}

class HealthCheck {
 public:
  HealthCheck(const Experiment& experiment, Executor executor, std::optional<Bytes> size)
      : experiment_(experiment), transport_(experiment.transport), executor_(executor), size_(size) {
    sim::Reading reading;
    const topologies::Cluster cluster = sim::read_platform(experiment.site.settings(executor), reading).cluster;
    gpus_ = cluster.nodes.front().gpus;
    if (std::ranges::count(cluster.nodes, gpus_, &topologies::Node::gpus) < std::ssize(cluster.nodes))
      throw InputError("health compares equal nodes; launch equally many ranks on each");
    format_ = !transport_.processor().is_gpu()  ? NumberFormat::fp32
              : cluster.gpu().bf16 > FlopRate() ? NumberFormat::bf16
                                                : NumberFormat::fp16;
    const std::vector<std::string>& hosts = experiment.site.hosts();
    for (int node = 0; node < length(cluster.nodes); ++node)
      names_.push_back(hosts.size() == cluster.nodes.size() ? hosts[node] : cluster.node_name(node));
  }

  void run() {
    test_matrices();
    std::vector<NodeTeam> alone;
    alone.reserve(names_.size());
    for (int node = 0; node < length(names_); ++node) alone.push_back({node});
    if (gpus_ > 1) test_all_reduce({alone});
    if (names_.size() > 1) test_all_reduce(pair_rounds(length(names_)));
    if (names_.size() == 2)
      experiment_.observer.note("with two nodes there is one pair, so a slow network cannot be put down to either");
  }

 private:
  std::vector<Timing> all_timings(const Timing& own) const {
    std::vector<Timing> timings;
    for (const std::vector<double>& numbers : gather_numbers(transport_, {seconds(own.time), own.spread}))
      timings.push_back({from_seconds(numbers[0]), numbers[1]});
    return timings;
  }

  void test_matrices() {
    const models::MatmulShape shape = transport_.processor().is_gpu() ? gpu_test_shape : host_test_shape;
    const Matrices matrices(transport_, shape, format_);
    matrices.multiply();
    const Effort effort{experiment_.effort.samples, experiment_.effort.sample_time * 2, 2000};
    const std::vector<Timing> timings =
        all_timings(time_work(transport_, effort, [&] { matrices.multiply(); }, {transport_.rank()}));
    matrices.verify();
    Json line = experiment_.site.line(Json{{"cluster", {{"gpu", experiment_.site.gpu()}}}});
    for (Rank rank = 0; rank < length(timings); ++rank) {
      const double time = seconds(timings[rank].time);
      line.update({{"hosts", Json::array({names_[rank / gpus_]})},
                   {"gpu_index", rank % gpus_},
                   {"format", number_formats.name(format_)},
                   {"products", Json::array({{shape.rows, shape.inner, shape.columns, time}})}});
      experiment_.observer.observe({.subject = fmt::format("{} gpu {}", names_[rank / gpus_], rank % gpus_),
                                    .extent = models::to_text(shape),
                                    .timing = timings[rank],
                                    .remark = fmt::format("{:.3g} TFLOP/s", shape.flops() / time / 1e12)});
      experiment_.observer.record(line);
    }
  }

  std::vector<Rank> own_team(const std::vector<NodeTeam>& teams) const {
    const auto found = std::ranges::find_if(
        teams, [&](const NodeTeam& team) { return std::ranges::count(team, transport_.rank() / gpus_) > 0; });
    if (found == teams.end()) return {transport_.rank()};
    std::vector<Rank> members;
    for (const int node : *found) {
      for (int gpu = 0; gpu < gpus_; ++gpu) members.push_back(node * gpus_ + gpu);
    }
    return members;
  }

  /// Times one round, whose teams all run at once. If `size` is unset, this finds a size and stores it for later
  /// rounds.
  std::vector<Timing> time_round(const std::vector<NodeTeam>& teams, sim::CollectiveTuner& tuner,
                                 std::optional<Bytes>& size) {
    const std::vector<Rank> members = own_team(teams);
    const GroupId group = transport_.open_group(members);
    std::optional<CollectiveRunner> runner;
    if (members.size() > 1)
      runner.emplace(transport_, tuner, 0, group, sim::compute_stream, executor_,
                     static_cast<Rank>(std::ranges::find(members, transport_.rank()) - members.begin()));
    const Bytes largest = transport_.processor().is_gpu() ? gibibytes(1) : mebibytes(16);
    for (Bytes tried = size.value_or(transport_.processor().is_gpu() ? mebibytes(64) : kibibytes(256));;
         tried = tried * 4) {
      const sim::Collective collective{0, Operation::all_reduce, tried};
      const auto once = [&] {
        if (runner) runner->enqueue(collective);
      };
      if (runner) {
        runner->prepare(collective);
        runner->verify(collective, once);
      }
      demand_right_data(transport_, "an all-reduce of " + to_text(tried));
      std::vector<Timing> timings = all_timings(time_work(transport_, experiment_.effort, once, members));
      if (size || tried >= largest || std::ranges::max(timings, {}, &Timing::time).time >= long_enough) {
        size = tried;
        return timings;
      }
    }
  }

  void test_all_reduce(const std::vector<std::vector<NodeTeam>>& rounds) {
    const int nodes = length(rounds.front().front());
    sim::Reading reading;
    const sim::Platform platform = sim::read_platform(
        experiment_.site.settings(executor_, {fmt::format("cluster.nodes={}", nodes), "cluster.placement=null",
                                              "cluster.overrides=null", "faults=null"}),
        reading);
    const topologies::Topology topology(platform.cluster);
    const std::vector<sim::Communicator> communicators{{"team", nodes * gpus_}};
    sim::CollectiveTuner tuner(topology, communicators, platform.collectives);
    Json line = experiment_.site.line(reading, executor_);
    std::optional<Bytes> size = size_;
    for (const std::vector<NodeTeam>& teams : rounds) {
      const std::vector<Timing> timings = time_round(teams, tuner, size);
      for (const NodeTeam& team : teams) {
        std::vector<std::string> hosts;
        for (const int node : team) hosts.push_back(names_[node]);
        const Timing& timing = timings[Count{team.front()} * gpus_];
        line.update({{"hosts", hosts},
                     {"collective", operation_name(Operation::all_reduce)},
                     {"points", Json::array({{size->count(), seconds(timing.time)}})}});
        const double rate =
            real(size->count()) / seconds(timing.time) * sim::bus_factor(Operation::all_reduce, nodes * gpus_);
        experiment_.observer.observe({.subject = fmt::format("{}", fmt::join(hosts, " and ")),
                                      .extent = to_text(*size),
                                      .timing = timing,
                                      .remark = to_text(Bandwidth(round_to_count(rate))) + " bus"});
        experiment_.observer.record(line);
      }
    }
  }

  const Experiment& experiment_;
  Transport& transport_;
  Executor executor_;
  std::optional<Bytes> size_;
  int gpus_ = 1;
  NumberFormat format_ = NumberFormat::fp32;
  /// The name of each node.
  std::vector<std::string> names_;
};

}  // namespace

void measure_health(const Experiment& experiment, Executor executor, std::optional<Bytes> size) {
  HealthCheck(experiment, executor, size).run();
}

}  // namespace steptime::validate
