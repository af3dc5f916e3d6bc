#include <cmath>

#include "core/hashing.hpp"
#include "tests/support.hpp"
#include "tests/sweep_errors.hpp"
#include "validate/fit/calibrate.hpp"

namespace steptime::testing {
namespace {

Json cluster_of(int nodes, int gpus) {
  return {{"cluster", {{"preset", "dgx-a100"}, {"nodes", nodes}, {"gpus_per_node", gpus}}}};
}

/// Between 1 - spread and 1 + spread.
double noise(double spread, std::uint64_t draw) {
  return 1 + spread * (real(static_cast<Count>(draw % 2001)) / 1000 - 1);
}

/// A line for `scenario`, with the times that the simulator gives once `truth` is merged into that.
Json simulated_sweep(const Json& scenario, const std::string& truth, Operation operation, double spread = 0,
                     int seed = 0, Bytes smallest = kibibytes(1)) {
  Json line{{"scenario", scenario}, {"collective", operation_name(operation)}};
  for (Bytes size = smallest; size <= gibibytes(4); size = size * 2) {
    const std::uint64_t draw = hash_of(seed, size.count(), operation, scenario["cluster"].value("nodes", 1),
                                       scenario["cluster"].value("gpus_per_node", 1));
    line["points"].push_back(
        {size.count(), collective_seconds(with(scenario, truth), operation, size) * noise(spread, draw)});
  }
  return line;
}

std::string lines_text(const std::vector<Json>& lines) {
  std::string text;
  for (const Json& line : lines) text += line.dump() + '\n';
  return text;
}

/// By key, the constants that were determined.
std::map<std::string, double> fitted(const std::vector<Json>& lines, const std::string& library = "nccl") {
  const Evidence evidence = read_evidence({{"test", lines_text(lines)}}, {}, {});
  std::map<std::string, double> constants;
  for (const auto& [hardware, part] : calibrate(evidence.measurements).calibration.parts) {
    if (hardware.library.empty() || hardware.library == library)
      constants.insert(part.constants.begin(), part.constants.end());
  }
  return constants;
}

constexpr const char* slow_nics = R"({"cluster": {"network": {"transport": {"efficiency": 0.7}}}})";

}  // namespace

TEST_CASE("A fit to the simulator's own noisy output recovers the constants that made it", "[fit][slow]") {
  const int seed = GENERATE(range(0, 5));
  // Launches take 1.5 times as long as the preset's, fabric hops 0.7 times and network hops twice.
  const std::string truth = R"({
      "cluster": {"fabric": {"efficiency": 0.72, "handover": {"ll": "0.798 us", "ll128": "1.33 us", "simple": "3.01 us"}},
                  "network": {"transport": {"efficiency": 0.8, "handover": {"ll": "8.4 us", "ll128": "25.2 us", "simple": "27.4 us"}}}},
      "collectives": {"costs": {"ll": {"launch": "10.8 us"}, "ll128": {"launch": "30 us"}, "simple": {"launch": "16.95 us"}}}})";
  std::vector<Json> lines;
  for (const auto& [nodes, gpus] : {std::pair{1, 2}, {1, 8}, {2, 1}, {2, 8}}) {
    for (const Operation operation : {Operation::all_reduce, Operation::all_gather})
      lines.push_back(simulated_sweep(cluster_of(nodes, gpus), truth, operation, 0.05, seed));
  }
  // One point in every sweep is a spike.
  for (Json& line : lines) line["points"][5 + 3 * seed][1] = line["points"][5 + 3 * seed][1].get<double>() * 10;

  const std::map<std::string, double> constants = fitted(lines);
  CHECK_THAT(constants.at("cluster.fabric.efficiency"), WithinRel(0.72, 0.02));
  CHECK_THAT(constants.at("cluster.network.transport.efficiency"), WithinRel(0.8, 0.03));
  CHECK_THAT(constants.at("collectives.costs.ll.launch"), WithinRel(10.8e-6, 0.05));
  CHECK_THAT(constants.at("cluster.fabric.handover.ll"), WithinRel(0.798e-6, 0.08));
  // These two can partly stand in for each other.
  CHECK_THAT(constants.at("cluster.network.transport.handover.ll"), WithinRel(8.4e-6, 0.12));
  CHECK_THAT(constants.at("cluster.network.transport.handover_growth"), WithinRel(7.8e-6, 0.5));
}

