#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/plain_text.hpp"
#include "sim/catalogs.hpp"
#include "sim/scenario/readers.hpp"

namespace steptime {
namespace {

std::string usual_framework(const Software& software, Strategy strategy) {
  const std::string usual = strategy == Strategy::ddp || strategy == Strategy::fsdp ? "pytorch" : "deepspeed";
  const std::vector<std::string> frameworks = software.frameworks();
  return std::ranges::count(frameworks, usual) > 0 ? usual : frameworks.front();
}

Strategy read_strategy(Section& section, const Software& software) {
  const ParallelKeys& keys = parallel_keys();
  Section with_defaults = section;
  for (const Value& defaults : software.entries("parallel")) with_defaults.inherit(defaults);
  const std::optional<Value> named = with_defaults.peek("strategy");
  const Value strategy = section.get(keys.strategy, named ? named->spelling() : "ddp");
  if (same_name(strategy.spelling(), "hsdp"))
    strategy.fail(R"(for HSDP, use "fsdp" with a smaller "shard_group", such as 8)");
  return keys.strategy.parse(strategy);
}

/// Inherits the software's defaults and then the framework's for the strategy, and returns the framework's preset.
Value inherit_framework(Section& section, const Software& software, Policy& policy) {
  const ParallelKeys& keys = parallel_keys();
  const std::string_view strategy = strategies.name(policy.strategy);
  const Catalog catalog = framework_catalog();
  const Value name = section.get(keys.framework, usual_framework(software, policy.strategy));
  policy.framework.name = section.resolve(keys.framework, catalog.name_of(name)).text();
  Value preset = catalog.load(policy.framework.name);
  if (const std::optional<Value> stages = section.peek(keys.pipeline); stages && keys.pipeline.parse(*stages) > 1) {
    for (const Value& defaults : software.entries("with_pipeline", policy.framework.name)) section.inherit(defaults);
    if (const std::optional<Value> defaults = preset.member("with_pipeline")) section.inherit(*defaults);
  }
  for (const Value& defaults : software.entries("parallel", policy.framework.name)) section.inherit(defaults);
  const Value entries = preset.member("strategies").value();
  const std::optional<Value> entry = entries.member(strategy);
  if (!entry) {
    std::vector<std::string> supported;
    for (const auto& [key, value] : entries.members()) supported.push_back(key);
    name.fail(fmt::format("{} does not run {}; its strategies are: {}", policy.framework.name, strategy,
                          fmt::join(supported, ", ")));
  }
  for (const Value& defaults : lineage(*entry, [&](const std::string& other) { return entries.member(other).value(); }))
    section.inherit(defaults);
  section.inherit(preset.member("common").value());
  return preset;
}

/// These belong to the framework, and are no part of a scenario.
void read_mechanisms(const Section& section, Policy& policy, TensorParallel& tensor_parallel) {
  const auto get = [&](std::string_view key) { return section.peek(key).value(); };
  const auto has = [&](std::string_view key) { return has_habit(section, key); };
  policy.framework.parameter_supply = get("parameter_supply").text();
  policy.framework.gradient_reduction = get("gradient_reduction").text();
  policy.framework.sharding = get("sharding").choice(shardings);
  policy.framework.casting = get("casting").choice(castings);
  policy.framework.wrapping = get("wrapping").choice(wrappings);
  policy.framework.staging = get("staging").choice(stagings);
  policy.framework.summation = get("summation").choice(summations);
  policy.framework.norm_sharing = get("norm_sharing").choice(norm_sharings);
  policy.framework.unpacks_gathers = has("unpacks_gathers");
  policy.framework.flattens_units = has("flattens_units");
  policy.framework.keeps_gradients = has("keeps_gradients");
  policy.framework.accumulates_apart = has("accumulates_apart");
  policy.framework.broadcast_buffers = has("broadcast_buffers");
  policy.options.buckets.overshoot = has("buckets_overshoot");

  policy.framework.slack = {get("state_slack").number(0, 1), get("transient_slack").number(0, 1)};
  tensor_parallel.asynchronous_backward = has("asynchronous_tensor_backward");
  tensor_parallel.pads_vocabulary = has("pads_vocabulary");
}

void read_buckets(Section& section, Policy& policy) {
  const ParallelKeys& keys = parallel_keys();
  Buckets& buckets = policy.options.buckets;
  if (section.stated(keys.bucket_size) && section.stated(keys.bucket_elements))
    section.require(keys.bucket_elements).fail("give only one of bucket_size and bucket_elements");
  const bool is_stated = section.stated(keys.bucket_size) || section.stated(keys.bucket_elements);
  if (!is_stated && !policy.options.overlap && has_habit(section, "one_bucket_without_overlap")) return;

  if (section.stated(keys.bucket_elements) || !section.peek(keys.bucket_size)) {
    const std::optional<Value> for_each_rank = is_stated ? std::nullopt : section.peek("bucket_elements_per_rank");
    buckets.elements =
        std::max(section.read(keys.bucket_elements),
                 for_each_rank ? for_each_rank->count(1, most_elements) * policy.mesh.size(data_parallel) : 0);
    section.resolve(keys.bucket_elements, *buckets.elements);
  } else {
    buckets.size = section.read(keys.bucket_size);
  }
  if (section.stated(keys.first_bucket_size) || (!is_stated && section.peek(keys.first_bucket_size)))
    buckets.first_size = section.read(keys.first_bucket_size);
}

/// `ranks_for_one` is what the framework takes a count of one to mean.
void read_reshard_group(Section& section, Policy& policy, int in_node, std::optional<int> ranks_for_one) {
  const ParallelKeys& keys = parallel_keys();
  Value reshard = section.require(keys.reshard_after_forward);
  std::optional<int> ranks;
  if (reshard.is_boolean()) {
    if (reshard.boolean()) ranks = policy.shard_ranks();
  } else {
    if (reshard.spelling() == "node")
      reshard = section.resolve(keys.reshard_after_forward, Count{std::min(in_node, policy.shard_ranks())});
    if (!reshard.is_number()) reshard.fail_expecting(R"(true, false, "node" or a count of ranks)");
    ranks = read_divisor(reshard, policy.shard_ranks(), "ranks of the shard group");
    if (ranks == 1) ranks = ranks_for_one;
  }
  policy.options.reshard_after_forward = ranks.has_value();
  policy.mesh.unflatten(Axis::shard, {{Axis::reshard, ranks.value_or(1)}});
}

void read_units(Section& section, Policy& policy, int in_node) {
  const ParallelKeys& keys = parallel_keys();
  read_reshard_group(section, policy, in_node, std::nullopt);
  policy.options.reshard_root =
      section.read(keys.reshard_root, has_habit(section, "root_like_layers") && policy.reshard_ranks());
  const bool stays_whole =
      policy.options.gradient_sync == GradientSync::last &&
      (has_habit(section, "whole_in_pipeline") || (has_habit(section, "whole_until_sync") && !policy.reshard_ranks()));
  policy.options.reshard_after_backward = section.read(keys.reshard_after_backward, !stays_whole);
  policy.options.prefetch = policy.options.overlap ? section.read(keys.prefetch) : 0;
  if (policy.options.prefetch > 0) policy.options.backward_prefetch = section.read(keys.backward_prefetch);
  if (!section.read(keys.wrap_layers)) policy.framework.wrapping = Wrapping::model;
}

void read_fetching(Section& section, Policy& policy, int in_node) {
  const ParallelKeys& keys = parallel_keys();
  const auto elements = [&](const Key<Count>& key) { return section.read(key); };
  read_reshard_group(section, policy, in_node, policy.shard_ranks());
  policy.options.update_slice = section.read(keys.update_elements);
  const auto limit = [&](const Key<Count>& key) { return policy.reshard_ranks() ? elements(key) : most_elements; };
  policy.options.fetching = {elements(keys.prefetch_elements), limit(keys.live_elements), limit(keys.reuse_elements),
                             elements(keys.persistent_elements)};
}

void read_offload(Section& section, Policy& policy) {
  const ParallelKeys& keys = parallel_keys();
  const Value offload = section.get(keys.offload);
  policy.options.offload = keys.offload.parse(offload);
  if (policy.options.offload == Offload::all && policy.framework.sharding != Sharding::parameters)
    offload.fail(R"(only sharded parameters can be offloaded; use "optimizer", or the strategy zero3 or fsdp)");
}

/// Such a job is still predicted, to show what it would gain.
void warn_of_refusals(Section& section, const Policy& policy) {
  const ParallelKeys& keys = parallel_keys();
  if (!has_habit(section, "reduces_each_backward")) return;
  const std::string refusal =
      fmt::format("{} itself refuses this under {}", policy.framework.name, strategies.name(policy.strategy));
  if (policy.stages() > 1) section.warn(section.require(keys.pipeline).warning(refusal));
  if (policy.options.gradient_sync != GradientSync::every)
    section.warn(section.require(keys.gradient_sync).warning(refusal));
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
  const ParallelKeys& keys = parallel_keys();
  const int ranks = cluster.ranks();
  Section section = scenario.section(keys);
  section.take(keys.deepspeed_config);

  Policy policy;
  TensorParallel tensor_parallel;
  policy.strategy = read_strategy(section, software);
  const Value preset = inherit_framework(section, software, policy);
  read_mechanisms(section, policy, tensor_parallel);
  read_layout(section, model, ranks, policy, tensor_parallel);
  tensor_parallel.pads_vocabulary =
      tensor_parallel.pads_vocabulary || (policy.mesh.size(Axis::tensor) > 1 && policy.framework.makes_copies());

  const int in_node = data_parallel_ranks_in_node(cluster.nodes.front().gpus, policy.mesh.size(Axis::tensor),
                                                  policy.mesh.size(data_parallel));
  int shard_ranks = 1;
  if (policy.framework.sharding != Sharding::none) {
    Value group = section.get(keys.shard_group, Count{policy.mesh.size(data_parallel)});
    if (group.is_text())
      group = section.resolve(keys.shard_group, ranks_in_shard_group(group, in_node, policy.mesh.size(data_parallel)));
    shard_ranks =
        read_divisor(group, policy.mesh.size(data_parallel),
                     policy.mesh.size(data_parallel) == ranks ? "ranks" : "ranks that hold the same part of the model");
    policy.options.padding = section.read(keys.padding);
  }
  policy.mesh.unflatten(data_parallel,
                        {{Axis::shard, shard_ranks}, {Axis::replica, policy.mesh.size(data_parallel) / shard_ranks}});
  read_offload(section, policy);
  policy.options.overlap = section.read(keys.overlap, true);
  if (policy.framework.sharding != Sharding::none && policy.options.overlap && has_habit(section, "can_overlap_gather"))
    policy.options.overlap_gather = section.read(keys.overlap_gather);
  policy.options.gradient_sync = section.read(keys.gradient_sync);
  if (policy.has_units()) {
    read_units(section, policy, in_node);
  } else {
    if (policy.framework.sharding == Sharding::parameters) read_fetching(section, policy, in_node);
    read_buckets(section, policy);
  }
  warn_of_refusals(section, policy);
  section.warn_of_unread(fmt::format(
      "under {} {}{}{}", policy.framework.name, strategies.name(policy.strategy),
      policy.options.overlap ? "" : " without overlap",
      policy.stages() == 1 && (section.stated(keys.first_stage_layers) || section.stated(keys.last_stage_layers))
          ? ", with no pipeline"
          : ""));
  return {policy, tensor_parallel, preset};
}

}  // namespace steptime
