#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/plain_text.hpp"
#include "core/statistics.hpp"
#include "core/text_file.hpp"
#include "sim/analysis/range.hpp"
#include "tests/support.hpp"
#include "validate/fit/calibrate.hpp"

namespace steptime::testing {
namespace {

constexpr const char* published_runs = "tests/data/training_runs.jsonl";

Json llama_on_h100s() {
  return json(R"({"model": "llama-3-8b", "cluster": {"preset": "dgx-h100", "nodes": 2},
      "parallel": {"strategy": "fsdp"}, "training": {"sequence_length": 2048}})");
}

Fit fit_to(const std::vector<Json>& lines, std::vector<Measurement>& measurements) {
  std::string text;
  for (const Json& line : lines) text += line.dump() + '\n';
  measurements = read_evidence({{"steps.jsonl", text}}, std::nullopt, {}).measurements;
  return calibrate(measurements);
}

Json step_line(const Json& scenario, double times_as_long) {
  return {{"scenario", scenario}, {"step_time_s", times_as_long * seconds(predicted(scenario).step_time)}};
}

}  // namespace

TEST_CASE("Published runs are missed by what the accuracy page says", "[accuracy]") {
  const Outcome outcome = command({"check", published_runs, "--json"});
  REQUIRE(outcome.status == 0);
  const std::string page = read_text_file("docs/accuracy.md");
  const Json all_series = json(outcome.output)["series"];
  REQUIRE(all_series.size() == 22);
  for (const Json& series : all_series) {
    const std::string row =
        fmt::format("| {} | {} | {:.1f}% | {:+.1f}% |", series["name"].get<std::string>(), series["points"].get<int>(),
                    100 * series["mean_error"].get<double>(), 100 * series["bias"].get<double>());
    CAPTURE(row);
    CHECK(page.find(row) != std::string::npos);
  }

  std::map<std::string, std::vector<double>> errors;
  for (const Json& series : all_series) {
    if (series["name"] != "pytorch-tracker") errors[series["subject"]].push_back(series["mean_error"]);
  }
  CHECK(median(errors["step"]) < 0.065);
  CHECK(median(errors["memory"]) < 0.10);

  // The range claims four runs in five, with each series weighing the same. It was set from predictions that left the
  // run's own series out of the fit, so the shipped constants must do about as well.
  const Scenario any = scenario_of(llama_on_h100s());
  const StepRange range = estimate_range(any, from_seconds(1));
  const std::vector<std::string> lines = lines_of(read_text_file(published_runs));
  std::map<std::string, std::vector<bool>> is_inside;
  for (const Json& run : json(outcome.output)["measurements"].get<std::vector<Json>>()) {
    if (run["subject"] != "step") continue;
    const std::string source = run["source"];
    const Json line = json(lines.at(std::stoi(source.substr(source.rfind(':') + 1)) - 1));
    const double ratio = run["points"][0]["measured_s"].get<double>() / run["points"][0]["predicted_s"].get<double>();
    is_inside[line["series"]].push_back(ratio >= seconds(range.min) && ratio <= seconds(range.max));
  }
  double covered = 0;
  for (const auto& [series, runs] : is_inside) covered += real(std::ranges::count(runs, true)) / length(runs);
  CHECK(covered / length(is_inside) > 0.75);
}

TEST_CASE("The record of validated traits is up to date, and other traits get no range", "[accuracy]") {
  std::set<std::string> traits;
  for (const Measurement& run :
       read_evidence({{published_runs, read_text_file(published_runs)}}, std::nullopt, {}).measurements) {
    if (run.subject != Subject::step) continue;
    for (const std::string& trait : estimate_range(*run.scenario, {}).traits) traits.insert(trait);
  }
  std::set<std::string> recorded;
  const Json record = Value::from_file("sim/presets/validation/steps.json").json();
  for (const auto& entry : record["traits"].items()) recorded.insert(entry.key());
  CHECK(traits == recorded);

  const auto report = [](const std::string& patch) {
    return command({"run", "-"}, with(llama_on_h100s(), patch).dump()).output;
  };
  CHECK_THAT(report("{}"), contains("(likely "));
  CHECK_THAT(report(R"({"cluster": {"preset": "dgx-b200"}})"),
             contains("not validated: no measured run has blackwell GPUs"));
  CHECK_THAT(report(R"({"parallel": {"strategy": "zero3"}})"), contains("deepspeed with sharded parameters"));
  CHECK_THAT(report(R"({"cluster": {"fabric": "pcie-no-p2p"}})"), contains("pcie-no-p2p were missed by"));
}

