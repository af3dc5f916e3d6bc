// Turns each kind of file into measurement lines. An importer states only what its file shows.
#pragma once

#include "core/text_file.hpp"
#include "core/value.hpp"
#include "frameworks/training_log.hpp"
#include "validate/measurements/nccl_tests_log.hpp"
#include "validate/measurements/profiler_trace.hpp"

namespace steptime::validate {

struct Imported {
  /// The measurement lines. Each one's origin is its place in the file, and its scenario may lack the GPU and the
  /// network.
  std::vector<Value> lines;
  /// What was assumed, and what was left out and why.
  std::vector<std::string> notes;
  std::optional<ProfilerTrace> trace;
  /// Why a trace gave no lines, if it gave none. The trace may still be compared with those of other ranks.
  std::string flaw;
};

/// The facts that importers take from the scenario, because a trace or a log does not state them.
struct TraceContext {
  std::optional<int> gpus_per_node;
  bool has_model = false;
};

// These throw InputError, with the cause, if nothing in the file can be used.
Imported import_lines(const NamedText& file);
Imported import_nccl_tests(const NamedText& file, const NcclTestsLog& log);
Imported import_training_log(const NamedText& file, const frameworks::TrainingLog& log, const TraceContext& context);
Imported import_trace(const NamedText& file, const TraceContext& context);

/// Thrown for a file that no importer recognises.
class UnknownFile : public InputError {
 public:
  using InputError::InputError;
};

/// Picks the importer by what the file holds. `was_found` says that the user named only the file's folder.
Imported import_measurements(const NamedText& file, const TraceContext& context, bool was_found = false);

}  // namespace steptime::validate
