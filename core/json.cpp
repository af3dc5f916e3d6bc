#include "core/json.hpp"

#include <set>
#include <vector>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/errors.hpp"
#include "core/spelling.hpp"

namespace steptime {
namespace {

constexpr int deepest_nesting = 64;

/// Overwrites with spaces, so that the parser's line and column numbers stay true.
void blank_trailing_commas(std::string& text) {
  constexpr std::size_t none = std::string::npos;
  std::size_t comma = none;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view rest = std::string_view(text).substr(at);
    if (rest.starts_with("//") || rest.starts_with("/*")) {
      const std::string_view close = rest[1] == '/' ? "\n" : "*/";
      at = text.find(close, at + 2);
      if (at == none) return;
      at += close.size() - 1;
    } else if (!trimmed(rest.substr(0, 1)).empty()) {
      if ((rest[0] == '}' || rest[0] == ']') && comma != none) text[comma] = ' ';
      comma = rest[0] == ',' ? at : none;
      if (rest[0] != '"') continue;
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\' ? 1 : 0;
    }
  }
}

/// A parser callback that refuses what would otherwise be silently lost, or overflow the stack.
class StructureCheck {
 public:
  explicit StructureCheck(std::string_view name) : name_(name) {}

  bool operator()(int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > deepest_nesting) {
      throw InputError(fmt::format("{}: nested deeper than the limit of {}", name_, deepest_nesting));
    }
    if (event == Json::parse_event_t::object_start) open_.emplace_back();
    if (event == Json::parse_event_t::object_end) open_.pop_back();
    if (event != Json::parse_event_t::key) return true;
    open_.back().current = parsed.get<std::string>();
    if (open_.back().seen.insert(open_.back().current).second) return true;
    std::string path;
    for (const OpenObject& object : open_) path += (path.empty() ? "" : ".") + object.current;
    throw InputError(fmt::format("{}: {}: this key is repeated; keep one", name_, path));
  }

 private:
  struct OpenObject {
    std::set<std::string> seen;
    std::string current;
  };

  std::string_view name_;
  std::vector<OpenObject> open_;
};

}  // namespace

Json parse_json(std::string text, std::string_view name) {
  if (trimmed(text).empty()) throw InputError(fmt::format("{}: is empty; expected a JSON object", name));
  blank_trailing_commas(text);
  try {
    return Json::parse(text, StructureCheck(name), /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    const std::string_view after_identifier = message.substr(message.find("] ") + 2);
    throw InputError(fmt::format("{}: not valid JSON: {}", name, after_identifier.substr(0, 300)));
  }
}

std::string to_text(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n'; }

}  // namespace steptime
