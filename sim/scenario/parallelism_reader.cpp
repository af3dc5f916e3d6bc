#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/plain_text.hpp"
#include "sim/catalogs.hpp"
#include "sim/scenario/readers.hpp"

namespace steptime::sim {
namespace {

std::string default_framework(const Software& software, Strategy strategy) {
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
Value inherit_framework(Section& section, const Software& software, Parallelism& parallel) {
  const ParallelKeys& keys = parallel_keys();
  const std::string_view strategy = strategies.name(parallel.strategy);
  const Catalog catalog = framework_catalog();
  const Value name = section.get(keys.framework, default_framework(software, parallel.strategy));
  parallel.framework.name = section.resolve(keys.framework, catalog.name_of(name)).text();
  Value preset = catalog.load(parallel.framework.name);
  if (const std::optional<Value> stages = section.peek(keys.pipeline); stages && keys.pipeline.parse(*stages) > 1) {
    for (const Value& defaults : software.entries("with_pipeline", parallel.framework.name)) section.inherit(defaults);
    if (const std::optional<Value> defaults = preset.member("with_pipeline")) section.inherit(*defaults);
  }
  for (const Value& defaults : software.entries("parallel", parallel.framework.name)) section.inherit(defaults);
  const Value entries = preset.member("strategies").value();
  const std::optional<Value> entry = entries.member(strategy);
  if (!entry) {
    std::vector<std::string> supported;
    for (const auto& [key, value] : entries.members()) supported.push_back(key);
    name.fail(fmt::format("{} does not run {}; its strategies are: {}", parallel.framework.name, strategy,
                          fmt::join(supported, ", ")));
  }
  for (const Value& defaults : lineage(*entry, [&](const std::string& other) { return entries.member(other).value(); }))
    section.inherit(defaults);
  section.inherit(preset.member("common").value());
  return preset;
}

/// Reads the mechanisms from the framework's preset. A scenario cannot set them.
void read_mechanisms(const Section& section, Parallelism& parallel, models::TensorParallel& tensor_parallel) {
  const auto get = [&](std::string_view key) { return section.peek(key).value(); };
  const auto has = [&](std::string_view key) { return preset_flag(section, key); };
  parallel.framework.parameter_supply = get("parameter_supply").text();
  parallel.framework.gradient_reduction = get("gradient_reduction").text();
  parallel.framework.sharding = get("sharding").choice(shardings);
  parallel.framework.casting = get("casting").choice(castings);
  parallel.framework.wrapping = get("wrapping").choice(wrappings);
  parallel.framework.staging = get("staging").choice(stagings);
  parallel.framework.summation = get("summation").choice(summations);
  parallel.framework.norm_sharing = get("norm_sharing").choice(norm_sharings);
  parallel.framework.unpacks_gathers = has("unpacks_gathers");
  parallel.framework.flattens_units = has("flattens_units");
  parallel.framework.flat_parameters = has("flat_parameters");
  parallel.framework.flat_optimizer = has("flat_optimizer");
  parallel.framework.keeps_gradients = has("keeps_gradients");
  parallel.framework.accumulates_apart = has("accumulates_apart");
  parallel.framework.broadcast_buffers = has("broadcast_buffers");
  parallel.options.buckets.overshoot = has("buckets_overshoot");
  tensor_parallel.asynchronous_backward = has("asynchronous_tensor_backward");
  tensor_parallel.pads_vocabulary = has("pads_vocabulary");
}

HostCosts read_host_costs(Section section, const HostCostKeys& keys) {
  section.record_only_overrides();
  const auto cost = [&](const Key<Duration>& key) { return section.read_optional(key).value_or(Duration()); };
  return {.operation = cost(keys.operation),
          .router = cost(keys.router),
          .routed_operation = cost(keys.routed_operation),
          .expert = cost(keys.expert),
          .forward_module = cost(keys.forward_module),
          .backward_module = cost(keys.backward_module),
          .split_module = cost(keys.split_module),
          .unit = cost(keys.unit),
          .unit_tensor = cost(keys.unit_tensor),
          .gradient = cost(keys.gradient),
          .updated_tensor = cost(keys.updated_tensor)};
}

void read_buckets(Section& section, Parallelism& parallel) {
  const ParallelKeys& keys = parallel_keys();
  BucketRule& buckets = parallel.options.buckets;
  if (section.stated(keys.bucket_size) && section.stated(keys.bucket_elements))
    section.require(keys.bucket_elements).fail("give only one of bucket_size and bucket_elements");
  const bool is_stated = section.stated(keys.bucket_size) || section.stated(keys.bucket_elements);
  if (!is_stated && !parallel.options.overlap && preset_flag(section, "one_bucket_without_overlap")) return;

  if (section.stated(keys.bucket_elements) || !section.peek(keys.bucket_size)) {
    const std::optional<Value> for_each_rank = is_stated ? std::nullopt : section.peek("bucket_elements_per_rank");
    buckets.elements =
        std::max(section.read(keys.bucket_elements),
                 for_each_rank ? for_each_rank->count(1, max_elements) * parallel.mesh.size(models::data_parallel) : 0);
    section.resolve(keys.bucket_elements, *buckets.elements);
  } else {
    buckets.size = section.read(keys.bucket_size);
  }
  if (section.stated(keys.first_bucket_size) || (!is_stated && section.peek(keys.first_bucket_size)))
    buckets.first_size = section.read(keys.first_bucket_size);
}

/// `ranks_for_one` is what the framework takes a count of one to mean.
void read_reshard_group(Section& section, Parallelism& parallel, int in_node, std::optional<int> ranks_for_one) {
  const ParallelKeys& keys = parallel_keys();
  Value reshard = section.require(keys.reshard_after_forward);
  std::optional<int> ranks;
  if (reshard.is_boolean()) {
    if (reshard.boolean()) ranks = parallel.shard_ranks();
  } else {
    if (reshard.spelling() == "node")
      reshard = section.resolve(keys.reshard_after_forward, Count{std::min(in_node, parallel.shard_ranks())});
    if (!reshard.is_number()) reshard.fail_expecting(R"(true, false, "node" or a count of ranks)");
    ranks = read_divisor(reshard, parallel.shard_ranks(), "ranks of the shard group");
    if (ranks == 1) ranks = ranks_for_one;
  }
  parallel.options.reshard_after_forward = ranks.has_value();
  parallel.mesh.unflatten(models::Axis::shard, {{models::Axis::reshard, ranks.value_or(1)}});
}

void read_units(Section& section, Parallelism& parallel, int in_node) {
  const ParallelKeys& keys = parallel_keys();
  read_reshard_group(section, parallel, in_node, std::nullopt);
  parallel.options.reshard_root =
      section.read(keys.reshard_root, preset_flag(section, "root_like_layers") && parallel.reshard_ranks());
  const bool stays_whole = parallel.options.gradient_sync == GradientSync::last &&
                           (preset_flag(section, "whole_in_pipeline") ||
                            (preset_flag(section, "whole_until_sync") && !parallel.reshard_ranks()));
  parallel.options.reshard_after_backward = section.read(keys.reshard_after_backward, !stays_whole);
  parallel.options.prefetch = parallel.options.overlap ? section.read(keys.prefetch) : 0;
  if (parallel.options.prefetch > 0) parallel.options.backward_prefetch = section.read(keys.backward_prefetch);
  if (!section.read(keys.wrap_layers)) parallel.framework.wrapping = Wrapping::model;
}

void read_fetching(Section& section, Parallelism& parallel, int in_node) {
  const ParallelKeys& keys = parallel_keys();
  const auto elements = [&](const Key<Count>& key) { return section.read(key); };
  read_reshard_group(section, parallel, in_node, parallel.shard_ranks());
  parallel.options.update_slice = section.read(keys.update_elements);
  const auto limit = [&](const Key<Count>& key) { return parallel.reshard_ranks() ? elements(key) : max_elements; };
  parallel.options.fetching = {.prefetch = elements(keys.prefetch_elements),
                               .max_live = limit(keys.live_elements),
                               .reuse_distance = limit(keys.reuse_elements),
                               .persistent = elements(keys.persistent_elements)};
}

void read_offload(Section& section, Parallelism& parallel) {
  const ParallelKeys& keys = parallel_keys();
  const Value offload = section.get(keys.offload);
  parallel.options.offload = keys.offload.parse(offload);
  if (parallel.options.offload == Offload::all && parallel.framework.sharding != Sharding::parameters)
    offload.fail(R"(only sharded parameters can be offloaded; use "optimizer", or the strategy zero3 or fsdp)");
}

models::ContextExchange read_context_exchange(Section& section, const models::Model& model, const models::Mesh& mesh) {
  const ParallelKeys& keys = parallel_keys();
  if (mesh.size(models::Axis::context) == 1) {
    section.warn_of_idle(keys.context_exchange, "without context parallelism");
    return models::ContextExchange::ring;
  }
  const models::ContextExchange exchange = section.read(keys.context_exchange);
  if (exchange == models::ContextExchange::all_to_all && model.transformer() != nullptr) {
    const Count heads = model.transformer()->attention().heads / mesh.size(models::Axis::tensor);
    read_divisor(section.require(keys.context), static_cast<int>(heads),
                 "heads that Ulysses deals out on each tensor rank");
  }
  return exchange;
}

/// Warns of options that the framework itself refuses. The job is still predicted, to show what they would gain.
void warn_of_refusals(Section& section, const Parallelism& parallel) {
  const ParallelKeys& keys = parallel_keys();
  if (!preset_flag(section, "reduces_each_backward")) return;
  const std::string refusal =
      fmt::format("{} itself refuses this under {}", parallel.framework.name, strategies.name(parallel.strategy));
  if (parallel.stages() > 1) section.warn(section.require(keys.pipeline).warning(refusal));
  if (parallel.options.gradient_sync != GradientSync::every)
    section.warn(section.require(keys.gradient_sync).warning(refusal));
}

}  // namespace

Count ranks_in_shard_group(const Value& group, int in_node, int data_parallel_ranks) {
  if (!group.is_text()) return group.integer(1, Count{1} << 30);
  if (group.text() == "node") return in_node;
  const std::optional<int> replicas =
      group.text().starts_with("1/") ? number_in<int>(group.text().substr(2)) : std::nullopt;
  if (!replicas || *replicas < 1) group.fail_expecting(R"(a count of ranks, "node", or a share of them such as "1/4")");
  if (data_parallel_ranks % *replicas != 0)
    group.fail(fmt::format("{} do not divide into {} replicas", counted(data_parallel_ranks, "rank"), *replicas));
  return data_parallel_ranks / *replicas;
}

bool preset_flag(const Section& section, std::string_view key) {
  const std::optional<Value> value = section.peek(key);
  return value && value->boolean();
}

ParallelReading read_parallelism(Section& scenario, const Software& software, const models::Model& model,
                                 const topologies::Cluster& cluster) {
  const ParallelKeys& keys = parallel_keys();
  const int ranks = cluster.ranks();
  Section section = scenario.section(keys);
  section.take(keys.deepspeed_config);

  Parallelism chosen{.strategy = read_strategy(section, software)};
  const Value preset = inherit_framework(section, software, chosen);
  ParallelReading reading{.parallel = std::move(chosen), .framework_preset = preset};
  Parallelism& parallel = reading.parallel;
  models::TensorParallel& tensor_parallel = reading.tensor_parallel;
  read_mechanisms(section, parallel, tensor_parallel);
  parallel.framework.host_costs = read_host_costs(section.section(keys.host_costs), keys.host_costs);
  read_layout(section, model, ranks, parallel, tensor_parallel);
  tensor_parallel.pads_vocabulary = tensor_parallel.pads_vocabulary ||
                                    (parallel.mesh.size(models::Axis::tensor) > 1 && parallel.framework.makes_copies());

  const int in_node = data_parallel_ranks_in_node(cluster.nodes.front().gpus, parallel.mesh.size(models::Axis::tensor),
                                                  parallel.mesh.size(models::data_parallel));
  int shard_ranks = 1;
  if (parallel.framework.sharding != Sharding::none) {
    Value group = section.get(keys.shard_group, Count{parallel.mesh.size(models::data_parallel)});
    if (group.is_text())
      group = section.resolve(keys.shard_group,
                              ranks_in_shard_group(group, in_node, parallel.mesh.size(models::data_parallel)));
    shard_ranks = read_divisor(
        group, parallel.mesh.size(models::data_parallel),
        parallel.mesh.size(models::data_parallel) == ranks ? "ranks" : "ranks that hold the same part of the model");
    parallel.options.padding = section.read(keys.padding);
  }
  parallel.mesh.unflatten(models::data_parallel,
                          {{models::Axis::shard, shard_ranks},
                           {models::Axis::replica, parallel.mesh.size(models::data_parallel) / shard_ranks}});
  reading.context_exchange = read_context_exchange(section, model, parallel.mesh);
  read_expert_layout(section, model, cluster, reading);
  read_offload(section, parallel);
  parallel.options.overlap = section.read(keys.overlap, true);
  if (parallel.framework.sharding != Sharding::none && parallel.options.overlap &&
      preset_flag(section, "can_overlap_gather"))
    parallel.options.overlap_gather = section.read(keys.overlap_gather);
  parallel.options.gradient_sync = section.read(keys.gradient_sync);
  if (parallel.has_units()) {
    read_units(section, parallel, in_node);
  } else {
    if (parallel.framework.sharding == Sharding::parameters) read_fetching(section, parallel, in_node);
    read_buckets(section, parallel);
    if (parallel.framework.staging == Staging::mirror && parallel.mesh.size(models::data_parallel) > 1 &&
        section.read(keys.gradient_as_bucket_view)) {
      parallel.framework.staging = Staging::in_place;
      parallel.framework.keeps_gradients = true;
    }
  }
  warn_of_refusals(section, parallel);
  section.warn_of_unread(fmt::format(
      "under {} {}{}{}", parallel.framework.name, strategies.name(parallel.strategy),
      parallel.options.overlap ? "" : " without overlap",
      parallel.stages() == 1 && (section.stated(keys.stage_layers) || section.stated(keys.first_stage_layers) ||
                                 section.stated(keys.last_stage_layers))
          ? ", with no pipeline"
          : ""));
  return reading;
}

}  // namespace steptime::sim
