// Where readers get the files that a scenario names. A browser or a test has no disk, and brings its own.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "core/text_file.hpp"

namespace steptime::inline core {

class Files {
 public:
  enum class Kind { missing, file, folder };

  virtual ~Files() = default;

  virtual Kind kind_of(const std::filesystem::path& path) const = 0;
  /// Returns the file's text as UTF-8. Throws InputError if the file cannot be read.
  virtual std::string read(const std::filesystem::path& path) const = 0;
  /// Returns a folder's entries in ascending order, or nothing if there is no such folder.
  virtual std::vector<std::filesystem::path> list(const std::filesystem::path& folder) const = 0;
  /// Returns an environment variable, such as HF_HOME, or an empty string if it is not set.
  virtual std::string variable(const char* name) const = 0;

  bool exists(const std::filesystem::path& path) const { return kind_of(path) != Kind::missing; }
};

/// This machine's own files and environment.
const Files& disk_files();

}  // namespace steptime::inline core
