#include "validate/measurements/network_guess.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "sim/analysis/collective_sweep.hpp"
#include "topologies/catalogs.hpp"

namespace steptime::validate {
namespace {

/// Common values for the total bandwidth of a node's NICs, in Gbit/s.
constexpr std::array usual_rates{0.01, 0.025, 0.05,  0.1,   0.25,  0.5,   1.0,    2.5,    5.0,   10.0,
                                 25.0, 50.0,  100.0, 200.0, 400.0, 800.0, 1600.0, 3200.0, 6400.0};
constexpr double quickest_plain_ethernet = 25;
constexpr double slowest_of_several_nics = 100;
/// A real network may beat the prediction for it by this factor.
constexpr double leeway = 1.1;
/// A sweep that beats a rack's NICs by this factor must have used NVLink.
constexpr double rack_leeway = 1.3;

Value network_of(double rate, int gpus_per_node, std::string transport) {
  int nics = 1;
  while (gpus_per_node % (2 * nics) == 0 && rate / (2 * nics) >= slowest_of_several_nics) nics *= 2;
  if (transport.empty()) transport = rate > quickest_plain_ethernet ? "infiniband" : "tcp";
  const Json network{
      {"transport", transport}, {"nics_per_node", nics}, {"bandwidth", fmt::format("{} Gbit/s", rate / nics)}};
  return {Json{{"cluster", {{"network", network}}}}, {"the assumed network"}};
}

double predicted_seconds(const UnexplainedSweep& sweep, const Value& network) {
  // The calibration is dropped, since its efficiencies may be relative to another guessed network.
  const Settings settings = sweep.settings.with({sim::scenario_keys().calibration.unset()}).over(network);
  sim::Reading reading;
  return seconds(
      sim::times_alone(sim::read_platform(settings, reading), sweep.operation, {sweep.largest.size}).front());
}

}  // namespace

std::optional<Value> guess_rack(const std::vector<UnexplainedSweep>& sweeps, std::string_view gpu) {
  const Catalog gpus = topologies::gpu_catalog();
  const std::optional<Value> rack = gpus.find(gpu) ? gpus.load(gpu).member("rack") : std::nullopt;
  if (!rack) return std::nullopt;
  const Json system = topologies::system_catalog().load(rack->text()).json();
  const Value nics_alone(Json{{"cluster", {{"network", system["network"]}}}}, {"the assumed network"});
  const auto outruns_nics = [&](const UnexplainedSweep& sweep) {
    return predicted_seconds(sweep, nics_alone) > rack_leeway * sweep.largest.value;
  };
  if (std::ranges::none_of(sweeps, outruns_nics)) return std::nullopt;
  return Value(Json{{"cluster", {{"preset", rack->text()}}}}, {"the assumed rack"});
}

Value guess_network(const std::vector<UnexplainedSweep>& sweeps, int gpus_per_node, const std::string& transport) {
  Value quickest = network_of(usual_rates.back(), gpus_per_node, transport);
  for (const double rate : usual_rates) {
    Value network = network_of(rate, gpus_per_node, transport);
    // If even the quickest network is too slow for a sweep, something else limits the prediction.
    const auto could_carry = [&](const UnexplainedSweep& sweep) {
      return predicted_seconds(sweep, network) <=
             leeway * std::max(sweep.largest.value, predicted_seconds(sweep, quickest));
    };
    if (std::ranges::all_of(sweeps, could_carry)) return network;
  }
  return quickest;
}

}  // namespace steptime::validate
