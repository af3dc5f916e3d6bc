// Prints the Programs, the step time and the memory of every example and of 200 random scenarios. A change that is
// meant to alter no prediction must leave the output as it was.

#include <filesystem>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "frameworks/load.hpp"
#include "sim/analysis/prediction.hpp"
#include "tests/random_cases.hpp"

namespace steptime::testing {
namespace {

constexpr int random_scenarios = 200;

std::string listed(const MemoryUse& memory) {
  std::string text;
  for (const Bytes size : memory.sizes) text += fmt::format(" {}", size.count());
  return text;
}

std::string work_of(const Task& task) {
  if (!task.call()) return fmt::format("{} ps on stream {}", task.duration().count(), task.stream());
  return fmt::format("{} of {} B in communicator {}", operation_name(task.call()->operation), task.call()->size.count(),
                     task.call()->communicator);
}

void print_job(const Job& job) {
  for (const Communicator& communicator : job.communicators) {
    Seed members = 0;
    for (int group = 0; group < communicator.group_count(); ++group) {
      for (const Rank rank : communicator.members(group)) members = hash_of(members, group, rank);
    }
    fmt::print("communicator {}: groups of {}, members {:x}\n", communicator.name(), communicator.size(), members);
  }
  for (const Program& program : job.programs) {
    fmt::print("program: resident{}\n", listed(program.resident));
    for (const Task& task : program.tasks) {
      fmt::print("  {} {}: {}; after [{}]; host {} ps {}; change{}; peak{}\n", activities.name(task.activity),
                 task.subject, work_of(task), fmt::join(task.waits_back, " "), task.host_time.count(), task.holds_host,
                 listed(task.memory.change), listed(task.memory.peak));
    }
  }
}

void print_scenario(const std::string& name, const Value& document) {
  Reading reading;
  const Prediction prediction = predict(load_scenario(scenario_settings(document), reading));
  fmt::print("scenario {}: step {} ps; at peak rate {} ps; reserved {} B; on the host {} B; allocated{}\n", name,
             prediction.step_time.count(), prediction.time_at_peak.count(), prediction.memory.peak_reserved.count(),
             prediction.memory.on_host.count(), listed(prediction.memory.at_peak));
  print_job(prediction.job);
}

}  // namespace
}  // namespace steptime::testing

int main() try {
  using namespace steptime;
  using namespace steptime::testing;
  std::filesystem::current_path(STEPTIME_ROOT);
  std::set<std::filesystem::path> examples;
  for (const auto& entry : std::filesystem::directory_iterator("scenarios")) {
    if (entry.is_regular_file()) examples.insert(entry.path());
  }
  for (const std::filesystem::path& example : examples) print_scenario(example.string(), Value::from_file(example));
  for (int seed = 0; seed < random_scenarios; ++seed) {
    testing::Dice dice(seed);
    const std::string name = fmt::format("seed {}", seed);
    print_scenario(name, Value(testing::random_scenario(dice), {name}));
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
