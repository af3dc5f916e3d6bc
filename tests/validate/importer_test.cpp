#include <fmt/format.h>
#include <zlib.h>

#include "core/text_file.hpp"
#include "tests/support.hpp"
#include "topologies/catalogs.hpp"
#include "validate/fit/comparison.hpp"
#include "validate/measurements/measurement.hpp"
#include "validate/runner/timing.hpp"

namespace steptime::testing {
namespace {

Evidence evidence_of(const std::string& text, const std::string& site = "",
                     const std::vector<std::string>& assignments = {}) {
  return read_evidence({{"file", text}}, site.empty() ? std::nullopt : std::optional(Value(json(site), {"site"})),
                       assignments);
}

/// "all_reduce 2x2 a100-sxm-80gb 1024:20 ...", in microseconds.
std::string summary_of(const Evidence& evidence) {
  std::string text;
  for (const Measurement& measurement : evidence.measurements) {
    const Cluster& cluster = measurement.platform().cluster;
    text += fmt::format("{}{} {}x{} {}", text.empty() ? "" : "; ",
                        measurement.subject == Subject::collective ? operation_name(measurement.operation)
                                                                   : subjects.name(measurement.subject),
                        cluster.nodes.size(), cluster.nodes.front().gpus, cluster.gpu().name);
    for (const Point& point : measurement.points)
      text += fmt::format(" {}:{:g}", point.size.count(), point.value * 1e6);
  }
  return text;
}

std::string replaced(std::string text, std::string_view part, std::string_view by) {
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos; at += by.size())
    text.replace(at, part.size(), by);
  return text;
}

/// A test on 2 x 2 ranks, with invented times.
std::string log_of(const std::string& columns, const std::string& rows) {
  std::string text = "# nThread 1 nGpus 1 minBytes 8 maxBytes 1000000000 step: 2(factor)\n#\n# Using devices\n";
  for (int rank = 0; rank < 4; ++rank)
    text += fmt::format("#  Rank  {} Group  0 Pid 7 on  host{} device  {} [0x07] NVIDIA A100-SXM4-80GB\n", rank,
                        rank / 2, rank % 2);
  return text + "#  size  count  type  " + columns + "  time  algbw  busbw #wrong  time  algbw  busbw #wrong\n" + rows +
         "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 15\n";
}

std::string all_reduce_log() {
  return log_of("redop root",
                "           0           0  float  sum  -1   0.15   0.00   0.00  0   0.14   0.00   0.00  0\n"
                "        1024         256  float  sum  -1  20.00   0.05   0.08  0  21.00   0.05   0.07  0\n"
                "  1000000000   250000000  float  sum  -1  50000  20.00  30.00  0  50100  19.96  29.94  0\n");
}

Json event(const std::string& category, const std::string& name, double start, double duration,
           const std::string& arguments = "{}") {
  return {{"ph", "X"},   {"cat", category}, {"name", name},           {"tid", 1},
          {"ts", start}, {"dur", duration}, {"args", json(arguments)}};
}

Json kernel(double start, double duration, const std::string& name, int in, int out,
            const std::string& members = "[0, 1, 2, 3]") {
  const Json arguments{{"Collective name", name},
                       {"In msg nelems", in},
                       {"Out msg nelems", out},
                       {"dtype", "BFloat16"},
                       {"Group size", json(members).size()},
                       {"Process Group Ranks", members}};
  return event("kernel", "ncclDevKernel_Generic", start, duration, arguments.dump());
}

/// Of 4 ranks, with 2 GPUs per node.
std::string trace_of(const std::vector<Json>& events) {
  Json trace = json(R"({"distributedInfo": {"backend": "nccl", "rank": 0, "world_size": 4},
                        "deviceProperties": [{"name": "NVIDIA H200"}, {"name": "NVIDIA H200"}]})");
  trace["traceEvents"] = events;
  return trace.dump(1);
}

}  // namespace

