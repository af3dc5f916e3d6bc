#include "teaching/page.hpp"

#include <nlohmann/json.hpp>

namespace steptime {

std::string Page::text() const {
  std::string result;
  for (const auto& [words, keeps_lines, rows] : parts_) {
    if (!result.empty()) result += '\n';
    if (!rows.empty()) {
      result += table(rows, '<' + std::string(rows.front().size() - 1, '>'), "  ");
    } else {
      result += !keeps_lines ? paragraph("", words, 0) : words.ends_with('\n') ? words : words + '\n';
    }
  }
  return result;
}

Json Page::json() const {
  Json list = Json::array();
  for (const auto& [words, keeps_lines, rows] : parts_)
    list.push_back(rows.empty() ? Json{{keeps_lines ? "figure" : "text", words}} : Json{{"table", rows}});
  return list;
}

}  // namespace steptime
