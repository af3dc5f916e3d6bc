#include "validate/measurements/kernel_table.hpp"

#include <cmath>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/tokenizer.hpp>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/plain_text.hpp"
#include "core/section.hpp"
#include "validate/measurements/format.hpp"
#include "validate/measurements/line_scenarios.hpp"

namespace steptime::validate {
namespace {

enum class KernelKind {
  gemm,
  grouped_gemm,
  attention_forward,
  attention_backward,
  attention_both,
  elementwise,
  norm,
  norm_backward
};
constexpr auto kernel_kinds =
    vocabulary<KernelKind>("kernel", "gemm", "grouped_gemm", "attention_forward", "attention_backward",
                           "attention_forward_backward", "elementwise", "norm", "norm_backward");

enum class KernelTiming { burst, best, sustained };
constexpr auto kernel_timings = vocabulary<KernelTiming>("timing", "burst", "best", "sustained");

constexpr std::string_view separators = ",;\t";
constexpr Count max_extent = 1 << 24;

/// Thrown for a sound row of a kernel that steptime never launches.
class ForeignKernel : public InputError {
 public:
  using InputError::InputError;
};

class KernelRow {
 public:
  explicit KernelRow(const Value& row) : row_(row), section_({row}) {
    if (text_of(row, "kernel") == "moe_forward") throw ForeignKernel("whole expert layers for inference");
    if (has_note("includes host time")) throw ForeignKernel("times that include the host's");
    const KernelKind kind = section_.require("kernel", R"("gemm")").choice(kernel_kinds);
    // DeepGEMM's blocks are scaled like fp8's whole tensors, as far as the rate goes.
    format = text_of(row, "format") == "fp8_block" ? NumberFormat::fp8
                                                   : section_.require("format", R"("bf16")").choice(number_formats);
    point.value = section_.require("time_s", "0.00012").number(1e-9, 1e6);
    point.is_burst = section_.get("timing", "burst").choice(kernel_timings) != KernelTiming::sustained;
    if (kind <= KernelKind::grouped_gemm) {
      read_matmul(kind == KernelKind::grouped_gemm ? extent("experts") : 1);
    } else if (kind <= KernelKind::attention_both) {
      read_attention(kind);
    } else {
      read_traffic(kind);
    }
    if (!point.is_burst) point.name += ", sustained";
  }

  Subject subject = Subject::matmuls;
  NumberFormat format = NumberFormat::bf16;
  Point point;

 private:
  Count extent(std::string_view key) { return section_.require(key, "128").integer(1, max_extent); }
  Count extent_or(std::string_view key, Count usual) { return section_.peek(key) ? extent(key) : usual; }
  bool has_note(std::string_view words) const { return text_of(row_, "note").find(words) != std::string::npos; }

  void read_matmul(Count experts) {
    const auto [rows, inner, columns] = point.shape = {extent("m"), extent("k"), extent("n")};
    const auto of = [&](Bytes element, Count one, Count other) {
      return Bytes(checked_product(element.count() * experts, one * other));
    };
    const Bytes wide = size_of(is_scaled(format) ? NumberFormat::bf16 : format);
    const bool accumulates = has_note("accumulated in fp32");
    models::Matmul matmul{.shape = point.shape,
                          .format = format,
                          .traffic = of(size_of(format), inner, rows + columns) +
                                     of(accumulates ? size_of(NumberFormat::fp32) * 2 : wide, rows, columns),
                          .batches = experts};
    if (experts > 1) matmul.expert_weights = of(size_of(format), has_note("weight gradient") ? rows : inner, columns);
    point.kernels = {matmul};
    point.name = (experts > 1 ? fmt::format("{} of ", experts) : "") + models::to_text(point.shape) +
                 (accumulates ? ", accumulated" : "");
    if (!has_note("includes casting")) return;
    // A scale for the whole tensor needs a pass that finds its maximum.
    const int passes = text_of(row_, "format") == "fp8" ? 2 : 1;
    point.kernels.emplace_back(models::Elementwise{of(wide * passes + size_of(format), rows, inner), passes});
    point.name += ", cast";
  }

  void read_attention(KernelKind kind) {
    subject = Subject::attention;
    if (is_scaled(format)) throw ForeignKernel("attention in 8 bits");
    const Value named = section_.require("implementation", R"("flash-2")");
    if (named.spelling() == "trtllm") throw ForeignKernel("TensorRT-LLM's attention for inference");
    const bool calls_cudnn = named.spelling() == "transformer-engine" || named.spelling() == "cudnn-via-pytorch";
    models::FlashAttention attention{
        .implementation = calls_cudnn ? models::Attention::cudnn : named.choice(models::attentions),
        .format = format,
        .shape = {.heads = extent("heads"), .head_size = extent("head_dim")},
        .samples = extent("batch"),
        .sequence_length = extent("sequence")};
    if (attention.implementation == models::Attention::eager)
      throw ForeignKernel("eager attention, which is several kernels");
    models::AttentionShape& shape = attention.shape;
    shape.key_value_heads = extent_or("kv_heads", shape.heads);
    shape.own_value_size = extent_or("v_head_dim", shape.head_size);
    shape.causal = section_.require("causal", "1").integer(0, 1) == 1;
    attention.traffic =
        Bytes(checked_product(size_of(format).count() * attention.samples * attention.sequence_length,
                              (shape.heads + shape.key_value_heads) * (shape.head_size + shape.value_size())));
    if (kind != KernelKind::attention_backward) point.kernels.emplace_back(attention);
    if (has_note("prefill")) {
      // An inference engine also copies the keys and values to its cache.
      point.kernels.emplace_back(models::Elementwise{
          attention.traffic.scaled(2 * real(shape.key_value_heads) / real(shape.heads + shape.key_value_heads))});
    }
    attention.is_backward = true;
    attention.traffic = attention.traffic * 2;
    if (kind != KernelKind::attention_forward) point.kernels.emplace_back(attention);
    point.name =
        fmt::format("{} {}, {} x {} tokens, {}/{} heads of {}/{}{}", models::attentions.name(attention.implementation),
                    kernel_kinds.name(kind), attention.samples, attention.sequence_length, shape.heads,
                    shape.key_value_heads, shape.head_size, shape.value_size(), shape.causal ? ", causal" : "");
  }