TEST_CASE("A device's name finds its preset", "[measurements]") {
  for (const auto& [device, preset] : std::map<std::string, std::string>{{"NVIDIA H100 80GB HBM3", "h100-sxm"},
                                                                         {"NVIDIA H100 PCIe", "h100-pcie"},
                                                                         {"NVIDIA GH200 120GB", "gh200"},
                                                                         {"NVIDIA A10", "a10"},
                                                                         {"NVIDIA A100 80GB PCIe", "a100-pcie-80gb"},
                                                                         {"Tesla V100-SXM2-16GB", "v100-sxm-16gb"},
                                                                         {"NVIDIA GB200", "gb200"},
                                                                         {"NVIDIA H200 NVL", "h200-nvl"},
                                                                         {"NVIDIA H800 PCIe", "h800-pcie"},
                                                                         {"NVIDIA H20-3e", "h20-3e"},
                                                                         {"NVIDIA GH200 144G HBM3e", "gh200-144gb"},
                                                                         {"NVIDIA GB10", "gb10"},
                                                                         {"NVIDIA GeForce RTX 4090", "rtx-4090"},
                                                                         {"AMD Instinct MI250X/MI250", "mi250x"},
                                                                         {"NVIDIA GeForce RTX 4090 Laptop GPU", ""},
                                                                         {"NVIDIA H100 80GB HBM3 MIG 3g.40gb", ""},
                                                                         {"NVIDIA L40", ""}})
    CHECK(gpu_preset_of(device).value_or("") == preset);
}

TEST_CASE("An nccl-tests log reads the same through any launcher's noise", "[measurements]") {
  const std::string log = all_reduce_log();
  for (const std::string& noisy :
       {log, replaced(log, "\n", "\r\n"), " 0: " + replaced(log, "\n", "\n 0: "),
        replaced(replaced(log, "\n", "\n[1,0]<stdout>:"), "  -1", "  -1[1,0]<stdout>:"),
        replaced(log, "  -1  ", "  -1host0:7:9 [0] NCCL INFO Connected 4 rings\nhost1:8:9 [1] NCCL INFO float\n  "),
        replaced(log, "\n  1000000000", "\n[STAT]:1000000000"),
        "2026-01-01T10:00:00Z " + replaced(log, "\n", "\n2026-01-01T10:00:00Z "), replaced(log, "  0  ", "  2e-07  "),
        "{'CUDA': 1}\n+ srun ./alltoall_perf\n" + log}) {
    CAPTURE(noisy);
    CHECK(summary_of(evidence_of(noisy)) == "all_reduce 2x2 a100-sxm-80gb 1024:20 1000000000:50000");
  }
}

TEST_CASE("A log's columns give its operation away", "[measurements]") {
  const auto operation = [](const std::string& columns, const std::string& row, const std::string& before = "") {
    return operation_name(evidence_of(before + log_of(columns, "4000000 " + row + "\n")).measurements.at(0).operation);
  };
  CHECK(operation("redop", "1000000 float sum 200 20.00 30.00 N/A 200 20.00 30.00 N/A") == "all_reduce");
  CHECK(operation("", "250000 float 200 20.00 15.00 N/A") == "all_gather");
  CHECK(operation("", "250000 float 200 20.00 15.00 N/A", "mpirun build/alltoall_perf -b 8\n") == "all_to_all");
  CHECK(operation("redop root", "125000 double sum -1 200 20.00 15.00 0 200 20.00 15.00 0") == "reduce_scatter");
  CHECK(operation("redop root", "250000 float none -1 200 20.00 15.00 0 200 20.00 15.00 N/A") == "all_to_all");
  CHECK(operation("redop root", "1000000 float sum -1 200 20.00 20.00 N/A 200 20.00 20.00 N/A") == "send_recv");
  CHECK(operation("redop root", "1000000 float none 0 200 20.00 20.00 0 200 20.00 20.00 0") == "broadcast");
}

TEST_CASE("A broken log is refused with its cause, and a broken test among good ones is left out", "[measurements]") {
  const std::string log = all_reduce_log();
  const std::string cut = log.substr(0, log.find("# Out of"));
  for (const auto& [broken, cause] : std::map<std::string, std::string>{
           {replaced(log, "0 OK", "2 FAILED"), "wrong values"},
           {replaced(cut, "30.00  0", "30.00  288"), "wrong values"},
           {cut + "slurmstepd: error: *** JOB 1 CANCELLED ***\n", "cut off"},
           {replaced(replaced(replaced(log, "Rank  1", "Rank  0"), "Rank  2", "Rank  0"), "Rank  3", "Rank  0"),
            "one rank"},
           {replaced(log, "Rank  3", "Tank  3"), "list of ranks is incomplete"},
           {replaced(log, " time ", " cputime "), "the host's"},
           {replaced(log, "Rank  3 Group  0", "Rank  3 Group  1"), "split into groups"},
           {"# Collective test starting: hypercube_perf\n" + log, "hypercube is not simulated"}}) {
    CHECK_THROWS_WITH(evidence_of(broken), contains(cause));
    const Evidence both = evidence_of(log + broken);
    CHECK(both.measurements.size() == 1);
    CHECK_THAT(both.notes.front(), contains(cause));
  }
  CHECK_THAT(evidence_of(cut).notes.front(), contains("no footer"));
  CHECK(summary_of(evidence_of(replaced(log, " 50000 ", " 5000 "))) == "all_reduce 2x2 a100-sxm-80gb 1024:20");
}

