#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/plain_text.hpp"
#include "sim/catalogs.hpp"
#include "sim/scenario/readers.hpp"

namespace steptime {
namespace {

constexpr Count most_elements = 1'000'000'000'000'000;

std::string usual_framework(const Software& software, Strategy strategy) {
  const std::string usual = strategy == Strategy::ddp || strategy == Strategy::fsdp ? "pytorch" : "deepspeed";
  const std::vector<std::string> frameworks = software.frameworks();
  return std::ranges::count(frameworks, usual) > 0 ? usual : frameworks.front();
}

Strategy read_strategy(Section& section, const Software& software) {
  Section with_defaults = section;
  for (const Value& defaults : software.entries("parallel")) with_defaults.inherit(defaults);
  const std::optional<Value> named = with_defaults.peek("strategy");
  const Value strategy = section.get("strategy", named ? named->spelling() : "ddp");
  if (same_name(strategy.spelling(), "hsdp"))
    strategy.fail(R"(for HSDP, use "fsdp" with a smaller "shard_group", such as 8)");
  return strategy.choice(strategies);
}

/// Inherits the software's defaults and then the framework's for the strategy, and returns the framework's preset.
Value inherit_framework(Section& section, const Software& software, Policy& policy) {
  const std::string_view strategy = strategies.name(policy.strategy);
  const Catalog catalog = framework_catalog();
  const Value name = section.get("framework", usual_framework(software, policy.strategy));
  policy.framework = section.resolve("framework", catalog.name_of(name)).text();
  Value preset = catalog.load(policy.framework);
  if (const std::optional<Value> stages = section.peek("pipeline"); stages && stages->integer(1, Count{1} << 30) > 1) {
    for (const Value& defaults : software.entries("with_pipeline", policy.framework)) section.inherit(defaults);
    if (const std::optional<Value> defaults = preset.member("with_pipeline")) section.inherit(*defaults);
  }
  for (const Value& defaults : software.entries("parallel", policy.framework)) section.inherit(defaults);
  const Value entries = preset.member("strategies").value();
  std::optional<Value> entry = entries.member(strategy);
  if (!entry) {
    std::vector<std::string> supported;
    for (const auto& [key, value] : entries.members()) supported.push_back(key);
    name.fail(fmt::format("{} does not run {}; its strategies are: {}", policy.framework, strategy,
                          fmt::join(supported, ", ")));
  }
  while (entry) {
    section.inherit(*entry);
    const std::optional<Value> like = entry->member("like");
    entry = like ? entries.member(like->text()) : std::nullopt;
  }
  section.inherit(preset.member("common").value());
  return preset;
}

/// These belong to the framework, and are no part of a scenario.
void read_mechanisms(const Section& section, Policy& policy, Split& split) {
  const auto get = [&](std::string_view key) { return section.peek(key).value(); };
  const auto has = [&](std::string_view key) { return has_habit(section, key); };
  policy.parameter_supply = get("parameter_supply").text();
  policy.gradient_reduction = get("gradient_reduction").text();
  policy.sharding = get("sharding").choice(shardings);
  policy.casting = get("casting").choice(castings);
  policy.wrapping = get("wrapping").choice(wrappings);
  policy.staging = get("staging").choice(stagings);
  policy.summation = get("summation").choice(summations);
  policy.norm_sharing = get("norm_sharing").choice(norm_sharings);
  policy.unpacks_gathers = has("unpacks_gathers");
  policy.flattens_units = has("flattens_units");
  policy.keeps_gradients = has("keeps_gradients");
  policy.accumulates_apart = has("accumulates_apart");
  policy.broadcast_buffers = has("broadcast_buffers");
  policy.buckets.overshoot = has("buckets_overshoot");

  policy.slack = {get("state_slack").number(0, 1), get("transient_slack").number(0, 1)};
  split.asynchronous_backward = has("asynchronous_tensor_backward");
  split.pads_vocabulary = has("pads_vocabulary");
}

void read_buckets(Section& section, Policy& policy) {
  Buckets& buckets = policy.buckets;
  if (section.stated("bucket_size") && section.stated("bucket_elements"))
    section.require("bucket_elements").fail("give only one of bucket_size and bucket_elements");
  const bool is_stated = section.stated("bucket_size") || section.stated("bucket_elements");
  if (!is_stated && !policy.overlap && has_habit(section, "one_bucket_without_overlap")) return;

  if (section.stated("bucket_elements") || !section.peek("bucket_size")) {
    const std::optional<Value> for_each_rank = is_stated ? std::nullopt : section.peek("bucket_elements_per_rank");
    buckets.elements = std::max(section.require("bucket_elements").count(1, most_elements),
                                for_each_rank ? for_each_rank->count(1, most_elements) * policy.holders : 0);
    section.resolve("bucket_elements", *buckets.elements);
  } else {
    buckets.size = section.require("bucket_size").quantity<Bytes>();
  }
  if (section.stated("first_bucket_size") || (!is_stated && section.peek("first_bucket_size")))
    buckets.first_size = section.require("first_bucket_size").quantity<Bytes>();
}

/// `ranks_for_one` is what the framework takes a count of one to mean.
std::optional<int> read_reshard_group(Section& section, const Policy& policy, int in_node,
                                      std::optional<int> ranks_for_one) {
  Value reshard = section.require("reshard_after_forward");
  if (reshard.is_boolean()) return reshard.boolean() ? std::optional(policy.shard_group) : std::nullopt;
  if (reshard.spelling() == "node")
    reshard = section.resolve("reshard_after_forward", Count{std::min(in_node, policy.shard_group)});
  if (!reshard.is_number()) reshard.fail_expecting(R"(true, false, "node" or a count of ranks)");
  const int ranks = read_divisor(reshard, policy.shard_group, "ranks of the shard group");
  return ranks > 1 ? ranks : ranks_for_one;
}

void read_units(Section& section, Policy& policy, int in_node) {
  policy.reshard_group = read_reshard_group(section, policy, in_node, std::nullopt);
  policy.reshard_root = section.flag("reshard_root", has_habit(section, "root_like_layers") && policy.reshard_group);
  const bool stays_whole =
      policy.gradient_sync == GradientSync::last &&
      (has_habit(section, "whole_in_pipeline") || (has_habit(section, "whole_until_sync") && !policy.reshard_group));
  policy.reshard_after_backward = section.flag("reshard_after_backward", !stays_whole);
  policy.prefetch = policy.overlap ? static_cast<int>(section.require("prefetch").integer(0, most_layers)) : 0;
  if (policy.prefetch > 0) policy.backward_prefetch = section.flag("backward_prefetch", true);
  if (!section.flag("wrap_layers", true)) policy.wrapping = Wrapping::model;
}

void read_fetching(Section& section, Policy& policy, int in_node) {
  const auto elements = [&](std::string_view key) { return section.require(key).count(0, most_elements); };
  policy.reshard_group = read_reshard_group(section, policy, in_node, policy.shard_group);
  policy.update_slice = section.require("update_elements").count(1, most_elements);
  const auto limit = [&](std::string_view key) { return policy.reshard_group ? elements(key) : most_elements; };
  policy.fetching = {elements("prefetch_elements"), limit("live_elements"), limit("reuse_elements"),
                     elements("persistent_elements")};
}

void read_offload(Section& section, Policy& policy) {
  const Value offload = section.get("offload", "none");
  policy.offload = offload.choice(offloads);
  if (policy.offload == Offload::all && policy.sharding != Sharding::parameters)
    offload.fail(R"(only sharded parameters can be offloaded; use "optimizer", or the strategy zero3 or fsdp)");
}

/// Such a job is still predicted, to show what it would gain.
void warn_of_refusals(Section& section, const Policy& policy) {
  if (!has_habit(section, "reduces_each_backward")) return;
  const std::string refusal =
      fmt::format("{} itself refuses this under {}", policy.framework, strategies.name(policy.strategy));
  if (policy.pipeline.stages > 1) section.warn(section.require("pipeline").message(refusal));
  if (policy.gradient_sync != GradientSync::every) section.warn(section.require("gradient_sync").message(refusal));
}

}  // namespace

Count ranks_in_shard_group(const Value& group, int in_node, int holders) {
  if (!group.is_text()) return group.integer(1, Count{1} << 30);
  if (group.text() == "node") return in_node;
  const std::optional<int> replicas =
      group.text().starts_with("1/") ? number_in<int>(group.text().substr(2)) : std::nullopt;
  if (!replicas || *replicas < 1) group.fail_expecting(R"(a count of ranks, "node", or a share of them such as "1/4")");
  if (holders % *replicas != 0)
    group.fail(fmt::format("{} do not divide into {} replicas", counted(holders, "rank"), *replicas));
  return holders / *replicas;
}

bool has_habit(const Section& section, std::string_view key) {
  const std::optional<Value> value = section.peek(key);
  return value && value->boolean();
}

Parallelism read_parallelism(Section& scenario, const Software& software, const Model& model, const Cluster& cluster) {
  const int ranks = cluster.ranks();
  Section section = scenario.section("parallel");
  section.allow_only({"strategy",
                      "framework",
                      "shard_group",
                      "bucket_size",
                      "bucket_elements",
                      "first_bucket_size",
                      "overlap",
                      "overlap_gather",
                      "padding",
                      "reshard_after_forward",
                      "reshard_root",
                      "reshard_after_backward",
                      "prefetch",
                      "backward_prefetch",
                      "wrap_layers",
                      "prefetch_elements",
                      "live_elements",
                      "reuse_elements",
                      "persistent_elements",
                      "update_elements",
                      "gradient_sync",
                      "offload",
                      "deepspeed_config",
                      "tensor",
                      "pipeline",
                      "context",
                      "virtual_stages",
                      "first_stage_layers",
                      "last_stage_layers",
                      "sequence_parallel",
                      "tensor_overlap"});
  section.take("deepspeed_config");

  Policy policy;
  Split split;
  policy.strategy = read_strategy(section, software);
  const Value preset = inherit_framework(section, software, policy);
  read_mechanisms(section, policy, split);
  read_layout(section, model, ranks, policy, split);
  split.pads_vocabulary = split.pads_vocabulary || (split.tensor > 1 && policy.makes_copies());

  const int in_node = holders_in_node(cluster.nodes.front().gpus, split.tensor, policy.holders);
  if (policy.sharding != Sharding::none) {
    Value group = section.get("shard_group", Count{policy.holders});
    if (group.is_text()) group = section.resolve("shard_group", ranks_in_shard_group(group, in_node, policy.holders));
    policy.shard_group = read_divisor(group, policy.holders,
                                      policy.holders == ranks ? "ranks" : "ranks that hold the same part of the model");
    policy.padding = section.require("padding").choice(paddings);
  }
  read_offload(section, policy);
  policy.overlap = section.flag("overlap", true);
  if (policy.sharding != Sharding::none && policy.overlap && has_habit(section, "can_overlap_gather"))
    policy.overlap_gather = section.flag("overlap_gather", true);
  policy.gradient_sync = section.require("gradient_sync").choice(gradient_syncs);
  if (policy.has_units()) {
    read_units(section, policy, in_node);
  } else {
    if (policy.sharding == Sharding::parameters) read_fetching(section, policy, in_node);
    read_buckets(section, policy);
  }
  warn_of_refusals(section, policy);
  section.warn_of_unread(fmt::format(
      "under {} {}{}{}", policy.framework, strategies.name(policy.strategy), policy.overlap ? "" : " without overlap",
      policy.pipeline.stages == 1 && (section.stated("first_stage_layers") || section.stated("last_stage_layers"))
          ? ", with no pipeline"
          : ""));
  return {policy, split, preset};
}

}  // namespace steptime
