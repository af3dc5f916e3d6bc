#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/limits.hpp"

namespace steptime::inline core {

struct NamedText {
  /// As messages show it.
  std::string name;
  std::string text;

  /// By its name, or by a brace or a comment at its start.
  bool looks_like_json() const;
};

/// Takes UTF-8, or UTF-16 with a byte-order mark, and returns UTF-8 without a mark. Throws InputError.
std::string decoded(std::string text);

// These unpack gzip, and decode what they read. They throw InputError if it cannot be read, or is over the limit.
std::string read_text_file(const std::filesystem::path& path, Bytes limit = default_file_limit);
std::string read_standard_input(Bytes limit);

}  // namespace steptime::inline core
