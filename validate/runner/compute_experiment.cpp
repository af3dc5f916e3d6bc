#include <fmt/format.h>

#include "frameworks/load.hpp"
#include "sim/engine/program.hpp"
#include "validate/runner/experiments.hpp"
#include "validate/runner/growing_line.hpp"
#include "validate/runner/matrices.hpp"
#include "validate/runner/team.hpp"

namespace steptime::validate {
namespace {

constexpr std::size_t max_shapes = 12;
/// The max FLOPs of a matmul on the host, whose plain loops get through this many in a few hundredths of a second.
constexpr double max_host_flops = 1e8;

/// Returns the shapes of the linear layers' matmuls that take the most FLOPs in a step, or some square shapes if the
/// graph has none.
std::vector<models::MatmulShape> heaviest_shapes(const models::Graph& graph) {
  std::map<models::MatmulShape, double> flops;
  for (const models::Block& block : graph.blocks) {
    for (const models::Operator& op : block.operators) {
      for (const std::vector<models::Kernel>* kernels : {&op.forward, &op.backward}) {
        for (const models::Kernel& kernel : *kernels) {
          const auto* matmul = std::get_if<models::Matmul>(&kernel);
          if (matmul != nullptr && op.role == models::Role::linear)
            flops[matmul->shape] += models::work_of(kernel).flops;
        }
      }
    }
  }
  if (flops.empty()) return {{2048, 2048, 2048}, {4096, 4096, 4096}, {8192, 8192, 8192}};
  std::vector<models::MatmulShape> shapes;
  shapes.reserve(flops.size());
  for (const auto& [shape, total] : flops) shapes.push_back(shape);
  std::ranges::stable_sort(shapes, std::greater(), [&](const models::MatmulShape& shape) { return flops[shape]; });
  shapes.resize(std::min(shapes.size(), max_shapes));
  return shapes;
}

std::vector<models::MatmulShape> shrunk_for_host(std::vector<models::MatmulShape> shapes) {
  while (std::ranges::max(shapes, {}, &models::MatmulShape::flops).flops() > max_host_flops) {
    for (models::MatmulShape& shape : shapes)
      shape = {divide_up(shape.rows, 2), divide_up(shape.inner, 2), divide_up(shape.columns, 2)};
  }
  return shapes;
}

void measure_matmuls(const Experiment& experiment, const std::vector<models::MatmulShape>& shapes, NumberFormat format,
                     Json line) {
  line["format"] = number_formats.name(format);
  GrowingLine growing(experiment.observer, std::move(line), "products");
  // Samples are made long enough for the GPU to reach its power limit.
  const Effort effort{experiment.effort.samples, experiment.effort.sample_time * 2, 2000};
  for (const models::MatmulShape& shape : shapes) {
    const Matrices matrices(experiment.transport, shape, format);
    matrices.multiply();
    const Timing timing = time_work(experiment.transport, effort, [&] { matrices.multiply(); });
    matrices.verify();
    growing.add({shape.rows, shape.inner, shape.columns},
                {.subject = fmt::format("matmul {}", number_formats.name(format)),
                 .extent = models::to_text(shape),
                 .timing = timing,
                 .remark = fmt::format("{:.3g} TFLOP/s", shape.flops() / seconds(timing.time) / 1e12)});
  }
  growing.flush();
}

/// Times adding one buffer to another, which reads both and writes one. A single element shows the cost of a launch.
void measure_traffic(const Experiment& experiment, const std::vector<Bytes>& sizes, const Json& line) {
  Transport& transport = experiment.transport;
  Processor& processor = transport.processor();
  for (const Bytes size : sizes) {
    const Buffer from = processor.allocate(size.count() / float_size.count());
    const Buffer to = processor.allocate(from.size());
    const TestData addend = TestData::of_rank(0);
    processor.fill(sim::compute_stream, from.floats(), addend);
    processor.fill(sim::compute_stream, to.floats(), {});
    const auto once = [&] { processor.add(sim::compute_stream, from.floats(), to.floats()); };
    once();
    const Timing timing = time_work(transport, {experiment.effort.samples, experiment.effort.sample_time, 100}, once);
    const auto terms = static_cast<float>(1 + timing.runs);
    processor.compare(sim::compute_stream, to.floats(), {0, terms, terms * addend.weight});
    demand_right_data(transport, "adding " + to_text(size));

    const Bytes traffic = size * 3;
    const bool is_launch = size == float_size;
    Json finished = line;
    finished["traffic"].push_back({traffic.count(), seconds(timing.time)});
    finished["spreads"].push_back(timing.spread);
    if (is_launch) finished["host_launch_s"] = seconds(timing.host_time);
    experiment.observer.observe(
        {.subject = is_launch ? "launch" : "memory traffic",
         .extent = to_text(traffic),
         .timing = timing,
         .remark = is_launch ? to_text(timing.host_time) + " on the host"
                             : to_text(Bandwidth(round_to_count(real(traffic.count()) / seconds(timing.time))))});
    experiment.observer.record(finished);
  }
}

}  // namespace

void measure_compute(const Experiment& experiment) {
  const Site& site = experiment.site;
  const bool is_gpu = experiment.transport.processor().is_gpu();
  sim::Reading reading;
  models::Graph graph;
  NumberFormat format = NumberFormat::bf16;
  if (site.has_model()) {
    const sim::Scenario scenario = frameworks::load_scenario(site.written_settings(), reading);
    graph = scenario.model.graph(scenario.training.workload, scenario.parallel.mesh);
    format = scenario.training.workload.other_matmul_format();
  }
  // The scenario's GPU settings, such as a power cap, apply only if the scenario names the GPU that is really here.
  const bool is_as_written = sim::read_platform(site.written_settings(), reading).cluster.gpu().name == site.gpu();
  const Json scenario{
      {"cluster", {{"gpu", is_as_written ? reading.resolved->at("cluster").at("gpu") : Json(site.gpu())}}}};
  if (!is_gpu) format = NumberFormat::fp32;
  if (sim::read_platform(sim::scenario_settings(Value(scenario, {"this GPU"})), reading).cluster.gpu().peak(format) ==
      FlopRate())
    format = NumberFormat::fp16;

  const Json line = site.line(scenario);
  const std::vector<models::MatmulShape> shapes = heaviest_shapes(graph);
  if (!is_gpu) experiment.observer.note("the host multiplies in fp32 with plain loops, so the shapes are scaled down");
  measure_matmuls(experiment, is_gpu ? shapes : shrunk_for_host(shapes), format, line);
  // This size is well past that of any cache.
  const Bytes large = is_gpu ? mebibytes(512) : mebibytes(64);
  measure_traffic(experiment, {float_size, kibibytes(1), large, large * 2}, line);
}

}  // namespace steptime::validate
