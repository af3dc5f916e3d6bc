#include "frameworks/load.hpp"

#include "frameworks/importers.hpp"

namespace steptime {

Scenario load_scenario(const Settings& settings, Reading& reading) {
  std::optional<Value> implied_accumulation;
  Scenario scenario = read_scenario(
      settings, reading, [&](Section& root, const Scenario& so_far, std::vector<std::string>& not_modelled) {
        implied_accumulation = inherit_deepspeed_config(root, so_far.software, so_far.model, not_modelled);
      });
  if (const auto warning = accumulation_warning(implied_accumulation, scenario.training.accumulation))
    reading.warnings.push_back(*warning);
  return scenario;
}

Scenario load_scenario(const Settings& settings) {
  Reading reading;
  return load_scenario(settings, reading);
}

}  // namespace steptime
