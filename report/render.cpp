#include "report/render.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/catalog.hpp"
#include "report/layout.hpp"

namespace steptime::report {

std::span<const PresetFile> report_files();

namespace {

Catalog html_files() { return {report_files(), "html", "file"}; }

constexpr std::size_t label_width = 12;

Json part_data(const Chart& chart) {
  Json list = Json::array();
  for (const auto& [name, points, is_guide] : chart.series) {
    Json data = Json::array();
    for (const auto& [x, y, note] : points) data.push_back({{"x", x}, {"y", y}, {"note", note}});
    list.push_back({{"name", name}, {"points", data}, {"guide", is_guide}});
  }
  constexpr std::array kinds{"bars", "lines", "areas", "points"};
  return {{"chart", kinds.at(static_cast<std::size_t>(chart.kind))},
          {"x", chart.x_title},
          {"y", chart.y_title},
          {"labels", chart.labels},
          {"series", list},
          {"logarithmic", chart.is_logarithmic}};
}

Json part_data(const Report::Paragraph& words) {
  Json data{{"text", words.text}};
  if (!words.label.empty() && words.label != continued) data["label"] = words.label;
  return data;
}
Json part_data(const Report::Listing& listing) { return {{"figure", listing.lines}}; }
Json part_data(const Report::Table& grid) {
  return {{"table", Json::array_t(grid.rows.begin(), grid.rows.end())}, {"alignment", grid.alignment}};
}
Json part_data(const Report::Heading& heading) { return {{"heading", heading.text}, {"wide", heading.is_wide}}; }
Json part_data(const Report::Lanes& lanes) { return {{"lanes", lanes.rows}, {"seconds", lanes.seconds}}; }

}  // namespace

std::string render_text(const Report& report) {
  std::string text;
  // Consecutive labelled lines make one block, and a blank line separates all other parts.
  bool follows_label = false;
  for (const auto& [content, medium] : report.parts) {
    if (medium == Report::Medium::html) continue;
    const auto* words = std::get_if<Report::Paragraph>(&content);
    const bool has_label = words != nullptr && !words->label.empty();
    if (!text.empty() && !std::holds_alternative<Report::Heading>(content) && !(has_label && follows_label))
      text += '\n';
    if (words != nullptr) text += paragraph(words->label, words->text, has_label ? label_width : 0);
    if (const auto* grid = std::get_if<Report::Table>(&content)) text += table(grid->rows, grid->alignment, "  ");
    if (const auto* listing = std::get_if<Report::Listing>(&content))
      text += listing->lines.ends_with('\n') ? listing->lines : listing->lines + '\n';
    follows_label = has_label;
  }
  return text;
}

std::string render_json(const Report& report) { return to_text(report.data); }

Json page_data(const Report& report) {
  Json parts = Json::array();
  Json appendix = Json::array();
  bool is_appendix = false;
  for (const auto& [content, medium] : report.parts) {
    if (medium == Report::Medium::text) continue;
    if (const auto* heading = std::get_if<Report::Heading>(&content)) is_appendix = heading->is_appendix;
    auto& section = is_appendix ? appendix : parts;
    section.push_back(std::visit([](const auto& part) { return part_data(part); }, content));
  }
  parts.insert(parts.end(), appendix.begin(), appendix.end());
  for (const Diagnostic& diagnostic : report.diagnostics) {
    if (diagnostic.severity == Diagnostic::Severity::warning)
      parts.push_back(part_data(Report::Paragraph{"Warning", diagnostic.text()}));
  }
  return {{"title", report.title}, {"subtitle", report.subtitle}, {"headlines", report.headlines}, {"parts", parts}};
}

bool can_write_html() { return html_files().find("chart").has_value(); }

void require_html() {
  if (!can_write_html())
    throw InputError("--html: this build found no Chart.js; install libjs-chart.js, and build again");
}

std::string render_html(const Json& page) {
  require_html();
  // All text from the user is in this data. Escaping '<' keeps it from closing a tag, and the page's JavaScript only
  // ever sets it as text.
  std::string data;
  for (const char letter : compact_text(page)) data += letter == '<' ? "\\u003c" : std::string(1, letter);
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

}  // namespace steptime::report
