#include "models/captured/graph_file.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/section.hpp"
#include "models/keys.hpp"

namespace steptime::models {
namespace {

constexpr Count graph_file_version = 1;
constexpr Count max_captured_size = Count{1} << 50;
constexpr int max_power = 2;

constexpr auto captured_kinds =
    vocabulary<CapturedKernel::Kind>("kind of kernel", "pointwise", "strided", "norm", "norm-backward", "matmul",
                                     "convolution", "attention", "host-wait");
constexpr auto captured_extents = vocabulary<CapturedKernel::Extent>("extent", "rows", "inner", "columns");

/// An object of the file, which may have no other keys than those given.
class FileObject {
 public:
  FileObject(const Value& object, const Names& keys) : object_(object) {
    if (!object.is_object()) object.fail_expecting("an object in braces");
    for (const auto& [key, value] : object.members()) {
      if (std::ranges::count(keys, key) == 0) value.fail(unknown_name("key", key, keys));
    }
  }

  std::optional<Value> find(std::string_view key) const { return object_.member(key); }
  Value require(std::string_view key) const { return Section({object_}).require(key); }
  bool flag(std::string_view key) const { return find(key) && require(key).boolean(); }
  Count count(std::string_view key, Count otherwise, Count min, Count max) const {
    const std::optional<Value> value = find(key);
    return value ? value->integer(min, max) : otherwise;
  }
  std::vector<Value> list(std::string_view key) const {
    const std::optional<Value> value = find(key);
    return value ? value->elements() : std::vector<Value>();
  }
  /// Reads a list of numbers, each of which picks one of `size` things.
  std::vector<int> indices(std::string_view key, Count size) const {
    std::vector<int> numbers;
    for (const Value& each : list(key)) numbers.push_back(static_cast<int>(each.integer(0, size - 1)));
    return numbers;
  }

