#include "topologies/host_list.hpp"

#include <fmt/format.h>

#include "core/plain_text.hpp"
#include "core/spelling.hpp"
#include "core/unit_text.hpp"

namespace steptime::topologies {
namespace {

using Hosts = std::vector<std::string>;

constexpr std::size_t longest_name = 255;

[[noreturn]] void refuse(std::string_view list) {
  throw InputError(fmt::format(R"(expected host names such as "gpu[01-04,07],login"; found "{}")", excerpt(list)));
}

/// Splits at the commas outside brackets.
std::vector<std::string_view> items_of(std::string_view list) {
  std::vector<std::string_view> items;
  std::size_t start = 0;
  bool in_brackets = false;
  for (std::size_t at = 0; at <= list.size(); ++at) {
    if (at < list.size() && (list[at] == '[' || list[at] == ']')) in_brackets = list[at] == '[';
    if (at < list.size() && (in_brackets || list[at] != ',')) continue;
    items.push_back(trimmed(list.substr(start, at - start)));
    start = at + 1;
  }
  return items;
}

/// "08-10,12" gives 08, 09, 10 and 12.
Hosts numbers_in(std::string_view ranges, std::string_view name) {
  Hosts numbers;
  for (const std::string_view range : items_of(ranges)) {
    const std::string first(range.substr(0, range.find('-')));
    const std::string last(first.size() == range.size() ? range : range.substr(first.size() + 1));
    for (const std::string& end : {first, last}) {
      if (end.empty() || end.size() > 18 || end.find_first_not_of("0123456789") != std::string::npos) refuse(name);
    }
    const Count low = std::stoll(first);
    const Count high = std::stoll(last);
    if (high < low) refuse(name);
    check_host_count(length(numbers) + high - low + 1);
    for (Count number = low; number <= high; ++number) numbers.push_back(fmt::format("{:0{}}", number, first.size()));
  }
  return numbers;
}

Hosts expand_name(std::string_view name) {
  Hosts hosts{""};
  for (std::string_view rest = name; !rest.empty();) {
    const bool is_range = rest.front() == '[';
    const std::size_t end = rest.find(is_range ? ']' : '[');
    const std::string_view part = rest.substr(0, end).substr(is_range ? 1 : 0);
    if ((is_range && end == std::string_view::npos) ||
        (!is_range && part.find_first_of("] \t") != std::string_view::npos))
      refuse(name);
    const Hosts endings = is_range ? numbers_in(part, name) : Hosts{std::string(part)};
    check_host_count(Count{length(hosts)} * length(endings));
    if (hosts.back().size() + endings.back().size() > longest_name) refuse(name);
    Hosts longer;
    for (const std::string& start : hosts) {
      for (const std::string& ending : endings) longer.push_back(start + ending);
    }
    hosts = std::move(longer);
    rest.remove_prefix(part.size() + (is_range ? 2 : 0));
  }
  return hosts;
}

}  // namespace

void check_host_count(Count count) { check_count(count, max_hosts, "hosts"); }

std::vector<std::string> expand_host_list(std::string_view list) {
  Hosts hosts;
  for (const std::string_view name : items_of(list)) {
    if (name.empty()) continue;
    for (std::string& host : expand_name(name)) hosts.push_back(std::move(host));
    check_host_count(length(hosts));
  }
  if (hosts.empty()) refuse(list);
  return hosts;
}

}  // namespace steptime::topologies
