#include "core/spelling.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/plain_text.hpp"

namespace steptime::inline core {
namespace {

std::string simplified(std::string_view name) {
  std::string result;
  for (const char letter : name) {
    if (letter != ' ' && letter != '_' && letter != '-') {
      result += static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    }
  }
  return result;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blank = " \t\r\n";
  const std::size_t first = text.find_first_not_of(blank);
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(blank) - first + 1);
}

bool same_name(std::string_view left, std::string_view right) { return simplified(left) == simplified(right); }

std::size_t edit_distance(std::string_view left, std::string_view right) {
  const std::string from = simplified(left);
  const std::string to = simplified(right);
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> previous = row;
  std::vector<std::size_t> older = row;
  for (std::size_t i = 1; i <= from.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
      const bool swapped = i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1];
      if (swapped) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

std::optional<std::string_view> nearest(std::string_view word, const Names& candidates) {
  const std::string wanted = simplified(excerpt(word));
  const std::string first_word = simplified(word.substr(0, word.find_first_of(" _-")));
  std::optional<std::string_view> best;
  double best_score = 0;
  for (const std::string_view candidate : candidates) {
    const std::string name = simplified(candidate);
    const std::size_t longer = std::max(name.size(), wanted.size());
    // A shared beginning or word says more than a chance likeness: "a100" is "a100-sxm-40gb", not "a10".
    const bool part = std::min(name.size(), wanted.size()) >= 3 &&
                      (name.find(wanted) != std::string::npos || wanted.find(name) != std::string::npos);
    const bool shares_word = first_word.size() >= 4 && name.find(first_word) != std::string::npos;
    const double likeness = 1 - static_cast<double>(edit_distance(wanted, name)) / static_cast<double>(longer);
    const double score =
        likeness + (part ? 0.2 : 0) + (shares_word ? 0.5 : 0) + (part && name.starts_with(wanted) ? 0.5 : 0);
    if ((part || shares_word || likeness >= 0.4) && score > best_score) {
      best = candidate;
      best_score = score;
    }
  }
  return best;
}

std::string unknown_name(std::string_view what, std::string_view written, const Names& candidates) {
  const std::string word = excerpt(written);
  Names guesses;
  std::ranges::copy_if(candidates, std::back_inserter(guesses), [&](std::string_view candidate) {
    return word.size() >= 3 && simplified(candidate).starts_with(simplified(word));
  });
  if (const std::optional<std::string_view> guess = nearest(word, candidates); guess && guesses.empty())
    guesses = {*guess};
  return fmt::format(R"(unknown {} "{}"{} Expected one of: {})", what, word,
                     guesses.empty() ? "." : fmt::format(R"(; did you mean "{}"?)", fmt::join(guesses, R"(" or ")")),
                     fmt::join(candidates, ", "));
}

std::size_t index_of_name(std::string_view what, std::string_view word, const Names& candidates) {
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    if (same_name(word, candidates[index])) return index;
  }
  throw InputError(unknown_name(what, word, candidates));
}

}  // namespace steptime::inline core
