#include "core/text_file.hpp"

#include <array>
#include <fstream>
#include <system_error>

#include <fmt/format.h>

#include "core/errors.hpp"
#include "core/spelling.hpp"

namespace steptime {
namespace {

void append_utf8(std::string& text, unsigned code) {
  const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr std::array<unsigned, 4> lead{0x00, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(lead.at(trailing) | code >> (6 * trailing));
  for (int index = trailing - 1; index >= 0; --index) text += static_cast<char>(0x80 | (code >> (6 * index) & 0x3F));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t at) {
    const unsigned first = static_cast<unsigned char>(bytes[at]);
    const unsigned second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (std::size_t at = 0; at + 1 < bytes.size(); at += 2) {
    unsigned code = unit(at);
    if (code >= 0xD800 && code < 0xDC00 && at + 3 < bytes.size()) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(at) & 0x3FF));
    }
    append_utf8(text, code);
  }
  return text;
}

}  // namespace

std::string decoded(std::string text) {
  if (text.size() >= 2) {
    if (text.starts_with("\xFF\xFE") || (text[0] != 0 && text[1] == 0)) {
      text = from_utf16(text, false);
    } else if (text.starts_with("\xFE\xFF") || (text[0] == 0 && text[1] != 0)) {
      text = from_utf16(text, true);
    }
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

std::string read_text(std::istream& stream, std::string_view name, Bytes limit) {
  return at_place(name, [&] {
    std::string text;
    std::array<char, 1 << 16> block{};
    while (stream.read(block.data(), block.size()) || stream.gcount() > 0) {
      check_size(Bytes(std::ssize(text) + stream.gcount()), limit);
      text.append(block.data(), static_cast<std::size_t>(stream.gcount()));
    }
    if (stream.bad()) throw InputError("cannot read: " + last_system_error());
    return decoded(std::move(text));
  });
}

bool NamedText::looks_like_json() const {
  const std::string_view start = trimmed(text);
  return start.starts_with('{') || start.starts_with('/') || name.ends_with(".json");
}

std::string read_text_file(const std::filesystem::path& path, Bytes limit) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw InputError(fmt::format("{}: cannot read: {}", path.string(), last_system_error()));
  std::error_code error;
  if (const std::uintmax_t size = std::filesystem::file_size(path, error); !error)
    at_place(path.string(), [&] { check_size(Bytes(static_cast<Count>(size)), limit); });
  return read_text(stream, path.string(), limit);
}

}  // namespace steptime
