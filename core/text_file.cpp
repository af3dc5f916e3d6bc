#include "core/text_file.hpp"

#include <memory>

#include <fmt/format.h>
#include <iconv.h>

#include "core/errors.hpp"
#include "core/spelling.hpp"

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

}  // namespace steptime::inline core
