#include "sim/scenario/readers.hpp"

namespace steptime {
namespace {

constexpr Count most_data = 1'000'000'000'000'000'000;

std::optional<double> read_samples(Section& section, const Training& training) {
  const std::optional<Value> tokens = section.find("tokens");
  const std::optional<Value> samples = section.find("samples");
  if (tokens && samples) samples->fail("give only one of tokens and samples");
  if (samples) return real(samples->count(1, most_data));
  if (!tokens) return std::nullopt;
  if (!training.counts_tokens) tokens->fail("this model reads no sequences; give samples");
  return real(tokens->count(1, most_data)) / real(training.workload.sequence_length);
}

}  // namespace

std::optional<Campaign> read_campaign(Section& scenario, const Training& training) {
  if (!scenario.peek("job")) return std::nullopt;
  Section section = scenario.section("job");
  section.allow_only({"tokens", "samples", "critical_batch", "deadline", "price_per_gpu_hour", "node_mtbf",
                      "checkpoint_time", "checkpoint_interval", "restart_time"});
  const auto period = [&](std::string_view key) {
    const std::optional<Value> value = section.find(key);
    return value ? std::optional(value->positive<Period>()) : std::nullopt;
  };
  Campaign campaign{.samples = read_samples(section, training),
                    .deadline = period("deadline"),
                    .node_mtbf = period("node_mtbf"),
                    .checkpoint_time = section.get("checkpoint_time", "0 s").quantity<Period>(),
                    .restart_time = section.get("restart_time", "0 s").quantity<Period>(),
                    .checkpoint_interval = period("checkpoint_interval")};
  if (const std::optional<Value> batch = section.find("critical_batch"))
    campaign.critical_batch = real(batch->count(1, most_data));
  if (const std::optional<Value> price = section.find("price_per_gpu_hour"))
    campaign.price_per_gpu_hour = price->number(0, 1e9);

  const auto needs = [&](std::string_view key, bool is_used, const std::string& needed) {
    if (!is_used && section.stated(key)) section.warn(section.require(key).message("has no effect without " + needed));
  };
  for (const char* key : {"deadline", "price_per_gpu_hour"})
    needs(key, campaign.samples.has_value(), "tokens or samples");
  needs("restart_time", campaign.node_mtbf || campaign.restart_time == Period(), "node_mtbf");
  needs("checkpoint_time", campaign.node_mtbf || campaign.checkpoint_interval || campaign.checkpoint_time == Period(),
        "node_mtbf or checkpoint_interval");
  return campaign;
}

}  // namespace steptime
