#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace steptime::inline core {

inline bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

/// Splits text at any kind of line ending, and makes no-break spaces plain. Throws InputError past the limit on lines.
std::vector<std::string> lines_of(std::string_view text);
/// Splits a line at white space. Throws InputError past the limit on words.
std::vector<std::string> words_of(std::string_view line);

/// Parses a number, whatever the locale. Returns nothing unless the whole word is a number that the type can hold.
template <class Number>
std::optional<Number> number_in(std::string_view word) {
  Number number{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(number) : std::nullopt;
}
template <>
std::optional<double> number_in<double>(std::string_view word);

/// Replaces each control character with a space, so that a user's text cannot break a line or steer a terminal.
std::string on_one_line(std::string_view text);
/// Returns the text on one line, truncated if it is long, for quoting in a message.
std::string excerpt(std::string_view text, std::size_t longest = 100);

}  // namespace steptime::inline core
