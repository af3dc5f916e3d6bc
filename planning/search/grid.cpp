#include "planning/search/grid.hpp"

#include <cmath>
#include <set>

#include <fmt/format.h>

#include "core/errors.hpp"
#include "core/plain_text.hpp"
#include "core/spelling.hpp"
#include "core/unit_text.hpp"
#include "sim/scenario/scenario.hpp"

namespace steptime::planning {
namespace {

[[noreturn]] void refuse_axis(std::string_view axis, std::string_view reason) {
  throw InputError(fmt::format("--vary {}: {}", axis, reason));
}

std::string too_many_rows() { return "more rows than the limit of " + grouped_count(max_sweep_rows); }

/// Splits `text` at the commas outside brackets and quotes.
std::vector<std::string> split_values(std::string_view text) {
  std::vector<std::string> values(1);
  int depth = 0;
  bool is_quoted = false;
  char previous = 0;
  for (const char letter : text) {
    if (letter == '"' && previous != '\\') is_quoted = !is_quoted;
    if (!is_quoted) depth += letter == '{' || letter == '[' ? 1 : letter == '}' || letter == ']' ? -1 : 0;
    if (letter == ',' && depth == 0 && !is_quoted) {
      values.emplace_back();
    } else {
      values.back() += letter;
    }
    previous = letter;
  }
  return values;
}

/// Takes a number off the front, and then the unit that follows it, if any.
double take_number(std::string_view& text, std::set<std::string>& units) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789.e"));
  const std::string_view unit = trimmed(text.substr(digits.size(), text.find(':') - digits.size()));
  if (!unit.empty()) units.emplace(unit);
  text.remove_prefix(std::min(text.size(), text.find(':')));
  return number_in<double>(digits).value_or(NAN);
}

/// For a range from one binary unit to another, such as 1MiB..1GiB, converts `last` to the first unit.
double in_first_unit(double last, std::set<std::string>& units, std::string_view first_unit) {
  if (units.size() != 2 ||
      !std::ranges::all_of(units, [](const std::string& unit) { return unit.size() == 3 && unit.ends_with("iB"); }))
    return last;
  const std::string other = *units.begin() == first_unit ? *units.rbegin() : *units.begin();
  units.erase(other);
  return last * (parse_quantity<Bytes>("1 " + other) / parse_quantity<Bytes>("1 " + std::string(first_unit)));
}

void add_range(std::string_view axis, std::string_view text, std::vector<std::string>& values) {
  std::set<std::string> units;
  std::string_view start = text.substr(0, text.find(".."));
  text.remove_prefix(start.size() + 2);
  const double first = take_number(start, units);
  const std::string first_unit = units.empty() ? "" : *units.begin();
  const double last = in_first_unit(take_number(text, units), units, first_unit);
  const bool multiplies = text.starts_with(":x") || text.starts_with(":*");
  double step = 1;
  if (!text.empty()) step = take_number(text = text.substr(multiplies ? 2 : 1), units);
  if (!(last >= first) || !(multiplies ? step > 1 && first > 0 : step > 0) || !text.empty() || !start.empty() ||
      units.size() > 1)
    refuse_axis(axis, "expected a rising range in one unit, such as 1..8, 0..1:0.25, 1..128:x2 or 100..400:100Gbit/s");
  for (int index = 0;; ++index) {
    const double value = multiplies ? first * std::pow(step, index) : first + step * index;
    if (value > last * (1 + 1e-12)) return;
    if (length(values) == max_sweep_rows) refuse_axis(axis, too_many_rows());
    values.push_back(fmt::format("{:.14g}{}", value, units.empty() ? "" : ' ' + *units.begin()));
  }
}

std::vector<std::string> values_of_axis(std::string_view axis) {
  const std::size_t equals = axis.find('=');
  if (equals == std::string_view::npos || key_of(axis).empty())
    refuse_axis(axis, "expected path=values, such as cluster.nodes=1,2,4");
  std::vector<std::string> values;
  for (const std::string& written : split_values(axis.substr(equals + 1))) {
    const std::string_view value = trimmed(written);
    if (value.empty()) refuse_axis(axis, "a value is missing");
    if (value.find_first_of("0123456789") == 0 && value.find("..") != std::string_view::npos) {
      add_range(axis, value, values);
    } else {
      values.emplace_back(value);
    }
  }
  return values;
}

}  // namespace

std::vector<std::vector<std::string>> expand_grid(const std::vector<std::string>& axes) {
  std::vector<std::vector<std::string>> rows(1);
  std::set<std::string> keys;
  for (const std::string& axis : axes) {
    const std::vector<std::string> values = values_of_axis(axis);
    const std::string key = key_of(axis);
    for (const std::string& earlier : keys) {
      if (earlier.starts_with(key + '.'))
        refuse_axis(axis, fmt::format("this would replace {}; vary it first, or vary {}.preset", earlier, key));
    }
    if (!keys.insert(key).second) refuse_axis(axis, "that key is varied twice");
    if (rows.size() * values.size() > max_sweep_rows) refuse_axis(axis, too_many_rows());
    std::vector<std::vector<std::string>> longer;
    for (const std::vector<std::string>& row : rows) {
      for (const std::string& value : values) longer.emplace_back(row).push_back(fmt::format("{}={}", key, value));
    }
    rows = std::move(longer);
  }
  return rows;
}

}  // namespace steptime::planning
