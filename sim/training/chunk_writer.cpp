#include "sim/training/chunk_writer.hpp"

namespace steptime::sim {
namespace {

Activity activity_along(models::Axes axes) {
  if (axes == models::Axis::tensor) return Activity::tensor;
  return axes == models::Axis::context ? Activity::context : Activity::expert;
}

}  // namespace

ChunkWriter::Mechanisms::Mechanisms(ChunkContext context, const Passes& passes)
    : step(context),
      buckets(make_buckets(step.graph, passes, step.parallel, step.state.gradient_format)),
      state(step, buckets),
      closed_by_tensor(step.graph.tensors.size()),
      closed_by_block(step.graph.blocks.size()) {
  const Framework& framework = step.parallel.framework;
  parameters = find_plugin(parameter_supplies(), "parameter supply", framework.parameter_supply)(step, passes, buckets);
  gradients = find_plugin(gradient_reductions(), "gradient reduction", framework.gradient_reduction)(step);
  for (auto bucket = buckets.rbegin(); bucket != buckets.rend(); ++bucket) {
    if (bucket->elements == 0) continue;
    if (step.parallel.has_units()) {
      closed_by_block[bucket->first_block].push_back(&*bucket);
    } else {
      closed_by_tensor[bucket->tensors.back()] = &*bucket;
    }
  }
}

ChunkWriter::ChunkWriter(std::span<const StageContext> layouts, const Chunk& chunk, bool splits_backward,
                         int first_repeat)
    : passes_(time_passes(chunk.tape, chunk.slice.graph, layouts.front().times, layouts.front().training.workload,
                          layouts.front().parallel)),
      receive_buffers_(chunk.tape.receive_buffers),
      first_repeat_(first_repeat) {
  for (int layout = 0; layout < length(chunk.states); ++layout)
    mechanisms_.emplace_back(ChunkContext{layouts[layout], chunk.slice.graph, chunk.states[layout]}, passes_);
  for (int kind = 0; kind < (splits_backward ? 4 : 2); ++kind)
    events_[kind] = list_events(static_cast<Action::Kind>(kind), splits_backward);
}

std::vector<ChunkWriter::Event> ChunkWriter::list_events(Action::Kind kind, bool splits_backward) const {
  using enum Event::Kind;
  const int blocks = length(passes_.forward);
  std::vector<Event> events;
  const auto add_segments = [&](const std::vector<std::vector<Segment>>& pass, int block) {
    for (const Segment& each : pass[block]) events.push_back({segment, block, &each});
  };
  const auto add_pass = [&](const std::vector<std::vector<Segment>>& pass, Event::Kind beginning) {
    const bool is_forward = kind == Action::Kind::forward;
    const bool makes_gradients = !is_forward && !splits_backward;
    events.push_back({beginning});
    if (makes_gradients) events.push_back({begin_gradients});
    for (int index = 0; index < blocks; ++index) {
      const int block = is_forward ? index : blocks - 1 - index;
      events.push_back({enter_block, block});
      add_segments(pass, block);
      events.push_back({leave_block, block});
      if (makes_gradients) events.push_back({complete_units, block});
    }
    events.push_back({end_pass});
  };
  if (kind == Action::Kind::forward) {
    add_pass(passes_.forward, begin_pass);
    if (stage().training.runs_reference) add_pass(passes_.reference, begin_reference);
  } else if (kind != Action::Kind::backward_weight) {
    add_pass(passes_.backward, begin_pass);
  }
  if (!splits_backward || !Action{kind}.finishes_micro_batch()) return events;
  // The weights' gradients need no parameters, so nothing is gathered for them.
  events.push_back({begin_gradients});
  for (int block = blocks - 1; block >= 0; --block) {
    add_segments(passes_.backward_weight, block);
    events.push_back({complete_units, block});
  }
  return events;
}

void ChunkWriter::begin_step() {
  ProgramWriter& writer = stage().writer;
  for (const Mechanisms& own : mechanisms_) {
    own.state.keep_weights();
    writer.keep(Category::gathered, own.parameters->resident());
  }
  writer.keep(Category::buffers, receive_buffers_ * stage().training.accumulation);
  for (const Bytes size : {stage().graph.float_buffers, stage().graph.integer_buffers})
    writer.keep(Category::buffers, size);
  for (const Mechanisms& own : mechanisms_) writer.keep(Category::buffers, own.gradients->resident());
  first_id_ = writer.reserve_ids(passes_.buffers * stage().training.accumulation);
  for (const Mechanisms& own : mechanisms_) own.parameters->begin_step();
}

bool ChunkWriter::advance(Cursor& cursor, bool pauses) {
  const std::vector<Event>& events = events_[static_cast<int>(cursor.action.kind)];
  const Direction direction = cursor.action.kind == Action::Kind::forward ? Direction::forward : Direction::backward;
  stage().writer.set_repeating(cursor.action.micro_batch >= first_repeat_ &&
                               cursor.action.micro_batch + 1 < stage().training.accumulation);
  for (const Mechanisms& own : mechanisms_) own.parameters->resume(direction);
  stage().writer.wait(std::exchange(cursor.awaited, {}));
  while (cursor.next < length(events)) {
    const Event& event = events[cursor.next++];
    if (event.segment == nullptr) {
      notify(event, direction);
      continue;
    }
    const Segment& segment = *event.segment;
    write_segment(segment, stage().graph.blocks[event.block].name, cursor);
    if (segment.collective == nullptr || segment.is_awaited_later) continue;
    if (pauses && segment.collective->is_exchange) return false;
    stage().writer.wait(std::exchange(cursor.awaited, {}));
  }
  return true;
}

void ChunkWriter::end_backward() {
  for (const Mechanisms& own : mechanisms_) own.gradients->end_backward();
}

void ChunkWriter::end_step() {
  for (const Mechanisms& own : mechanisms_) {
    own.parameters->after_update();
    own.gradients->end_step();
  }
}

Pass ChunkWriter::next_pass(Count& earlier, Direction direction) {
  ++earlier;
  return {.direction = direction,
          .is_first_micro_batch = earlier == 1,
          .is_last_micro_batch = earlier == stage().training.accumulation};
}

void ChunkWriter::notify(const Event& event, Direction direction) {
  using enum Event::Kind;
  // As in FSDP2, backward takes the layouts in the reverse of forward's order.
  std::array<const Mechanisms*, 2> ends{&mechanisms_.front(), &mechanisms_.back()};
  if (direction == Direction::backward) std::swap(ends.front(), ends.back());
  const std::span order(ends.data(), mechanisms_.size());
  switch (event.kind) {
    case begin_pass: {
      const Pass pass = next_pass(direction == Direction::forward ? forwards_ : backwards_, direction);
      for (const Mechanisms* own : order) own->parameters->begin_pass(pass);
      break;
    }
    case begin_reference:
      for (const Mechanisms* own : order) own->parameters->begin_pass({direction, false, false});
      break;
    case begin_gradients: {
      const Pass pass = next_pass(finished_, direction);
      for (const Mechanisms* own : order) own->gradients->begin_backward(pass);
      break;
    }
    case enter_block:
      // Several units may begin at one block, as the root and the first layer do.
      for (bool has_entered = true; has_entered;) {
        has_entered = false;
        for (const Mechanisms* own : order) own->parameters->enter_block(event.block);
        for (const Mechanisms* own : order) has_entered = own->parameters->prefetch() || has_entered;
      }
      break;
    case leave_block:
      for (const Mechanisms* own : order) {
        if (direction == Direction::backward) {
          for (const Bucket* unit : own->closed_by_block[event.block]) own->gradients->leave_unit(*unit);
        }
        own->parameters->leave_block(event.block);
      }
      break;
    case complete_units:
      for (const Mechanisms* own : order) {
        for (const Bucket* unit : own->closed_by_block[event.block]) own->gradients->complete(*unit);
      }
      break;
    case end_pass:
      for (const Mechanisms* own : order) own->parameters->end_pass();
      break;
    case segment:
      break;
  }
}

void ChunkWriter::write_segment(const Segment& segment, const std::string& block, Cursor& cursor) {
  ProgramWriter& writer = stage().writer;
  if (!segment.parameters.empty()) owner_of(segment.parameters.front()).parameters->use(segment.parameters);
  writer.repeat(segment.memory, passes_.memory_events, first_id_ + Count{cursor.action.micro_batch} * passes_.buffers);
  if (const auto [kind, size] = segment.copy; kind == ActivationCopy::Kind::await) {
    writer.wait({cursor.copies[cursor.copies_awaited++]});
  } else if (kind != ActivationCopy::Kind::none) {
    const HostCopy copy{kind == ActivationCopy::Kind::to_host ? CopyDirection::to_host : CopyDirection::to_gpu,
                        stage().times.transfer_time(size)};
    cursor.copies.push_back(writer.issue(Activity::offload, "activations", copy, writer.here()));
  }
  if (const models::CollectiveCall* call = segment.collective) {
    const ProgramWriter::Marker end = stage().issue(activity_along(call->axes), block, stage().group(call->axes),
                                                    call->operation, call->size, writer.here());
    cursor.awaited.insert(cursor.awaited.end(), end.begin(), end.end());
  }
  writer.compute(segment.activity, block, segment.time, segment.host_time);
  if (segment.holds_host && segment.time > Duration()) writer.hold_host();
  for (const models::TensorId tensor : segment.gradients) {
    writer.wait(std::exchange(cursor.awaited, {}));
    const Mechanisms& owner = owner_of(tensor);
    owner.gradients->produce(tensor, block);
    if (owner.closed_by_tensor[tensor] != nullptr) owner.gradients->complete(*owner.closed_by_tensor[tensor]);
  }
}

}  // namespace steptime::sim
