// Runs a Schedule on numbers, with no clock: to check it, and to show it.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

#include "sim/collectives/schedule.hpp"

namespace steptime::sim {

class ReferenceExecutor {
 public:
  /// Chunks may differ in length, as they do when a size does not divide.
  using Chunk = std::vector<std::uint64_t>;
  using Buffer = std::vector<Chunk>;

  struct Message {
    Connection connection;
    int step;
  };

  /// `inputs` has a buffer for each rank.
  ReferenceExecutor(const Schedule& schedule, const Shape& shape, std::vector<Buffer> inputs);

  /// Each connection sends one step if it may, and then each delivers one. `holds_back` is asked before each send and
  /// each delivery, and delays it by returning true. Returns what was delivered. Throws InternalError if nothing can
  /// ever move again.
  std::vector<Message> advance(const std::function<bool()>& holds_back = [] { return false; });
  bool finished() const;
  /// Returns each peer's buffer.
  const std::vector<Buffer>& buffers() const { return buffers_; }

 private:
  struct Line {
    Connection connection;
    std::deque<Buffer> in_flight;
    int sent = 0;
    int delivered = 0;
  };

  bool may_send(const Line& line) const;
  void send(Line& line);
  void deliver(Line& line);

  int chunks_;
  bool in_place_;
  std::vector<Buffer> inputs_;
  std::vector<Buffer> buffers_;
  std::vector<Line> lines_;
  /// For each peer, the indices of the lines that start or end at it.
  std::vector<std::vector<int>> touching_;
};

}  // namespace steptime::sim
