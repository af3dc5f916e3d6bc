// The three forms of a Report.
#pragma once

#include "core/report.hpp"

namespace steptime::report {

/// The label of a paragraph that goes on from the one before, at the same indent.
inline constexpr const char* continued = " ";

std::string render_text(const Report& report);
std::string render_json(const Report& report);

/// Throws InputError if the build found no Chart.js, without which there is no HTML.
void require_html();
bool can_write_html();
/// What a page's script draws. Python keeps this, and makes a page of it only on request.
Json page_data(const Report& report);
/// One file that needs no network.
std::string render_html(const Json& page);

}  // namespace steptime::report
