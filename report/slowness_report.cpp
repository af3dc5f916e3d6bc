#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "report/planning_report.hpp"

namespace steptime::report {
namespace {

struct CauseWords {
  std::string_view name;
  /// A format string for the cause's size, or empty if the cause has no size.
  std::string_view size;
  std::string_view test;
};

/// The entries are in the order of Suspect::Cause.
constexpr std::array<CauseWords, planning::causes.words.size()> cause_words{{
    {"a fallback to TCP", "at {} per node",
     "run with NCCL_DEBUG=INFO, and look for NET/Socket in place of NET/IB or a plugin"},
    {"no P2P between the GPUs", "",
     "look for NCCL_P2P_DISABLE, run `nvidia-smi topo -p2p r`, and look for \"via SHM\" under NCCL_DEBUG=INFO"},
    {"only one NIC in use", "",
     "count the devices on the NET/IB line under NCCL_DEBUG=INFO, and check NCCL_IB_HCA and `ibstat`"},
    {"a sync on every micro-batch", "",
     "count a step's reductions in a trace; no_sync must wrap forward as well as backward"},
    {"one node's slow links", "{} times as slow", "run `steptime-validate health`, and then `steptime check`"},
    {"one slow GPU", "{} times as slow", "profile a few steps on every rank, and give the traces to `steptime check`"},
    {"slower kernels on every GPU", "{} times as slow",
     "time the same micro-batch on one GPU, and look at `nvidia-smi -q -d PERFORMANCE` for power or heat"},
    {"waiting for data", "{} per step", "train on one batch that stays on the GPU, and see if the step shortens"},
}};

const CauseWords& words_of_cause(const planning::Suspect& suspect) {
  return cause_words.at(static_cast<std::size_t>(suspect.cause));
}

std::string describe_suspect(const planning::Suspect& suspect) {
  const CauseWords& words = words_of_cause(suspect);
  if (!suspect.size) return std::string(words.name);
  if (const auto& sizes = suspect.sizes; sizes && sizes->second > sizes->first * 1.05)
    return fmt::format("{}, {:.3g} to {:.3g} times as slow, by which node it is", words.name, sizes->first,
                       sizes->second);
  const std::string size =
      suspect.cause == planning::Suspect::Cause::tcp_fallback
          ? fmt::format("{:.3g} Gbit/s", gigabits_per_second(Bandwidth(round_to_count(*suspect.size))))
      : suspect.cause == planning::Suspect::Cause::data_loading ? to_text(from_seconds(*suspect.size))
                                                                : fmt::format("{:.3g}", *suspect.size);
  return fmt::format("{}, {}", words.name, fmt::format(fmt::runtime(words.size), size));
}

std::string describe_measured(const planning::Slowness& slowness) {
  const auto& [measured, predicted, range, suspects] = slowness;
  const std::string gap =
      fmt::format("{} is {:.3g} times the predicted {}", to_text(measured), measured / predicted, to_text(predicted));
  if (measured < range.min)
    return gap +
           ". The job is quicker than the scenario allows; check its batch and sequence length, and that the timer "
           "waits for the GPU.";
  if (suspects.empty()) return gap + ", so there is nothing to explain.";
  return gap + (measured <= range.max ? ". That is within the model's usual error, so nothing need be wrong." : ".") +
         " Any one of these would explain the gap.";
}

Json slowness_json(const planning::Slowness& slowness) {
  const auto& [measured, predicted, range, suspects] = slowness;
  Json json{{"step_time_s", seconds(measured)}, {"gap_s", seconds(measured - predicted)},
            {"ratio", measured / predicted},    {"within_range", range.min <= measured && measured <= range.max},
            {"causes", Json::array()},          {"ruled_out", Json::array()}};
  for (const planning::Suspect& suspect : suspects) {
    json[suspect.fit == planning::Suspect::Fit::explains ? "causes" : "ruled_out"].push_back(
        {{"cause", planning::causes.name(suspect.cause)},
         {"size", suspect.size ? Json(*suspect.size) : Json()},
         {"sizes", suspect.sizes ? Json(*suspect.sizes) : Json()},
         {"step_time_s", seconds(suspect.step_time)},
         {"description", describe_suspect(suspect)},
         {"test", words_of_cause(suspect).test},
         {"set", suspect.changes}});
  }
  return json;
}

}  // namespace

void add_slowness(const planning::Slowness& slowness, Report& report) {
  report.open("Why is it slow?");
  report.figure("measured", "Measured", {slowness_json(slowness), describe_measured(slowness)});
  std::vector<std::string> others;
  int number = 0;
  for (const planning::Suspect& suspect : slowness.suspects) {
    if (suspect.fit == planning::Suspect::Fit::explains) {
      report.say(fmt::format("  Cause {}", ++number),
                 fmt::format("{}, gives {}. To test: {}.", describe_suspect(suspect), to_text(suspect.step_time),
                             words_of_cause(suspect).test));
    } else {
      others.push_back(fmt::format("{} ({})", describe_suspect(suspect), to_text(suspect.step_time)));
    }
  }
  if (!others.empty()) report.say("Not alone", fmt::format("{}.", fmt::join(others, "; ")));
}

}  // namespace steptime::report
