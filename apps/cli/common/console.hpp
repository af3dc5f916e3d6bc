// The streams, files and exit statuses of both `steptime` and `steptime-validate`.
#pragma once

#include <functional>
#include <iosfwd>

#include <nlohmann/json.hpp>

#include "core/text_file.hpp"
#include "core/value.hpp"

namespace steptime::cli {

enum class ExitStatus { answered = 0, failed = 1, bad_input = 2, hung = 3, over_tolerance = 4 };

struct Console {
  /// The text that a caller in this process gives as standard input. If it is unset, the real standard input is read.
  std::optional<std::string_view> input;
  std::ostream& output;
  std::ostream& errors;
  /// The prefix of every message.
  std::string speaker = "steptime";
  /// Whether `errors` can show a progress bar.
  bool is_terminal = false;
  /// Whether a person reads `output` and can answer on the real standard input.
  bool is_interactive = false;

  void say(std::string_view message) const;
  /// `kind` is "note" or "warning", for example.
  void report(const std::vector<std::string>& messages, std::string_view kind) const;

  /// A `file` of "-" is standard input.
  NamedText read(const std::string& file, Bytes limit = default_file_limit) const;
  std::vector<NamedText> read_all(const std::vector<std::string>& files) const;
  Value load(const std::string& file) const;
  /// A `file` of "-" is standard output.
  void write(const std::string& file, std::string_view text) const;
};

/// Turns what `work` throws into a message and an exit status.
int exit_status_of(const Console& console, const std::function<ExitStatus()>& work);

}  // namespace steptime::cli
