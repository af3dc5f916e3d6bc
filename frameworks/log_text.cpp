#include "frameworks/log_text.hpp"

#include <algorithm>
#include <chrono>

#include "core/plain_text.hpp"
#include "core/units.hpp"

namespace steptime::frameworks {

std::string_view after(std::string_view line, std::string_view marker) {
  const std::size_t at = line.find(marker);
  return at == std::string::npos ? std::string_view() : line.substr(at + marker.size());
}

std::optional<double> leading_number(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" :='\"")));
  std::string digits(text.substr(0, text.find_first_not_of("0123456789.,e+")));
  std::erase(digits, ',');
  const std::optional<double> number = number_in<double>(digits);
  return number && *number < 1e15 ? number : std::nullopt;
}

std::optional<double> number_after(std::string_view line, std::string_view marker) {
  return leading_number(after(line, marker));
}

std::optional<double> first_number(const std::vector<std::string>& lines, std::string_view marker) {
  for (const std::string& line : lines) {
    if (const std::optional<double> number = number_after(line, marker)) return number;
  }
  return std::nullopt;
}

std::optional<double> clock_seconds(std::string_view text) {
  text = text.substr(0, text.find_first_of("<\"]"));
  const double days = has(text, "day") ? leading_number(text).value_or(0) : 0;
  if (has(text, ", ")) text = after(text, ", ");
  if (!has(text, ":")) return std::nullopt;
  double total = 0;
  for (; !text.empty(); text = after(text, ":")) total = 60 * total + leading_number(text).value_or(0);
  return days * 86400 + total;
}

std::optional<double> time_stamp(std::string_view line) {
  constexpr std::string_view form = "0000-00-00 00:00:00";
  const auto fits = [](char letter, char wanted) {
    return wanted == '0' ? std::isdigit(static_cast<unsigned char>(letter)) != 0 : letter == wanted;
  };
  const std::string_view text(std::search(line.begin(), line.end(), form.begin(), form.end(), fits), line.end());
  if (text.empty()) return std::nullopt;
  const auto field = [&](std::size_t at, std::size_t size) {
    return number_in<int>(text.substr(std::min(at, text.size()), size)).value_or(0);
  };
  const std::chrono::sys_days day = std::chrono::year(field(0, 4)) / field(5, 2) / field(8, 2);
  const bool has_fraction = text.find_first_of(",.", form.size()) == form.size();
  return real(day.time_since_epoch().count()) * 86400 + field(11, 2) * 3600 + field(14, 2) * 60 + field(17, 2) +
         (has_fraction ? field(20, 3) / 1000.0 : 0);
}

std::string without_colours(std::string_view text) {
  std::string plain;
  for (std::size_t escape = 0; (escape = text.find("\x1b[")) != std::string::npos;) {
    plain += text.substr(0, escape);
    text.remove_prefix(std::min(text.size() - 1, text.find_first_not_of("0123456789;?", escape + 2)) + 1);
  }
  return plain.append(text);
}

}  // namespace steptime::frameworks
