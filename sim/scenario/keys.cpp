#include "sim/scenario/keys.hpp"

namespace steptime::sim {

ScenarioKeys::ScenarioKeys() : KeyGroup(nullptr, "", "A model, a cluster, and how one trains on the other.") {
  for (const KeyBase* key : std::initializer_list<const KeyBase*>{
           &topologies::seed_key(), &models::model_keys(), &topologies::cluster_keys(), &parallel_keys(),
           &training_keys(), &collective_keys(), &fault_keys(), &job_keys()})
    add(*key);
}

const ParallelKeys& parallel_keys() {
  static const ParallelKeys keys;
  return keys;
}

const TrainingKeys& training_keys() {
  static const TrainingKeys keys;
  return keys;
}

const CollectiveKeys& collective_keys() {
  static const CollectiveKeys keys;
  return keys;
}

const FaultKeys& fault_keys() {
  static const FaultKeys keys;
  return keys;
}

const JobKeys& job_keys() {
  static const JobKeys keys;
  return keys;
}

const ScenarioKeys& scenario_keys() {
  static const ScenarioKeys keys;
  return keys;
}

}  // namespace steptime::sim
