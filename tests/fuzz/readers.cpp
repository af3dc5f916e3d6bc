#include "tests/fuzz/readers.hpp"

#include <nlohmann/json.hpp>

#include "core/plain_text.hpp"
#include "core/yaml.hpp"
#include "frameworks/import.hpp"
#include "frameworks/load.hpp"
#include "models/model_reader.hpp"
#include "planning/search/grid.hpp"
#include "report/answer.hpp"
#include "report/catalogs/graphviz.hpp"
#include "report/render.hpp"
#include "sim/scenario/scenario.hpp"
#include "topologies/host_list.hpp"
#include "topologies/importers/survey.hpp"
#include "validate/measurements/measurement.hpp"

namespace steptime::testing {
namespace {

/// Larger jobs are slow by right, which would starve the fuzzer.
constexpr int max_fuzzed_ranks = 64;

Value fuzzed_document(const std::string& bytes) { return Value::from_text(decoded(bytes), {"input"}); }

void fuzz_json(const std::string& bytes) {
  const Json document = fuzzed_document(bytes).json();
  ensure(parse_json(to_text(document), "written") == document, "JSON reads back as it was written");
}

void fuzz_quantities(const std::string& bytes) {
  const std::string rest = bytes.substr(bytes.empty() ? 0 : 1);
  if (bytes.starts_with('b')) to_text(parse_quantity<Bytes>(rest));
  if (bytes.starts_with('r')) to_text(parse_quantity<Bandwidth>(rest));
  if (bytes.starts_with('t')) to_text(parse_quantity<Duration>(rest));
  if (bytes.starts_with('c')) ensure(parse_count(rest) >= 0, "no count is negative");
}

void fuzz_settings(const std::string& bytes) {
  const Value base = fuzzed_document(R"({"model": "gpt2", "cluster": {"gpu": "t4"}, "faults": [{"kind": "jitter"}]})");
  leaves_of(scenario_settings(base, lines_of(bytes)).json());
}

void fuzz_model(const std::string& bytes) {
  Section scenario(scenario_settings(Value(Json{{"model", fuzzed_document(bytes).json()}}, {"input"})));
  ensure(read_model(scenario).outline().parameters() > 0, "a model has parameters");
}

void fuzz_graph(const std::string& bytes) {
  const CapturedModel captured = read_captured_model(fuzzed_document(bytes));
  for (const char* recompute : {"none", "per-op", "full"}) {
    Scenario scenario = load_scenario(scenario_settings(
        fuzzed_document(R"({"model": "gpt2", "cluster": "dgx-h100", "parallel": {"strategy": "fsdp"}})"),
        {"training.sequence_length=8", std::string("training.recompute=") + recompute}));
    scenario.model = {captured.name(), captured};
    scenario.training.workload = captured.first_workload();
    ensure(predict(scenario).step_time >= Duration(), "no time is negative");
  }
}

void fuzz_scenario(const std::string& bytes) {
  const Settings settings = scenario_settings(fuzzed_document(bytes));
  const Scenario scenario = load_scenario(settings);
  const Platform& platform = scenario.platform;
  const Count passes =
      scenario.training.accumulation * (platform.noise.sources.empty() ? 1 : platform.noise.steps.value_or(100));
  if (platform.cluster.ranks() > max_fuzzed_ranks || passes > 8 || scenario.model.outline().blocks.size() > 16 ||
      platform.collectives.fidelity == Fidelity::message)
    return;
  const Report report = answer(RunRequest{.settings = settings, .options = {true, true, true}, .traces = true});
  ensure(report.data.value("step_time_s", 0.0) >= 0, "no time is negative");
  render_text(report);
  render_json(report);
  page_data(report);
}

void fuzz_topology(const std::string& bytes) {
  const Survey survey = survey_files({{"input", decoded(bytes)}});
  const Cluster cluster = complete_survey(survey, scenario_settings(survey.scenario)).cluster;
  if (cluster.ranks() <= max_fuzzed_ranks) graphviz_text(cluster, true);
}

void fuzz_measurements(const std::string& bytes) {
  const std::vector<NamedText> files{{"input", decoded(bytes)}};
  // To guess a network takes simulations, so the job's size is first found with one given.
  const Evidence evidence =
      read_evidence(files, std::nullopt, {"cluster.gpu=h100-sxm", "cluster.network.bandwidth=100 Gbit/s"});
  for (const Measurement& measurement : evidence.measurements) {
    if (measurement.platform().cluster.ranks() > max_fuzzed_ranks) return;
  }
  read_evidence(files, std::nullopt, {"cluster.gpu=h100-sxm"});
}

}  // namespace

std::map<std::string, void (*)(const std::string&)> fuzzed_readers() {
  return {
      {"json", fuzz_json},
      {"yaml", [](const std::string& bytes) { to_text(parse_yaml(decoded(bytes), "input")); }},
      {"quantities", fuzz_quantities},
      {"hosts", [](const std::string& bytes) { expand_host_list(bytes); }},
      {"settings", fuzz_settings},
      {"axes", [](const std::string& bytes) { expand_grid(lines_of(bytes)); }},
      {"model", fuzz_model},
      {"graph", fuzz_graph},
      {"scenario", fuzz_scenario},
      {"configs",
       [](const std::string& bytes) {
         import_configs({.files = {{"input", decoded(bytes)}}});
       }},
      {"topology", fuzz_topology},
      {"measurements", fuzz_measurements},
      {"calibration", [](const std::string& bytes) { calibration_json(read_calibration(fuzzed_document(bytes))); }}};
}

}  // namespace steptime::testing
