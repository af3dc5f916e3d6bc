#include <numeric>

#include <fmt/format.h>

#include "sim/catalogs.hpp"
#include "sim/scenario/readers.hpp"

namespace steptime::sim {
namespace {

using models::Axis;

/// Reads a degree that must divide two counts, and names the nearest degrees that do.
int read_expert_degree(const Value& value, Count first, std::string_view of_first, int ranks,
                       std::string_view of_ranks) {
  const Count degree = value.integer(1, max_degree);
  const Count common = std::gcd(first, Count{ranks});
  if (common % degree == 0) return static_cast<int>(degree);
  Count below = std::min(degree, common);
  Count above = degree;
  while (common % below != 0) --below;
  while (above < common && common % above != 0) ++above;
  value.fail(
      fmt::format("{} must divide both the {} {} and the {} {}; the nearest that {}", degree, grouped_count(first),
                  of_first, grouped_count(ranks), of_ranks,
                  above <= common ? fmt::format("do are {} and {}", below, above) : fmt::format("does is {}", below)));
}

/// Factors the expert axis into the ranks of one NVLink domain and the domains, for a dispatch that forwards.
void read_forwarding(const Value& name, models::Dispatch dispatch, const topologies::Cluster& cluster,
                     Parallelism& parallel) {
  if (parallel.mesh.size(Axis::expert_tensor) > 1) name.fail(R"(is not modelled with expert_tensor; use "all-to-all")");
  const int ranks = parallel.mesh.size(Axis::expert);
  const int domain = cluster.nodes.front().gpus * cluster.fabric.nodes_per_domain;
  const int near = ranks <= domain ? ranks : std::gcd(ranks, domain);
  parallel.mesh.unflatten(Axis::expert, {{Axis::expert_near, near}, {Axis::expert_far, ranks / near}});
  const Value preset = expert_catalog().load(models::dispatches.name(dispatch));
  parallel.dispatch_kernels = {preset.member("rate").value().quantity<Bandwidth>(),
                               preset.member("compute_share").value().number(0, 1)};
}

void warn_of_idle_keys(Section& section, std::string_view reason) {
  section.warn_of_idle(parallel_keys().expert_dispatch, reason);
  section.warn_of_idle(parallel_keys().expert_overlap, reason);
}

bool can_pair_passes(const Parallelism& parallel) {
  const int chunks = min_virtual_stages(parallel.pipeline.schedule.function);
  const PipelineSchedule sample = parallel.pipeline.schedule.function(
      {.stages = 2, .virtual_stages = chunks, .micro_batches = 8 * chunks, .pairs_passes = true});
  return parallel.stages() == 1 || std::ranges::any_of(sample.actions.front(), &Action::pairs_with_next);
}

}  // namespace

void read_expert_layout(Section& section, const models::Model& model, const topologies::Cluster& cluster,
                        ParallelReading& reading) {
  const ParallelKeys& keys = parallel_keys();
  Parallelism& parallel = reading.parallel;
  const models::Experts* experts = model.experts();
  if (experts == nullptr) {
    for (const Key<int>* key : {&keys.expert, &keys.expert_tensor}) {
      if (const std::optional<Value> degree = section.peek(*key); degree && key->parse(*degree) > 1)
        degree->fail("the model has no experts");
    }
    return warn_of_idle_keys(section, "without experts");
  }

  // Experts have as many replicas of their sharded state as the dense weights, so one replica must hold them all.
  const bool has_replicas = parallel.framework.sharding != Sharding::none && parallel.mesh.size(Axis::replica) > 1;
  const int ranks = parallel.mesh.ranks() / parallel.stages() / (has_replicas ? parallel.mesh.size(Axis::replica) : 1);
  const std::string of_ranks = has_replicas            ? "GPUs of one replica"
                               : parallel.stages() > 1 ? "GPUs of one stage"
                                                       : "GPUs";
  const int tensor = parallel.mesh.size(Axis::tensor);
  const Value expert = section.get(keys.expert);
  const int degree = read_expert_degree(expert, experts->routing.experts, "experts", ranks, of_ranks);
  const Value expert_tensor = section.get(keys.expert_tensor, Count{degree > 1 ? 1 : tensor});
  const int splits = degree == 1 && keys.expert_tensor.parse(expert_tensor) == tensor
                         ? tensor
                         : read_expert_degree(expert_tensor, experts->width, "features of an expert", ranks / degree,
                                              "GPUs that `expert` leaves to it");
  parallel.mesh.unflatten({Axis::tensor, Axis::context, Axis::data},
                          {{Axis::expert_tensor, splits}, {Axis::expert, degree}});
  if (degree == 1) warn_of_idle_keys(section, "without expert parallelism");
  if (!parallel.mesh.separates_experts()) return;

  const Value& cause = degree > 1 ? expert : expert_tensor;
  if (tensor > 1 && !reading.tensor_parallel.sequence_parallel)
    cause.fail("under tensor parallelism, it needs sequence_parallel");
  if (parallel.framework.sharding == Sharding::parameters && !parallel.has_units())
    cause.fail(fmt::format("{} has no expert parallelism under {}; use zero1, zero2 or fsdp", parallel.framework.name,
                           strategies.name(parallel.strategy)));
  if (degree == 1) return;
  reading.experts.dispatch = section.read(keys.expert_dispatch);
  if (reading.experts.forwards())
    read_forwarding(section.require(keys.expert_dispatch), reading.experts.dispatch, cluster, parallel);
  parallel.expert_overlap = section.read(keys.expert_overlap);
  if (parallel.expert_overlap && !can_pair_passes(parallel))
    section.require(keys.expert_overlap)
        .fail(fmt::format("{} pairs no passes; use 1f1b or dualpipe", parallel.pipeline.schedule.name));
}

void read_expert_work(Section& section, const models::Model& model, const Parallelism& parallel,
                      models::Workload& workload) {
  const TrainingKeys& keys = training_keys();
  if (model.experts() == nullptr) return;
  if (parallel.mesh.separates_experts() && workload.fine_tuning.lora)
    section.fail("LoRA is not modelled under expert parallelism");
  models::ExpertWork& work = workload.experts;
  work.sends_scores = preset_flag(section, "sends_expert_scores");
  work.is_sequential = section.get(keys.experts).choice(expert_kernels);
  work.capacity_factor = section.read_optional(keys.capacity_factor);
  const Value routing = section.get(keys.routing);
  if (routing.is_number()) {
    const int ranks = parallel.mesh.size(Axis::expert);
    work.imbalance = routing.number(1, max_degree);
    if (const double load = model.experts()->routing.imbalance(work, ranks); load < *work.imbalance) {
      section.warn(routing.warning(
          work.capacity_factor
              ? "has no effect with a capacity_factor"
              : fmt::format("is taken as {:g}, the most that one of {} can get", load, counted(ranks, "expert rank"))));
    }
  } else if (routing.choice(vocabulary<bool>("routing", "balanced", "learned"))) {
    work.spread = expert_catalog().load("routing").member("spread").value().number(0, 1);
  }
}

}  // namespace steptime::sim
