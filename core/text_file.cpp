#include "core/text_file.hpp"

#include <array>
#include <memory>

#include <fmt/format.h>
#include <iconv.h>
#include <unistd.h>
#include <zlib.h>

#include "core/errors.hpp"
#include "core/spelling.hpp"
#include "core/unit_text.hpp"

namespace steptime::inline core {
namespace {

/// The byte-order mark at the start tells iconv which of the two orders it is.
std::string from_utf16(std::string bytes) {
  const std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> converter(iconv_open("UTF-8", "UTF-16"),
                                                                                    iconv_close);
  std::string text(bytes.size() / 2 * 3, '\0');
  char* from = bytes.data();
  char* to = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  iconv(converter.get(), &from, &unread, &to, &room);
  if (unread > 0) throw InputError("begins as UTF-16, but is damaged or cut off; save it as UTF-8");
  text.resize(text.size() - room);
  return text;
}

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

}  // namespace

std::string decoded(std::string text) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) return from_utf16(std::move(text));
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

bool NamedText::looks_like_json() const {
  const std::string_view start = trimmed(text);
  return start.starts_with('{') || start.starts_with('/') || name.ends_with(".json");
}

std::string read_text_file(const std::filesystem::path& path, Bytes limit) {
  return at_place(path.string(), [&] { return read_opened(gzopen(path.c_str(), "rb"), limit); });
}

std::string read_standard_input(Bytes limit) {
  return at_place("standard input", [&] { return read_opened(gzdopen(dup(STDIN_FILENO), "rb"), limit); });
}

}  // namespace steptime::inline core
