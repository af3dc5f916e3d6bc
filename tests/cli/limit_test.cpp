#include <fmt/format.h>

#include "core/limits.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

std::string repeated(const std::string& part, int count) {
  std::string text;
  for (int index = 0; index < count; ++index) text += fmt::format(fmt::runtime(part), index);
  return text;
}

/// Keeps a shell's commands to a gigabyte and a minute. A sanitizer needs far more addresses than that.
const char* confinement() { return STEPTIME_IS_SANITIZED ? "timeout 300 " : "ulimit -v 1000000; timeout 60 "; }

}  // namespace

TEST_CASE("Past a limit, the refusal names it, and takes little memory or time", "[limits]") {
  const ScratchFolder folder;
  folder.write(
      "job.json",
      R"({"model": "gpt2", "cluster": {"preset": "dgx-h100", "nodes": 2}, "training": {"sequence_length": 64}})");
  for (const char* name : {"sparse.json", "sparse.jsonl"})
    std::filesystem::resize_file(folder.write(name, "{"), gibibytes(3).count());
  folder.write("deep.json", std::string(1'000'000, '['));
  folder.write("deep.yaml", "a: " + std::string(100'000, '['));
  folder.write("deep.xml", "<system>" + repeated("<a>", 100'000) + repeated("</a>", 100'000) + "</system>");
  folder.write("keys.json", "{" + repeated(R"("k{}": 0,)", max_keys_of_object + 1) + "}");
  folder.write("values.json", "[" + repeated("0,", max_values) + "]");
  folder.write("long.yaml", repeated("key{}: value\n", 100'000));
  std::string aliases = "a0: &a0 [1, 2]\n";
  for (int level = 1; level < 30; ++level) aliases += fmt::format("a{0}: &a{0} [*a{1}, *a{1}]\n", level, level - 1);
  folder.write("aliases.yaml", aliases);
  folder.write("lines.log", "nThread" + std::string(max_lines_of_file + 1, '\n'));
  folder.write("words.log", "nThread" + repeated(" a", max_words_of_line));
  folder.write("hosts.conf", "SwitchName=s Nodes=a[0-9999]b[0-9999]");
  // Joined end to end, these unpack to 33 times 64 MiB.
  REQUIRE(shell(folder, "head -c 67108864 /dev/zero | gzip >one.gz && for n in $(seq 33); do cat one.gz; done >bomb.gz")
              .status == 0);

  for (const auto& [words, limit] : std::vector<std::pair<std::string, std::string>>{
           {"run sparse.json", "larger than the limit of 64 MiB"},
           {"run - </dev/zero", "larger than the limit of 64 MiB"},
           {"check sparse.jsonl", "larger than the limit of 2 GiB"},
           {"check bomb.gz", "unpacks to more than the limit of 2 GiB"},
           {"run deep.json", "nested deeper than the limit of 64"},
           {"import deep.yaml", "nested deeper than the limit of 64"},
           {"topology deep.xml", "nested deeper than the limit of 64"},
           {"run keys.json", "more keys in one object than the limit of 100,000"},
           {"run values.json", "more values than the limit of 2,000,000"},
           {"import long.yaml", "larger than the limit of 1 MiB"},
           {"import aliases.yaml", "more values than the limit of 2,000,000"},
           {"check lines.log", "more lines than the limit of 10,000,000"},
           {"check words.log", "more words in a line than the limit of 100,000"},
           {"topology hosts.conf", "more hosts than the limit of 1,048,576"},
           {"run job.json --set cluster.nodes=1000000", "more GPUs than the limit of 1,048,576"},
           {"run job.json --set model.n_layer=10001", "from 1 to 10,000"},
           {"run job.json --set training.accumulation=1000000", "more tasks than the limit of 2,000,000"},
           {"run job.json --set cluster.nodes=8192 --set collectives.folding=false --set training.accumulation=50",
            "since collectives.folding is off"},
           {"run job.json --set cluster.nodes=8192 --set training.accumulation=50 "
            R"(--set 'faults=[{"kind": "jitter", "sigma": 0.1}]')",
            "since a random fault on every rank makes each one differ"},
           {"collective job.json --set cluster.nodes=4096 --op all_to_all --set cluster.network.routing=ecmp",
            "more pairs than the limit of 268,435,456"},
           {"run job.json --set cluster.nodes=4096 --set collectives.fidelity=message --set collectives.algorithm=ring",
            "the limit is 2B"},
           {"collective job.json --set cluster.nodes=512 --op all_to_all --set collectives.folding=false",
            "more connections than the limit of 5,000,000"},
           {"run job.json --set model=llama-3-70b --set 'cluster.network.bandwidth=1 kB/s'", "106 days"},
           {"sweep job.json --vary seed=1..1000 --vary training.micro_batch=1..1000",
            "more rows than the limit of 100,000"}}) {
    const Outcome outcome = shell(folder, confinement() + ("steptime " + words));
    CAPTURE(words);
    CHECK(outcome.status == 2);
    CHECK_THAT(outcome.errors, contains(limit));
  }
}

}  // namespace steptime::testing