 private:
  const Value& object_;
};

Polynomial read_polynomial(const Value& value) {
  const double most = real(max_captured_size);
  if (!value.is_object()) return {{{value.number(0, most)}}};
  Polynomial polynomial;
  for (const auto& [letters, factor] : value.members()) {
    const Polynomial::Term term{factor.number(-most, most), static_cast<int>(std::ranges::count(letters, 'b')),
                                static_cast<int>(std::ranges::count(letters, 'l'))};
    if (letters != "1" && (letters.empty() || term.batch_power + term.length_power < length(letters) ||
                           std::max(term.batch_power, term.length_power) > max_power))
      factor.fail(R"(expected a term such as "1", "b" or "bll", with b and l at most twice each)");
    polynomial.terms.push_back(term);
  }
  return polynomial;
}

Names sizes_of(CapturedKernel::Kind kind) {
  using enum CapturedKernel::Kind;
  if (kind == matmul || kind == convolution) return {"bytes", "batches", "rows", "inner", "columns"};
  if (kind == attention)
    return {"bytes", "samples", "heads", "key_value_heads", "queries", "keys", "head_size", "value_size"};
  return kind == host_wait ? Names{} : Names{"bytes"};
}

CapturedKernel read_captured_kernel(const Value& value) {
  CapturedKernel kernel{Section({value}).require("kind").choice(captured_kinds)};
  Names keys = sizes_of(kernel.kind);
  keys.insert(keys.end(),
              {"kind", "format", "causal", "backward", "launches", "window", "workspace", "experts", "divided"});
  const FileObject object(value, keys);
  for (const std::string_view key : sizes_of(kernel.kind)) kernel.sizes[key] = read_polynomial(object.require(key));
  kernel.is_fp32 = kernel.sizes.size() > 1 && object.require("format").choice(number_formats) == NumberFormat::fp32;
  if (const std::optional<Value> size = object.find("workspace")) kernel.workspace = read_polynomial(*size);
  kernel.is_causal = object.flag("causal");
  kernel.is_backward = object.flag("backward");
  kernel.launches = static_cast<int>(object.count("launches", 1, 1, 1000));
  kernel.window = object.count("window", 0, 1, max_captured_size);
  kernel.experts = object.count("experts", 0, 1, 1'000'000);
  if (kernel.experts > 0) kernel.divided = object.require("divided").choice(captured_extents);
  return kernel;
}

/// The counts of the parameters and buffers that a body uses, and that its blocks must supply.
struct BodyNeeds {
  Count parameters = 0;
  Count buffers = 0;
};

CapturedBody read_body(const Value& value, Count kernels, BodyNeeds& needs) {
  const FileObject object(value, {"forward", "backward", "gradient_buffers"});
  CapturedBody body;
  const auto read_call = [&](const Value& entry, bool is_backward) {
    Names keys{"kernels", "reads", "allocates", "holds", "parameters"};
    if (is_backward) keys.insert(keys.end(), {"gradients", "recomputes"});
    const FileObject fields(entry, keys);
    const auto numbers = [&](std::string_view key, Count& needed) {
      std::vector<int> all = fields.indices(key, max_captured_calls);
      for (const int number : all) needed = std::max<Count>(needed, number + 1);
      return all;
    };
    CapturedCall call{.kernels = fields.indices("kernels", kernels),
                      .reads = numbers("reads", needs.buffers),
                      .holds = numbers("holds", needs.buffers),
                      .parameters = numbers("parameters", needs.parameters),
                      .gradients = numbers("gradients", needs.parameters),
                      .recomputes = fields.flag("recomputes")};
    for (const Value& size : fields.list("allocates")) call.allocates.push_back(read_polynomial(size));
    body.own_buffers += length(call.allocates);
    return call;
  };
  for (const Value& entry : object.list("forward")) body.forward.push_back(read_call(entry, false));
  for (const Value& entry : object.list("backward")) body.backward.push_back(read_call(entry, true));
  body.gradient_buffers = object.indices("gradient_buffers", body.own_buffers);
  return body;
}

std::pair<Count, Count> read_ends(const Value& value) {
  const std::vector<Value> ends = value.elements();
  if (ends.size() != 2) value.fail_expecting("the first and the last of a range, such as [1, 256]");
  const Count first = ends.front().integer(1, 1 << 30);
  return {first, ends.back().integer(first, 1 << 30)};
}

CapturedRange read_captured_range(const FileObject& object, bool has_lengths) {
  CapturedRange range{object.require("precision").choice(captured_precisions)};
  std::tie(range.first_batch, range.last_batch) = read_ends(object.require("batches"));
  if (!has_lengths) {
    if (const std::optional<Value> lengths = object.find("lengths")) lengths->fail("the first recording has none");
    return range;
  }
  std::tie(range.first_length, range.last_length) = read_ends(object.require("lengths"));
  range.length_multiple = object.count("length_multiple", 1, 1, range.first_length);
  if (range.first_length % range.length_multiple != 0)
    object.require("length_multiple").fail("does not divide the first length");
  return range;
}

/// Forward must read every parameter, and backward may finish the gradient of each trainable one once, in the block
/// with which FSDP gathers it.
void check_parameters(const Value& place, const Recording& recording, const std::vector<Tensor>& tensors) {
  std::vector<bool> has_gradient(tensors.size());
  std::vector<const CapturedBlock*> first_reader(tensors.size());
  for (const CapturedBlock& block : recording.blocks) {
    for (const CapturedCall& call : recording.bodies[block.body].forward) {
      for (const int number : call.parameters) {
        const TensorId id = block.parameters[number];
        if (first_reader[id] == nullptr) first_reader[id] = &block;
      }
    }
  }
  for (const CapturedBlock& block : recording.blocks) {
    for (const CapturedCall& call : recording.bodies[block.body].backward) {
      for (const int number : call.gradients) {
        const TensorId id = block.parameters[number];
        if (tensors[id].is_frozen || has_gradient[id])
          place.fail(fmt::format("{} gets a gradient twice, or though it is frozen", tensors[id].name));
        has_gradient[id] = true;
        if (const CapturedBlock* reader = first_reader[id];
            reader != nullptr && reader->is_repeated && reader != &block)
          place.fail(
              fmt::format("{} gets its gradient outside its block, as under a checkpoint around several blocks. "
                          "Capture the model without its checkpoints, and set training.recompute",
                          tensors[id].name));
      }
    }
  }
  if (const auto unread = std::ranges::find(first_reader, nullptr); unread != first_reader.end())
    place.fail(fmt::format("no forward call reads {}", tensors[unread - first_reader.begin()].name));
  if (std::ranges::count(has_gradient, true) == 0) place.fail("no parameter gets a gradient");
}

Recording read_recording(const Value& value, const GraphFile& file) {
  const FileObject object(
      value, {"precision", "batches", "lengths", "length_multiple", "kernels", "bodies", "blocks", "outputs"});
  Recording recording{read_captured_range(object, file.has_lengths)};
  for (const Value& entry : object.list("kernels")) recording.kernels.push_back(read_captured_kernel(entry));
  std::vector<BodyNeeds> needs;
  for (const Value& entry : object.require("bodies").elements())
    recording.bodies.push_back(read_body(entry, length(recording.kernels), needs.emplace_back()));

  const Names block_keys{"name", "repeated", "body", "parameters", "borrows"};
  const std::vector<Value> blocks = object.require("blocks").elements();
  Count buffers = 0;
  Count calls = 0;
  for (const Value& entry : blocks) {
    const FileObject fields(entry, block_keys);
    const auto number = static_cast<int>(fields.require("body").integer(0, length(recording.bodies) - 1));
    const CapturedBody& body = recording.bodies[number];
    recording.blocks.push_back({fields.require("name").text(), fields.flag("repeated"), number,
                                fields.indices("parameters", length(file.tensors))});
    buffers += body.own_buffers;
    calls += length(body.forward) + length(body.backward);
    entry.located([&] { check_count(std::max(buffers, calls), max_captured_calls, "calls or buffers"); });
  }
  for (int index = 0; index < length(blocks); ++index) {
    CapturedBlock& block = recording.blocks[index];
    block.borrows = FileObject(blocks[index], block_keys).indices("borrows", buffers);
    if (length(block.parameters) < needs[block.body].parameters ||
        recording.bodies[block.body].own_buffers + length(block.borrows) < needs[block.body].buffers)
      blocks[index].fail("has fewer parameters, or borrows fewer buffers, than its body uses");
  }
  recording.outputs = object.indices("outputs", buffers);
  check_parameters(value, recording, file.tensors);
  return recording;
}

Tensor read_captured_tensor(const Value& value, Count position) {
  const FileObject object(value, {"name", "shape", "frozen", "embedding", "element_bytes"});
  Tensor tensor{.name = object.require("name").text(),
                .registration = {position},
                .is_frozen = object.flag("frozen"),
                .is_embedding = object.flag("embedding")};
  for (const Value& extent : object.require("shape").elements())
    tensor.shape.push_back(extent.integer(0, max_parameters));
  // FSDP divides the first dimension, so a scalar and an empty tensor are each given one row.
  if (tensor.shape.empty() || tensor.shape.front() == 0) tensor.shape.insert(tensor.shape.begin(), 1);
  value.located([&] { check_count(tensor.elements(), max_parameters, "parameters"); });
  if (const Count bytes = object.count("element_bytes", 0, 1, 16); bytes > 0 && tensor.is_frozen)
    tensor.fixed_bytes = real(bytes);
  return tensor;
}

}  // namespace

CapturedModel read_captured_model(const Value& document) {
  const std::optional<Value> format = document.is_object() ? document.member("format") : std::nullopt;
  if (!format || format->spelling() != graph_file_format) document.fail("is not a file that `steptime capture` wrote");
  Section({document}).require("version").expect_version(graph_file_version);
  const FileObject object(document, {"format", "version", "name", "source", "not_modelled", "float_buffer_bytes",
                                     "integer_buffer_bytes", "parameters", "recordings"});
  GraphFile file{.name = object.require("name").text(),
                 .float_buffers = Bytes(object.count("float_buffer_bytes", 0, 0, max_captured_size)),
                 .integer_buffers = Bytes(object.count("integer_buffer_bytes", 0, 0, max_captured_size))};
  for (const Value& omission : object.list("not_modelled")) file.not_modelled.push_back(omission.text());
  for (const Value& entry : object.require("parameters").elements())
    file.tensors.push_back(read_captured_tensor(entry, length(file.tensors)));
  const std::vector<Value> recordings = object.require("recordings").elements();
  if (recordings.empty()) object.require("recordings").fail("is empty");
  file.has_lengths = recordings.front().is_object() && recordings.front().member("lengths");
  for (const Value& entry : recordings) file.recordings.push_back(read_recording(entry, file));
  return {std::make_shared<GraphFile>(std::move(file))};
}

}  // namespace steptime::models
