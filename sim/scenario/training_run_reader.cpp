#include "sim/scenario/readers.hpp"

namespace steptime::sim {
namespace {

/// Returns the samples of one epoch, as batch sizes count them: under packing, those are full sequences.
std::optional<double> read_epoch(Section& section, const Training& training) {
  const JobKeys& keys = job_keys();
  const models::Workload& workload = training.workload;
  const std::optional<Value> tokens = section.find(keys.tokens);
  const std::optional<Value> samples = section.find(keys.samples);
  if (tokens && samples) samples->fail("give only one of tokens and samples");
  if (samples && workload.is_packed) {
    if (!workload.mean_sequence_length)
      samples->fail("packed samples need training.mean_sequence_length, to tell how many sequences they fill");
    return real(keys.samples.parse(*samples)) * real(*workload.mean_sequence_length) / real(workload.sequence_length);
  }
  if (samples) return real(keys.samples.parse(*samples));
  if (!tokens) return std::nullopt;
  if (!training.counts_tokens) tokens->fail("this model reads no sequences; give samples");
  return real(keys.tokens.parse(*tokens)) / real(workload.tokens_per_sample());
}

std::optional<double> read_samples(Section& section, const Scenario& so_far) {
  const JobKeys& keys = job_keys();
  const std::optional<double> epoch = read_epoch(section, so_far.training);
  const double epochs = section.read_optional(keys.epochs).value_or(1);
  const std::optional<Value> steps = section.find(keys.steps);
  if (!steps) return epoch ? std::optional(*epoch * epochs) : std::nullopt;
  if (epoch || epochs != 1) steps->fail("takes the place of tokens, samples and epochs; give one or the other");
  return real(keys.steps.parse(*steps)) * real(so_far.global_batch());
}

Ownership read_ownership(Section section) {
  constexpr double hours_per_year = 365.25 * 24;
  const OwnedKeys& keys = job_keys().owned;
  const double price = section.read(keys.price_per_gpu);
  const double write_off = price / section.read(keys.life_years);
  Ownership owned{.per_hour = (write_off + section.read(keys.upkeep_per_gpu_year)) / hours_per_year,
                  .utilisation = section.read(keys.utilisation)};
  if (section.stated(keys.power_per_gpu) || section.stated(keys.price_per_kwh)) {
    const Power power = keys.power_per_gpu.parse(section.require(keys.power_per_gpu, R"("1.4 kW")"));
    owned.per_working_hour =
        real(power.count()) / 1000 * keys.price_per_kwh.parse(section.require(keys.price_per_kwh, "0.12"));
  }
  return owned;
}

void read_money(Section& section, TrainingRun& training_run) {
  const JobKeys& keys = job_keys();
  training_run.price_per_gpu_hour = section.read_optional(keys.price_per_gpu_hour);
  if (section.peek(keys.owned)) training_run.owned = read_ownership(section.section(keys.owned));
  if (const std::optional<Value> budget = section.find(keys.budget))
    training_run.budget = budget->is_number() ? budget->number(0, real(max_data)) : real(budget->count(0, max_data));
  training_run.currency = section.read(keys.currency);
  if (training_run.currency.empty()) section.require(keys.currency).fail_expecting(R"(a name such as "EUR")");
}

}  // namespace

std::optional<TrainingRun> read_training_run(Section& scenario, const Scenario& so_far) {
  const JobKeys& keys = job_keys();
  if (!scenario.peek(keys)) return std::nullopt;
  Section section = scenario.section(keys);
  TrainingRun training_run{.samples = read_samples(section, so_far),
                           .deadline = section.read_optional(keys.deadline),
                           .node_mtbf = section.read_optional(keys.node_mtbf),
                           .checkpoint_time = section.read(keys.checkpoint_time),
                           .restart_time = section.read(keys.restart_time),
                           .checkpoint_interval = section.read_optional(keys.checkpoint_interval)};
  if (const std::optional<Count> batch = section.read_optional(keys.critical_batch))
    training_run.critical_batch = real(*batch);
  read_money(section, training_run);

  const auto needs = [&](std::string_view key, bool is_used, const std::string& needed) {
    if (!is_used && section.stated(key)) section.warn(section.require(key).warning("has no effect without " + needed));
  };
  for (const char* key : {"deadline", "price_per_gpu_hour", "owned", "budget"})
    needs(key, training_run.samples.has_value(), "tokens or samples");
  needs(keys.restart_time, training_run.node_mtbf || training_run.restart_time == Period(), "node_mtbf");
  needs(keys.checkpoint_time,
        training_run.node_mtbf || training_run.checkpoint_interval || training_run.checkpoint_time == Period(),
        "node_mtbf or checkpoint_interval");
  return training_run;
}

}  // namespace steptime::sim
