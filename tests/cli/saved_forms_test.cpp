#include <fmt/format.h>

#include "core/plain_text.hpp"
#include "core/text_file.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

std::string with_line_ends(const std::string& text, const std::string& ending) {
  std::string result;
  for (const std::string& line : lines_of(text)) result += line + ending;
  return result;
}

/// Of ASCII text.
std::string as_utf16(const std::string& text, bool is_big_endian) {
  std::string result = is_big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char letter : text) result += is_big_endian ? std::string{'\0', letter} : std::string{letter, '\0'};
  return result;
}

std::map<std::string, std::string> saved_forms(const std::string& text) {
  std::map<std::string, std::string> forms{{"a byte-order mark", "\xef\xbb\xbf" + text},
                                           {"CRLF", with_line_ends(text, "\r\n")},
                                           {"CR", with_line_ends(text, "\r")},
                                           {"PowerShell's UTF-16", as_utf16(with_line_ends(text, "\r\n"), false)},
                                           {"big-endian UTF-16", as_utf16(text, true)}};
  if (text.starts_with("{\n")) {
    const std::string edited = "// It's ours.\n{ /* a note */" + text.substr(1, text.rfind('}') - 1) + ",}\n";
    forms.insert({{"comments and a trailing comma", edited}, {"the same with CR", with_line_ends(edited, "\r")}});
  }
  return forms;
}

}  // namespace

TEST_CASE("Every reader gives the clean file's result, however the file was saved", "[forms]") {
  const ScratchFolder folder;
  const std::string file = folder.path("file");
  const std::string job = "scenarios/gpt2-ddp.json";
  for (const auto& [sample, words] : std::map<std::string, std::vector<std::string>>{
           {job, {"run", file}},
           {"models/presets/models/gpt2.json", {"model", file}},
           {"tests/data/calibration_version_1.json", {"run", job, "--calibration", file}},
           {"docs/examples/deepspeed.json", {"import", file, job}},
           {"docs/examples/accelerate.yaml", {"import", file}},
           {"docs/examples/axolotl.yaml", {"import", file}},
           {"docs/examples/trl.yaml", {"import", file}},
           {"docs/examples/torchtitan.toml", {"import", file}},
           {"docs/examples/megatron.log", {"import", file}},
           {"tests/fuzz/inputs/configs/megatron-script", {"import", file}},
           {"docs/examples/measured.jsonl", {"check", file}},
           {"tests/fuzz/inputs/measurements/nccl-tests", {"check", file}},
           {"tests/fuzz/inputs/measurements/trace", {"check", file}},
           {"docs/examples/nvidia-smi-topo.txt", {"topology", file}},
           {"docs/examples/topology.conf", {"topology", file}},
           {"tests/fuzz/inputs/topology/nccl-xml", {"topology", file}}}) {
    const std::string text = read_text_file(sample);
    folder.write("file", text);
    const Outcome clean = command(words);
    CAPTURE(sample, clean.errors);
    REQUIRE(clean.status == 0);
    for (const auto& [form, saved] : saved_forms(text)) {
      folder.write("file", saved);
      const Outcome outcome = command(words);
      CAPTURE(form, outcome.errors);
      CHECK(outcome.output == clean.output);
    }
  }
}

TEST_CASE("A gzipped file may be UTF-16 too", "[forms]") {
  const ScratchFolder folder;
  const std::string log = read_text_file("tests/fuzz/inputs/measurements/nccl-tests");
  folder.write("log", as_utf16(log, false));
  CHECK(shell(folder, "gzip <log | steptime check -").output == command({"check", "-"}, log).output);
}

TEST_CASE("Names and units are read as people type them", "[forms]") {
  const auto result = [](const char* gpu, const char* rate, const char* size) {
    return command({"run", "scenarios/gpt2-ddp.json", "--json", "--set", "cluster.nodes=5", "--set",
                    fmt::format("cluster.gpu={}", gpu), "--set", fmt::format("cluster.network.bandwidth={}", rate),
                    "--set", fmt::format("parallel.bucket_size={}", size)})
        .output;
  };
  const std::string clean = result("h100-sxm", "400 Gbit/s", "25 MiB");
  REQUIRE(!clean.empty());
  CHECK(result("H100 SXM", "400Gbps", "25MiB") == clean);
  CHECK(result("H100_SXM", "400 Gb/s", " 25600 KiB ") == clean);
}

TEST_CASE("What cannot be read for certain is refused with its cause", "[forms]") {
  for (const auto& [text, cause] : std::map<std::string, std::string>{
           {R"({"cluster": {"gpu": "t4", "nodes": 2, "network": {"bandwidth": "400G"}}})",
            "could be bits (b) or bytes (B)"},
           {R"({"cluster": {"gpu": {"preset": "t4", "memory": "25 mb"}}})", "could be bits (b) or bytes (B)"},
           {R"({"cluster": {"gpu": {"preset": "t4", "memory": 25}}})", "has no unit"},
           {R"({"faults": [{}, {"rank": 1, "rank": 2}]})", "faults[1].rank: this key is repeated"},
           {"{'cluster': 'dgx-1'}", "line 1, column 2: use double quotes"},
           {"{\u201ccluster\u201d: 1}", "use straight quotes"},
           {R"({"a": True})", "write true"},
           {R"({"cluster": "dgx-1", "seed": NaN})", R"(found "NaN")"},
           {"```json\n{}\n```", "remove the Markdown fence"},
           {"{\"description\": \"caf\xe9\"}", "save the file as UTF-8"},
           {R"({"model": "C:\Users\config.json"})", "write a path with /"},
           {std::string("{  }\0{\0}", 8), "has a zero byte"}}) {
    const Outcome outcome = command({"collective", "-"}, text);
    CHECK(outcome.status == 2);
    CHECK_THAT(outcome.errors, contains(cause));
  }
  CHECK_THAT(command({"import", "-"}, "fsdp_config:\n  a: 1\n\tb: 2\n").errors, contains("indent with spaces"));
  CHECK_THAT(command({"import", "-"}, "---\nsequence_len: 1\n---\nsequence_len: 2\n").errors,
             contains("a second YAML document"));
  CHECK_THAT(command({"check", "-"}, "// {\"points\": []}\n").errors, contains("has only comments"));
}

}  // namespace steptime::testing
