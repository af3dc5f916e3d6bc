// Fits a scenario to the ranks that are really running, so that each measurement says what it was taken on.
#pragma once

#include "sim/scenario/scenario.hpp"
#include "validate/measurements/format.hpp"
#include "validate/runner/transport.hpp"

namespace steptime::validate {

class Site {
 public:
  /// Every rank calls this at once. `assignments` are as for --set. A scenario may leave out its cluster.
  Site(Transport& transport, Value scenario, std::vector<std::string> assignments);

  /// Returns notes on how the scenario was changed, or how it differs from the machines.
  const std::vector<std::string>& notes() const { return notes_; }
  bool has_model() const;
  const std::vector<std::string>& hosts() const { return hosts_; }
  /// Returns the preset of the GPU that is really there.
  const std::string& gpu() const { return gpu_; }

  /// These return the settings for load_scenario or read_platform: as the user wrote them, and as they run here.
  Settings written_settings() const;
  Settings settings(Executor executor, const std::vector<std::string>& more_assignments = {}) const;

  /// Returns a measurement line that has no results yet.
  Json line(Json scenario) const;
  /// Returns such a line for a run of collectives, with the scenario that `reading` resolved.
  Json line(const sim::Reading& reading, Executor executor) const;

 private:
  void name_gpu();
  void resize(const topologies::Cluster& cluster);

  Transport& transport_;
  Value scenario_;
  std::vector<std::string> written_assignments_;
  std::vector<std::string> assignments_;
  std::vector<std::string> hosts_;
  /// The number of ranks on each host.
  std::vector<int> ranks_of_host_;
  std::string gpu_;
  bool invents_network_ = false;
  /// Why the times do not represent real hardware. Empty if they do.
  std::string unrepresentative_;
  std::vector<std::string> notes_;
};

}  // namespace steptime::validate
