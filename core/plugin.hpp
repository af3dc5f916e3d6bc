// A plugin is one of several ways to do a thing. Each has a source file of its own, and is named after that file. The
// build lists a folder's files (steptime_plugins in tools/cmake/targets.cmake), so adding a plugin edits nothing else,
// and nothing registers itself at start-up.
#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "core/spelling.hpp"

namespace steptime::inline core {

template <class Function>
struct Plugin {
  std::string_view name;
  Function* function;
};

template <class Function>
using Plugins = std::vector<Plugin<Function>>;

template <class Function>
Names names_of(const Plugins<Function>& plugins) {
  Names names(plugins.size());
  std::ranges::transform(plugins, names.begin(), &Plugin<Function>::name);
  return names;
}

/// Throws InputError, with the nearest spelling, if no plugin has this name. `what` is the noun that the message uses.
template <class Function>
Function* find_plugin(const Plugins<Function>& plugins, std::string_view what, std::string_view name) {
  return plugins[index_of_name(what, name, names_of(plugins))].function;
}

}  // namespace steptime::inline core
