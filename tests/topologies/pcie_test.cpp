#include "tests/support.hpp"

namespace steptime::testing {
namespace {

Json machine(const std::string& patch) {
  return with(json(R"({"cluster": {"gpu": "rtx-a6000", "gpus_per_node": 8, "network": {"transport": "ideal"},
      "fabric": {"kind": "pcie", "bandwidth": "10 GB/s", "latency": "0 ns"}}, "collectives": {"algorithm": "ring"}})"),
              patch);
}

constexpr Bytes gigabyte{1'000'000'000};

}  // namespace

TEST_CASE("A ring crosses the link between sockets once each way, and an all-to-all many times", "[topology]") {
  const auto time = [](Operation operation, const std::string& patch) {
    return collective_seconds(machine(patch), operation, gigabyte);
  };
  CHECK_THAT(time(Operation::all_gather, "{}"), WithinRel(7.0 / 8 / 10, 1e-3));
  CHECK_THAT(time(Operation::all_gather, R"({"cluster": {"fabric": {"socket_bandwidth": "5 GB/s"}}})"),
             WithinRel(7.0 / 8 / 5, 1e-3));
  // Four GPUs each send four eighths of their buffer to the other socket.
  CHECK_THAT(time(Operation::all_to_all, R"({"cluster": {"fabric": {"socket_bandwidth": "10 GB/s"}}})"),
             WithinRel(2.0 / 10, 1e-3));
  CHECK_THAT(time(Operation::all_to_all, R"({"cluster": {"fabric": {"socket_bandwidth": "10 GB/s", "sockets": 1}}})"),
             WithinRel(7.0 / 8 / 10, 1e-3));
}

TEST_CASE("NVLink bridges speed up a pair, and not a ring that leaves it", "[topology]") {
  const auto time = [](int gpus) {
    Json scenario = machine(R"({"cluster": {"fabric": {"bridged": 2, "links": 4}}})");
    scenario["cluster"]["gpus_per_node"] = gpus;
    return collective_seconds(scenario, Operation::all_gather, gigabyte);
  };
  CHECK_THAT(time(2), WithinRel(0.5 / (4 * 25), 1e-3));
  CHECK_THAT(time(4), WithinRel(0.75 / 10, 1e-3));
  CHECK_THROWS_WITH(platform_of(machine(R"({"cluster": {"fabric": {"bridged": 2}}})")), contains("give the \"links\""));

  const auto exposed = [](const std::string& fabric) {
    Json scenario = json(R"({"model": "llama-3.2-1b", "cluster": {"gpu": "h100-nvl", "gpus_per_node": 4},
        "parallel": {"tensor": 2}, "training": {"sequence_length": 4096}})");
    scenario["cluster"]["fabric"] = json(fabric);
    return predicted(scenario).breakdown.exposed_by_activity.at(Activity::tensor);
  };
  CHECK(exposed("{}") < exposed(R"({"bridged": 1})") / 3);
}

TEST_CASE("Offload shares the host's cores, its cables and the slot", "[topology]") {
  const auto gpu = [](const std::string& patch) { return platform_of(machine(patch)).cluster.gpu(); };
  CHECK(gpu("{}").host_bandwidth == Bandwidth(22'000'000'000));
  CHECK(gpu(R"({"cluster": {"host_cores": 16}})").host_bandwidth == Bandwidth(5'500'000'000));
  CHECK(gpu(R"({"cluster": {"gpus_per_node": 1}})").host_bandwidth == Bandwidth(44'000'000'000));

  const auto copy = [&](const std::string& patch, Bytes collective) {
    return seconds(DeviceTimes(gpu(patch)).transfer_time(gigabyte, collective)) * 31.5 * 0.75;
  };
  CHECK_THAT(copy("{}", gigabyte * 7), WithinRel(8.0, 1e-6));
  CHECK_THAT(copy(R"({"cluster": {"gpu": "a100-sxm-80gb", "fabric": {"kind": "nvswitch"}}})", gigabyte * 7),
             WithinRel(1.0, 1e-6));
  CHECK_THAT(copy(R"({"cluster": {"fabric": {"gpus_per_switch": 4}}})", {}), WithinRel(4.0, 1e-6));
}

}  // namespace steptime::testing
