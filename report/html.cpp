#include "report/html.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/catalog.hpp"

namespace steptime {

std::span<const PresetFile> report_files();

namespace {

Catalog html_files() { return {report_files(), "html", "file"}; }

}  // namespace

bool can_write_html() { return html_files().find("chart").has_value(); }

std::string html_text(const Json& page) {
  if (!can_write_html())
    throw InputError("--html: this build found no Chart.js; install libjs-chart.js, and build again");
  // All of the user's words are in this data, which can close no tag, and which the script only ever sets as text.
  std::string data;
  for (const char letter : compact_text(page)) letter == '<' ? data += "\\u003c" : data += letter;
  const Catalog files = html_files();
  const std::string_view library = files.text("chart");
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>steptime</title>
<style>
{}</style>
</head>
<body>
<main></main>
<noscript>This report needs JavaScript.</noscript>
<script id="page" type="application/json">{}</script>
<script>/* Chart.js, copyright its contributors, under the MIT licence. */
{}</script>
<script>
{}</script>
</body>
</html>
)",
                     files.text("style"), data, library.substr(0, library.find("//# sourceMappingURL")),
                     files.text("draw"));
}

}  // namespace steptime
