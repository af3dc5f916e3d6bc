// Gives each measurement line a complete scenario. In order of precedence, the settings come from --set, the line
// itself, the site's scenario (--scenario), and assumptions.
#pragma once

#include <nlohmann/json.hpp>

#include "validate/measurements/importers.hpp"
#include "validate/measurements/measurement.hpp"

namespace steptime::validate {

struct DescribedLine {
  Value line;
  std::vector<Measurement> measurements;
  Settings settings = sim::scenario_settings(Value(Json::object(), {}));
  /// True if the line borrows the site's scenario and ran on that kind of GPU, so it may have run that job.
  bool may_be_site_job = false;
  /// The later lines whose points were appended to this one's.
  std::vector<Value> absorbed;

  /// Returns the settings as text, which is equal for lines whose settings are equal.
  std::string spelling() const;
};

class LineScenarios {
 public:
  using Note = std::function<void(std::string)>;

  LineScenarios(const std::optional<Value>& site, std::vector<std::string> assignments, Note note);

  const TraceContext& trace_context() const { return context_; }
  /// Fills in the entry's settings, except for a missing network.
  void describe(DescribedLine& entry) const;
  /// Fills in the missing networks. Lines from the same kind of node get the same network.
  void supply_networks(std::vector<DescribedLine>& entries) const;

 private:
  void supply_gpu(DescribedLine& entry) const;
  void assume_network(const std::vector<DescribedLine*>& entries, int gpus_per_node, const std::string& gpu,
                      const std::string& transport) const;

  std::vector<std::string> assignments_;
  Note note_;
  std::optional<Value> site_, site_network_, site_calibration_;
  topologies::Gpu site_gpu_;
  TraceContext context_;
};

/// Returns the key's value as text, or an empty string if the line lacks the key.
std::string text_of(const Value& line, std::string_view key);

}  // namespace steptime::validate
