#include "apps/cli/common/option_values.hpp"

#include <fmt/format.h>

#include "core/errors.hpp"
#include "core/plain_text.hpp"
#include "core/spelling.hpp"
#include "core/unit_text.hpp"

namespace steptime::cli {

double read_percentage(std::string_view option, const std::string& text) {
  const std::string_view written = trimmed(text);
  const double number = number_in<double>(trimmed(written.substr(0, written.size() - 1))).value_or(-1);
  if (!written.ends_with('%') || number < 0)
    throw InputError(fmt::format(R"({}: expected a percentage such as 10%; found "{}")", option, text));
  return number / 100;
}

std::vector<Bytes> read_sizes(const std::vector<std::string>& words) {
  std::vector<Bytes> sizes;
  sizes.reserve(words.size());
  for (const std::string& word : words) {
    const std::size_t unit = word.find_first_not_of("0123456789");
    const bool is_prefix =
        unit > 0 && unit + 1 == word.size() && std::string_view("KMGTkmgt").find(word.back()) != std::string_view::npos;
    const std::string binary =
        is_prefix ? fmt::format("{}{:c}iB", word.substr(0, unit), std::toupper(word.back())) : word;
    sizes.push_back(
        at_place("--sizes", [&] { return parse_quantity<Bytes>(unit == std::string::npos ? word + " B" : binary); }));
  }
  return sizes;
}

}  // namespace steptime::cli
