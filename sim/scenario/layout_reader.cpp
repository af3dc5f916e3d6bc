#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sim/scenario/readers.hpp"

namespace steptime {
namespace {

/// Ranks count through the tensor axis first, then context, then data, and last the pipeline, as in Megatron.
Mesh read_mesh(Section& section, int ranks) {
  Count product = 1;
  std::vector<std::string> factors;
  const auto read_degree = [&](std::string_view key) {
    const Value value = section.get(key, Count{1});
    const auto degree = static_cast<int>(value.integer(1, Count{1} << 30));
    if (degree > 1) factors.push_back(fmt::format("{} {}", key, degree));
    product *= degree;
    if (ranks % product != 0) {
      value.fail(fmt::format("{} needs a multiple of {} GPUs, and the cluster has {}", fmt::join(factors, " x "),
                             grouped_count(product), grouped_count(ranks)));
    }
    return degree;
  };
  const int tensor = read_degree("tensor");
  const int pipeline = read_degree("pipeline");
  const int context = read_degree("context");
  return {{Axis::tensor, tensor},
          {Axis::context, context},
          {Axis::data, static_cast<int>(ranks / product)},
          {Axis::pipeline, pipeline}};
}

void check_split(Section& section, const Model& model, const Policy& policy, const TensorParallel& tensor_parallel) {
  const auto* transformer = model.transformer();
  if (policy.mesh.size(Axis::context) > 1 && !model.reads_sequences())
    section.require("context").fail("only a language model has a sequence to split");
  if (policy.mesh.size(Axis::tensor) == 1) return;
  const Value tensor = section.require("tensor");
  if (transformer == nullptr) tensor.fail("only a transformer's layers can be split");
  read_divisor(tensor, static_cast<int>(transformer->attention().shape.heads), "attention heads");
  if (const Count heads = transformer->attention().shape.key_value_heads;
      heads % policy.mesh.size(Axis::tensor) != 0 && policy.mesh.size(Axis::tensor) % heads != 0)
    tensor.fail(fmt::format("{} is neither a divisor nor a multiple of the {} key-value heads",
                            policy.mesh.size(Axis::tensor), heads));
  if (tensor_parallel.sequence_parallel && transformer->reads_images())
    section.require("sequence_parallel").fail("only a language model has a sequence to split");
}

std::vector<int> read_layer_shares(Section& section, int layers, const Policy& policy) {
  const int chunks = policy.chunks();
  const auto read_end = [&](std::string_view key) -> std::optional<int> {
    const std::optional<Value> value = section.find(key);
    return value ? std::optional(static_cast<int>(value->integer(0, layers))) : std::nullopt;
  };
  const std::optional<int> first = read_end("first_stage_layers");
  const std::optional<int> last = read_end("last_stage_layers");
  const int open_chunks = chunks - (first ? 1 : 0) - (last ? 1 : 0);
  const int open_layers = layers - first.value_or(0) - last.value_or(0);
  // The two ends may hold only the embedding or the head.
  const int bare_ends = first || last ? 0 : 2;
  if (open_layers < open_chunks - bare_ends || open_layers < 0 || (open_chunks == 0 && open_layers > 0)) {
    section.require("pipeline")
        .fail(fmt::format("cannot share {} among {}{}", counted(layers, "layer"),
                          counted(chunks, policy.pipeline.virtual_stages > 1 ? "virtual stage" : "stage"),
                          first || last ? ", with the ends as given" : ""));
  }
  // The ends have the embedding and the head besides, so spare layers go to the middle first, and never to the last.
  std::vector<int> shares(chunks, open_layers / std::max(1, open_chunks));
  for (int spare = 0; spare < open_layers % std::max(1, open_chunks); ++spare) ++shares[(spare + 1) % (chunks - 1)];
  shares.front() = first.value_or(shares.front());
  shares.back() = last.value_or(shares.back());
  return shares;
}

void read_pipeline(Section& section, const Model& model, Policy& policy) {
  Pipeline& pipeline = policy.pipeline;
  const int layers = model.layer_count();
  if (Count{policy.stages()} * pipeline.virtual_stages > most_layers)
    section.require("pipeline").fail(fmt::format("more stages than the limit of {}", most_layers));
  pipeline.layers = read_layer_shares(section, layers, policy);
  if (model.has_stated_times() && std::ranges::count(pipeline.layers, 0) > 0)
    section.require("pipeline").fail("leaves a stage with none of the explicit layers");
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

void read_layout(Section& section, const Model& model, int ranks, Policy& policy, TensorParallel& tensor_parallel) {
  policy.mesh = read_mesh(section, ranks);

  const auto read_flag = [&](std::string_view key, bool applies, std::string_view needed, bool usual = false) {
    const bool is_set = section.flag(key, usual && applies);
    if (is_set && !applies) section.warn(section.require(key).message(fmt::format("has no effect without {}", needed)));
    return is_set && applies;
  };
  tensor_parallel.sequence_parallel = read_flag("sequence_parallel", policy.mesh.size(Axis::tensor) > 1,
                                                "tensor parallelism", has_habit(section, "splits_sequences"));
  // Megatron hides backward's all-reduces anyway.
  const bool has_more_to_hide = tensor_parallel.sequence_parallel || !tensor_parallel.asynchronous_backward;
  tensor_parallel.overlap = read_flag("tensor_overlap", policy.mesh.size(Axis::tensor) > 1 && has_more_to_hide,
                                      policy.mesh.size(Axis::tensor) > 1 ? "sequence_parallel" : "tensor parallelism");
  check_split(section, model, policy, tensor_parallel);

  if (policy.stages() > 1 || section.stated("schedule")) {
    const Value name = section.get("schedule", "1f1b");
    const Plugins<ScheduleMaker> schedules = pipeline_schedules();
    policy.pipeline.schedule =
        schedules[name.located([&] { return index_of_name("schedule", name.spelling(), names_of(schedules)); })];
    if (policy.stages() == 1) section.warn(name.message("has no effect without a pipeline"));
  }
  const Value virtual_stages = section.get("virtual_stages", Count{1});
  const auto chunks_in_stage = static_cast<int>(virtual_stages.integer(1, most_layers));
  if (policy.stages() > 1) {
    policy.pipeline.virtual_stages = chunks_in_stage;
    read_pipeline(section, model, policy);
  } else if (chunks_in_stage > 1) {
    section.warn(virtual_stages.message("has no effect without a pipeline"));
  }
}

}  // namespace steptime