TEST_CASE("A log's hardware comes from the scenario, from --set, or else from the log", "[measurements]") {
  const auto network = [](const Evidence& evidence) {
    const Network& found = evidence.measurements.at(0).platform().cluster.network.value();
    return fmt::format("{} {} {}", found.nics_per_node, to_text(found.bandwidth), found.transport);
  };
  const std::string log = all_reduce_log();
  // Two nodes swap the whole buffer, so 20 GB/s needs more than 100 Gbit/s.
  CHECK(network(evidence_of(log)) == "2 12.5 GB/s infiniband");
  CHECK(network(evidence_of("host0:7:7 [0] NCCL INFO NET/OFI Selected Provider is efa\n" + log)) == "2 12.5 GB/s efa");
  CHECK(network(evidence_of(log, "", {"cluster.network.bandwidth=400 Gbit/s"})) == "1 50 GB/s infiniband");
  const Evidence described = evidence_of(log, R"({"cluster": {"preset": "aws-p4d", "nodes": 64}})");
  CHECK(network(described) == "1 12.5 GB/s efa");
  CHECK_THAT(described.notes.front(), contains("taken for the scenario's a100-sxm-40gb"));
  const Evidence elsewhere = evidence_of(log, R"({"cluster": "dgx-h100"})");
  CHECK(network(elsewhere) == "2 12.5 GB/s infiniband");
  CHECK_THAT(elsewhere.notes.front(), contains("the scenario has h100-sxm, and so is not used"));

  const std::string unknown = replaced(log, "A100-SXM4-80GB", "Z9000");
  CHECK_THROWS_WITH(evidence_of(unknown), contains(R"(no preset matches the GPU "NVIDIA Z9000")"));
  CHECK_THAT(summary_of(evidence_of(unknown, "", {"cluster.gpu=b200"})), contains("b200"));
}

TEST_CASE("A trace gives the quickest call of each size, on the group that made it", "[measurements]") {
  const std::string trace = trace_of(
      {kernel(0, 900, "allreduce", 1000, 1000), kernel(1000, 70, "allreduce", 1000, 1000),
       kernel(2000, 30, "_allgather_base", 50, 100, "[0, 1]"),
       kernel(3000, 60, "_reduce_scatter_base", 100, 50, "[0, 2]"), kernel(4000, 10, "send", 5, 5),
       event("user_annotation", "ProfilerStep#1", 0, 5000), event("gpu_user_annotation", "ProfilerStep#1", 0, 1)});
  const std::string collectives =
      "all_gather 1x2 h200-sxm 200:30; reduce_scatter 2x1 h200-sxm 200:60; all_reduce 2x2 h200-sxm 2000:70";
  CHECK(summary_of(evidence_of(trace)) == collectives);
  // Its step moves 4,410 bytes, so it is of a job with about that many bytes of gradients, and of no other.
  const Json site = json(R"({"model": {"layers": [{"parameters": 1100, "forward": "1 ms", "backward": "1 ms"}]},
                             "cluster": {"preset": "dgx-h200", "gpus_per_node": 2}})");
  CHECK(summary_of(evidence_of(trace, site.dump())) == collectives + "; step 2x2 h200-sxm 0:5000");
  for (const char* patch : {R"({"model": "resnet50"})", R"({"cluster": {"preset": "dgx-a100"}})"}) {
    const Evidence other = evidence_of(trace, with(site, patch).dump());
    CHECK(summary_of(other) == collectives);
    CHECK_THAT(other.notes.back(), contains("not of the scenario's job"));
  }

  const ScratchFolder folder;
  gzFile file = gzopen(folder.path("t.json.gz").c_str(), "wb");
  gzputs(file, trace.c_str());
  gzclose(file);
  CHECK(summary_of(evidence_of(read_text_file(folder.path("t.json.gz")))) == collectives);
  std::filesystem::resize_file(folder.path("t.json.gz"), std::filesystem::file_size(folder.path("t.json.gz")) / 2);
  CHECK_THROWS_WITH(read_text_file(folder.path("t.json.gz")), contains("damaged or cut off"));
  CHECK_THROWS_WITH(evidence_of(trace.substr(0, trace.size() - 50)), contains("not a whole PyTorch profiler trace"));
}

