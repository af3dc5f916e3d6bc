#include <algorithm>

#include <fmt/format.h>

#include "sim/scenario/readers.hpp"

namespace steptime::sim {
namespace {

/// A graph has the kernels that were captured, so keys that would choose others cannot apply.
void refuse_other_kernels(Section& section, const models::CapturedModel& model, const Training& training) {
  const TrainingKeys& keys = training_keys();
  const auto refuse_unless = [&](const KeyBase& key, bool is_as_captured) {
    if (!is_as_captured && section.stated(key))
      section.require(key).fail(
          "a captured graph keeps the operators that were captured; change the model itself, and "
          "capture it again");
  };
  const auto says = [&](const KeyBase& key, std::string_view word) {
    const std::optional<Value> value = section.peek(key);
    return value && same_name(value->spelling(), word);
  };
  for (const KeyBase* key : std::initializer_list<const KeyBase*>{&keys.kernels, &keys.loss}) {
    refuse_unless(*key, says(*key, "unfused"));
    section.take(*key);
  }
  refuse_unless(keys.attention, says(keys.attention, "eager") != model.has_fused_attention());
  if (!model.has_fused_attention()) section.take(keys.attention);
  for (const KeyBase* key : std::initializer_list<const KeyBase*>{&keys.image_size, &keys.images_per_sample}) {
    if (section.stated(*key))
      section.require(*key).fail("a captured graph has the images that were captured; capture it again with others");
  }
  if (is_scaled(training.workload.block_matmul_format))
    section.require(keys.precision).fail(R"(8 and 4 bits are not modelled for a captured graph; use "bf16")");
  const Recompute kind = training.recomputation.kind;
  if (kind != Recompute::none && model.repeated_blocks() == 0 && section.stated(keys.recompute))
    section.warn(section.require(keys.recompute)
                     .warning("has no effect, since the graph has no repeated blocks; capture it again with --block"));
  if (kind == Recompute::attention || kind == Recompute::submodules)
    section.require(keys.recompute)
        .fail(R"(a captured graph takes "none", "per-op", "full" or a fraction of its blocks)");
}

[[noreturn]] void refuse_workload(Section& section, const models::CapturedModel& model,
                                  const models::Workload& workload) {
  const TrainingKeys& keys = training_keys();
  const models::CapturedPrecision precision = models::captured_precision_of(workload);
  const std::vector<models::CapturedRange> ranges = model.ranges();
  const std::string remedy = fmt::format("the graph holds only for {}. Capture it again with ", model.ranges_text());
  if (std::ranges::count(ranges, precision, &models::CapturedRange::precision) == 0) {
    section.section(keys.precision)
        .fail(fmt::format("this job runs in {0}, and {1}--precision {0}", models::captured_precisions.name(precision),
                          remedy));
  }
  const bool has_length = std::ranges::any_of(ranges, [&](const models::CapturedRange& range) {
    models::Workload resized = workload;
    resized.samples = range.first_batch;
    return range.holds_for(resized);
  });
  const Value culprit =
      has_length ? section.get(keys.micro_batch, workload.samples) : section.require(keys.sequence_length);
  culprit.fail(fmt::format("is {}, and {}--batch {}{}, or a range around that", culprit.spelling(), remedy,
                           workload.samples,
                           model.has_lengths() ? fmt::format(" --length {}", workload.sequence_length) : ""));
}

}  // namespace

void read_captured_keys(Section& section, const models::CapturedModel& model, Training& training) {
  const TrainingKeys& keys = training_keys();
  models::Workload& workload = training.workload;
  refuse_other_kernels(section, model, training);
  training.counts_tokens = model.has_lengths();
  if (model.has_lengths()) {
    const Count first = model.first_workload().sequence_length;
    const bool is_only = std::ranges::all_of(model.ranges(), [&](const models::CapturedRange& range) {
      return range.first_length == first && range.last_length == first;
    });
    workload.sequence_length =
        keys.sequence_length.parse(is_only ? section.get(keys.sequence_length, first)
                                           : section.require(keys.sequence_length, std::to_string(first)));
  } else if (section.stated(keys.sequence_length)) {
    section.require(keys.sequence_length)
        .fail("this graph's inputs have a fixed shape; leave it out, or capture with a function of (batch, length)");
  }
  if (!model.holds_for(workload)) refuse_workload(section, model, workload);
}

}  // namespace steptime::sim
