// Command lines, as the words that a shell has already expanded.
#pragma once

#include <string>
#include <vector>

#include <nlohmann/json.hpp>

namespace steptime::frameworks {

inline constexpr int max_options = 10'000;

struct CommandWords {
  /// Each option under its name, with underscores for dashes. A bare option is true, and several values make a list.
  /// As in argparse, the last of a repeated option wins.
  Json options = Json::object();
  /// The words that belong to no option, such as the launcher's and the script's names.
  std::vector<std::string> others;
};

/// Throws InputError past the limit on words.
CommandWords read_words(const std::vector<std::string>& words);
/// Reads a value as Python prints it: None, True, a number, a quoted string or a list. Anything else stays text.
Json python_literal(std::string_view text);

/// Splits text into words, and follows quotes, backslashes and comments. Throws InputError at anything that only a
/// shell could expand or run, such as a variable.
std::vector<std::string> split_words(std::string_view text);
/// Quotes a word, if it needs that, so that a shell passes it on unchanged.
std::string for_shell(const std::string& word);

}  // namespace steptime::frameworks
