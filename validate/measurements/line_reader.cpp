#include "validate/measurements/line_reader.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/section.hpp"
#include "core/statistics.hpp"
#include "validate/measurements/format.hpp"
#include "validate/measurements/kernel_table.hpp"

namespace steptime::validate {
namespace {

double read_seconds(const Value& value) {
  if (!value.is_number()) value.fail_expecting("a number of seconds");
  return value.number(1e-9, 1e6);
}

Bytes read_bytes(const Value& value) { return Bytes(value.integer(1, gibibytes(1 << 20).count())); }

std::vector<Point> read_points(const Value& list, Subject subject, NumberFormat format = {}) {
  const bool has_shape = subject == Subject::matmuls;
  std::vector<Point> points;
  for (const Value& entry : list.elements()) {
    const std::vector<Value> cells = entry.elements();
    if (cells.size() != (has_shape ? 4 : 2))
      entry.fail(has_shape ? "expected [rows, inner, columns, seconds]" : "expected [bytes, seconds]");
    Point& point = points.emplace_back(Point{.value = read_seconds(cells.back())});
    const auto extent = [&](int index) { return cells[index].integer(1, 1 << 28); };
    if (has_shape) {
      const auto [rows, inner, columns] = point.shape = {extent(0), extent(1), extent(2)};
      point.kernels = {
          models::Matmul{point.shape, format, size_of(format) * (rows * inner + inner * columns + rows * columns)}};
    } else {
      point.size = read_bytes(cells.front());
      if (subject == Subject::traffic) point.kernels = {models::Elementwise{point.size}};
    }
  }
  if (points.empty()) list.fail("is empty");
  return points;
}

}  // namespace

Value in_newest_version(const Value& line) {
  if (const std::optional<Value> version = line.member("version"); !version || version->json() != 1) return line;
  Json json = line.json();
  const auto rename = [&](const char* path, const char* before, const char* after) {
    const Json::json_pointer pointer(path);
    if (json.contains(pointer) && json[pointer] == before) json[pointer] = after;
  };
  for (const char* path : {"/format", "/scenario/training/precision", "/scenario/training/precision/compute"})
    rename(path, "fp32", "tf32");
  const Json::json_pointer kernels("/scenario/training/kernels");
  if (!json.contains(kernels) || json[kernels] != "fused") rename("/scenario/training/attention", "flash", "flash-2");
  Origin origin = line.origin();
  origin.name += line.path();
  return {std::move(json), origin};
}

std::vector<Measurement> read_line(const Value& line) {
  Section section({line});
  if (section.peek("cluster")) line.fail("is a scenario, not a measurement; give it with --scenario");
  section.get("version", Count{measurement_version}).expect_version(measurement_version);

  Measurement common{line.path().empty() ? line.origin().name : line.origin().name + line.path()};
  common.in_job = section.get("in_job", false).boolean();
  common.network_is_assumed = section.get("network_is_assumed", false).boolean();
  if (const std::optional<Value> hosts = section.find("hosts")) {
    for (const Value& host : hosts->is_list() ? hosts->elements() : std::vector{*hosts})
      common.hosts.push_back(host.spelling());
  }
  if (const std::optional<Value> index = section.find("gpu_index"); index && index->is_number())
    common.gpu_index = static_cast<int>(index->integer(0, max_ranks));
  if (const std::optional<Value> series = section.find("series")) common.series = series->spelling();
  std::vector<Measurement> measurements;
  const auto add = [&](Subject subject, std::vector<Point> points) -> Measurement& {
    Measurement& measurement = measurements.emplace_back(common);
    measurement.subject = subject;
    measurement.points = std::move(points);
    return measurement;
  };
  if (section.peek("points") || section.peek("collective")) {
    const Operation operation = section.require("collective", R"("all_reduce")").choice(operations);
    std::vector<Point> points = read_points(section.require("points", "[[1048576, 2.5e-05]]"), Subject::collective);
    if (const std::optional<Value> list = section.find("launch_bound")) {
      std::set<Bytes> sizes;
      for (const Value& size : list->elements()) sizes.insert(read_bytes(size));
      for (Point& point : points) point.launch_bound = sizes.contains(point.size);
    }
    add(Subject::collective, std::move(points)).operation = operation;
  }
  if (const std::optional<Value> list = section.find("products")) {
    const NumberFormat format = section.require("format", R"("bf16")").choice(number_formats);
    add(Subject::matmuls, read_points(*list, Subject::matmuls, format)).format = format;
  }
  if (const std::optional<Value> list = section.find("traffic"))
    add(Subject::traffic, read_points(*list, Subject::traffic));
  if (const std::optional<Value> rows = section.find("kernels"); rows && rows->is_list())
    std::ranges::move(read_kernel_rows(*rows, common), std::back_inserter(measurements));
  if (const std::optional<Value> time = section.find("step_time_s"))
    add(Subject::step, {{.value = read_seconds(*time)}});
  if (const std::optional<Value> peak = section.find("peak_memory_bytes")) {
    const MemoryKind kind = section.require("memory_kind", R"("allocated")").choice(memory_kinds);
    add(Subject::memory, {{.value = real(read_bytes(*peak).count())}}).memory_kind = kind;
    const std::optional<Value> compute = section.peek("compute");
    measurements.back().echoes_prediction = compute && compute->json() == "stand-in";
  }
  if (const std::optional<Value> failed = section.find("out_of_memory"); failed && failed->boolean()) {
    if (section.peek("step_time_s") || section.peek("peak_memory_bytes"))
      failed->fail("a job that ran out of memory has no step_time_s or peak_memory_bytes");
    add(Subject::memory, {{.ran_out = true}}).memory_kind = MemoryKind::device;
  }
  const Names results{"points", "products", "traffic", "step_time_s", "peak_memory_bytes", "out_of_memory"};
  for (const auto& [key, value] : section.unread()) {
    // Unknown keys are allowed as notes, but a misspelt result key is an error, or its result would be silently lost.
    const auto is_meant = [&section, &key = key](std::string_view result) {
      const bool has_other_unit = (result.ends_with("_s") || result.ends_with("_bytes")) &&
                                  key.starts_with(result.substr(0, result.rfind('_')));
      return edit_distance(key, result) <= 1 || (has_other_unit && !section.peek(result));
    };
    if (std::ranges::any_of(results, is_meant) || (measurements.empty() && nearest(key, results)))
      value.fail(unknown_name("key", key, results));
  }
  if (!measurements.empty()) return measurements;
  line.fail(
      "measures nothing; expected points, products, traffic, kernels, step_time_s, peak_memory_bytes or out_of_memory");
}

void mark_launch_bound(Measurement& sweep, const Value& line) {
  // In published logs of `-g 4` and `-g 8`, the times stay level in this range of seconds per GPU until moving the data
  // takes longer.
  constexpr double min_per_gpu = 3.5e-6;
  constexpr double max_per_gpu = 6.5e-6;
  constexpr double level_within = 1.1;
  constexpr Bytes level_up_to = kibibytes(64);

  const sim::Platform& platform = sweep.platform();
  std::vector<double> small;
  for (const Point& point : sweep.points) {
    if (point.size <= level_up_to) small.push_back(point.value);
  }
  if (small.empty() || sweep.in_job || platform.collectives.library != "nccl") return;
  const double level = median(small);
  const std::optional<Value> stated = line.member("gpus_per_thread");
  if (stated) {
    const double gpus = real(stated->integer(1, 1024));
    if (gpus == 1 || level > 2 * max_per_gpu * gpus) return;
  } else {
    // With only two GPUs, that level cannot be told from the cost of an ordinary launch.
    const int gpus = platform.cluster.ranks();
    const auto [lowest, highest] = std::ranges::minmax(small);
    if (platform.cluster.nodes.size() > 1 || gpus < 4 || small.size() < 4 || highest > lowest * level_within ||
        level < min_per_gpu * gpus || level > max_per_gpu * gpus)
      return;
  }
  for (Point& point : sweep.points) point.launch_bound = point.launch_bound || point.value <= level * level_within;
}

}  // namespace steptime::validate
