#pragma once

#include <filesystem>
#include <iosfwd>
#include <string>
#include <string_view>

#include "core/limits.hpp"

namespace steptime {

struct NamedText {
  /// As messages show it.
  std::string name;
  std::string text;

  /// By its name, or by a brace or a comment at its start.
  bool looks_like_json() const;
};

/// Takes UTF-8, or UTF-16 as PowerShell writes it, and returns UTF-8 without a byte-order mark.
std::string decoded(std::string text);

// These decode what they read. They throw InputError if it cannot be read, or is over the limit.
std::string read_text(std::istream& stream, std::string_view name, Bytes limit = usual_file_limit);
std::string read_text_file(const std::filesystem::path& path, Bytes limit = usual_file_limit);

}  // namespace steptime