TEST_CASE("An older trace's kernel takes its size from the call that launched it", "[measurements]") {
  const Json launch = event("cuda_runtime", "cudaLaunchKernel", 15, 2, R"({"correlation": 9})");
  const Json run = event("kernel", "ncclKernel_AllReduce_RING_LL_Sum_float", 500, 80, R"({"correlation": 9})");
  const Json call =
      event("user_annotation", "nccl:all_reduce", 10, 10, R"({"Input Dims": [[5, 20]], "Input type": ["float"]})");
  CHECK(summary_of(evidence_of(trace_of({run, launch, call}))) == "all_reduce 2x2 h200-sxm 400:80");
  CHECK_THROWS_WITH(evidence_of(trace_of({run, launch, event("user_annotation", "nccl:all_reduce", 10, 10)})),
                    contains("too thin") && contains("record_shapes"));
  CHECK_THROWS_WITH(evidence_of(trace_of({launch})), contains("no collectives"));
}

TEST_CASE("A trace's counts are whole numbers in range, or it is refused by their name", "[measurements]") {
  const Json trace = json(trace_of(
      {kernel(0, 30, "_allgather_base", 50, 100, "[0, 1]"),
       event("cuda_runtime", "cudaLaunchKernel", 115, 2, R"({"correlation": 9})"),
       event("kernel", "ncclKernel_AllReduce_RING_LL_Sum_float", 500, 80, R"({"correlation": 9})"),
       event("user_annotation", "nccl:all_reduce", 110, 10, R"({"Input Dims": [[5, 20]], "Input type": ["float"]})")}));
  REQUIRE(evidence_of(trace.dump()).measurements.size() == 2);
  const auto changed = [&](const std::string& place, const Json& value) {
    Json copy = trace;
    copy[Json::json_pointer(place)] = value;
    return copy.dump();
  };
  const std::vector<std::pair<std::string, std::string>> places{
      {"/distributedInfo/world_size", "world_size"},          {"/distributedInfo/rank", "rank"},
      {"/traceEvents/0/args/In msg nelems", "In msg nelems"}, {"/traceEvents/0/args/Out msg nelems", "Out msg nelems"},
      {"/traceEvents/0/args/Group size", "Group size"},       {"/traceEvents/1/args/correlation", "correlation"},
      {"/traceEvents/2/args/correlation", "correlation"},     {"/traceEvents/3/args/Input Dims/0/0", "Input Dims"}};
  for (const std::string number : {"1e300", "18446744073709551615", "-7", "2.5"}) {
    for (const auto& [place, name] : places)
      CHECK_THROWS_WITH(evidence_of(changed(place, json(number))), contains(name + " is "));
    CHECK_THROWS_WITH(evidence_of(changed("/traceEvents/0/args/Process Group Ranks", "[0, " + number + "]")),
                      contains("Process Group Ranks is "));
  }
  // Cut to 32 bits, this would pass for the job's 4 ranks.
  CHECK_THROWS_WITH(evidence_of(changed("/distributedInfo/world_size", (Count{1} << 32) + 4)), contains("to 1048576"));
  CHECK(summary_of(evidence_of(changed("/distributedInfo/world_size", 4.0))) == summary_of(evidence_of(trace.dump())));
}

TEST_CASE("Calls that overlap in a trace share the time", "[measurements]") {
  const auto call = [](double start, double duration, int floats) {
    return event("user_annotation", "gloo:all_reduce", start, duration,
                 fmt::format(R"({{"Input Dims": [[{}]], "Input type": ["float"]}})", floats));
  };
  const Json trace{{"distributedInfo", {{"backend", "gloo"}, {"world_size", 2}}},
                   {"traceEvents", {call(0, 300, 10), call(100, 500, 20)}}};
  const Evidence evidence = evidence_of(trace.dump());
  CHECK(summary_of(evidence) == "all_reduce 1x2 cpu 40:200 80:400");
  CHECK(evidence.measurements.front().platform().collectives.library == "gloo");
}

