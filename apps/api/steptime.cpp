#include "steptime/steptime.hpp"

#include <sstream>

#include <nlohmann/json.hpp>

#include "apps/cli/command_line.hpp"
#include "frameworks/load.hpp"
#include "report/answer.hpp"
#include "report/render.hpp"

namespace steptime {

Estimate estimate(std::string_view scenario, const std::vector<std::string>& settings) try {
  const Settings written =
      sim::scenario_settings(Value::from_text(decoded(std::string(scenario)), {"the scenario"}), settings);
  const Report report = report::answer(report::RunRequest{written});
  if (report.status == Report::Status::hung) throw std::runtime_error(report::render_text(report));
  const Json& memory = report.data.at("memory");
  return {.step_time = std::chrono::duration<double>(report.data.at("step_time_s").get<double>()),
          .peak_allocated_bytes = memory.at("peak_allocated_bytes").get<std::int64_t>(),
          .fits = memory.at("fits").get<bool>(),
          .json = report::render_json(report),
          .report = report::render_text(report),
          .warnings = texts_of(report.diagnostics)};
} catch (const InputError& error) {
  throw std::invalid_argument(error.what());
}

Execution execute(const std::vector<std::string>& arguments, std::string_view input) {
  std::ostringstream output;
  std::ostringstream messages;
  const int status = cli::run_command_line(arguments, {input, output, messages});
  return {status, output.str(), messages.str()};
}

}  // namespace steptime