TEST_CASE("A fit recovers a GPU's rates and gap from the roofline's equation", "[fit]") {
  // An H100 SXM peaks at 989 TFLOP/s and 3,350 GB/s.
  Json line = json(R"({"format": "bf16", "scenario": {"cluster": {"gpu":
      {"preset": "h100-sxm", "kernels": {"sustained": 0.88, "depth": 0, "tail": "0 us"}}}}})");
  for (const Count side : {2048, 4096, 6144, 8192, 16384})
    line["products"].push_back(
        {side, side, side, (2 * std::pow(side, 3) / (989e12 * 0.7 * 0.88) + 3e-6) * noise(0.02, hash_of(side))});
  for (const Count bytes : {12, 1 << 29, 1 << 30})
    line["traffic"].push_back({bytes, real(bytes) / (3350e9 * 0.9) + 3e-6});
  const std::map<std::string, double> constants = fitted({line});
  CHECK(constants.size() == 3);
  CHECK_THAT(constants.at("cluster.gpu.kernels.best_matrix"), WithinRel(0.7, 0.02));
  CHECK_THAT(constants.at("cluster.gpu.kernels.memory"), WithinRel(0.9, 0.02));
  CHECK_THAT(constants.at("cluster.gpu.kernels.gap"), WithinRel(3e-6, 0.05));
}

TEST_CASE("One compute-bound step scales the kernels, and leaves the network alone", "[fit]") {
  const Json scenario =
      with(cluster_of(2, 8),
           R"({"model": "llama-3-8b", "parallel": {"strategy": "fsdp"}, "training": {"sequence_length": 4096}})");
  const Duration time =
      predicted(with(scenario, R"({"cluster": {"gpu": {"kernels": {"step_factor": 1.25}}}})")).step_time;
  const std::map<std::string, double> constants = fitted({{{"scenario", scenario}, {"step_time_s", seconds(time)}}});
  Json calibrated = with(scenario, R"({"cluster": {"gpu": {"kernels": {}}}})");
  for (const auto& [key, value] : constants) {
    CHECK(key.starts_with("cluster.gpu.kernels."));
    calibrated[Json::json_pointer(pointer_to(key))] = value;
  }
  CHECK_THAT(predicted(calibrated).step_time / time, WithinAbs(1, 0.025));
}

TEST_CASE("A fit leaves alone what its data cannot determine", "[fit]") {
  const Json large = simulated_sweep(cluster_of(2, 1), slow_nics, Operation::all_gather, 0, 0, mebibytes(512));
  const std::map<std::string, double> constants = fitted({large});
  CHECK(constants.size() == 1);
  CHECK_THAT(constants.at("cluster.network.transport.efficiency"), WithinRel(0.7, 0.01));

  // Nor does it touch what the scenario states, or NCCL's constants for the times of our own Schedules.
  CHECK_FALSE(fitted({with(large, R"({"scenario": )" + std::string(slow_nics) + "}")})
                  .contains("cluster.network.transport.efficiency"));
  CHECK(fitted({with(large, R"({"executor": "schedule"})")}).empty());
  CHECK(fitted({with(large, R"({"executor": "schedule"})")}, "schedule")
            .contains("cluster.network.transport.efficiency"));
}

TEST_CASE("A latency that the data rules out is not put back for having no slope", "[fit]") {
  const Json scenario =
      json(R"({"cluster": {"gpu": "cpu", "nodes": 3, "network": {"transport": "tcp", "bandwidth": "50 Mbit/s"}},
                                 "collectives": {"library": "mpi"}})");
  const std::string no_latency = R"({"cluster": {"network": {"transport": {"handover": {"simple": "0 us"}}}}})";
  CHECK(fitted({simulated_sweep(scenario, no_latency, Operation::all_reduce)}, "mpi")
            .at("cluster.network.transport.handover.simple") < 10e-6);
}

TEST_CASE("Large collectives and NCCL's sends teach a fit nothing of launches", "[fit]") {
  Json large = simulated_sweep(cluster_of(2, 8), "{}", Operation::all_gather, 0, 0, mebibytes(64));
  for (Json& point : large["points"]) point[1] = point[1].get<double>() + 200e-6;
  Json sends = simulated_sweep(cluster_of(2, 8), "{}", Operation::ring_shift);
  for (Json& point : sends["points"]) point[1] = point[1].get<double>() * 3;
  CHECK_FALSE(fitted({large, sends}).contains("collectives.costs.simple.launch"));
}