TEST_CASE("Lines that are described alike share a scenario, and each keeps its own prediction", "[measurements]") {
  const auto line = [](int nodes, const char* operation, int size) {
    return fmt::format(R"({{"scenario": {{"cluster": {{"preset": "dgx-h100", "nodes": {}}}}}, "collective": "{}", )"
                       R"("points": [[{}, 1e-3]]}})",
                       nodes, operation, size) +
           '\n';
  };
  const std::vector<Measurement> all =
      evidence_of(line(1, "all_reduce", 1 << 20) + line(2, "all_reduce", 1 << 20) + line(1, "all_reduce", 1 << 24) +
                  line(1, "all_gather", 1 << 20) + line(1, "all_reduce", 1 << 20))
          .measurements;
  REQUIRE(all.size() == 5);
  CHECK(all[0].scenario == all[3].scenario);
  CHECK(all[0].question() == all[4].question());
  const std::vector<Comparison> together = compare(all);
  for (std::size_t index = 0; index < all.size(); ++index) {
    CHECK(together[index].measurement == &all[index]);
    CHECK(together[index].predicted == compare(all[index]).predicted);
  }
}

TEST_CASE("Measurement lines join their instalments, and may be indented or in a list", "[measurements]") {
  const std::string start =
      R"({"scenario": {"cluster": "dgx-h100"}, "collective": "all_reduce", "whatever": 1, "points": )";
  const std::string first = start + "[[1024, 2e-5]]}";
  CHECK(summary_of(evidence_of(first + "\n\n" + start + "[[2048, 3e-5]]}\n" + first)) ==
        "all_reduce 1x8 h100-sxm 1024:20 2048:30; all_reduce 1x8 h100-sxm 1024:20");
  for (const std::string& text : {json(first).dump(2), "[" + first + "]", replaced(first, ", \"points", ",\n\"points")})
    CHECK(summary_of(evidence_of(text)) == "all_reduce 1x8 h100-sxm 1024:20");
}

TEST_CASE("A bad measurement line is refused by its place", "[measurements]") {
  const Json good =
      json(R"({"scenario": {"cluster": "dgx-h100"}, "collective": "all_reduce", "points": [[1024, 2e-5]]})");
  for (const auto& [patch, complaint] : std::map<std::string, std::string>{
           {R"({"points": [[1024, -1]]})", "file:2: points[0][1]: expected a number"},
           {R"({"points": [[1024, "20 us"]]})", "a number of seconds"},
           {R"({"points": [[1024]]})", "expected [bytes, seconds]"},
           {R"({"points": []})", "is empty"},
           {R"({"collective": "all_redcue"})", R"(did you mean "all_reduce"?)"},
           {R"({"executor": "mine"})", "unknown executor"},
           {R"({"version": 3})", "a newer one is needed"},
           {R"({"scenario": {"cluster": "dgx-h101"}})", "file:2: scenario.cluster"},
           {R"({"scenario": {"cluster": {"gpu": "t4"}}})", "has one rank"},
           {R"({"scenario": null})", "does not say what it was measured on"},
           {R"({"points": null, "collective": null, "step_time": 1})", R"(did you mean "step_time_s"?)"},
           {R"({"step_time": 1})", R"(did you mean "step_time_s"?)"},
           {R"({"step_time_s": 1})", "model"}}) {
    CAPTURE(patch);
    CHECK_THROWS_WITH(evidence_of(good.dump() + "\n" + with(good, patch).dump()), contains(complaint));
  }
  CHECK_THROWS_WITH(evidence_of(with(good, R"({"unrepresentative": "it was a test"})").dump()),
                    contains("because it was a test"));
  CHECK_THROWS_WITH(evidence_of(good["scenario"].dump()), contains("is a scenario"));
  CHECK_THROWS_WITH(evidence_of("hello"), contains("expected measurement lines"));
}

TEST_CASE("Hosts of one name are told apart by their GPUs", "[measurements]") {
  const std::string log = replaced(replaced(all_reduce_log(), "host1", "host0"), "0x07", "0000:07:00");
  CHECK(summary_of(evidence_of(log)) == summary_of(evidence_of(all_reduce_log())));
  CHECK_THAT(evidence_of(log).notes.front(), contains("another host of the same name"));
  // Each rank sees one GPU, and all have the same bus.
  const std::string hidden = replaced(all_reduce_log(), "device  1", "device  0");
  CHECK(summary_of(evidence_of(hidden)) == summary_of(evidence_of(all_reduce_log())));
}

