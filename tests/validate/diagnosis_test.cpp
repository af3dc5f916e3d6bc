#include <fmt/format.h>

#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// Two steps of 100 ms. The rank computes for `work` ms, and then an all-reduce ends at 90 ms.
std::string rank_trace(int rank, double work) {
  Json trace{{"distributedInfo", {{"backend", "nccl"}, {"rank", rank}, {"world_size", 4}}},
             {"host_name", fmt::format("host{}", rank)}};
  for (int step = 0; step < 2; ++step) {
    const auto add = [&](const char* category, const std::string& name, double start, double end) {
      // The hosts' clocks are far apart.
      trace["traceEvents"].push_back({{"ph", "X"},
                                      {"cat", category},
                                      {"name", name},
                                      {"tid", 1},
                                      {"ts", 1e9 * rank + 1e3 * (100 * step + start)},
                                      {"dur", 1e3 * (end - start)}});
    };
    add("user_annotation", fmt::format("ProfilerStep#{}", step), 0, 100);
    add("kernel", "gemm", 0, work);
    add("kernel", "ncclDevKernel_AllReduce_Sum_bf16_RING_LL", work, 90);
  }
  return trace.dump();
}

/// The log of a 1 GiB all-reduce between two hosts of one GPU.
std::string pair_log(int first, int second, double gigabytes_a_second) {
  return fmt::format(
      R"(# nThread 1 nGpus 1 minBytes 1073741824 maxBytes 1073741824 step: 2(factor) warmup iters: 5 iters: 20 agg iters: 1 validation: 1 graph: 0
#  Rank  0 Group  0 Pid 1 on node{0} device  0 [0x07] NVIDIA A100-SXM4-80GB
#  Rank  1 Group  0 Pid 1 on node{1} device  0 [0x07] NVIDIA A100-SXM4-80GB
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
  1073741824     268435456     float     sum      -1  {2:.0f}  {3:.2f}  {3:.2f}      0  {2:.0f}  {3:.2f}  {3:.2f}      0
# Out of bounds values : 0 OK
# Avg bus bandwidth    : {3:.2f}
)",
      first, second, 1073.741824e3 / gigabytes_a_second, gigabytes_a_second);
}

/// Checks a ring of pairs, whose rates are given in order.
Outcome check_ring(const std::vector<double>& rates, const std::string& extra_file = "notes") {
  const ScratchFolder folder;
  for (int node = 0; node < length(rates); ++node)
    folder.write(fmt::format("logs/{}.log", node), pair_log(node, (node + 1) % length(rates), rates[node]));
  folder.write("logs/extra.txt", extra_file);
  const std::string site =
      folder.write("site.json", R"({"cluster": {"gpu": "a100-sxm-80gb", "network": {"bandwidth": "100 Gbit/s"}}})");
  return command({"check", folder.path("logs"), "--scenario", site, "--tolerance", "15%", "--json"});
}

}  // namespace

TEST_CASE("Traces split each rank's step, and name the rank that the others wait for", "[diagnosis]") {
  const auto check_ranks = [](const std::vector<double>& work) {
    const ScratchFolder folder;
    for (int rank = 0; rank < length(work); ++rank)
      folder.write(fmt::format("{}.json", rank), rank_trace(rank, work[rank]));
    return json(command({"check", folder.path(""), "--json"}).output);
  };
  const Json slow = check_ranks({40, 41, 80, 40});
  CHECK(slow["stragglers"] == Json::array({2}));
  for (const auto& [key, time] :
       {std::pair{"compute_s", 0.04}, {"waiting_s", 0.04}, {"transfer_s", 0.01}, {"other_s", 0.01}})
    CHECK_THAT(slow["ranks"][0][key].get<double>(), WithinAbs(time, 1e-9));
  CHECK(slow["ranks"][2]["waiting_s"] == 0);
  CHECK(check_ranks({40, 41, 42, 40})["stragglers"].empty());
  CHECK(check_ranks({80, 40})["stragglers"] == Json::array({0}));
}

TEST_CASE("A folder of logs names the host that is slow with both its partners", "[diagnosis]") {
  const Outcome healthy = check_ring({12, 11.8, 12, 11.9, 12});
  CAPTURE(healthy.errors);
  CHECK(healthy.status == 0);
  CHECK(json(healthy.output)["slow_hosts"].empty());

  for (const std::vector<double>& rates : {std::vector<double>{12, 6, 6, 12, 12}, {12, 6, 6}}) {
    const Outcome halved = check_ring(rates);
    CHECK(halved.status == 4);
    CHECK(json(halved.output)["slow_hosts"] == Json::array({"node2"}));
    CHECK_THAT(json(halved.output)["hosts"][0]["network"]["of_peers"].get<double>(), WithinRel(0.5, 1e-4));
  }
}

TEST_CASE("The gate also fails on a slow path, on a cluster that is slow throughout, and on a failed test",
          "[diagnosis]") {
  const Outcome path = check_ring({12, 6, 12, 12, 12});
  CHECK(path.status == 4);
  CHECK(json(path.output)["slow_paths"] == json(R"([["node1", "node2"]])"));

  const Outcome all = check_ring({6, 6, 6, 6});
  CHECK(all.status == 4);
  CHECK(json(all.output)["slow_hosts"].empty());
  CHECK(json(all.output)["hosts_below_prediction"].size() == 4);
  CHECK(check_ring({12, 12, 12}, "node7: Test NCCL failure common.cu:1005 'unhandled system error'").status == 4);
}

}  // namespace steptime::testing
