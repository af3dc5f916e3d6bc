#include "core/plain_text.hpp"

#include <algorithm>
#include <locale>
#include <sstream>

#include "core/limits.hpp"

namespace steptime::inline core {

std::vector<std::string> lines_of(std::string_view text) {
  constexpr std::string_view no_break_space = "\u00a0";
  check_count(std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r')), max_lines_of_file, "lines");
  std::vector<std::string> lines(1);
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text.starts_with(no_break_space)) {
      lines.back() += ' ';
      text.remove_prefix(no_break_space.size() - 1);
    } else if (text.front() != '\r' && text.front() != '\n') {
      lines.back() += text.front();
    } else if (!text.starts_with("\r\n")) {
      lines.emplace_back();
    }
  }
  return lines;
}

std::vector<std::string> words_of(std::string_view line) {
  constexpr std::string_view blank = " \t\n\v\f\r";
  std::vector<std::string> words;
  for (std::size_t at = 0; (at = line.find_first_not_of(blank, at)) != std::string_view::npos;) {
    at += words.emplace_back(line.substr(at, line.find_first_of(blank, at) - at)).size();
    check_count(length(words), max_words_of_line, "words in a line");
  }
  return words;
}

// Apple's standard library has no from_chars for floating-point numbers.
template <>
std::optional<double> number_in<double>(std::string_view word) {
  if (word.find_first_not_of("0123456789.eE+-") != std::string_view::npos) return std::nullopt;
  std::istringstream stream{std::string(word)};
  stream.imbue(std::locale::classic());
  double number = 0;
  return stream >> number && stream.eof() ? std::optional(number) : std::nullopt;
}

std::string on_one_line(std::string_view text) {
  std::string line(text);
  std::ranges::replace_if(
      line, [](unsigned char letter) { return letter < ' ' || letter == 0x7F; }, ' ');
  return line;
}

std::string excerpt(std::string_view text, std::size_t longest) {
  if (text.size() <= longest) return on_one_line(text);
  // Do not split a UTF-8 character, whose continuation bytes begin with the bits 10.
  std::size_t end = longest;
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;
  return on_one_line(text.substr(0, end)) + "...";
}

}  // namespace steptime::inline core
