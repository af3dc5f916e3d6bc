// Names: comparing them loosely, and suggesting the one that was meant.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/errors.hpp"

namespace steptime::inline core {

using Names = std::vector<std::string_view>;

std::string_view trimmed(std::string_view text);

/// Returns whether two names are equal but for case and separators, as "H100 SXM" and "h100-sxm" are.
bool same_name(std::string_view left, std::string_view right);

/// Counts insertions, deletions, substitutions and swaps of neighbours, ignoring case and separators.
std::size_t edit_distance(std::string_view left, std::string_view right);

/// The candidate that `word` is probably a misspelling or a part of.
std::optional<std::string_view> nearest(std::string_view word, const Names& candidates);

/// Returns the message `unknown WHAT "word"; did you mean "x"? Expected one of: ...`
std::string unknown_name(std::string_view what, std::string_view written, const Names& candidates);

/// Returns the position of `word` among `candidates`, compared by same_name. Throws InputError, with the message of
/// unknown_name, if it is absent.
std::size_t index_of_name(std::string_view what, std::string_view word, const Names& candidates);

/// The spellings of an enumeration, in the order of its values.
template <class Enum, std::size_t Size>
struct Vocabulary {
  std::string_view what;
  std::array<std::string_view, Size> words;

  Names names() const { return {words.begin(), words.end()}; }
  constexpr std::string_view name(Enum value) const { return words.at(static_cast<std::size_t>(value)); }
  Enum parse(std::string_view word) const { return static_cast<Enum>(index_of_name(what, word, names())); }
};

template <class Enum, class... Words>
constexpr Vocabulary<Enum, sizeof...(Words)> vocabulary(std::string_view what, Words... words) {
  return {what, {words...}};
}

}  // namespace steptime::inline core
