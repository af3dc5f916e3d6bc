#include "sim/collectives/reference_executor.hpp"

namespace steptime::sim {

ReferenceExecutor::ReferenceExecutor(const Schedule& schedule, const Shape& shape, std::vector<Buffer> inputs)
    : chunks_(schedule.chunks),
      in_place_(schedule.in_place),
      inputs_(std::move(inputs)),
      buffers_(inputs_),
      touching_(shape.peers()) {
  Buffer zeros = inputs_.front();
  for (Chunk& chunk : zeros) chunk.assign(chunk.size(), 0);
  buffers_.resize(shape.peers(), zeros);

  std::vector<Connection> connections;
  for (Peer peer = 0; peer < shape.peers(); ++peer) schedule.connections_from(peer, connections);
  for (const Connection& connection : connections) {
    for (const Peer end : {connection.from, connection.to}) touching_[end].push_back(length(lines_));
    lines_.push_back({connection});
  }
}

bool ReferenceExecutor::finished() const {
  return std::ranges::all_of(lines_, [](const Line& line) { return line.delivered == line.connection.steps; });
}

std::vector<ReferenceExecutor::Message> ReferenceExecutor::advance(const std::function<bool()>& holds_back) {
  std::vector<Line*> ready;
  for (Line& line : lines_) {
    if (may_send(line)) ready.push_back(&line);
  }
  bool can_move = !ready.empty();
  for (Line* line : ready) {
    if (!holds_back()) send(*line);
  }
  std::vector<Message> delivered;
  for (Line& line : lines_) {
    if (line.in_flight.empty()) continue;
    can_move = true;
    if (holds_back()) continue;
    delivered.push_back({line.connection, line.delivered});
    deliver(line);
  }
  ensure(can_move || finished(), "a Schedule never waits for itself");
  return delivered;
}

bool ReferenceExecutor::may_send(const Line& line) const {
  const Connection& own = line.connection;
  return line.sent < own.steps && std::ranges::all_of(touching_[own.from], [&](int index) {
           const Line& other = lines_[index];
           const bool incoming = other.connection.to == own.from;
           if (other.connection.phase < own.phase)
             return (incoming ? other.delivered : other.sent) == other.connection.steps;
           const bool awaited =
               incoming && other.connection.phase == own.phase && other.connection.stage == own.awaited_stage;
           return !awaited || other.delivered > line.sent - own.lag;
         });
}

void ReferenceExecutor::send(Line& line) {
  const Connection& connection = line.connection;
  Buffer& message = line.in_flight.emplace_back();
  for (int position = 0; position < connection.width; ++position) {
    Chunk& chunk = (in_place_ ? buffers_ : inputs_)[connection.from][connection.chunk(line.sent, position, chunks_)];
    message.push_back(chunk);
    if (connection.gives_away) chunk.assign(chunk.size(), 0);
  }
  ++line.sent;
}

void ReferenceExecutor::deliver(Line& line) {
  const Connection& connection = line.connection;
  for (int position = 0; position < connection.width; ++position) {
    Chunk& arrived = line.in_flight.front()[position];
    Chunk& chunk = buffers_[connection.to].at(connection.chunk(line.delivered, position, chunks_) + connection.shift);
    if (line.delivered < connection.adding) std::ranges::transform(arrived, chunk, arrived.begin(), std::plus());
    chunk = std::move(arrived);
  }
  line.in_flight.pop_front();
  ++line.delivered;
}

}  // namespace steptime::sim
