// Renders a Report as text, JSON or HTML.
#pragma once

#include "core/report.hpp"

namespace steptime::report {

/// The label of a paragraph that continues the previous one, at the same indent.
inline constexpr const char* continued = " ";

std::string render_text(const Report& report);
std::string render_json(const Report& report);

/// Throws InputError if the build found no Chart.js, without which there is no HTML.
void require_html();
bool can_write_html();
/// Returns the data that an HTML page's JavaScript draws. Python keeps this data, and renders a page only on request.
Json page_data(const Report& report);
/// Returns a self-contained HTML file that works offline.
std::string render_html(const Json& page);

}  // namespace steptime::report
