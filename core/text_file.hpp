#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/limits.hpp"

namespace steptime::inline core {

struct NamedText {
  /// The file's name, as messages show it.
  std::string name;
  std::string text;

  /// Judges by a name that ends in .json, or by a brace or a comment at the start of the text.
  bool looks_like_json() const;
};

/// Takes UTF-8, or UTF-16 with a byte-order mark, and returns UTF-8 without a mark. Throws InputError.
std::string decoded(std::string text);

// These two decompress gzip and return UTF-8. They throw InputError if the input is unreadable or over the limit.
std::string read_text_file(const std::filesystem::path& path, Bytes limit = default_file_limit);
std::string read_standard_input(Bytes limit);

}  // namespace steptime::inline core
