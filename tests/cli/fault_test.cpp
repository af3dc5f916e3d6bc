#include <fmt/format.h>

#include "core/text_file.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

constexpr const char* small_job = R"({"model": "gpt2", "cluster": "dgx-h100", "training": {"sequence_length": 64}})";

}  // namespace

TEST_CASE("A write that fails says why, and leaves the old file and nothing else", "[faults]") {
  const ScratchFolder folder;
  folder.write("job.json", small_job);
  folder.write("out/good", "precious");
  std::filesystem::create_symlink("good", folder.path("out/link"));
  const std::string words = GENERATE("run job.json --trace out/good", "run job.json --trace out/link",
                                     "schema -o out/good", "sweep job.json --vary seed=1..9 --json -o out/good");
  // To the program, this limit is a disk that fills after one block.
  const Outcome outcome = shell(folder, "ulimit -f 1; steptime " + words + " --force");
  CAPTURE(words);
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.errors, contains("cannot write: File too large"));
  CHECK(shell(folder, "ls -A out; cat out/good").output == "good\nlink\nprecious");
}

TEST_CASE("An output replaces its own kind of file, and any other only by force", "[faults]") {
  const ScratchFolder folder;
  const std::string job = folder.write("job.json", small_job);
  const std::string measured = "docs/examples/measured.jsonl";
  const std::map<std::string, std::vector<std::string>> writers{
      {"timeline", {"run", job, "--trace"}},
      {"page", {"run", job, "--html"}},
      {"sweep", {"sweep", job, "--vary", "seed=1,2", "-o"}},
      {"sweep as CSV", {"sweep", job, "--vary", "seed=1,2", "--csv", "-o"}},
      {"sweep as JSON", {"sweep", job, "--vary", "seed=1,2", "--json", "-o"}},
      {"scenario", {"import", job, "-o"}},
      {"scenario from a plan", {"plan", job, "--largest-batch", "-o"}},
      {"cluster", {"topology", job, "-o"}},
      {"graph", {"topology", job, "--graphviz", "-o"}},
      {"format's schema", {"schema", "-o"}},
      {"calibration", {"calibrate", measured, "-o"}}};
  const auto write = [&](std::vector<std::string> words, const std::string& before, bool force = false) {
    words.push_back(folder.write("out", before));
    if (force) words.emplace_back("--force");
    const int status = command(words).status;
    return std::pair(status, read_text_file(folder.path("out")));
  };
  std::map<std::string, std::string> files{
      {"measurements", read_text_file(measured)},
      {"someone's page", "<!DOCTYPE html><html><body>mine</body></html>"},
      {"another tool's config", R"({"model": {"name": "x"}, "training": {"lr": 1}})"},
      {"profile", read_text_file("tests/fuzz/inputs/measurements/trace")},
      {"note", R"({"note": "a file of the user's"})"}};
  for (const auto& [kind, words] : writers) files[kind] = write(words, "").second;
  for (const auto& [kind, words] : writers) {
    for (const auto& [other, text] : files) {
      CAPTURE(kind, other);
      const bool is_alike = kind.substr(0, kind.find(' ')) == other.substr(0, other.find(' '));
      CHECK(write(words, text) == (is_alike ? std::pair(0, files[kind]) : std::pair(2, text)));
    }
    CHECK(write(words, files["note"], true) == std::pair(0, files[kind]));
  }
  CHECK_THAT(shell(folder, "steptime import - -o job.json --force <job.json").errors, contains("this is an input"));
}

TEST_CASE("A calibration may be written into the folder that it is fitted to, again and again", "[faults]") {
  const ScratchFolder folder;
  folder.write("logs/measured.jsonl", read_text_file("docs/examples/measured.jsonl"));
  for (int time = 0; time < 2; ++time)
    CHECK(command({"calibrate", folder.path("logs"), "-o", folder.path("logs/fit.json")}).status == 0);
}

TEST_CASE("A file is replaced through its link, and keeps its permissions", "[faults]") {
  const ScratchFolder folder;
  folder.write("private", "old");
  const Outcome outcome = shell(
      folder, "chmod 600 private; ln -s private link; steptime schema -o link --force; test -L link && ls -l private");
  CHECK(outcome.output.starts_with("-rw-------"));
  CHECK(read_text_file(folder.path("private")) == command({"schema"}).output);
  CHECK(shell(folder, "{ steptime schema -o /dev/stdout; echo end; } >>log; tail -n 2 log").output == "}\nend\n");
}

TEST_CASE("A full or closed standard output is reported", "[faults]") {
  const ScratchFolder folder;
  const Outcome closed = shell(folder, "{ steptime model llama-3.1-405b --json; echo $? >&2; } | head -c 1");
  CHECK(closed.errors == "steptime: cannot write to standard output: Broken pipe\n1\n");
  if (!std::filesystem::exists("/dev/full")) return;
  const Outcome full = shell(folder, "steptime list >/dev/full");
  CHECK(full.status == 1);
  CHECK_THAT(full.errors, contains("No space left on device"));
}

TEST_CASE("Ctrl-C says so, ends by its signal, and leaves the old file", "[faults]") {
  const ScratchFolder folder;
  folder.write("job.json", small_job);
  folder.write("out/table.csv", "precious");
  // Once it has opened the pipe, it is past its start-up.
  const Outcome outcome = shell(folder, R"(mkfifo pipe; bash -c 'set -m
      steptime sweep pipe --vary seed=1..100000 -o out/table.csv --force & cat job.json >pipe; kill -INT $!; wait $!')");
  CHECK(outcome.status == 128 + 2);
  CHECK_THAT(outcome.errors, contains("steptime: interrupted"));
  CHECK(shell(folder, "ls -A out; cat out/table.csv").output == "table.csv\nprecious");
}

TEST_CASE("Users' words stay text in traces, graphs and reports", "[faults]") {
  const ScratchFolder folder;
  const std::string words = "a\"];x->y\\N&amp;<b>\x1b\xff";
  const Outcome run = command(
      {"run", "-", "--set", "description=" + words, "--set", "model.name=" + words, "--trace", folder.path("trace")},
      small_job);
  CHECK_THAT(run.output, contains("a\"];x->y\\N&amp;<b>") && !contains("\x1b"));
  CHECK(json(read_text_file(folder.path("trace")))["traceEvents"].is_array());

  folder.write(
      "graph.dot",
      command({"topology", "-", "--graphviz", "--set", R"(cluster.hosts="a\";x->y\\N&amp;<b>\\")"}, small_job).output);
  if (shell(folder, "command -v dot").status != 0) return;
  CHECK_THAT(shell(folder, "dot -Tsvg graph.dot").output,
             contains(R"(>a&quot;;x&#45;&gt;y\N&amp;amp;&lt;b&gt;\</text>)"));
}

}  // namespace steptime::testing
