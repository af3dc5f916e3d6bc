#include "frameworks/load.hpp"

#include "frameworks/importers.hpp"

namespace steptime::frameworks {

sim::Scenario load_scenario(const Settings& settings, sim::Reading& reading) {
  std::optional<Value> implied_accumulation;
  sim::Scenario scenario = sim::read_scenario(
      settings, reading, [&](Section& root, const sim::Scenario& so_far, std::vector<std::string>& not_modelled) {
        implied_accumulation = inherit_deepspeed_config(root, so_far.software, so_far.model, not_modelled);
      });
  if (const auto warning = accumulation_warning(implied_accumulation, scenario.training.accumulation))
    reading.warnings.push_back(*warning);
  return scenario;
}

sim::Scenario load_scenario(const Settings& settings) {
  sim::Reading reading;
  return load_scenario(settings, reading);
}

}  // namespace steptime::frameworks