TEST_CASE("A result under another unit's name is refused, and a page in a folder is passed over", "[measurements]") {
  const std::string step = R"({"scenario": {"model": "resnet50", "cluster": "dgx-h100"}, "step_time_s": 1)";
  CHECK_THROWS_WITH(evidence_of(step + R"(, "peak_memory_gb": 50})"), contains("peak_memory_bytes"));
  const Evidence evidence =
      read_evidence({{"step", step + "}"}, {"page", R"(<!DOCTYPE html>{"points": []})"}}, std::nullopt, {}, {"page"});
  CHECK((evidence.measurements.size() == 1 && evidence.failures.empty()));
}

TEST_CASE("The columns that nccl-tests adds with -I 1 are not taken for wrong values", "[measurements]") {
  const auto log = [](const char* wrong_in_place) {
    return replaced(log_of("redop root", fmt::format(" 1024 256 float sum -1  20.00 0.05 0.08 0  19.1 22.0 21.9 2.30"
                                                     "  21.00 0.05 0.07 {}  20.2 23.0 22.9 2.10\n",
                                                     wrong_in_place)),
                    "#wrong", "#wrong i_min i_max i_p99 i_cv%");
  };
  CHECK(summary_of(evidence_of(log("0"))) == "all_reduce 2x2 a100-sxm-80gb 1024:20");
  CHECK_THROWS_WITH(evidence_of(log("3")), contains("wrong values"));
  CHECK_THROWS_WITH(evidence_of(replaced(all_reduce_log(), "# Using", "# Blocking Enabled: wait\n# Using")),
                    contains("(-z)"));
}

TEST_CASE("What nccl-tests writes with -J reads as its log does", "[measurements]") {
  Json report = json(read_text_file("tests/fuzz/inputs/measurements/nccl-tests.json"));
  CHECK(summary_of(evidence_of(report.dump())) == summary_of(evidence_of(all_reduce_log())));
  CHECK_THROWS_WITH(evidence_of(with(report, R"({"config": {"blocking_collectives": "true"}})").dump()),
                    contains("(-z)"));
  report["results"][1]["in_place"]["nwrong"] = 2;
  CHECK_THROWS_WITH(evidence_of(report.dump()), contains("wrong values"));
}

TEST_CASE("GB200 nodes that outrun their NICs are taken for one NVLink domain", "[measurements]") {
  const auto spans_fabrics = [](double time) {
    const Json line{{"scenario", {{"cluster", {{"nodes", 18}, {"gpus_per_node", 4}}}}},
                    {"device", "NVIDIA GB200"},
                    {"collective", "all_reduce"},
                    {"points", {{8'000'000'000, time}}}};
    return evidence_of(line.dump()).measurements.front().platform().cluster.spans_fabrics();
  };
  // A tray's four NICs carry 200 GB/s, so a ring over them takes 2 x 8 GB / 200 GB/s = 80 ms.
  CHECK_FALSE(spans_fabrics(0.02));
  CHECK(spans_fabrics(0.09));
}

TEST_CASE("A time that the host's launches set counts only as an upper bound", "[measurements]") {
  // The host is 5 us ahead for each run of 30 us.
  Timing timing{.time = microseconds(30), .host_time = microseconds(20), .head_start = microseconds(5)};
  CHECK_FALSE(timing.is_host_bound());
  timing.host_time = microseconds(35);
  CHECK(timing.is_host_bound());

  const Evidence evidence = evidence_of(R"({"scenario": {"cluster": "dgx-h100"}, "collective": "all_reduce", )"
                                        R"("points": [[1024, 9e-5], [2048, 2e-5]], "launch_bound": [1024]})");
  const std::vector<Point>& points = evidence.measurements.front().points;
  CHECK((points[0].launch_bound && !points[1].launch_bound));
}

TEST_CASE("A line of version 1 means what it did then", "[measurements]") {
  const auto read = [](int version, const std::string& rest) {
    return evidence_of(fmt::format(R"({{"version": {}, {}}})", version, rest)).measurements.front();
  };
  const std::string matmuls =
      R"("scenario": {"cluster": {"gpu": "h100-sxm"}}, "format": "fp32", "products": [[8, 8, 8, 1]])";
  CHECK((read(1, matmuls).format == NumberFormat::tf32 && read(2, matmuls).format == NumberFormat::fp32));
  const std::string step = R"("step_time_s": 1, "scenario": {"model": "gpt2", "cluster": "dgx-h100", )"
                           R"("training": {"sequence_length": 64, "attention": "flash"}})";
  CHECK(read(1, step).scenario->training.workload.attention == Attention::flash_2);
  CHECK(read(2, step).scenario->training.workload.attention == Attention::cudnn);
}

}  // namespace steptime::testing
