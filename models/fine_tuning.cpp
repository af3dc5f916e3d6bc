#include "models/fine_tuning.hpp"

#include <algorithm>

#include "core/plain_text.hpp"

namespace steptime::models {
namespace {

Names dotted_words(std::string_view text) {
  Names words;
  for (std::size_t dot = 0; dot != std::string_view::npos; text.remove_prefix(dot + 1)) {
    dot = text.find('.');
    words.push_back(text.substr(0, dot));
  }
  return words;
}

bool matches_word(std::string_view word, std::string_view wanted) {
  const std::size_t dash = wanted.find('-');
  if (dash == std::string_view::npos) return wanted == "*" || wanted == word;
  const std::optional<Count> number = number_in<Count>(word);
  const std::optional<Count> first = number_in<Count>(wanted.substr(0, dash));
  return number && first && first <= number && number <= number_in<Count>(wanted.substr(dash + 1));
}

bool matches_any(std::string_view name, const std::vector<std::string>& patterns) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) { return matches_pattern(name, pattern); });
}

}  // namespace

bool matches_pattern(std::string_view name, std::string_view pattern) {
  const Names words = dotted_words(name);
  const Names wanted = dotted_words(pattern);
  return std::search(words.begin(), words.end(), wanted.begin(), wanted.end(), matches_word) != words.end();
}

bool FineTuning::trains(std::string_view tensor, bool is_new) const {
  return !matches_any(tensor, frozen) && ((lora ? is_new : trainable.empty()) || matches_any(tensor, trainable));
}

bool FineTuning::adapts(std::string_view module, bool is_linear) const {
  return lora && (lora->targets.empty() || matches_any(module, lora->targets) ||
                  (is_linear && std::ranges::count(lora->targets, every_linear) > 0));
}

bool FineTuning::trains_copy_of(std::string_view module) const {
  return lora && matches_any(module, lora->modules_to_save);
}

std::optional<double> FineTuning::quantized_bytes_per_element() const {
  if (!lora || lora->base == BaseFormat::plain) return std::nullopt;
  return lora->base == BaseFormat::int8 ? 1 : 4.127 / 8;
}

}  // namespace steptime::models
