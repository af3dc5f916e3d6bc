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
constexpr auto tones = vocabulary<Report::Tone>("tone", "plain", "good", "risky", "bad");

Json part_data(const Chart& chart) {
  Json list = Json::array();
  for (const auto& [name, points, is_guide] : chart.series) {
    Json data = Json::array();
    for (const Chart::Point& point : points) {
      Json& added = data.emplace_back(Json{{"x", point.x}, {"y", point.y}, {"note", point.note}});
      if (point.x_range) added["xRange"] = *point.x_range;
      if (point.y_range) added["yRange"] = *point.y_range;
      if (!point.label.empty()) added.update({{"label", point.label}, {"marked", point.is_marked}});
    }
    list.push_back({{"name", name}, {"points", data}, {"guide", is_guide}});
  }
  Json limits = Json::array();
  for (const auto& [name, is_on_x, value] : chart.limits)
    limits.push_back({{"name", name}, {"axis", is_on_x ? "x" : "y"}, {"value", value}});
  constexpr std::array kinds{"bars", "lines", "areas", "points"};
  return {{"chart", kinds.at(static_cast<std::size_t>(chart.kind))},
          {"x", chart.x_title},
          {"y", chart.y_title},
          {"labels", chart.labels},
          {"series", list},
          {"limits", limits},
          {"fullScale", chart.full_scale ? Json(*chart.full_scale) : Json()},
          {"logarithmic", chart.is_logarithmic}};
}

Json part_data(const Report::Paragraph& words) {
  Json data{{"text", words.text}};
  if (!words.label.empty() && words.label != continued) data["label"] = words.label;
  return data;
}
Json part_data(const Report::Listing& listing) { return {{"figure", listing.lines}}; }
Json part_data(const Report::Table& grid) {
  Names row_tones;
  for (const Report::Tone tone : grid.tones) row_tones.push_back(tones.name(tone));
  return {{"table", Json::array_t(grid.rows.begin(), grid.rows.end())},
          {"alignment", grid.alignment},
          {"tones", row_tones}};
}
Json part_data(const Report::Heading& heading) { return {{"heading", heading.text}, {"wide", heading.is_wide}}; }
Json part_data(const Report::Question& question) {
  return {{"question", question.text}, {"choices", question.choices}, {"right", question.right_choice}};
}
Json part_data(const Report::Exchange& exchange) {
  Json steps = Json::array();
  for (const auto& [sends, holdings] : exchange.steps) {
    Json list = Json::array();
    for (const auto& [from, to, chunk, adds] : sends)
      list.push_back({{"from", from}, {"to", to}, {"chunk", chunk}, {"adds", adds}});
    steps.push_back({{"sends", list}, {"holdings", holdings}});
  }
  return {{"exchange", steps}};
}
/// Times are whole ticks, which keeps the page small.
Json part_data(const Report::Lanes& timeline) {
  constexpr double ticks = 1e7;
  const auto in_ticks = [&](double time) { return round_to_count(time / std::max(timeline.seconds, 1e-12) * ticks); };
  Json lanes = Json::array();
  for (const auto& [name, stretches] : timeline.lanes) {
    Json list = Json::array();
    for (const auto& [start, end, busy, letter, first, last] : stretches)
      list.push_back({in_ticks(start), in_ticks(end - start), in_ticks(busy), std::string(1, letter), first, last});
    lanes.push_back({{"name", name}, {"stretches", list}});
  }
  return {{"lanes", lanes}, {"names", timeline.task_names}, {"seconds", timeline.seconds}, {"ticks", ticks}};
}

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
    if (const auto* question = std::get_if<Report::Question>(&content)) {
      text += paragraph("Predict", question->text, label_width);
      char letter = 'a';
      for (const std::string& choice : question->choices)
        text += paragraph(fmt::format("{:>10})", letter++), choice, label_width);
    }
    follows_label = has_label;
  }
  return text;
}

std::string render_json(const Report& report) { return to_text(report.data); }

Json page_data(const Report& report) {
  using Place = Report::Heading::Place;
  Json parts = Json::array();
  for (const Place wanted : {Place::first, Place::in_order, Place::last}) {
    Place place = Place::in_order;
    for (const auto& [content, medium] : report.parts) {
      if (medium == Report::Medium::text) continue;
      if (const auto* heading = std::get_if<Report::Heading>(&content)) place = heading->place;
      if (place == wanted) parts.push_back(std::visit([](const auto& part) { return part_data(part); }, content));
    }
  }
  for (const Diagnostic& diagnostic : report.diagnostics) {
    if (diagnostic.severity == Diagnostic::Severity::warning)
      parts.push_back(part_data(Report::Paragraph{"Warning", diagnostic.text()}));
  }
  return {
      {"title", report.title},
      {"subtitle", report.subtitle},
      {"decision",
       {{"text", report.decision.text}, {"risks", report.decision.risks}, {"tone", tones.name(report.decision.tone)}}},
      {"headlines", report.headlines},
      {"parts", parts}};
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
<main class="report"></main>
<noscript>This report needs JavaScript.</noscript>
<script id="page" type="application/json">{}</script>
<script>/* Chart.js, copyright its contributors, under the MIT licence. */
{}</script>
<script>
{}{}{}{}const page = JSON.parse(document.getElementById("page").textContent);
document.title = page.title;
drawPage(document.querySelector("main"), page);
</script>
</body>
</html>
)",
                     files.text("style"), data, library.substr(0, library.find("//# sourceMappingURL")),
                     files.text("draw"), files.text("charts"), files.text("timeline"), files.text("exchange"));
}

}  // namespace steptime::report
