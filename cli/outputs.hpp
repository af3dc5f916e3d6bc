// Where results go.
#pragma once

#include "cli/arguments.hpp"
#include "cli/common/console.hpp"
#include "report/page.hpp"

namespace steptime {

/// Refuses, before any work is done, outputs that would replace an input or each other, or that cannot be made.
void prepare_outputs(const Arguments& arguments);
/// Writes the page if --html asks for it, and prints `report` unless something else went to standard output.
void deliver(const Arguments& arguments, const Console& console, const std::function<Page()>& page,
             std::string_view report);

/// The same for a report that is the page's own text, unless --json asks for `json`.
void deliver(const Arguments& arguments, const Console& console, const Page& page, const std::function<Json()>& json);

}  // namespace steptime
