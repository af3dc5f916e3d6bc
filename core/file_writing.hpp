#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace steptime::inline core {

/// Replaces the file atomically, following a symbolic link, and keeps its permissions. Ctrl-C waits until that is done.
/// Throws InputError if the file cannot be created, and std::runtime_error if writing fails, as on a full disk.
void write_text_file(const std::filesystem::path& path, std::string_view text);

/// Throws InputError if `output` is one of the `inputs`, by any name.
void refuse_to_overwrite(const std::string& output, const std::vector<std::string>& inputs);

}  // namespace steptime::inline core
