// steptime-validate and its scripts, as processes.
#include <fmt/format.h>

#include "core/plain_text.hpp"
#include "core/text_file.hpp"
#include "tests/validate/runs.hpp"

namespace steptime::testing {
namespace {

std::vector<Json> lines_in(const std::string& file) {
  std::vector<Json> lines;
  for (const std::string& line : lines_of(read_text_file(file))) {
    if (!line.empty()) lines.push_back(json(line));
  }
  return lines;
}

}  // namespace

TEST_CASE("Without a GPU it says so, and names the other transports", "[programs]") {
  const ScratchFolder folder;
  const Outcome outcome = shell(folder, "CUDA_VISIBLE_DEVICES= steptime-validate collectives -o out.jsonl");
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.errors, contains("GPU") && contains("--transport threads") && contains("--transport mpi"));
  CHECK_FALSE(std::filesystem::exists(folder.path("out.jsonl")));
}

TEST_CASE("Runs append, also after a line that was cut off, and feed calibrate and check", "[programs]") {
  const ScratchFolder folder;
  const std::string run =
      "steptime-validate collectives --transport threads --ranks 2 --op all_reduce --sizes 1K,64K,1M --repeats 1 -o "
      "m.jsonl";
  const Outcome outcome = shell(folder, fmt::format(R"({0} && printf '{{"scenario": {{"clu' >>m.jsonl && {0} &&
      steptime calibrate m.jsonl -o c.json && steptime check m.jsonl --calibration c.json)",
                                                    run));
  CAPTURE(outcome.errors);
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.errors, contains("left out, because it is cut off"));
  CHECK_THAT(outcome.output, contains("Over 6 points"));
}

TEST_CASE("A run that is killed keeps what it measured", "[programs]") {
  const ScratchFolder folder;
  shell(folder,
        "steptime-validate collectives --transport threads --op all --algorithm all -o m.jsonl & "
        "until [ -s m.jsonl ] || ! kill -0 $!; do sleep 0.05; done; kill -9 $!");
  CHECK(command({"check", folder.path("m.jsonl")}).status == 0);
}

TEST_CASE("steptime-validate refuses bad input, and touches no file", "[programs]") {
  const ScratchFolder folder;
  folder.write("notes.txt", "precious");
  folder.write("typo.json", R"({"cluster": {"gpu": "cpu", "node": 2}})");
  for (const auto& [words, complaint] : std::map<std::string, std::string>{
           {"colectives", R"(did you mean "collectives"?)"},
           {"collectives --transport thread", R"(did you mean "threads"?)"},
           {"collectives --transport threads --ranks 1", "at least two ranks"},
           {"collectives --transport threads --deadline 5", "--deadline"},
           {"collectives --transport threads --executor library", "no collectives of its own"},
           {"collectives --transport threads --algorithm nvls", "nothing is left to run"},
           {"collectives --transport threads --sizes 100TiB", "no room"},
           {"collectives --transport threads -o notes.txt", "other than measurement lines"},
           {"collectives typo.json --transport threads -o typo.json", "this is an input"},
           {"collectives typo.json --transport threads", R"(did you mean "nodes"?)"},
           {"step --transport threads", "scenario is required"}}) {
    const Outcome outcome = shell(folder, "steptime-validate " + words);
    CAPTURE(words);
    CHECK(outcome.status == 2);
    CHECK_THAT(outcome.errors, contains(complaint));
  }
  CHECK(read_text_file(folder.path("notes.txt")) == "precious");
}

TEST_CASE("Every Schedule gives the right data over MPI", "[mpi]") {
  const auto [nodes, gpus] = GENERATE(Catch::Generators::table<int, int>({{1, 3}, {2, 2}, {5, 1}}));
  const ScratchFolder folder;
  folder.write("s.json", Json{{"cluster", {{"preset", "dgx-h100"}, {"nodes", nodes}, {"gpus_per_node", gpus}}}}.dump());
  const Outcome outcome =
      shell(folder, fmt::format("mpirun -np {} steptime-validate collectives s.json --transport mpi --op all "
                                "--algorithm all --sizes 4,1000,400K --repeats 1 -o m.jsonl",
                                nodes * gpus));
  CAPTURE(outcome.errors);
  REQUIRE(outcome.status == 0);
  std::map<std::string, std::size_t> points;
  for (const Json& line : lines_in(folder.path("m.jsonl")))
    points[line["collective"].dump() + line["scenario"]["collectives"]["algorithm"].dump()] += line["points"].size();
  CHECK(points.size() == (nodes == 1 ? schedules_on_one_node : schedules_between_nodes));
  for (const auto& [schedule, count] : points) CHECK(count == 3);
}

