// Where one rank's buffers live and its work runs: a GPU, or the host.
//
// Work is queued on in-order streams, as in CUDA, and Transport::finish waits for it.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "core/number_format.hpp"
#include "models/graph.hpp"
#include "validate/runner/test_data.hpp"

namespace steptime::validate {

/// A stream's index. Streams are numbered as in a Program.
using Stream = int;
/// A point in a stream, like a CUDA event.
using Mark = int;
/// This memory may be on a GPU, so only the Processor reads or writes it.
using Floats = std::span<float>;

inline constexpr Bytes float_size = Bytes(sizeof(float));

/// Owns memory on a Processor. Freeing a buffer waits for all queued work, as cudaFree does.
class Buffer {
 public:
  Buffer() = default;
  Buffer(Floats floats, std::function<void(float*)> free)
      : data_(floats.data(), std::move(free)), size_(floats.size()) {}

  Count size() const { return data_ ? static_cast<Count>(size_) : 0; }
  Floats floats() const { return {data_.get(), static_cast<std::size_t>(size())}; }

 private:
  std::unique_ptr<float, std::function<void(float*)>> data_;
  std::size_t size_ = 0;
};

/// result = left * transpose(right), each stored by rows and packed in `format`, as in a linear layer.
struct MatmulCall {
  models::MatmulShape shape;
  NumberFormat format = NumberFormat::fp32;
  Floats left, right, result;
};

struct ProcessorMemory {
  Bytes used;
  Bytes free;
};

class Processor {
 public:
  virtual ~Processor() = default;

  /// Returns the GPU's name, or "cpu" for the host, which multiplies only in fp32.
  virtual std::string name() const = 0;
  /// Returns an id that tells one GPU from another on the same host. It is empty for the host.
  virtual std::string serial() const = 0;
  /// Returns how many GPUs this process can see.
  virtual int visible_gpus() const { return 0; }
  virtual ProcessorMemory memory() const = 0;
  /// Throws InputError if there is no room.
  virtual Buffer allocate(Count floats) = 0;

  /// Either `from` or `to` may be in host memory.
  virtual void copy(Stream stream, Floats from, Floats to) = 0;
  virtual void add(Stream stream, Floats from, Floats to) = 0;
  virtual void fill(Stream stream, Floats floats, const TestData& data) = 0;
  virtual void compare(Stream stream, Floats floats, const TestData& expected) = 0;
  /// Fills `storage` with matrix_element(first), matrix_element(first + 1), and so on.
  virtual void fill_matrix(Stream stream, Floats storage, NumberFormat format, Count first) = 0;
  virtual void multiply(Stream stream, const MatmulCall& matmul) = 0;
  virtual void pause(Stream stream, Duration duration) = 0;
  virtual Mark mark(Stream stream) = 0;
  virtual void wait(Stream stream, Mark mark) = 0;

  // The functions below need all queued work to have finished.
  virtual Duration between(Mark earlier, Mark later) = 0;
  /// After a failure, returns whether the stream reached the mark, or nullopt if the processor cannot tell.
  virtual std::optional<bool> has_reached(Mark /*mark*/) { return std::nullopt; }
  virtual void forget_marks() = 0;
  /// Returns how many elements `compare` has found wrong so far.
  virtual Count wrong_elements() = 0;

  bool is_gpu() const { return !serial().empty(); }
};

}  // namespace steptime::validate
