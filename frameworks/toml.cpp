#include "frameworks/toml.hpp"

#include <algorithm>
#include <sstream>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

// The parser asserts on some bad input just before it reports that input as an error.
#define TOML_ASSERT(condition) static_cast<void>(0)
#include <toml++/toml.h>

#include "core/errors.hpp"
#include "core/plain_text.hpp"

namespace steptime::frameworks {
namespace {

/// Each dot of a key may nest a table, and toml++ recurses through them without a limit of its own.
constexpr Count max_dots = 2000;

void flatten(const Json& table, const std::string& prefix, Json& flat) {
  for (const auto& entry : table.items()) {
    if (entry.value().is_object()) {
      flatten(entry.value(), prefix + entry.key() + '.', flat);
    } else {
      flat[prefix + entry.key()] = entry.value();
    }
  }
}

}  // namespace

Json parse_flat_toml(const NamedText& file) {
  std::ostringstream json;
  at_place(file.name, [&] {
    check_size(Bytes(std::ssize(file.text)), max_yaml_file_size);
    check_count(std::ranges::count(file.text, '.'), max_dots, "dots in a TOML file");
    try {
      json << toml::json_formatter(toml::parse(fmt::format("{}", fmt::join(lines_of(file.text), "\n"))));
    } catch (const toml::parse_error& error) {
      throw InputError(fmt::format("not valid TOML: line {}: {}", error.source().begin.line, error.description()));
    }
  });
  Json flat = Json::object();
  flatten(parse_json(json.str(), file.name), "", flat);
  return flat;
}

}  // namespace steptime::frameworks
