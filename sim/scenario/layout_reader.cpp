#include <algorithm>
#include <numeric>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sim/scenario/readers.hpp"

namespace steptime::sim {
namespace {

/// Ranks count through the tensor axis first, then context, then data, and last the pipeline, as in Megatron.
models::Mesh read_mesh(Section& section, int ranks) {
  const ParallelKeys& keys = parallel_keys();
  Count product = 1;
  std::vector<std::string> factors;
  const auto read_degree = [&](const Key<int>& key) {
    const Value value = section.get(key);
    const int degree = key.parse(value);
    if (degree > 1) factors.push_back(fmt::format("{} {}", key.name(), degree));
    product *= degree;
    if (ranks % product != 0) {
      value.fail(fmt::format("{} needs a multiple of {} GPUs, and the cluster has {}", fmt::join(factors, " x "),
                             grouped_count(product), grouped_count(ranks)));
    }
    return degree;
  };
  const int tensor = read_degree(keys.tensor);
  const int pipeline = read_degree(keys.pipeline);
  const int context = read_degree(keys.context);
  return {{models::Axis::tensor, tensor},
          {models::Axis::context, context},
          {models::Axis::data, static_cast<int>(ranks / product)},
          {models::Axis::pipeline, pipeline}};
}

void check_split(Section& section, const models::Model& model, const Parallelism& parallel,
                 const models::TensorParallel& tensor_parallel) {
  const ParallelKeys& keys = parallel_keys();
  const auto* transformer = model.transformer();
  for (const auto& [key, axis] :
       {std::pair(&keys.tensor, models::Axis::tensor), std::pair(&keys.context, models::Axis::context),
        std::pair(&keys.pipeline, models::Axis::pipeline)}) {
    if (model.captured() != nullptr && parallel.mesh.size(axis) > 1)
      section.require(*key).fail(
          R"(a captured graph does not say how to split its operators among GPUs. Shard it with the strategy "fsdp", )"
          R"(or give the model as a config, with "treat_as" if its family is unknown)");
  }
  if (parallel.mesh.size(models::Axis::context) > 1 && !model.reads_sequences())
    section.require(keys.context).fail("only a language model has a sequence to split");
  if (parallel.mesh.size(models::Axis::context) > 1 && transformer->find<models::LinearAttention>() != nullptr)
    section.require(keys.context).fail("is not modelled for gated-delta and Mamba-2 layers");
  if (parallel.mesh.size(models::Axis::tensor) == 1) return;
  const Value tensor = section.require(keys.tensor);
  if (transformer == nullptr) tensor.fail("only a transformer's layers can be split");
  read_divisor(tensor, static_cast<int>(transformer->attention().heads), "attention heads");
  if (const auto* scan = transformer->find<models::LinearAttention>())
    read_divisor(tensor, static_cast<int>(scan->key_heads), "key heads of the linear attention");
  if (const Count heads = transformer->attention().key_value_heads;
      heads % parallel.mesh.size(models::Axis::tensor) != 0 && parallel.mesh.size(models::Axis::tensor) % heads != 0)
    tensor.fail(fmt::format("{} is neither a divisor nor a multiple of the {} key-value heads",
                            parallel.mesh.size(models::Axis::tensor), heads));
  if (tensor_parallel.sequence_parallel && transformer->reads_images())
    section.require(keys.sequence_parallel).fail("only a language model has a sequence to split");
}

std::vector<int> read_layer_shares(Section& section, int layers, const Parallelism& parallel) {
  const ParallelKeys& keys = parallel_keys();
  const int chunks = parallel.chunks();
  const auto read_end = [&](std::string_view key) -> std::optional<int> {
    const std::optional<Value> value = section.find(key);
    return value ? std::optional(static_cast<int>(value->integer(0, layers))) : std::nullopt;
  };
  const std::optional<int> first = read_end(keys.first_stage_layers);
  const std::optional<int> last = read_end(keys.last_stage_layers);
  const int open_chunks = chunks - (first ? 1 : 0) - (last ? 1 : 0);
  const int open_layers = layers - first.value_or(0) - last.value_or(0);
  // The two ends may hold only the embedding or the head.
  const int bare_ends = first || last ? 0 : 2;
  if (open_layers < open_chunks - bare_ends || open_layers < 0 || (open_chunks == 0 && open_layers > 0)) {
    section.require(keys.pipeline)
        .fail(fmt::format("cannot share {} among {}{}", counted(layers, "layer"),
                          counted(chunks, parallel.pipeline.virtual_stages > 1 ? "virtual stage" : "stage"),
                          first || last ? ", with the ends as given" : ""));
  }
  // The ends have the embedding and the head besides, so spare layers go to the middle first, and never to the last.
  std::vector<int> shares(chunks, open_layers / std::max(1, open_chunks));
  for (int spare = 0; spare < open_layers % std::max(1, open_chunks); ++spare) ++shares[(spare + 1) % (chunks - 1)];
  shares.front() = first.value_or(shares.front());
  shares.back() = last.value_or(shares.back());
  return shares;
}

std::vector<int> read_stage_layers(Section& section, const Value& list, int layers, const Parallelism& parallel) {
  const ParallelKeys& keys = parallel_keys();
  if (section.stated(keys.first_stage_layers) || section.stated(keys.last_stage_layers))
    list.fail("give either stage_layers, or first_stage_layers and last_stage_layers");
  std::vector<int> shares;
  for (const Value& share : list.elements()) shares.push_back(static_cast<int>(share.integer(0, layers)));
  if (length(shares) != parallel.chunks()) {
    list.fail(fmt::format("has {} entries, and pipeline {} x virtual_stages {} makes {} chunks", shares.size(),
                          parallel.stages(), parallel.pipeline.virtual_stages, parallel.chunks()));
  }
  if (const Count total = std::reduce(shares.begin(), shares.end(), Count{0}); total != layers)
    list.fail(fmt::format("adds up to {}, and the model has {}", total, counted(layers, "layer")));
  if (std::find(shares.begin() + 1, shares.end() - 1, 0) != shares.end() - 1)
    list.fail("only the first and the last chunk, which have the embedding and the head, may have no layers");
  return shares;
}

void read_pipeline(Section& section, const models::Model& model, Parallelism& parallel) {
  const ParallelKeys& keys = parallel_keys();
  Pipeline& pipeline = parallel.pipeline;
  const int layers = model.layer_count();
  if (Count{parallel.stages()} * pipeline.virtual_stages > max_layers)
    section.require(keys.pipeline).fail(fmt::format("more stages than the limit of {}", max_layers));
  const std::optional<Value> list = section.find(keys.stage_layers);
  pipeline.layers =
      list ? read_stage_layers(section, *list, layers, parallel) : read_layer_shares(section, layers, parallel);
  if (model.has_stated_times() && std::ranges::count(pipeline.layers, 0) > 0)
    section.require(keys.pipeline).fail("leaves a stage with none of the explicit layers");
}

}  // namespace

int read_divisor(const Value& value, int whole, std::string_view what) {
  const int divisor = static_cast<int>(value.integer(1, Count{1} << 30));
  if (whole % divisor == 0) return divisor;
  int below = std::min(divisor, whole);
  while (whole % below != 0) --below;
  value.fail(fmt::format("{} does not divide the {} {}; the nearest below that does is {}", divisor,
                         grouped_count(whole), what, below));
}

void read_layout(Section& section, const models::Model& model, int ranks, Parallelism& parallel,
                 models::TensorParallel& tensor_parallel) {
  const ParallelKeys& keys = parallel_keys();
  parallel.mesh = read_mesh(section, ranks);

  const auto read_flag = [&](const Key<bool>& key, bool applies, std::string_view needed, bool usual = false) {
    const bool is_set = section.read(key, usual && applies);
    if (is_set && !applies) section.warn(section.require(key).warning(fmt::format("has no effect without {}", needed)));
    return is_set && applies;
  };
  tensor_parallel.sequence_parallel = read_flag(keys.sequence_parallel, parallel.mesh.size(models::Axis::tensor) > 1,
                                                "tensor parallelism", preset_flag(section, "splits_sequences"));
  // Megatron hides backward's all-reduces anyway.
  const bool has_more_to_hide = tensor_parallel.sequence_parallel || !tensor_parallel.asynchronous_backward;
  tensor_parallel.overlap =
      read_flag(keys.tensor_overlap, parallel.mesh.size(models::Axis::tensor) > 1 && has_more_to_hide,
                parallel.mesh.size(models::Axis::tensor) > 1 ? "sequence_parallel" : "tensor parallelism");
  check_split(section, model, parallel, tensor_parallel);

  if (parallel.stages() > 1 || section.stated(keys.schedule)) {
    const Value name = section.get(keys.schedule);
    const Plugins<ScheduleMaker> schedules = pipeline_schedules();
    parallel.pipeline.schedule =
        schedules[name.located([&] { return index_of_name("schedule", name.spelling(), names_of(schedules)); })];
    if (parallel.stages() == 1) section.warn(name.warning("has no effect without a pipeline"));
  }
  const Value virtual_stages = section.get(
      keys.virtual_stages, Count{parallel.stages() > 1 ? min_virtual_stages(parallel.pipeline.schedule.function) : 1});
  const int chunks_in_stage = keys.virtual_stages.parse(virtual_stages);
  if (parallel.stages() > 1) {
    parallel.pipeline.virtual_stages = chunks_in_stage;
    read_pipeline(section, model, parallel);
  } else if (chunks_in_stage > 1) {
    section.warn(virtual_stages.warning("has no effect without a pipeline"));
  }
}

}  // namespace steptime::sim
