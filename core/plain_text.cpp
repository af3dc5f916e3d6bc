#include "core/plain_text.hpp"

#include <iterator>
#include <sstream>

namespace steptime {

std::vector<std::string> lines_of(std::string_view text) {
  constexpr std::string_view no_break_space = "\u00a0";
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
  std::istringstream stream{std::string(line)};
  return {std::istream_iterator<std::string>(stream), {}};
}

}  // namespace steptime
