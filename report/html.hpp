#pragma once

#include <string>

#include "report/page.hpp"

namespace steptime {

/// False if the build found no Chart.js.
bool can_write_html();
/// From Page::json, one file that needs no network. Throws InputError unless can_write_html.
std::string html_text(const Json& page);

}  // namespace steptime
