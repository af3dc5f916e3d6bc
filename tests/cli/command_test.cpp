#include <algorithm>
#include <map>
#include <sstream>

#include "core/text_file.hpp"
#include "tests/support.hpp"

namespace steptime::testing {
namespace {

constexpr const char* example = "scenarios/llama-3-8b-fsdp.json";

Json answer(std::vector<std::string> words, const std::string& input = "") {
  words.emplace_back("--json");
  const Outcome outcome = command(words, input);
  INFO(outcome.errors);
  REQUIRE(outcome.status == 0);
  return json(outcome.output);
}

}  // namespace

TEST_CASE("Every example runs without a warning, and its report fits one screen", "[cli]") {
  int examples = 0;
  for (const auto& file : std::filesystem::directory_iterator("scenarios")) {
    if (file.is_directory()) continue;
    CAPTURE(file.path());
    ++examples;
    CHECK(Value::from_file(file).member("description"));
    const Outcome outcome = command({"run", file.path().string()});
    CHECK(outcome.status == 0);
    const Json memory = answer({"run", file.path().string()})["memory"];
    CHECK(std::ranges::count(outcome.errors, '\n') == (memory["tight"] == true ? 1 : 0));
    CHECK(std::ranges::count(outcome.output, '\n') <= 38);
    std::istringstream lines(outcome.output);
    for (std::string line; std::getline(lines, line);) CHECK(line.size() <= 100);
    const bool meant_to_fit = file.path().string().find("too-big") == std::string::npos;
    CHECK(memory["fits"] == meant_to_fit);
  }
  CHECK(examples >= 10);
}

TEST_CASE("The report says what was assumed, and why a job does not fit", "[cli]") {
  CHECK_THAT(command({"run", example}).output,
             contains("framework pytorch") && contains("400 GB/s per node") && contains("MFU"));
  CHECK_THAT(command({"run", "scenarios/zero-paper-7.5b.json"}).output, contains("assumed shape: "));
  // Weights, gradients, two moments, buckets and AdamW's temporary are 24 bytes for each of 6.74B parameters: 150.6
  // GiB, and 1.5 of context.
  CHECK_THAT(command({"run", "scenarios/llama-2-7b-ddp-too-big.json"}).output,
             contains("needs 72.3 GiB more") && contains("optimizer's state"));
}

TEST_CASE("run --json has its fixed keys, and they agree", "[cli]") {
  const Json result = answer({"run", example, "--collectives"});
  const auto number = [&](const char* path) { return result.at(Json::json_pointer(path)).get<double>(); };
  const double step = number("/step_time_s");
  CHECK_THAT(
      number("/breakdown/compute_s") + number("/breakdown/exposed_communication_s") + number("/breakdown/idle_s"),
      WithinRel(step, 1e-12));
  CHECK_THAT(number("/samples_per_s"), WithinRel(64 / step, 1e-12));
  CHECK_THAT(number("/tokens_per_s"), WithinRel(64 * 8192 / step, 1e-12));
  CHECK(number("/mfu") < 1);
  CHECK(number("/memory/model_state_bytes") == 16 * 8'030'261'248.0 / 64);
  CHECK(number("/memory/peak_allocated_bytes") < number("/memory/peak_reserved_bytes"));
  CHECK(number("/memory/peak_reserved_bytes") < number("/memory/peak_device_bytes"));
  double gathered_and_scattered = 0;
  for (const Json& collective : result["collectives"]) {
    CHECK(collective["ranks"] == 64);
    gathered_and_scattered += collective["bytes"].get<double>();
  }
  CHECK(result["collectives"][0]["op"] == "all_gather");
  CHECK_THAT(number("/traffic/sent_bytes_per_rank"), WithinRel(gathered_and_scattered * 63 / 64, 1e-9));
}

TEST_CASE("A config is found beside its scenario, and --resolved takes it in", "[cli]") {
  const ScratchFolder folder;
  const std::string config =
      folder.write("tiny/config.json", R"({"model_type": "gpt2", "n_layer": 1, "unheard_of": 1})");
  const std::string scenario = folder.write(
      "job.json", R"({"model": "tiny/config.json", "cluster": {"gpu": "t4"}, "training": {"sequence_length": 8}})");
  // GPT-2 has 124,439,808 parameters, and each of its twelve layers 7,087,872.
  const Count parameters = 124'439'808 - 11 * 7'087'872;
  for (const std::string& subject : {config, folder.path("tiny"), scenario})
    CHECK(answer({"model", subject})["parameters"] == parameters);
  CHECK(answer({"run", "-"}, command({"run", scenario, "--resolved"}).output) == answer({"run", scenario}));
}

TEST_CASE("model, collective and list answer", "[cli]") {
  CHECK(answer({"model", "gpt2"})["tensors"][0] ==
        json(R"({"name": "transformer.wte.weight", "shape": [50257, 768]})"));
  CHECK(answer({"model", "7.5B"})["parameters"] == 7'500'000'000);
  const Json points = answer(
      {"collective", "-", "--op", "all_gather", "--sizes", "1024,1GiB"},
      R"({"cluster": {"gpu": "t4", "nodes": 2, "network": {"transport": "ideal", "bandwidth": "1 GiB/s"}}})")["points"];
  CHECK(points[0]["bytes"] == 1024);
  CHECK(points[1]["time_s"] == 0.5);
  CHECK_THAT(command({"list"}).output, contains("llama-3-8b") && contains("dgx-h100"));
  CHECK(answer({"list"}).size() == 9);
  CHECK_THAT(command({"list", "gpus"}).output, contains("989 TFLOP/s"));
}

TEST_CASE("collective prints nccl-tests' columns, and walks a ring", "[cli]") {
  const std::string three =
      R"({"cluster": {"gpu": "t4", "nodes": 3, "network": {"transport": "ideal", "bandwidth": "1 GB/s"}}})";
  // 3 MB round three ranks is four steps of 1 ms.
  CHECK_THAT(command({"collective", "-", "--sizes", "3MB"}, three).output,
             contains("3000000      750000  float    sum    -1  4000.00    0.75    1.00  ring"));
  const Json steps = answer({"collective", "-", "--steps"}, three)["steps"];
  REQUIRE(steps.size() == 4);
  CHECK(steps[0]["holdings"]["rank 1"] == json("[[1], [1], [0, 1]]"));
  CHECK(steps[1]["holdings"]["rank 1"][1] == json("[0, 1, 2]"));
  CHECK(steps[3]["holdings"]["rank 1"] == json("[[0, 1, 2], [0, 1, 2], [0, 1, 2]]"));
  CHECK_THAT(command({"collective", "-", "--steps"}, three).output, contains("adds chunk 2 to rank 1"));
}

TEST_CASE("run names the link that limits the step", "[cli]") {
  const std::string slow = R"(faults=[{"kind": "slow_link", "node": 3, "nic": 5, "slowdown": 20}])";
  const Json result = answer({"run", example, "--set", slow, "--links", "3"});
  CHECK(result["bottleneck"]["link"] == "node 3 nic 5 -> rail 5 leaf 0");
  CHECK(result["links"].size() == 3);
  // That NIC carries one of eight channels of everything that a rank sends.
  CHECK_THAT(result["links"][0]["bytes"].get<double>(),
             WithinRel(result["traffic"]["sent_bytes_per_rank"].get<double>() / 8, 1e-6));
  CHECK(result["links"][0]["utilisation"].get<double>() > 0.9);
  CHECK_THAT(command({"run", example, "--links"}).output, contains("The busiest 10 of"));
}

TEST_CASE("A trace has slices that never overlap on a stream, and ends with the step", "[cli]") {
  const ScratchFolder folder;
  const double step =
      answer({"run", "scenarios/llama-3-8b-hsdp.json", "--trace", folder.path("trace.json")})["step_time_s"]
          .get<double>();
  const Json trace = json(read_text_file(folder.path("trace.json")));
  std::map<int, double> stream_ends;
  for (const Json& event : trace["traceEvents"]) {
    if (event["ph"] != "X") continue;
    double& end = stream_ends[event["tid"].get<int>()];
    CHECK(event["ts"].get<double>() >= end - 1e-6);
    end = event["ts"].get<double>() + event["dur"].get<double>();
  }
  CHECK(stream_ends.size() == 3);
  CHECK_THAT(stream_ends.begin()->second, WithinAbs(step * 1e6, 0.01));
}

TEST_CASE("Bad input gets one line, exit status 2, and no result", "[cli]") {
  using Case = std::pair<std::vector<std::string>, const char*>;
  const ScratchFolder folder;
  const std::string copy = folder.write("job.json", read_text_file(example));
  for (const auto& [words, message] :
       {Case({"rnu"}, R"(did you mean "run"?)"),
        {{"run"}, "scenario is required"},
        {{"run", "absent.json"}, "absent.json"},
        {{"run", "-"}, "standard input: is empty"},
        {{"run", example, "--jsno"}, R"(did you mean "--json"?)"},
        {{"run", example, "--trace", folder.path("absent/trace.json")}, "trace.json"},
        {{"run", copy, "--trace", copy}, "this is an input"},
        {{"run", example, "--trace", "--json"}, "--trace: expected a value; found --json"},
        {{"run", example, "--measured", "1.2s/it"}, R"(such as "1.2 s")"},
        {{"run", example, "--set", "cluster.network.bandwidth=12,5 GB/s"}, "comma could mark decimals or thousands"},
        {{"collective", example, "--op", "all_redcue"}, R"(--op: unknown operation)"},
        {{"collective", example, "--sizes", "1gb"}, "--sizes: expected a size"},
        {{"list", "gpu"}, R"(did you mean "gpus"?)"}}) {
    const Outcome outcome = command(words);
    CHECK_THAT(outcome.errors, contains(message));
    CHECK(std::ranges::count(outcome.errors, '\n') == 1);
    CHECK(outcome.status == 2);
    CHECK(outcome.output.empty());
  }
  CHECK(read_text_file(copy) == read_text_file(example));
}

TEST_CASE("An output may not replace a file that a scenario names", "[cli]") {
  const ScratchFolder folder;
  const std::map<std::string, std::string> named{{"site.json", R"({"preset": "dgx-a100"})"},
                                                 {"tiny/config.json", R"({"model_type": "gpt2", "n_layer": 1})"},
                                                 {"ds.json", R"({"zero_optimization": {"stage": 1}})"}};
  for (const auto& [name, text] : named) folder.write(name, text);
  const std::string job = folder.write("job.json", R"({"model": "tiny", "cluster": "site.json",
      "parallel": {"deepspeed_config": "ds.json"}, "training": {"sequence_length": 64}})");
  for (const auto& [name, text] : named) {
    for (std::vector<std::string> words : {std::vector<std::string>{"run", job, "--trace"},
                                           {"plan", job, "-o"},
                                           {"sweep", job, "--vary", "seed=1,2", "-o"},
                                           {"compare", example, job, "--html"},
                                           {"import", job, "-o"},
                                           {"topology", job, "--graphviz", "-o"},
                                           {"check", "docs/examples/measured.jsonl", "--scenario", job, "--html"}}) {
      words.push_back(folder.path(name));
      CAPTURE(words);
      CHECK_THAT(command(words).errors, contains("write to another file"));
      CHECK(read_text_file(folder.path(name)) == text);
    }
  }
  CHECK_THAT(command({"sweep", example, "--vary", "cluster=dgx-h100," + folder.path("site.json"), "-o",
                      folder.path("site.json")})
                 .errors,
             contains("this is an input"));
  const std::string axolotl = folder.write("axolotl.yaml", "base_model: gpt2\ndeepspeed: ds.json\n");
  CHECK_THAT(command({"import", axolotl, "-o", folder.path("ds.json")}).errors, contains("this is an input"));
}

}  // namespace steptime::testing
