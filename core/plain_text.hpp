#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace steptime::inline core {

/// With any kind of line ending, and with no-break spaces made plain. Throws InputError past the limit on lines.
std::vector<std::string> lines_of(std::string_view text);
/// Throws InputError past the limit on words.
std::vector<std::string> words_of(std::string_view line);

/// Nothing unless the whole word is a number that the type can hold. No locale changes it.
template <class Number>
std::optional<Number> number_in(std::string_view word) {
  Number number{};
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(number) : std::nullopt;
}
template <>
std::optional<double> number_in<double>(std::string_view word);

/// With a space for each control character, so that a user's words cannot break a line or steer a terminal.
std::string on_one_line(std::string_view text);
/// The same, and cut short if it is long, for quoting in a message.
std::string excerpt(std::string_view text, std::size_t longest = 100);

}  // namespace steptime::inline core
