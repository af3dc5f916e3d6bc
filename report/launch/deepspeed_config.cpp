// Source: DeepSpeed 0.20.4, runtime/config.py and runtime/zero/config.py.
#include <nlohmann/json.hpp>

#include "report/launch/writers.hpp"

namespace steptime {
namespace {

Json zero_settings(SettingsSheet& sheet) {
  const Policy& policy = sheet.policy;
  Json zero{{"stage", static_cast<int>(policy.framework.sharding)}};
  if (policy.framework.sharding == Sharding::none) return zero;
  zero["overlap_comm"] = policy.options.overlap;
  if (policy.options.buckets.elements) zero["reduce_bucket_size"] = *policy.options.buckets.elements;
  const Json on_host{{"device", "cpu"}, {"pin_memory", true}};
  if (policy.options.offload != Offload::none) zero["offload_optimizer"] = on_host;
  if (policy.options.offload == Offload::all) zero["offload_param"] = on_host;
  sheet.express({"parallel.overlap", "parallel.bucket_elements", "parallel.offload"});
  if (policy.framework.sharding == Sharding::parameters &&
      policy.reshard_ranks().value_or(policy.shard_ranks()) < policy.shard_ranks()) {
    zero["zero_hpz_partition_size"] = *policy.reshard_ranks();
    sheet.express({"parallel.reshard_after_forward"});
  }
  return zero;
}

}  // namespace

Json deepspeed_config(SettingsSheet& sheet, bool has_optimizer) {
  const Training& training = sheet.training;
  const Workload& workload = sheet.workload;
  Json config{{"train_micro_batch_size_per_gpu", workload.samples},
              {"gradient_accumulation_steps", training.accumulation},
              {"gradient_clipping", training.clip_gradients ? 1 : 0}};
  if (workload.compute != NumberFormat::fp32)
    config[std::string(number_formats.name(workload.compute))]["enabled"] = true;
  if (workload.block_products == workload.compute) sheet.express({"training.precision.compute"});
  if (training.reduce != workload.compute) config["communication_data_type"] = number_formats.name(training.reduce);
  if (const std::string& name = training.optimizer.name;
      has_optimizer && (name == "adamw" || name == "adam" || name == "lamb")) {
    config["optimizer"]["type"] = name;
    sheet.express({"training.optimizer"});
  }
  if (sheet.policy.mesh.size(Axis::tensor) > 1)
    config["tensor_parallel"]["autotp_size"] = sheet.policy.mesh.size(Axis::tensor);
  config["zero_optimization"] = zero_settings(sheet);
  sheet.express({"training.clip_gradients", "training.precision.reduce", "parallel.tensor"});
  return config;
}

}  // namespace steptime
