#include "tests/support.hpp"

#include <fstream>
#include <random>
#include <sstream>

#include <fmt/format.h>
#include <sys/wait.h>

#include "apps/cli/command_line.hpp"
#include "core/text_file.hpp"
#include "frameworks/load.hpp"
#include "report/bottleneck_report.hpp"
#include "sim/analysis/collective_sweep.hpp"

namespace steptime::testing {

Json json(const std::string& text) { return parse_json(text, "test"); }

Json with(Json base, const std::string& patch) {
  base.merge_patch(json(patch));
  return base;
}

Json data(const std::string& name) { return Value::from_file("tests/data/" + name).json(); }

Scenario scenario_of(const Json& scenario) {
  Reading reading;
  return load_scenario(scenario_settings(Value(scenario, {"test"})), reading);
}

Platform platform_of(const Json& scenario) {
  Reading reading;
  return read_platform(scenario_settings(Value(scenario, {"test"})), reading);
}

Prediction predicted(const Json& scenario) { return predict(scenario_of(scenario)); }

std::string explanation_of(const Scenario& scenario, const Prediction& prediction) {
  return explain_bottleneck(scenario, prediction, find_bottleneck(scenario, prediction));
}

std::string collectives_of(const Prediction& prediction) {
  std::string text;
  for (const Task& task : prediction.job.programs.front().tasks) {
    if (!task.call()) continue;
    text += fmt::format("{}{}:{}/{}", text.empty() ? "" : " ", operation_name(task.call()->operation),
                        task.call()->size.count(), prediction.job.communicators[task.call()->communicator].size());
  }
  return text;
}

double collective_seconds(const Json& scenario, Operation operation, Bytes size) {
  return seconds(sweep_collective(platform_of(scenario), operation, {size}).points.front().time);
}

Outcome command(const std::vector<std::string>& words, const std::string& input) {
  std::ostringstream out;
  std::ostringstream errors;
  const int status = run_command_line(words, {input, out, errors});
  return {status, out.str(), errors.str()};
}

ScratchFolder::ScratchFolder()
    : path_(std::filesystem::temp_directory_path() / fmt::format("steptime-test-{:x}", std::random_device()())) {
  std::filesystem::create_directory(path_);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchFolder::write(const std::string& name, const std::string& text) const {
  std::filesystem::create_directories((path_ / name).parent_path());
  std::ofstream(path_ / name, std::ios::binary) << text;
  return path(name);
}

Outcome shell(const ScratchFolder& folder, const std::string& line) {
  const std::string script = fmt::format(
      "export PATH='{}':$PATH OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_btl=^tcp,openib "
      "OMPI_MCA_pml=ob1 OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe; "
      "cd '{}' && ({}) >.output 2>.errors </dev/null",
      STEPTIME_PROGRAMS, folder.path(""), line);
  const int status = std::system(script.c_str());  // NOLINT(bugprone-command-processor)
  return {WEXITSTATUS(status), read_text_file(folder.path(".output")), read_text_file(folder.path(".errors"))};
}

}  // namespace steptime::testing
