#include "core/files.hpp"

#include <algorithm>
#include <cstdlib>

namespace steptime::inline core {
namespace {

class DiskFiles final : public Files {
 public:
  Kind kind_of(const std::filesystem::path& path) const override {
    std::error_code error;
    const std::filesystem::file_status status = std::filesystem::status(path, error);
    if (!std::filesystem::exists(status)) return Kind::missing;
    return std::filesystem::is_directory(status) ? Kind::folder : Kind::file;
  }

  std::string read(const std::filesystem::path& path) const override { return read_text_file(path); }

  std::vector<std::filesystem::path> list(const std::filesystem::path& folder) const override {
    std::vector<std::filesystem::path> entries;
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(folder, error)) entries.push_back(entry.path());
    std::sort(entries.begin(), entries.end());
    return entries;
  }

  std::string variable(const char* name) const override {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
  }
};

}  // namespace

const Files& disk_files() {
  static const DiskFiles files;
  return files;
}

}  // namespace steptime::inline core
