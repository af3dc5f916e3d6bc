#include "frameworks/words.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include "core/errors.hpp"
#include "core/limits.hpp"
#include "core/plain_text.hpp"
#include "core/spelling.hpp"

namespace steptime::frameworks {
namespace {

bool is_option(std::string_view word) { return word.size() > 2 && word.starts_with("--"); }

/// A script ends the launcher's own options. Python's -m comes before a module, which does the same.
bool begins_program(std::string_view word) { return word.ends_with(".py") || word == "-m"; }

}  // namespace

Json python_literal(std::string_view text) {
  text = trimmed(text);
  if (text == "None" || text == "null") return {};
  if (same_name(text, "true") || same_name(text, "false")) return same_name(text, "true");
  if (const std::optional<Count> count = number_in<Count>(text)) return *count;
  if (const std::optional<double> number = number_in<double>(text); number && std::isfinite(*number)) return *number;
  if (text.find_first_of("[{'\"") != 0) return text;
  std::string json(text);
  if (json.find('"') == std::string::npos) std::ranges::replace(json, '\'', '"');
  try {
    return parse_json(json, "a value");
  } catch (const InputError&) {
    return text;
  }
}

CommandWords read_words(const std::vector<std::string>& words) {
  check_count(length(words), max_words_of_line, "words");
  CommandWords read;
  for (auto word = words.begin(); word != words.end();) {
    if (!is_option(*word)) {
      read.others.push_back(*word++);
      continue;
    }
    const std::size_t sign = word->find('=');
    std::string name = word->substr(2, sign == std::string::npos ? sign : sign - 2);
    std::ranges::replace(name, '-', '_');
    Json values = Json::array();
    if (sign != std::string::npos) values.push_back(python_literal(word->substr(sign + 1)));
    for (++word; sign == std::string::npos && word != words.end() && !is_option(*word) && !begins_program(*word);
         ++word)
      values.push_back(python_literal(*word));
    read.options[name] = values.empty() ? Json(true) : values.size() == 1 ? values.front() : values;
    check_count(length(read.options), max_options, "options");
  }
  return read;
}

std::vector<std::string> split_words(std::string_view text) {
  std::vector<std::string> words;
  bool is_in_word = false;
  char quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    char letter = text[at];
    const bool is_escaped = letter == '\\' && quote != '\'' && at + 1 < text.size();
    if (is_escaped) letter = text[++at];
    if (is_escaped && letter == '\n') continue;
    if (!is_escaped && quote == 0 && std::isspace(static_cast<unsigned char>(letter)) != 0) {
      is_in_word = false;
      continue;
    }
    if (!is_escaped && !is_in_word && letter == '#') {
      at = std::min(text.find('\n', at), text.size());
      continue;
    }
    if (!is_escaped && quote != '\'' &&
        std::string_view(quote == 0 ? "$`;|&<>()" : "$`").find(letter) != std::string::npos) {
      throw InputError(fmt::format(
          "line {}: has {}, which needs a shell. In the script, put `steptime import --from TOOL --` in place of the "
          "launcher, and run it",
          std::count(text.begin(), text.begin() + static_cast<std::ptrdiff_t>(at), '\n') + 1, letter));
    }
    if (!std::exchange(is_in_word, true)) words.emplace_back();
    check_count(length(words), max_words_of_line, "words");
    if (!is_escaped && (quote == 0 ? letter == '\'' || letter == '"' : letter == quote)) {
      quote = quote == 0 ? letter : '\0';
    } else {
      words.back() += letter;
    }
  }
  if (quote != 0) throw InputError("a quote is never closed");
  return words;
}

std::string for_shell(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("=._-/:").find(static_cast<char>(letter)) != std::string::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return quoted + '\'';
}

}  // namespace steptime::frameworks
