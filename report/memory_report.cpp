#include "report/memory_report.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/unit_text.hpp"

namespace steptime::report {
namespace {

std::string gpu_verdict(const sim::MemoryReport& memory) {
  const std::string capacity = to_text(memory.capacity);
  if (!memory.fits_gpu()) {
    return fmt::format("does not fit in {}, of which {} {}", capacity,
                       memory.communication > Bytes() ? "the context and NCCL take" : "the context takes",
                       to_text(memory.outside_allocator()));
  }
  if (!memory.is_served) {
    return fmt::format(
        "may just fit in {}: its tensors leave {} spare, but the allocator would reserve {} and has room for {}",
        capacity, to_text(memory.headroom()), to_text(memory.peak_reserved), to_text(memory.room()));
  }
  std::string verdict =
      fmt::format("{} in {} with {} to spare ({} reserved, {} in nvidia-smi)",
                  memory.on_gpu == sim::Verdict::tight ? "fits tightly" : "fits", capacity, to_text(memory.headroom()),
                  to_text(memory.peak_reserved), to_text(memory.peak_device()));
  if (!memory.is_squeezed()) return verdict;
  return fmt::format("{}; the allocator gives its cache back {}, and with more room would reserve {}", verdict,
                     memory.retries > 0 ? counted(memory.retries, "time") + " per step" : "in the first step",
                     to_text(memory.reserved_with_room));
}

}  // namespace

void add_memory_rows(const sim::MemoryReport& memory, std::vector<Row>& rows) {
  const std::size_t first = rows.size();
  const auto add = [&](std::string_view name, Bytes size) {
    const double share = size / memory.capacity;
    rows.push_back(
        {rows.size() == first ? "Memory    " : "", std::string(name), to_text(size), percent(share), bar(share)});
  };
  for (std::size_t index = 0; index < sim::categories.words.size(); ++index) {
    const Bytes size = memory.at_peak.sizes[index];
    if (size * 1000 > memory.peak_allocated()) add(sim::categories.words[index], size);
  }
  add("peak allocated", memory.peak_allocated());
}

std::string memory_verdict(const sim::MemoryReport& memory) {
  if (memory.on_host == Bytes()) return gpu_verdict(memory);
  return fmt::format("{}; offload takes {} of a node's {}", gpu_verdict(memory), to_text(memory.on_host),
                     memory.host_capacity ? to_text(*memory.host_capacity) : "memory");
}

std::vector<std::string> memory_warnings(const sim::MemoryReport& memory) {
  std::vector<std::string> warnings;
  if (memory.is_tight() && !memory.is_served) {
    warnings.push_back(fmt::format(
        "memory is tight: fragmentation runs the simulated allocator out, though by less than the model's error{}",
        memory.if_expandable ? "; expandable segments (training.allocator) would prevent that" : ""));
  } else if (memory.is_tight()) {
    warnings.push_back(
        fmt::format("memory is tight: the job is within the model's error of running out{}",
                    memory.if_expandable ? "; with expandable segments (training.allocator) it would not be" : ""));
  }
  if (memory.on_host > Bytes() && !memory.host_capacity) {
    warnings.push_back(fmt::format("offload takes {} on a node; give cluster.host_memory to have that checked",
                                   to_text(memory.on_host)));
  }
  return warnings;
}

Json memory_json(const sim::MemoryReport& memory) {
  Json at_peak = Json::object();
  for (std::size_t index = 0; index < sim::categories.words.size(); ++index) {
    at_peak[std::string(sim::categories.words[index])] = memory.at_peak.sizes[index].count();
  }
  return {{"model_state_bytes", memory.model_state.count()},
          {"peak_allocated_bytes", memory.peak_allocated().count()},
          {"peak_reserved_bytes", memory.peak_reserved.count()},
          {"reserved_with_room_bytes", memory.reserved_with_room.count()},
          {"peak_device_bytes", memory.peak_device().count()},
          {"context_bytes", memory.context.count()},
          {"communication_bytes", memory.communication.count()},
          {"capacity_bytes", memory.capacity.count()},
          {"headroom_bytes", memory.headroom().count()},
          {"fits", memory.fits()},
          {"tight", memory.is_tight()},
          {"allocator_fails", !memory.is_served},
          {"expandable_helps", memory.if_expandable.has_value()},
          {"retries", memory.retries},
          {"host_bytes", memory.on_host.count()},
          {"at_peak_bytes", at_peak}};
}

}  // namespace steptime::report