  void read_traffic(KernelKind kind) {
    using enum models::Elementwise::Kind;
    subject = Subject::traffic;
    point.size = Bytes(section_.require("bytes", "268435456").integer(1, gibibytes(1 << 20).count()));
    const std::string implementation = text_of(row_, "implementation");
    const bool is_backward = kind == KernelKind::norm_backward;
    const bool is_pytorch = implementation == "pytorch" || implementation == "torch-compile";
    point.kernels = {models::Elementwise{point.size, is_backward ? 2 : 1,
                                         kind == KernelKind::elementwise ? pointwise
                                         : is_backward && is_pytorch     ? pytorch_norm_backward
                                                                         : norm}};
    point.name = fmt::format("{} {}, {}", implementation, kernel_kinds.name(kind), to_text(point.size));
  }

  const Value& row_;
  Section section_;
};

std::vector<std::string> csv_cells(const std::string& line, char separator) {
  const boost::tokenizer cells(line, boost::escaped_list_separator<char>("", std::string(1, separator), "\""));
  std::vector<std::string> texts;
  for (const std::string& cell : cells) texts.emplace_back(trimmed(cell));
  return texts;
}

Json csv_row(const std::vector<std::string>& columns, const std::vector<std::string>& cells) {
  Json row = Json::object();
  for (std::size_t index = 0; index < cells.size(); ++index) {
    const std::string& cell = cells[index];
    if (cell.empty() || columns[index] == "source") continue;
    const std::optional<Count> whole = number_in<Count>(cell);
    const std::optional<double> number = number_in<double>(cell);
    row[columns[index]] = whole ? Json(*whole) : number && std::isfinite(*number) ? Json(*number) : Json(cell);
  }
  return row;
}

}  // namespace

std::vector<Measurement> read_kernel_rows(const Value& rows, const Measurement& common) {
  std::map<std::pair<Subject, NumberFormat>, Measurement> found;
  for (const Value& entry : rows.elements()) {
    try {
      KernelRow row(entry);
      Measurement& measurement = found.try_emplace({row.subject, row.format}, common).first->second;
      measurement.subject = row.subject;
      measurement.format = row.format;
      measurement.points.push_back(std::move(row.point));
    } catch (const ForeignKernel& error) {
      entry.fail(fmt::format("steptime does not model {}", error.what()));
    }
  }
  if (found.empty()) rows.fail("is empty");
  std::vector<Measurement> measurements;
  measurements.reserve(found.size());
  for (auto& [kind, measurement] : found) measurements.push_back(std::move(measurement));
  return measurements;
}

bool is_kernel_table(std::string_view text) {
  const std::string_view header = text.substr(0, text.find_first_of("\r\n"));
  return header.find_first_of("{[") == std::string_view::npos &&
         header.find_first_of(separators) != std::string_view::npos && boost::icontains(header, "kernel");
}

Imported import_kernel_table(const NamedText& file) {
  const char separator = file.text.at(file.text.find_first_of(separators));
  std::vector<std::string> columns;
  std::map<std::pair<std::string, std::string>, std::pair<Origin, Json>> by_series_and_gpu;
  std::map<std::string, Count> left_out;
  int number = 0;
  for (const std::string& line : at_place(file.name, [&] { return lines_of(file.text); })) {
    const Origin origin{fmt::format("{}:{}", file.name, ++number), std::filesystem::path(file.name).parent_path()};
    std::vector<std::string> cells = csv_cells(columns.empty() ? boost::to_lower_copy(line) : line, separator);
    if (std::ranges::all_of(cells, &std::string::empty)) continue;
    if (columns.empty()) {
      columns = std::move(cells);
      continue;
    }
    if (cells.size() != columns.size())
      throw InputError(fmt::format("{}: has {}, and the header has {}", origin.name, counted(length(cells), "cell"),
                                   columns.size()));
    const Value row(csv_row(columns, cells), origin);
    try {
      const KernelRow checked(row);
    } catch (const ForeignKernel& error) {
      ++left_out[error.what()];
      continue;
    }
    Json& rows = by_series_and_gpu.try_emplace({text_of(row, "series"), text_of(row, "gpu")}, origin, Json::array())
                     .first->second.second;
    rows.push_back(row.json());
    for (const char* key : {"series", "gpu"}) rows.back().erase(key);
  }

  Imported imported;
  for (const auto& [reason, count] : left_out)
    imported.notes.push_back(
        fmt::format("{}: {} left out, since steptime does not model {}", file.name, counted(count, "row"), reason));
  for (auto& [names, found] : by_series_and_gpu) {
    const auto& [series, gpu] = names;
    Json line{{"version", measurement_version}};
    if (!series.empty()) line["series"] = series;
    if (!gpu.empty()) line["scenario"]["cluster"]["gpu"] = gpu;
    line["kernels"] = std::move(found.second);
    imported.lines.emplace_back(std::move(line), found.first);
  }
  if (imported.lines.empty() && left_out.empty()) throw InputError(file.name + ": has a header, and no rows");
  return imported;
}

}  // namespace steptime::validate
