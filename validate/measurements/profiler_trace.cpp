#include "validate/measurements/profiler_trace.hpp"

#include <cmath>
#include <map>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/limits.hpp"

namespace steptime::validate {
namespace {

/// Unlike Json, this type does not keep the order of keys, which makes it quicker.
using TraceEvent = nlohmann::json;

/// A double holds every whole number up to this one exactly.
constexpr Count max_traced_count = (Count{1} << 53) - 1;

/// Reads a whole number and checks its range, since nlohmann/json's own conversion is an unchecked cast.
Count traced_count(const TraceEvent& value, std::string_view name, Count min = 0, Count max = max_traced_count) {
  const double number = value.is_number() ? value.get<double>() : real(min) - 1;
  if (number < real(min) || number > real(max) || number != std::floor(number))
    throw InputError(fmt::format("{} is {:.40}, not a whole number from {} to {}", name, value.dump(), min, max));
  return static_cast<Count>(number);
}

/// Returns `otherwise` if the object lacks the key.
Count traced_member(const TraceEvent& object, const char* key, Count otherwise, Count min = 0,
                    Count max = max_traced_count) {
  return object.contains(key) ? traced_count(object[key], key, min, max) : otherwise;
}

/// Lowercases a name and drops its underscores, since PyTorch's versions spell names in several ways.
std::string plain(std::string_view name) {
  std::string text;
  for (const unsigned char letter : name) {
    if (letter != '_') text += static_cast<char>(std::tolower(letter));
  }
  return text;
}

/// Returns the bytes per element of a type named as in ATen's ScalarType or in C++, or 0 for an unknown type.
Count element_size(const std::string& type) {
  const std::map<std::string, Count> sizes{
      {"double", 8}, {"long", 8},      {"longint", 8},     {"long int", 8},      {"float", 4}, {"int", 4},
      {"half", 2},   {"c10::half", 2}, {"bfloat16", 2},    {"c10::bfloat16", 2}, {"short", 2}, {"byte", 1},
      {"char", 1},   {"bool", 1},      {"signed char", 1}, {"unsigned char", 1}};
  if (plain(type).find("float8") != std::string::npos) return 1;
  const auto found = sizes.find(plain(type));
  return found == sizes.end() ? 0 : found->second;
}

std::optional<Operation> operation_in(const std::string& name) {
  for (const Operation operation :
       {Operation::all_reduce, Operation::all_gather, Operation::reduce_scatter, Operation::broadcast}) {
    if (plain(name).find(plain(operation_name(operation))) != std::string::npos) return operation;
  }
  return std::nullopt;
}

/// The host's record of a call, such as "nccl:all_reduce".
struct TracedCall {
  std::string thread;
  double start, duration;
  std::optional<Operation> operation;
  /// The size of the call's input tensor, or zero if the trace does not give exactly one.
  Bytes input;
};

class TraceParser {
 public:
  /// Takes what it needs from each event as it is parsed, and drops it, so that a large trace is never held as JSON.
  bool operator()(int depth, TraceEvent::parse_event_t kind, TraceEvent& parsed) {
    using Kind = TraceEvent::parse_event_t;
    check_nesting(depth);
    if (depth == 1 && kind == Kind::key) {
      in_events_ = parsed == "traceEvents";
      is_wanted_ = in_events_ || parsed == "distributedInfo" || parsed == "host_name" || parsed == "deviceProperties";
    }
    if (depth > 0 && !is_wanted_) return false;
    if (kind == Kind::value || kind == Kind::object_start || kind == Kind::array_start)
      check_count(++held_, max_values, "values in one event");
    if (!in_events_ || depth != 2 || kind == Kind::object_start) return true;
    held_ = 0;
    if (kind == Kind::object_end && parsed.value("ph", "") == "X") read_event(parsed);
    return false;
  }

  ProfilerTrace finish(const TraceEvent& header) && {
    const TraceEvent job = header.value("distributedInfo", TraceEvent::object());
    trace_.backend = job.value("backend", "");
    trace_.ranks = static_cast<int>(traced_member(job, "world_size", 0, 0, max_ranks));
    trace_.rank = static_cast<Rank>(traced_member(job, "rank", 0, 0, max_ranks - 1));
    if (trace_.compute.empty()) trace_.compute = std::move(operators_);
    trace_.host = header.value("host_name", "");
    for (const TraceEvent& device : header.value("deviceProperties", TraceEvent::array())) {
      trace_.device = device.value("name", "");
      ++trace_.devices;
    }
    // A job may use both NCCL and gloo, with gloo for its small exchanges on the host.
    trace_.backend = !kernels_.empty() ? "nccl" : !host_calls_.empty() ? "gloo" : trace_.backend;
    for (const TraceEvent& kernel : kernels_) trace_.collectives.push_back(from_kernel(kernel));
    for (const TracedCall& call : kernels_.empty() ? host_calls_ : std::vector<TracedCall>())
      trace_.collectives.push_back(from_call(call, call.start, call.duration));
    return std::move(trace_);
  }

 private:
  static Interval interval_of(const TraceEvent& event) {
    const double start = event.at("ts");
    return {start, start + event.value("dur", 0.0)};
  }

