#pragma once

#include <filesystem>
#include <iosfwd>
#include <string>
#include <string_view>

namespace steptime {

/// Reads UTF-8, or UTF-16 as PowerShell writes it, and returns UTF-8 without a byte-order mark.
/// Throws InputError if the input cannot be read or is over 64 MiB.
std::string read_text(std::istream& stream, std::string_view name);
std::string read_text_file(const std::filesystem::path& path);

/// Replaces the file whole or not at all. Throws InputError if it cannot be created.
void write_text_file(const std::filesystem::path& path, std::string_view text);

}  // namespace steptime
