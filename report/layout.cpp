#include "report/layout.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>

#include <fmt/format.h>

#include "core/plain_text.hpp"

namespace steptime::report {

std::string paragraph(std::string_view label, std::string_view text, std::size_t indent) {
  std::string result;
  std::string line = fmt::format("{:<{}}", label, indent);
  std::istringstream words(on_one_line(text));
  for (std::string word; words >> word;) {
    if (line.size() > indent && line.size() + 1 + word.size() > screen_width) {
      result += line + '\n';
      line.assign(indent, ' ');
    }
    line += line.size() > indent ? ' ' + word : word;
  }
  return result + line + '\n';
}

std::string table(const std::vector<Row>& rows, std::string_view alignment, std::string_view margin) {
  std::vector<std::size_t> widths(alignment.size());
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string result;
  for (const Row& row : rows) {
    std::string line(margin);
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string cell = on_one_line(row[column]);
      line += alignment[column] == '<' ? fmt::format("{:<{}}  ", cell, widths[column])
                                       : fmt::format("{:>{}}  ", cell, widths[column]);
    }
    result += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  return result;
}

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::string bar(double share) {
  constexpr double full = 20;
  std::string filled(static_cast<std::size_t>(std::lround(std::clamp(share, 0.0, 1.0) * full)), '#');
  return filled;
}

}  // namespace steptime::report