TEST_CASE("A calibration keeps to the hardware that it knows, and repeats its warnings", "[fit]") {
  const ScratchFolder folder;
  const std::string calibration = folder.path("c.json");
  const auto calibrated = [&](const Json& line, const Json& scenario) {
    REQUIRE(command({"calibrate", "-", "-o", calibration}, line.dump()).status == 0);
    return with(scenario, Json{{"calibration", calibration}}.dump());
  };

  const Json hosts = json(R"({"cluster": {"gpu": "cpu", "gpus_per_node": 4}})");
  const Json on_threads =
      simulated_sweep(with(hosts, R"({"collectives": {"library": "threads"}})"), "{}", Operation::all_reduce);
  CHECK(platform_of(calibrated(on_threads, hosts)).collectives.library == "threads");
  CHECK(platform_of(calibrated(on_threads, cluster_of(2, 8))).collectives.library == "nccl");

  const Json on_the_side =
      simulated_sweep(with(cluster_of(1, 8), R"({"collectives": {"library": "gloo"}})"), "{}", Operation::all_reduce);
  CHECK(platform_of(calibrated(with(on_the_side, R"({"in_job": true})"), cluster_of(1, 8))).collectives.library ==
        "nccl");

  // 0.7 of 200 Gbit/s is taken for just that, which says nothing of NICs twice as quick.
  Json undescribed = simulated_sweep(cluster_of(2, 1), slow_nics, Operation::all_gather);
  undescribed["scenario"] = json(R"({"cluster": {"gpu": "a100-sxm-80gb", "nodes": 2}})");
  const Json quicker = with(cluster_of(2, 1), R"({"cluster": {"network": {"bandwidth": "400 Gbit/s"}}})");
  CHECK_THAT(platform_of(calibrated(undescribed, cluster_of(2, 1))).cluster.network->medium.efficiency,
             WithinRel(0.7, 0.01));
  CHECK(platform_of(calibrated(undescribed, quicker)).cluster.network->medium.efficiency ==
        platform_of(quicker).cluster.network->medium.efficiency);

  const Json sick = simulated_sweep(cluster_of(2, 1), R"({"cluster": {"network": {"bandwidth": "10 Gbit/s"}}})",
                                    Operation::all_gather);
  CHECK_THAT(command({"collective", "-"}, calibrated(sick, cluster_of(2, 1)).dump()).errors,
             contains("when it was fitted, network rate"));
}

TEST_CASE("No fit takes a link past its nameplate, or a step past its FLOPs", "[fit]") {
  Json impossible = simulated_sweep(cluster_of(2, 1), "{}", Operation::all_gather, 0, 0, mebibytes(1));
  for (Json& point : impossible["points"]) point[1] = point[1].get<double>() / 2;
  CHECK_THAT(command({"calibrate", "-"}, impossible.dump()).errors,
             contains("faster than the described hardware could"));
  CHECK(fitted({impossible}).at("cluster.network.transport.efficiency") <= 1);
  CHECK(
      predicted(
          json(
              R"({"model": "resnet50", "cluster": {"gpu": {"preset": "h100-sxm", "kernels": {"step_factor": 0.001}}}})"))
          .mfu <= 1);
}

TEST_CASE("One thread's launches on eight GPUs are not taken for latency", "[fit]") {
  Json line = simulated_sweep(cluster_of(1, 8), "{}", Operation::all_reduce);
  for (Json& point : line["points"]) point[1] = std::max(point[1].get<double>(), 8 * 6e-6);
  for (const char* note : {R"({"gpus_per_thread": 8})", "{}"}) {
    const std::map<std::string, double> constants = fitted({with(line, note)});
    CHECK_THAT(constants.at("cluster.fabric.handover.ll"), WithinRel(1.14e-6, 0.05));
  }
  CHECK(fitted({with(line, R"({"gpus_per_thread": 1})")}).at("cluster.fabric.handover.ll") > 1.3e-6);
}

TEST_CASE("A calibration on one and two nodes improves the published sweeps on more", "[fit]") {
  const auto [before, after] = measure_calibrated_errors(is_on_two_nodes_or_fewer);
  CHECK(after.median(Band::large) <= 0.12);
  CHECK(after.median(Band::middle) <= before.median(Band::middle) + 0.02);
  CHECK(after.median(Band::small) < before.median(Band::small));
}