TEST_CASE("Over MPI, a peer that never starts or that stops early ends in a message", "[mpi]") {
  const ScratchFolder folder;
  const std::string rank =
      "-np 1 steptime-validate collectives --transport mpi --op all_reduce --deadline 2s -o m.jsonl";
  const Outcome absent = shell(folder, fmt::format("mpirun {} : -np 1 sleep 100", rank));
  CHECK(absent.status != 0);
  CHECK_THAT(absent.errors, contains("gave up after waiting 2 s for all ranks to start MPI"));

  const Outcome early = shell(folder, fmt::format("mpirun {0} --sizes 1K,2K : {0} --sizes 1K", rank));
  CHECK(early.status != 0);
  CHECK_THAT(early.errors, contains("gave up after waiting 2 s for rank 1"));
  CHECK(lines_in(folder.path("m.jsonl")).size() == 1);
}

TEST_CASE("A step runs over MPI, on two communicators at once", "[mpi]") {
  const ScratchFolder folder;
  folder.write("s.json", with(small_step(), R"({"parallel": {"strategy": "fsdp", "shard_group": 2}})").dump());
  const Outcome outcome =
      shell(folder, "mpirun -np 4 steptime-validate step - --transport mpi --repeats 1 -o m.jsonl <s.json");
  CAPTURE(outcome.errors);
  CHECK(outcome.status == 0);
  CHECK_THAT(command({"check", folder.path("m.jsonl")}).output, contains("step time") && contains("peak allocated"));
}

TEST_CASE("A real step hangs where the simulator says, and waits for a slow rank", "[programs]") {
  const ScratchFolder folder;
  folder.write("job.json",
               R"({"model": {"layers": [{"repeat": 4, "parameters": 1024, "forward": "5 ms", "backward": "10 ms"}]},
      "cluster": {"gpu": "cpu", "gpus_per_node": 3}, "parallel": {"bucket_size": "1 B"}, "training": {"optimizer": "none"}})");
  const std::string run = "steptime-validate step job.json --transport threads --repeats 1 -o m.jsonl --set ";

  const Outcome hung =
      shell(folder, run + R"('faults=[{"kind": "skip_collective", "rank": 1, "index": 1}]' --deadline 2s)");
  CAPTURE(hung.errors);
  CHECK(hung.status == 3);
  const std::vector<std::string> lines = lines_of(hung.errors);
  const auto after = [&](const std::string& label) {
    const auto line =
        std::ranges::find_if(lines, [&](const std::string& each) { return each.starts_with("  " + label); });
    REQUIRE(line != lines.end());
    return line->substr(line->find("rank"));
  };
  CHECK(after("observed") == after("predicted"));
  CHECK_FALSE(std::filesystem::exists(folder.path("m.jsonl")));

  // Sleep is never short, so this bound holds on any machine: 3 x 4 x 15 ms, less what a pause makes up for.
  REQUIRE(shell(folder, run + R"('faults=[{"kind": "slow_rank", "rank": 1, "slowdown": 3}]')").status == 0);
  CHECK(lines_in(folder.path("m.jsonl")).front()["step_time_s"] > 0.12);
}

TEST_CASE("health tests every rank, every node, and each node with two partners", "[programs]") {
  const ScratchFolder folder;
  const Outcome outcome = shell(
      folder,
      R"(steptime-validate health --transport threads --size 4K --repeats 1 -o m.jsonl )"
      R"(--set 'cluster={"nodes": 3, "gpus_per_node": 2, "network": {"bandwidth": "10 Gbit/s"}}' >/dev/null && steptime check m.jsonl --json)");
  CAPTURE(outcome.errors);
  REQUIRE(outcome.status == 0);
  std::map<std::string, int> lines;
  for (const Json& line : lines_in(folder.path("m.jsonl"))) ++lines[line["hosts"].dump()];
  for (const char* pair : {R"(["node 0","node 1"])", R"(["node 1","node 2"])", R"(["node 0","node 2"])"})
    CHECK(lines[pair] == 1);
  CHECK(lines[R"(["node 1"])"] == 3);
  CHECK(json(outcome.output)["hosts"].size() == 3);
}

}  // namespace steptime::testing