  static TracedCall call_of(const TraceEvent& event) {
    const TraceEvent arguments = event.value("args", TraceEvent::object());
    TracedCall call{.thread = event.at("tid").dump(),
                    .start = event.at("ts"),
                    .duration = event.at("dur"),
                    .operation = operation_in(event.at("name"))};
    const TraceEvent shapes = arguments.value("Input Dims", TraceEvent::array());
    const TraceEvent types = arguments.value("Input type", TraceEvent::array());
    if (shapes.size() != 1 || types.size() != 1) return call;
    call.input = Bytes(element_size(types[0]));
    for (const TraceEvent& extent : shapes[0])
      call.input = call.input * (extent.is_number() ? traced_count(extent, "one of Input Dims") : 0);
    return call;
  }

  void read_event(TraceEvent& event) {
    const std::string name = event.value("name", "");
    const std::string category = plain(event.value("cat", ""));
    if (category == "kernel") {
      name.starts_with("nccl") ? kernels_.push_back(std::move(event)) : trace_.compute.push_back(interval_of(event));
    } else if (category == "cudaruntime" || category == "cudadriver" || category == "runtime") {
      if (name.find("Launch") != std::string::npos && event.contains("args"))
        launches_[traced_member(event["args"], "correlation", -1)] = {event.at("tid").dump(), event.at("ts")};
    } else if (category != "gpuuserannotation") {
      if (name.starts_with("ProfilerStep#")) trace_.steps.push_back(interval_of(event));
      if (name.starts_with("aten::")) operators_.push_back(interval_of(event));
      if (name.starts_with("gloo:")) host_calls_.push_back(call_of(event));
      if (!name.starts_with("nccl:")) return;
      TracedCall call = call_of(event);
      nccl_calls_.emplace(std::pair(call.thread, call.start), std::move(call));
    }
  }

  /// A call does not record its process group, so it is taken to span all ranks. Its size is kept only for operations
  /// whose size does not depend on the group.
  static TracedCollective from_call(const TracedCall& call, double start, double duration) {
    const bool size_is_whole = call.operation && !sim::has_blocks(*call.operation);
    return {.start = start,
            .duration = duration,
            .operation = call.operation,
            .size = size_is_whole ? call.input : Bytes()};
  }

  TracedCollective from_kernel(const TraceEvent& kernel) const {
    const TraceEvent arguments = kernel.value("args", TraceEvent::object());
    TracedCollective collective{kernel.at("ts"), kernel.at("dur"), operation_in(kernel.at("name"))};
    if (arguments.contains("Collective name")) {
      collective.operation = operation_in(arguments["Collective name"]);
      collective.size =
          Bytes(element_size(arguments.value("dtype", ""))) *
          std::max(traced_member(arguments, "In msg nelems", 0), traced_member(arguments, "Out msg nelems", 0));
      const Count size = traced_member(arguments, "Group size", trace_.ranks, -1, max_ranks);
      if (size == trace_.ranks) return collective;
      // PyTorch truncates a long list of ranks with dots, which is then not valid JSON.
      const TraceEvent members =
          TraceEvent::parse(arguments.value("Process Group Ranks", ""), nullptr, /*allow_exceptions=*/false);
      if (!members.is_array() || length(members) != size || size < 2) return {collective.start, collective.duration};
      for (const TraceEvent& member : members) {
        const Count rank = traced_count(member, "one of Process Group Ranks", 0, max_ranks - 1);
        collective.members.push_back(static_cast<Rank>(rank));
      }
      return collective;
    }
    // In older traces only the host's call has a size, so find the call inside which the kernel was launched.
    const auto launch = launches_.find(traced_member(arguments, "correlation", -2));
    if (launch == launches_.end()) return collective;
    auto entry = nccl_calls_.upper_bound(launch->second);
    if (entry == nccl_calls_.begin()) return collective;
    const TracedCall& call = (--entry)->second;
    const auto& [thread, time] = launch->second;
    return call.operation == collective.operation && call.thread == thread && time <= call.start + call.duration
               ? from_call(call, collective.start, collective.duration)
               : collective;
  }

  bool in_events_ = false;
  bool is_wanted_ = false;
  int held_ = 0;
  ProfilerTrace trace_;
  std::vector<TraceEvent> kernels_;
  std::vector<Interval> operators_;
  std::vector<TracedCall> host_calls_;
  /// The host's "nccl:" calls, keyed by thread and start time.
  std::map<std::pair<std::string, double>, TracedCall> nccl_calls_;
  /// The thread and time of each kernel launch, keyed by correlation id.
  std::map<Count, std::pair<std::string, double>> launches_;
};

}  // namespace

ProfilerTrace parse_profiler_trace(const NamedText& file) {
  try {
    TraceParser parser;
    const TraceEvent header = TraceEvent::parse(file.text, std::ref(parser));
    ProfilerTrace trace = std::move(parser).finish(header);
    trace.file = file.name;
    return trace;
  } catch (const std::exception& error) {
    throw InputError(fmt::format("{}: not a whole PyTorch profiler trace: {:.300}", file.name, error.what()));
  }
}

}  // namespace steptime::validate