TEST_CASE("calibrate writes a file that run, collective and check follow", "[fit]") {
  const ScratchFolder folder;
  const std::string measured =
      folder.write("m.jsonl", lines_text({simulated_sweep(cluster_of(2, 1), slow_nics, Operation::all_gather)}));
  const std::string calibration = folder.path("c.json");
  const Outcome fit = command({"calibrate", measured, "-o", calibration});
  CHECK_THAT(fit.output, contains("0.947") && contains("0.70") && contains("left out") && contains("left alone"));

  CHECK(command({"check", measured}).status == 0);
  CHECK(command({"check", measured, "--tolerance", "5%"}).status == 4);
  folder.write("logs/good.jsonl", read_text_file(measured));
  CHECK_THAT(command({"check", folder.path("logs"), "--tolerance", "900%"}).output, contains("900% is met."));
  folder.write("logs/broken.jsonl", "{broken\n" + read_text_file(measured));
  const Outcome partial = command({"check", folder.path("logs"), "--tolerance", "900%"});
  CHECK(partial.status == 4);
  CHECK_THAT(partial.output, contains("900% is not met, since 1 file could not be used."));
  CHECK(command({"check", measured, "--tolerance", "5%", "--calibration", calibration}).status == 0);
  CHECK(command({"check", measured, "--tolerance", "5"}).status == 2);

  const Json job = with(cluster_of(16, 1), R"({"model": "resnet50", "calibration": "c.json"})");
  const auto run = [&](const std::string& patch) {
    return command({"run", folder.write("s.json", with(job, patch).dump()), "--json"});
  };
  const Json answer = json(run("{}").output);
  CHECK_THAT(answer["step_time_s"].get<double>(),
             WithinRel(seconds(predicted(with(with(job, slow_nics), R"({"calibration": null})")).step_time), 0.01));
  CHECK(answer["calibration"]["calibrated"] == true);
  CHECK(answer["calibration"]["extrapolations"][0] == "from 2 to 16 nodes");
  CHECK(json(run(R"({"calibration": null})").output)["calibration"]["calibrated"] == false);

  const std::string stated = R"({"cluster": {"network": {"transport": {"efficiency": 0.2}}}})";
  CHECK_THAT(json(run(stated).output)["step_time_s"].get<double>(),
             WithinRel(seconds(predicted(with(with(job, stated), R"({"calibration": null})")).step_time), 0.01));
  CHECK_THAT(run(R"({"cluster": {"network": {"transport": "efa"}}})").errors,
             contains("the hardware differs") && contains("defaults apply"));
  CHECK_THAT(run(R"({"cluster": {"network": {"bandwidth": "100 Gbit/s"}}})").errors, contains("NICs of 25 GB/s"));

  CHECK_THAT(command({"calibrate", measured, "-o", folder.path("s.json")}).errors, contains("is not a calibration"));
  CHECK(command({"calibrate", measured, "-o", measured}).status == 2);
}

TEST_CASE("Version 1 of the calibration format opens whole", "[fit]") {
  const Json stored = data("calibration_version_1.json");
  Json upgraded = calibration_json(read_calibration(Value(stored, {"test"})));
  CHECK_THAT(upgraded["warnings"].back().get<std::string>(), contains("calibrate again"));
  upgraded["warnings"].erase(1);
  CHECK(upgraded == with(stored, R"({"version": 2})"));
  const Platform platform = platform_of(json(
      R"({"cluster": {"preset": "dgx-h100", "nodes": 2}, "calibration": "tests/data/calibration_version_1.json"})"));
  CHECK(platform.collectives.library == "mpi");
  CHECK(platform.cluster.gpu().kernels.step_factor == 1.1);
  CHECK(platform.cluster.gpu().kernels.gap == microseconds(3));
  CHECK(platform.cluster.fabric.medium.efficiency == 0.5);
  CHECK(platform.cluster.network->medium.handover[Protocol::simple] == microseconds(20));

  const auto refusal = [&](const std::string& patch) { return read_calibration(Value(with(stored, patch), {"test"})); };
  CHECK_THROWS_WITH(refusal(R"({"version": 3})"), contains("a newer one is needed"));
  CHECK_THROWS_WITH(refusal(R"({"format": null})"), contains("is not a calibration"));
  CHECK_THROWS_WITH(
      refusal(R"({"parts": [{"part": "gpu", "hardware": "t4", "constants": {"cluster.gpu.kernels.memory": 2}}]})"),
      contains("from 0.001 to 1"));
}

TEST_CASE("Version 1 of the measurement format opens whole", "[fit]") {
  const std::string file = "tests/data/measurements_version_1.jsonl";
  std::string found;
  for (const Measurement& measurement : read_evidence({{file, read_text_file(file)}}, {}, {}).measurements)
    found += std::string(subjects.name(measurement.subject)) + std::to_string(measurement.points.size()) + " ";
  CHECK(found == "collective2 products3 traffic3 step1 memory1 ");
}

}  // namespace steptime::testing