TEST_CASE("One measured step moves one factor, which carries over to more GPUs", "[accuracy]") {
  const Json slow = with(llama_on_h100s(), R"({"cluster": {"gpu": {"kernels": {"step_factor": 1.25}}}})");
  std::vector<Measurement> measurements;
  const Fit fit =
      fit_to({{{"scenario", llama_on_h100s()}, {"step_time_s", seconds(predicted(slow).step_time)}}}, measurements);
  for (const ConstantChange& change : fit.constants)
    CHECK(change.after.has_value() == change.constant->key().ends_with("step_factor"));

  const std::string larger = R"({"cluster": {"nodes": 16}})";
  Scenario scenario = scenario_of(with(llama_on_h100s(), larger));
  apply(fit.calibration, scenario.platform);
  CHECK_THAT(predict(scenario).step_time / predicted(with(slow, larger)).step_time, WithinAbs(1, 0.01));
}

TEST_CASE("A fit says when the network could explain a step as well as the GPUs", "[accuracy]") {
  const auto is_ambiguous = [](const std::vector<Json>& lines) {
    std::vector<Measurement> measurements;
    return std::ranges::any_of(fit_to(lines, measurements).warnings, [](const std::string& warning) {
      return warning.find("the network could explain") != std::string::npos;
    });
  };
  const Json alone = with(llama_on_h100s(), R"({"cluster": {"nodes": 1, "gpus_per_node": 1}})");
  CHECK(is_ambiguous({step_line(llama_on_h100s(), 1.3)}));
  CHECK_FALSE(is_ambiguous({step_line(llama_on_h100s(), 1.01)}));
  CHECK_FALSE(is_ambiguous({step_line(alone, 1.3)}));
  CHECK_FALSE(is_ambiguous({step_line(llama_on_h100s(), 1.3), step_line(alone, 1.3)}));
}

TEST_CASE("Thin headroom gets a warning", "[accuracy]") {
  const MemoryReport memory = predicted(llama_on_h100s()).memory;
  const auto warnings_with = [&](double room) {
    Json scenario = llama_on_h100s();
    scenario["cluster"]["gpu"]["memory"] =
        fmt::format("{} B", (memory.peak_allocated() + memory.context).scaled(room).count());
    return command({"run", "-"}, scenario.dump()).errors;
  };
  CHECK_THAT(warnings_with(1.02), contains("is spare; fragmentation"));
  CHECK(warnings_with(1.2).empty());
}

TEST_CASE("A fit to one step reaches a narrow PCIe slot, and says when it cannot reach the step", "[accuracy]") {
  std::vector<Measurement> measurements;
  const Json narrow =
      json(R"({"model": "opt-1.3b", "parallel": {"strategy": "fsdp"}, "training": {"sequence_length": 512},
      "cluster": {"gpu": "a100-sxm-80gb", "gpus_per_node": 8, "nodes": 2, "network": {"nics_per_node": 1, "bandwidth": "400 Gbit/s"}}})");
  const Fit slot = fit_to({step_line(narrow, 1.15)}, measurements);
  CHECK_THAT(slot.measurements.front().after.front(), WithinRel(measurements.front().points.front().value, 0.03));

  // No share of a link's rate is above one.
  const Fit beyond =
      fit_to({step_line(with(narrow, R"({"cluster": {"network": {"bandwidth": "100 Gbit/s"}}})"), 0.8)}, measurements);
  CHECK_THAT(fmt::format("{}", fmt::join(beyond.warnings, "\n")), contains("still misses 1 step"));
}

}  // namespace steptime::testing
