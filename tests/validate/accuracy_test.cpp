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

double mean_miss(std::vector<double> errors) {
  for (double& error : errors) error = std::abs(error);
  return mean(errors);
}

double mean_over_series(const std::map<std::string, std::vector<double>>& values) {
  std::vector<double> means;
  means.reserve(values.size());
  for (const auto& [series, own] : values) means.push_back(mean(own));
  return mean(means);
}

Json step_line(const Json& scenario, double times_as_long) {
  return {{"scenario", scenario}, {"step_time_s", times_as_long * seconds(predicted(scenario).step_time)}};
}

}  // namespace

TEST_CASE("Published runs are missed by what the accuracy page says, and lie in their ranges", "[accuracy][slow]") {
  // Each table is by suite and then by series. The suite of peaks is "memory".
  std::map<std::string, std::map<std::string, std::vector<double>>> errors;
  std::map<std::string, std::vector<double>> is_inside;
  std::map<std::string, std::vector<double>> is_within_margin;
  std::set<std::string> traits;
  // The verdicts on the runs that ran out of memory are under true.
  std::map<bool, std::vector<Verdict>> verdicts;
  // A sanitized build is too slow for all the runs, so it looks for faults in a tenth of them and checks no figure.
  constexpr bool is_sample = STEPTIME_IS_SANITIZED != 0;
  int number = 0;
  for (const std::string& text : lines_of(read_text_file(published_runs))) {
    if (text.empty() || (is_sample && ++number % 10 != 0)) continue;
    const Json run = json(text);
    const Scenario scenario = scenario_of(run["scenario"]);
    BuiltJob built = build_job(scenario);
    const MemoryReport memory = built.memory;
    if (run["series"] != "pytorch-tracker") verdicts[run.contains("out_of_memory")].push_back(memory.on_gpu);
    if (run.contains("peak_memory_bytes")) {
      const Bytes peak = run["memory_kind"] == "allocated"  ? memory.peak_allocated()
                         : run["memory_kind"] == "reserved" ? memory.peak_reserved
                                                            : memory.peak_device();
      errors["memory"][run["series"]].push_back(real(peak.count()) / run["peak_memory_bytes"].get<double>() - 1);
      if (run["memory_kind"] == "allocated" && run["series"] != "pytorch-tracker")
        is_within_margin[run["series"]].push_back(
            run["peak_memory_bytes"] <= peak.scaled(1 + memory_margin).count() ? 1 : 0);
    }
    if (!run.contains("step_time_s")) continue;
    const Prediction prediction = simulate_job(scenario, std::move(built));
    const StepRange range = estimate_range(scenario, prediction);
    const Duration measured = from_seconds(run["step_time_s"]);
    errors[run["suite"]][run["series"]].push_back(prediction.step_time / measured - 1);
    is_inside[run["series"]].push_back(measured >= range.min && measured <= range.max ? 1 : 0);
    traits.insert(range.traits.begin(), range.traits.end());
  }

  REQUIRE(errors.size() == 5);
  if (is_sample) return;

  const std::string page = read_text_file("docs/accuracy.md");
  const std::map<std::string, double> limits{
      {"classic", 0.07}, {"dense", 0.08}, {"experts", 0.165}, {"fine-tuning", 0.10}, {"memory", 0.10}};
  for (const auto& [suite, series] : errors) {
    std::vector<double> misses;
    for (const auto& [name, own] : series) {
      misses.push_back(mean_miss(own));
      const std::string row =
          fmt::format("| {} | {} | {:.1f}% | {:+.1f}% |", name, own.size(), 100 * misses.back(), 100 * mean(own));
      CAPTURE(row);
      CHECK(page.find(row) != std::string::npos);
    }
    CAPTURE(suite);
    CHECK(median(misses) < limits.at(suite));
  }

  const auto share_of = [&](bool ran_out, Verdict verdict) {
    return real(std::ranges::count(verdicts.at(ran_out), verdict)) / length(verdicts.at(ran_out));
  };
  CHECK(share_of(true, Verdict::fits) == 0);
  CHECK(share_of(false, Verdict::does_not_fit) <= 0.005);
  CHECK(share_of(false, Verdict::tight) <= 0.125);

  CHECK_THAT(mean_over_series(is_within_margin), WithinAbs(0.9, 0.025));
  CHECK_THAT(mean_over_series(is_inside), WithinAbs(0.825, 0.075));
  CHECK(traits == Value::from_file("sim/presets/validation/steps.json").json()["traits"].get<std::set<std::string>>());
}

TEST_CASE("Measured matmuls and attention kernels are missed by under 8%", "[accuracy]") {
  const char* file = "tests/data/kernel_times.csv";
  const Evidence evidence = read_evidence({{file, read_text_file(file)}}, std::nullopt, {});
  std::map<Subject, std::map<std::string, std::vector<double>>> errors;
  for (const auto& [measurement, times, calibration] : compare(evidence.measurements)) {
    for (std::size_t index = 0; index < times.size(); ++index) {
      const double measured = measurement->points[index].value;
      if (measurement->subject != Subject::matmuls || measured > 100e-6)
        errors[measurement->subject][measurement->series].push_back(times[index] / measured - 1);
    }
  }
  REQUIRE(errors.size() == 3);
  for (const auto& [subject, series] : errors) {
    std::vector<double> misses;
    for (const auto& [name, own] : series) misses.push_back(mean_miss(own));
    CHECK(median(misses) < 0.08);
  }
}

TEST_CASE("A step's gap goes to the causes that it exercised, and carries over to more GPUs", "[accuracy]") {
  const auto moved = [](const Json& scenario, const std::string& key) {
    std::vector<Measurement> measurements;
    for (const ConstantChange& change : fit_to({step_line(scenario, 1.25)}, measurements).constants) {
      if (change.constant->key().ends_with(key)) return change.after.value_or(1);
    }
    return 0.0;
  };
  const Json alone = with(llama_on_h100s(), R"({"cluster": {"nodes": 1, "gpus_per_node": 1}})");
  const Json tiny = with(alone, R"({"model": "gpt2", "training": {"sequence_length": 16}})");
  const Json endless = with(alone, R"({"training": {"sequence_length": 262144}})");
  CHECK(moved(tiny, "host_factor") > 1.2);
  CHECK(moved(tiny, "matmul_factor") == 1);
  CHECK(moved(endless, "attention_factor") > 1.15);
  CHECK(moved(endless, "host_factor") == 1);

  const Json slow = with(llama_on_h100s(), R"({"cluster": {"gpu": {"kernels": {"step_factor": 1.25}}}})");
  std::vector<Measurement> measurements;
  const Fit fit =
      fit_to({{{"scenario", llama_on_h100s()}, {"step_time_s", seconds(predicted(slow).step_time)}}}, measurements);
  const std::string larger = R"({"cluster": {"nodes": 16}})";
  Scenario scenario = scenario_of(with(llama_on_h100s(), larger));
  apply(fit.calibration, scenario.platform);
  CHECK_THAT(predict(scenario).step_time / predicted(with(slow, larger)).step_time, WithinAbs(1, 0.04));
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
        fmt::format("{} B", (memory.peak_allocated() + memory.outside_allocator()).scaled(room).count());
    return command({"run", "-"}, scenario.dump()).errors;
  };
  CHECK_THAT(warnings_with(1.1), contains("memory is tight"));
  CHECK(warnings_with(1.5).empty());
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
