#include "core/plain_text.hpp"
#include "planning/search/grid.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

/// Compute takes 0.3 s, and then a ring takes 2 (N - 1) / N x 0.1 s.
constexpr const char* ring_job =
    R"({"model": {"layers": [{"parameters": 500000000, "forward": "100 ms", "backward": "200 ms"}]},
    "cluster": {"gpu": "h100-sxm", "network": {"transport": "ideal", "bandwidth": "10 GB/s"}},
    "parallel": {"framework": "ideal"}, "training": {"optimizer": "none"}})";

std::vector<std::string> axis_values(const std::string& values) {
  std::vector<std::string> found;
  for (const std::vector<std::string>& row : expand_grid({"a=" + values})) found.push_back(row.front().substr(2));
  return found;
}

}  // namespace

TEST_CASE("An axis takes lists and ranges", "[sweep]") {
  using Values = std::vector<std::string>;
  CHECK(axis_values("1..3,8") == Values{"1", "2", "3", "8"});
  CHECK(axis_values("1..20:x3") == Values{"1", "3", "9"});
  CHECK(axis_values("0..0.3:0.1") == Values{"0", "0.1", "0.2", "0.3"});
  CHECK(axis_values("100..200:100Gbit/s") == Values{"100 Gbit/s", "200 Gbit/s"});
  CHECK(axis_values("1MiB..1GiB:x32") == Values{"1 MiB", "32 MiB", "1024 MiB"});
  CHECK(axis_values("1e6..2e6:1e6") == Values{"1000000", "2000000"});
  CHECK_THROWS_WITH(expand_grid({"a.b=1", "a=2"}), contains("would replace a.b"));
  CHECK(axis_values(R"([1,2], {"a": "b,]"},../c)") == Values{"[1,2]", R"({"a": "b,]"})", "../c"});
  for (const char* bad : {"3..1", "1..", "1..4:0", "0..4:x2", "1MiB..4GB", "1,,2", "1..2..3", "1..9999999"})
    CHECK_THROWS_AS(axis_values(bad), InputError);
  CHECK_THROWS_WITH(expand_grid({"a=1..1000", "b=1..1000"}), contains("limit"));
  CHECK_THROWS_WITH(expand_grid({"a=1", "a=2"}), contains("twice"));
}

TEST_CASE("A sweep's rows are runs, with their scaling efficiency", "[sweep]") {
  const Json rows = json(command({"sweep", "-", "--vary", "cluster.nodes=4,1,0,2", "--json"}, ring_job).output);
  REQUIRE(rows.size() == 4);
  CHECK_THAT(rows[0]["scaling_efficiency"].get<double>(), WithinRel(0.3 / 0.45, 1e-6));
  CHECK(rows[1]["scaling_efficiency"] == 1);
  CHECK_THAT(rows[2]["error"], contains("cluster.nodes"));
  const Json alone = json(command({"run", "-", "--set", "cluster.nodes=2", "--json"}, ring_job).output);
  for (const auto& entry : alone.items()) CHECK(rows[3][entry.key()] == entry.value());
  CHECK(command({"sweep", "-", "--vary", "cluster.nodse=1,2"}, ring_job).status == 2);
}

TEST_CASE("A sweep marks what does not fit, shows changing defaults, and is the same on any threads", "[sweep]") {
  const auto table_on = [](const char* threads) {
    return command({"sweep", "scenarios/llama-3-8b-fsdp.json", "--vary", "parallel.strategy=ddp,zero3", "--vary",
                    "cluster.nodes=1,2", "-j", threads})
        .output;
  };
  const std::vector<std::string> lines = lines_of(table_on("1"));
  CHECK_THAT(lines[1], contains("does not fit"));
  CHECK_THAT(lines[4], contains("fits") && contains("% +"));
  CHECK_THAT(lines[8], contains("framework*"));
  CHECK_THAT(lines[9], contains("pytorch"));
  CHECK_THAT(lines[12], contains("deepspeed"));
  CHECK(table_on("4") == table_on("1"));
}

TEST_CASE("A sweep's table and CSV carry the range, the doubts and the assumptions", "[sweep]") {
  std::vector<std::string> words{"sweep", "scenarios/llama-3-8b-pretraining.json", "--vary", "not_modelled=null,magic"};
  const std::vector<std::string> lines = lines_of(command(words).output);
  CHECK_THAT(lines[1], contains(" USD") && contains("% +"));
  CHECK_THAT(lines[2], contains("not validated"));
  words.emplace_back("--csv");
  const std::vector<std::string> csv = lines_of(command(words).output);
  CHECK_THAT(csv[0],
             contains("least_step_time_s,most_step_time_s") && contains("least_job_cost,most_job_cost,deadline"));
  CHECK_THAT(csv[2], contains("part of the job is not modelled") && contains("compiled kernels"));
}

TEST_CASE("Users' words stay text in CSV", "[sweep]") {
  const std::string text = command({"sweep", "-", "--vary", R"(description="=1+1","a,\"b")", "--csv"}, ring_job).output;
  CHECK(lines_of(text)[1].starts_with("'=1+1,"));
  CHECK(lines_of(text)[2].starts_with(R"("a,""b",)"));
}

}  // namespace steptime::testing
