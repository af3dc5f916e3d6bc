#include "steptime/steptime.hpp"

#include <sstream>

#include <nlohmann/json.hpp>

#include "apps/cli/command_line.hpp"
#include "frameworks/load.hpp"
#include "report/run_answer.hpp"

namespace steptime {

Estimate estimate(std::string_view scenario, const std::vector<std::string>& settings) try {
  const Settings draft =
      scenario_settings(Value::from_text(decoded(std::string(scenario)), {"the scenario"}), settings);
  Reading reading;
  const RunAnswer answer(draft, load_scenario(draft, reading), {}, {});
  const Prediction& prediction = answer.prediction();
  if (prediction.deadlock) throw std::runtime_error(answer.text());
  return {std::chrono::duration<double>(seconds(prediction.step_time)),
          prediction.memory.peak_allocated().count(),
          prediction.memory.fits(),
          to_text(answer.json()),
          answer.text(),
          run_warnings(reading, prediction)};
} catch (const InputError& error) {
  throw std::invalid_argument(error.what());
}

Execution execute(const std::vector<std::string>& arguments, std::string_view input) {
  std::ostringstream output;
  std::ostringstream messages;
  const int status = run_command_line(arguments, {input, output, messages});
  return {status, output.str(), messages.str()};
}

}  // namespace steptime
