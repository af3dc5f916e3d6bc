#pragma once

#include <filesystem>
#include <iosfwd>
#include <string>
#include <string_view>

#include "core/units.hpp"

namespace steptime {

struct NamedText {
  /// As messages show it.
  std::string name;
  std::string text;
};

inline constexpr Bytes usual_file_limit = mebibytes(64);

/// Reads UTF-8, or UTF-16 as PowerShell writes it, and returns UTF-8 without a byte-order mark.
/// Throws InputError if the input cannot be read or is over the limit.
std::string read_text(std::istream& stream, std::string_view name, Bytes limit = usual_file_limit);
std::string read_text_file(const std::filesystem::path& path, Bytes limit = usual_file_limit);

/// Replaces the file whole or not at all. Throws InputError if it cannot be created.
void write_text_file(const std::filesystem::path& path, std::string_view text);

}  // namespace steptime
