#include <nlohmann/json.hpp>

#include "report/cover_report.hpp"
#include "report/job_report.hpp"
#include "report/link_report.hpp"
#include "report/lockstep_report.hpp"
#include "report/run_report.hpp"
#include "report/straggler_report.hpp"

namespace steptime {
namespace {

Json seconds_by_activity(const std::map<Activity, Duration>& times) {
  Json json = Json::object();
  for (const auto& [activity, time] : times) json[std::string(activities.name(activity))] = seconds(time);
  return json;
}

Json breakdown_json(const Breakdown& breakdown) {
  return {{"compute_s", seconds(breakdown.compute)},
          {"exposed_communication_s", seconds(breakdown.exposed_communication)},
          {"idle_s", seconds(breakdown.idle)}};
}

Json memory_json(const MemoryReport& memory) {
  Json at_peak = Json::object();
  for (std::size_t index = 0; index < categories.words.size(); ++index) {
    at_peak[std::string(categories.words[index])] = memory.at_peak.sizes[index].count();
  }
  return {{"model_state_bytes", memory.model_state.count()},
          {"peak_allocated_bytes", memory.peak_allocated().count()},
          {"peak_reserved_bytes", memory.peak_reserved.count()},
          {"reserved_with_room_bytes", memory.reserved_with_room.count()},
          {"peak_device_bytes", memory.peak_device().count()},
          {"capacity_bytes", memory.capacity.count()},
          {"headroom_bytes", memory.headroom().count()},
          {"fits", memory.fits()},
          {"tight", memory.is_tight()},
          {"host_bytes", memory.on_host.count()},
          {"at_peak_bytes", at_peak}};
}

Json collectives_json(const Prediction& prediction) {
  Json list = Json::array();
  for (const auto& [subject, operation, size, ranks, plan, span] : collectives_of_rank(prediction, 0)) {
    list.push_back({{"op", operation_name(operation)},
                    {"bytes", size.count()},
                    {"ranks", ranks},
                    {"subject", subject},
                    {"algorithm", plan.method.algorithm->name},
                    {"protocol", protocols.name(plan.encoding.protocol)},
                    {"start_s", seconds(span.start)},
                    {"time_s", seconds(span.end - span.start)}});
  }
  return list;
}

}  // namespace

Json step_json(const Prediction& prediction, const StepRange& range, const Bottleneck& bottleneck) {
  const Breakdown& breakdown = prediction.breakdown;
  Json json{{"step_time_s", seconds(prediction.step_time)},
            {"range",
             {{"least_s", seconds(range.least)},
              {"most_s", seconds(range.most)},
              {"validated", range.is_validated()},
              {"doubts", range.doubts},
              {"traits", range.traits}}},
            {"not_modelled", range.not_modelled},
            {"samples_per_s", prediction.samples_per_second},
            {"tokens_per_s", prediction.tokens_per_second},
            {"mfu", prediction.mfu},
            {"parameters", prediction.parameters},
            {"trainable_parameters", prediction.trainable_parameters},
            {"padding", prediction.padding},
            {"global_batch", prediction.global_batch},
            {"breakdown", breakdown_json(breakdown)},
            {"activities",
             {{"compute_s", seconds_by_activity(breakdown.compute_by_activity)},
              {"exposed_communication_s", seconds_by_activity(breakdown.exposed_by_activity)},
              {"waiting_for_host_s", seconds(breakdown.waiting_for_host)}}},
            {"memory", memory_json(prediction.memory)},
            {"traffic", {{"sent_bytes_per_rank", prediction.simulation.traffic.sent_per_rank.count()}}},
            {"bottleneck", {{"limit", limits.name(bottleneck.limit)}, {"explanation", bottleneck.explanation}}},
            {"calibration", cover_json(prediction.calibration)},
            {"links", links_json(prediction.simulation.traffic, prediction.step_time)}};
  if (bottleneck.link) json["bottleneck"]["link"] = *bottleneck.link;
  return json;
}

Json run_json(const AnalysedRun& run, const RunReportOptions& options) {
  const auto& [scenario, prediction, bottleneck, range, job, stragglers] = run;
  if (prediction.deadlock) {
    return {{"deadlock", deadlock_json(*prediction.deadlock, prediction.simulation.timeline.end)},
            {"mixed_buffers", mixups_json(prediction.mixups)},
            {"not_modelled", scenario.not_modelled}};
  }
  Json json = step_json(prediction, range, bottleneck);
  if (prediction.steps_differ()) json["steps"] = spread_json(prediction.simulation.steps);
  if (stragglers) json["stragglers"] = stragglers_json(*stragglers);
  if (!prediction.mixups.empty()) json["mixed_buffers"] = mixups_json(prediction.mixups);
  if (job) json["job"] = job_json(*job);
  if (options.collectives) json["collectives"] = collectives_json(prediction);
  return json;
}

}  // namespace steptime
