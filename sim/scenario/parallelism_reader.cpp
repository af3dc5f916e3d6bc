#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sim/catalogs.hpp"
#include "sim/scenario/readers.hpp"

namespace steptime {
namespace {

int read_divisor(const Value& value, int whole, std::string_view what) {
  const int divisor = static_cast<int>(value.integer(1, Count{1} << 30));
  if (whole % divisor == 0) return divisor;
  int below = std::min(divisor, whole);
  while (whole % below != 0) --below;
  value.fail(fmt::format("{} does not divide the {} {}; the nearest below that does is {}", divisor,
                         grouped_count(whole), what, below));
}

/// Inherits the framework's defaults for the strategy, and returns its whole preset.
Value inherit_framework(Section& section, Policy& policy) {
  const std::string_view strategy = strategies.name(policy.strategy);
  const auto runs_strategy = [&](const Value& preset) { return preset.member("strategies").value().member(strategy); };
  const Catalog catalog = framework_catalog();
  const bool is_usual = runs_strategy(catalog.load("pytorch")).has_value();
  const Value name = section.get("framework", is_usual ? "pytorch" : "ideal");
  if (!is_usual && !section.stated("framework")) {
    section.warn(
        name.message(fmt::format(R"(deepspeed is not modelled yet, so {} follows "ideal", the ZeRO paper)", strategy)));
  }
  for (const std::string_view planned : {"deepspeed", "fsdp1", "megatron"}) {
    if (same_name(name.text(), planned)) {
      name.fail(fmt::format("{} is not supported yet; expected one of: {}", planned, fmt::join(catalog.names(), ", ")));
    }
  }
  policy.framework = section.resolve("framework", catalog.name_of(name)).text();
  Value preset = catalog.load(policy.framework);
  const std::optional<Value> entry = runs_strategy(preset);
  if (!entry) {
    Names supported;
    const auto entries = preset.member("strategies").value().members();
    for (const auto& [key, value] : entries) supported.push_back(key);
    name.fail(fmt::format("{} does not run {}; its strategies are: {}", policy.framework, strategy,
                          fmt::join(supported, ", ")));
  }
  section.inherit(*entry);
  section.inherit(preset.member("common").value());
  return preset;
}

/// These belong to the framework, and are no part of a scenario.
void read_mechanisms(const Section& section, Policy& policy) {
  const auto get = [&](std::string_view key) { return section.peek(key).value(); };
  policy.sharding = get("sharding").choice(shardings);
  policy.casting = get("casting").choice(castings);
  policy.wrapping = get("wrapping").choice(wrappings);

  policy.staged = get("staged").boolean();
  policy.broadcast_buffers = get("broadcast_buffers").boolean();
  policy.slack = {get("state_slack").number(0, 1), get("transient_slack").number(0, 1)};
}

void read_buckets(Section& section, Policy& policy) {
  const Value size = section.require("bucket_size");
  policy.bucket_size = size.quantity<Bytes>();
  const bool follows =
      !section.stated("first_bucket_size") && (section.stated("bucket_size") || !section.peek("first_bucket_size"));
  policy.first_bucket_size =
      (follows ? section.resolve("first_bucket_size", size.text()) : section.require("first_bucket_size"))
          .quantity<Bytes>();
}

void read_gathering(Section& section, Policy& policy) {
  const Value reshard = section.require("reshard_after_forward");
  if (!reshard.is_boolean() && !reshard.is_number()) reshard.fail_expecting("true, false or a count of ranks");
  policy.reshard_group = reshard.is_number() ? read_divisor(reshard, policy.shard_group, "ranks of the shard group")
                         : reshard.boolean() ? policy.shard_group
                                             : 1;
  const bool usual_for_root = section.peek("root_like_layers").value().boolean() && policy.reshard_group > 1;
  policy.reshard_root = section.flag("reshard_root", usual_for_root);
  policy.reshard_after_backward = section.flag("reshard_after_backward", true);
  policy.prefetch = policy.overlap ? static_cast<int>(section.require("prefetch").integer(0, most_layers)) : 0;
}

}  // namespace

Parallelism read_parallelism(Section& scenario, int ranks) {
  Section section = scenario.section("parallel");
  section.allow_only({"strategy",
                      "framework",
                      "shard_group",
                      "bucket_size",
                      "first_bucket_size",
                      "overlap",
                      "padding",
                      "reshard_after_forward",
                      "reshard_root",
                      "reshard_after_backward",
                      "prefetch",
                      "gradient_sync",
                      "offload",
                      "deepspeed_config",
                      "tensor",
                      "pipeline",
                      "context",
                      "virtual_stages",
                      "sequence_parallel",
                      "tensor_overlap"});
  for (const auto* key : {"tensor", "pipeline", "context", "virtual_stages"}) refuse_unsupported(section, key, "1");
  for (const auto* key : {"sequence_parallel", "tensor_overlap"}) refuse_unsupported(section, key, "false");
  refuse_unsupported(section, "offload", "none");
  refuse_unsupported(section, "deepspeed_config");

  Policy policy;
  const Value strategy = section.get("strategy", "ddp");
  if (same_name(strategy.spelling(), "hsdp"))
    strategy.fail(R"(for HSDP, use "fsdp" with a smaller "shard_group", such as 8)");
  policy.strategy = strategy.choice(strategies);
  const Value preset = inherit_framework(section, policy);
  read_mechanisms(section, policy);
  if (policy.sharding != Sharding::none) {
    policy.shard_group = read_divisor(section.get("shard_group", Count{ranks}), ranks, "ranks");
    policy.padding = section.require("padding").choice(paddings);
  }
  policy.overlap = section.flag("overlap", true);
  policy.gradient_sync = section.require("gradient_sync").choice(gradient_syncs);
  (policy.sharding == Sharding::parameters ? read_gathering : read_buckets)(section, policy);
  section.warn_of_unread(
      fmt::format("under {}{}", strategies.name(policy.strategy), policy.overlap ? "" : " without overlap"));
  return {policy, preset};
}

}  // namespace steptime
