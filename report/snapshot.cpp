#include "report/snapshot.hpp"

#include <map>
#include <utility>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "sim/memory/replay.hpp"

namespace steptime::report {
namespace {

constexpr int snapshot_version = 1;
constexpr std::array history_actions{"alloc",        "free_requested", "free_completed", "segment_alloc",
                                     "segment_free", "segment_map",    "segment_unmap",  "oom"};

void append_little_endian(std::uint64_t number, int bytes, std::string& pickle) {
  for (int index = 0; index < bytes; ++index) pickle += static_cast<char>(number >> (8 * index) & 0xFFU);
}

/// Appends the opcodes that push `value`, as Python's pickletools describes them.
void append_pickled(const Json& value, std::string& pickle) {
  if (value.is_string()) {
    const auto& text = value.get_ref<const std::string&>();
    pickle += 'X';
    append_little_endian(text.size(), 4, pickle);
    pickle += text;
  } else if (value.is_number()) {
    const bool is_short = std::in_range<std::int32_t>(value.get<Count>());
    pickle += is_short ? "J" : "\x8A\x08";
    append_little_endian(value.get<std::uint64_t>(), is_short ? 4 : 8, pickle);
  } else {
    pickle += value.is_object() ? "}(" : "](";
    for (const auto& member : value.items()) {
      if (value.is_object()) append_pickled(member.key(), pickle);
      append_pickled(member.value(), pickle);
    }
    pickle += value.is_object() ? 'u' : 'e';
  }
}

/// Returns protocol 4's header, and the start of the outer dict.
std::string snapshot_opening() {
  std::string pickle = "\x80\x04}(";
  for (const char* word : {"format", "steptime-snapshot"}) append_pickled(word, pickle);
  return pickle;
}

/// The viewer shows a stack for each allocation. This one has its category, and the task that the host last began.
Json frames_of(const sim::Program& program, const sim::AllocatorReplay::Request& request) {
  sim::TaskId id = request.tasks - 1;
  while (id >= 0 && !program.tasks[id].computes()) --id;
  const std::string place =
      id < 0 ? "before the step"
             : fmt::format("{}: {}", sim::activities.name(program.tasks[id].activity), program.tasks[id].subject);
  return Json::array({{{"filename", place}, {"line", 0}, {"name", sim::categories.name(request.category)}}});
}

Json segment_json(const sim::CachingAllocator::Segment& segment, const std::map<Count, Json>& frames_by_address) {
  Json blocks = Json::array();
  Bytes total;
  Bytes active;
  for (const sim::CachingAllocator::Block& block : segment.blocks) {
    const bool is_live = block.state == sim::CachingAllocator::Block::State::live;
    total += block.size;
    if (is_live) active += block.size;
    blocks.push_back({{"address", block.address},
                      {"size", block.size.count()},
                      {"requested_size", block.size.count()},
                      {"state", is_live ? "active_allocated" : "inactive"},
                      {"frames", is_live ? frames_by_address.at(block.address) : Json::array()}});
  }
  return {{"device", 0},
          {"address", segment.blocks.front().address},
          {"total_size", total.count()},
          {"allocated_size", active.count()},
          {"active_size", active.count()},
          {"requested_size", active.count()},
          {"stream", static_cast<int>(segment.stream)},
          {"segment_type", segment.is_small ? "small" : "large"},
          {"segment_pool_id", {0, 0}},
          {"frames", Json::array()},
          {"blocks", std::move(blocks)}};
}

}  // namespace

std::string snapshot_pickle(const sim::Scenario& scenario, const sim::Prediction& prediction) {
  const sim::Program& program = prediction.job.programs[prediction.job.program_of_rank[prediction.fullest_rank]];
  const Bytes room = std::max(Bytes(), prediction.memory.room());
  std::string pickle = snapshot_opening();
  for (const Json& word : Json{"version", snapshot_version, "device_traces"}) append_pickled(word, pickle);

  // The history is a list for each device. It may be long, so it is pickled entry by entry.
  pickle += "](](";
  sim::CachingAllocator allocator(scenario.training.allocator, room);
  Json frames;
  std::map<Count, Json> frames_by_address;
  allocator.record_history([&](const sim::AllocatorEvent& event) {
    using enum sim::AllocatorEvent::Action;
    if (event.action == alloc) frames_by_address[event.address] = frames;
    const bool is_free = event.action == free_requested || event.action == free_completed;
    Json entry{{"action", history_actions.at(static_cast<std::size_t>(event.action))},
               {"addr", event.address},
               {"size", event.size.count()},
               {"stream", static_cast<int>(event.stream)},
               {"frames", is_free ? frames_by_address.at(event.address) : frames}};
    if (event.action == oom) entry["device_free"] = (room - allocator.reserved()).count();
    append_pickled(entry, pickle);
  });
  sim::AllocatorReplay(program, prediction.memory.repeats)
      .run(allocator, [&](const sim::AllocatorReplay::Request& request) { frames = frames_of(program, request); });
  pickle += "ee";

  Json segments = Json::array();
  for (const sim::CachingAllocator::Segment& segment : allocator.segments())
    segments.push_back(segment_json(segment, frames_by_address));
  append_pickled("segments", pickle);
  append_pickled(segments, pickle);
  return pickle + "u.";
}

bool is_own_snapshot(std::string_view bytes) { return bytes.starts_with(snapshot_opening()); }

}  // namespace steptime::report
