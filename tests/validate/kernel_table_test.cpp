#include <fmt/format.h>

#include "core/text_file.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// Matmuls in a loop on an H100 whose tensor cores give 400 TFLOP/s.
std::string slow_table() {
  std::string table = "gpu,kernel,format,m,n,k,timing,time_s,note\n";
  for (const double side : {8192, 12288, 16384, 20480})
    table += fmt::format("h100-sxm,gemm,bf16,{0},{0},{0},sustained,{1},\"square, random\"\n", side,
                         2 * side * side * side / 400e12);
  return table;
}

}  // namespace

TEST_CASE("A kernel table calibrates the matmuls, and its calibration can be fitted again alone", "[calibration]") {
  const ScratchFolder folder;
  REQUIRE(command({"calibrate", "-", "-o", folder.path("first.json")}, slow_table()).status == 0);
  const Outcome checked = command({"check", "-", "--json", "--calibration", folder.path("first.json")}, slow_table());
  CHECK(json(checked.output)["mean_error"] < 0.02);

  REQUIRE(command({"calibrate", folder.path("first.json"), "-o", folder.path("second.json")}).status == 0);
  const Json first = json(read_text_file(folder.path("first.json")));
  const Json second = json(read_text_file(folder.path("second.json")));
  CHECK(first["measurements"][0]["kernels"].size() == 4);
  CHECK(second["parts"] == first["parts"]);
  CHECK(second["measurements"] == first["measurements"]);
}

TEST_CASE("A calibration keeps what --scenario and --set supplied", "[calibration]") {
  const ScratchFolder folder;
  const std::string line = R"({"collective": "all_gather", "points": [[1073741824, 0.006], [268435456, 0.0016]]})";
  REQUIRE(command({"calibrate", "-", "--scenario", "scenarios/llama-3-8b-fsdp.json", "--set", "cluster.nodes=2", "-o",
                   folder.path("first.json")},
                  line)
              .status == 0);
  REQUIRE(command({"calibrate", folder.path("first.json"), "-o", folder.path("second.json")}).status == 0);
  CHECK(json(read_text_file(folder.path("second.json")))["parts"] ==
        json(read_text_file(folder.path("first.json")))["parts"]);
}

TEST_CASE("A kernel table may come from a spreadsheet", "[calibration]") {
  const auto error_of = [](const std::string& table) {
    return json(command({"check", "-", "--json"}, table).output)["mean_error"];
  };
  CHECK(error_of("GPU;Kernel;Format;M;N;K;Time_s\r\n;;;;;;\r\nh100-sxm;gemm;bf16;4096;4096;4096;2e-4\r\n") ==
        error_of("gpu,kernel,format,m,n,k,time_s\nh100-sxm,gemm,bf16,4096,4096,4096,0.0002\n"));
}

TEST_CASE("A kernel table's faults are named by line, and foreign kernels are left out with a note", "[calibration]") {
  const auto errors = [](const std::string& row) { return command({"check", "-"}, slow_table() + row).errors; };
  CHECK_THAT(errors("h100-sxm,gemm,bf16,8,8\n"), contains(":6: has 5 cells, and the header has 9"));
  CHECK_THAT(errors("h100-sxm,gem,bf16,8,8,8,burst,1e-5,\n"), contains(":6") && contains("gemm"));
  CHECK_THAT(errors("h100-sxm,gemm,bf16,8,8,8,burst,fast,\n"), contains(":6") && contains("time_s"));
  CHECK_THAT(errors("h100-sxm,moe_forward,bf16,8,8,8,burst,1e-5,\n"), contains("1 row left out"));
}

}  // namespace steptime::testing
