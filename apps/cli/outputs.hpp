// Where results go.
#pragma once

#include "apps/cli/arguments.hpp"
#include "apps/cli/common/console.hpp"
#include "frameworks/load.hpp"
#include "report/page.hpp"

namespace steptime {

/// Refuses, before any work is done, outputs that would replace an input, each other or a file of another kind, or
/// that cannot be made. The inputs are the files on the command line, and `further_inputs`.
void prepare_outputs(const Arguments& arguments, std::vector<std::string> further_inputs = {});
/// Loads a scenario with --set on top, and prepares the outputs, which may not replace a file that it names either.
Settings prepare_scenario(const std::string& file, const Arguments& arguments, const Console& console);

/// Writes the page if --html asks for it, and prints `report` unless something else went to standard output.
void deliver(const Arguments& arguments, const Console& console, const std::function<Page()>& page,
             std::string_view report);

/// The same for a report that is the page's own text, unless --json asks for `json`.
void deliver(const Arguments& arguments, const Console& console, const Page& page, const std::function<Json()>& json);

}  // namespace steptime
