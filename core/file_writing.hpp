#pragma once

#include <filesystem>
#include <string_view>

namespace steptime {

/// Replaces the file whole or not at all, through a link too, and keeps its permissions. Ctrl-C waits until that is
/// done. Throws InputError if it cannot be created, and std::runtime_error if writing fails, as on a full disk.
void write_text_file(const std::filesystem::path& path, std::string_view text);

}  // namespace steptime
