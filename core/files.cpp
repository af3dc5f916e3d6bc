// Everything that reads from the disk.
#include "core/files.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include <unistd.h>
#include <zlib.h>

#include "core/errors.hpp"
#include "core/unit_text.hpp"

namespace steptime::inline core {
namespace {

/// Reads and closes a file that zlib has opened. `opened` is null if opening failed.
std::string read_opened(gzFile opened, Bytes limit) {
  if (opened == nullptr) throw InputError("cannot read: " + last_system_error());
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(opened, gzclose);
  const bool is_packed = gzdirect(opened) == 0;
  const auto check = [&](Count size) {
    if (is_packed && size > limit.count()) throw InputError("unpacks to more than the limit of " + to_text(limit));
    check_size(Bytes(size), limit);
  };
  // Seeking past the limit checks the size without using memory. A pipe cannot rewind, and is checked as it is read.
  if (gzoffset(opened) >= 0) {
    if (gzseek(opened, limit.count(), SEEK_SET) >= 0 && gzgetc(opened) >= 0) check(limit.count() + 1);
    gzrewind(opened);
  }

  std::string text;
  std::array<char, 1 << 16> block{};
  for (int size = 0; (size = gzread(opened, block.data(), block.size())) > 0;) {
    check(std::ssize(text) + size);
    text.append(block.data(), size);
  }
  int status = Z_OK;
  gzerror(opened, &status);
  if (status == Z_ERRNO) throw InputError("cannot read: " + last_system_error());
  if (status != Z_OK) throw InputError("the gzip data is damaged or cut off");
  return decoded(std::move(text));
}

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

std::string read_text_file(const std::filesystem::path& path, Bytes limit) {
  return at_place(path.string(), [&] { return read_opened(gzopen(path.c_str(), "rb"), limit); });
}

std::string read_standard_input(Bytes limit) {
  return at_place("standard input", [&] { return read_opened(gzdopen(dup(STDIN_FILENO), "rb"), limit); });
}

const Files& disk_files() {
  static const DiskFiles files;
  return files;
}

}  // namespace steptime::inline core
