// The kinds of file that steptime writes. An output replaces only a file of its own kind, so that a slip such as
// `--trace measured.jsonl` costs no data.
#pragma once

#include <filesystem>

#include "core/spelling.hpp"

namespace steptime::report {

enum class FileKind {
  scenario,
  cluster,
  graph,
  schema,
  calibration,
  timeline,
  sweep,
  page,
  snapshot,
  settings,
  captured_graph
};
inline constexpr auto file_kinds =
    vocabulary<FileKind>("kind of file", "scenario", "cluster", "Graphviz graph", "JSON Schema", "calibration",
                         "timeline from steptime", "sweep's table", "web page", "memory snapshot from steptime",
                         "file that `export` wrote and nobody has edited", "captured graph");

/// Throws InputError if the kind is written in JSON and the text is not.
bool is_of_kind(const std::string& text, FileKind kind);

/// Throws InputError if `path` is a file that holds anything but `kind`. `override` names the option that lets the user
/// replace the file anyway, such as "--force".
void refuse_other_kind(const std::filesystem::path& path, FileKind kind, std::string_view override);

}  // namespace steptime::report
