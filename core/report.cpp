#include "core/report.hpp"

#include <algorithm>

#include "core/settings.hpp"

namespace steptime::inline core {

Chart::Series& Chart::series_named(const std::string& name) {
  const auto found = std::ranges::find(series, name, &Series::name);
  return found != series.end() ? *found : series.emplace_back(Series{name});
}

void Report::figure(std::string_view key, std::string label, FigureValue value) {
  record(key, std::move(value.json));
  say(std::move(label), std::move(value.text));
}

void Report::record(std::string_view key, Json value) { data[Json::json_pointer(pointer_to(key))] = std::move(value); }
void Report::say(std::string label, std::string text, Medium medium) {
  parts.push_back({Paragraph{std::move(label), std::move(text)}, medium});
}
void Report::show(std::string lines, Medium medium) { parts.push_back({Listing{std::move(lines)}, medium}); }

void Report::tabulate(std::vector<Row> rows, std::string alignment, Medium medium) {
  if (alignment.empty()) alignment = '<' + std::string(rows.front().size() - 1, '>');
  parts.push_back({Table{std::move(rows), std::move(alignment)}, medium});
}

void Report::open(std::string heading, bool is_wide) { parts.push_back({Heading{std::move(heading), is_wide}}); }
void Report::open_lead(std::string heading) {
  parts.push_back({Heading{.text = std::move(heading), .place = Heading::Place::first}});
}
void Report::open_appendix(std::string heading) {
  parts.push_back({Heading{.text = std::move(heading), .place = Heading::Place::last}});
}

void Report::headline(std::string label, std::string value, std::string note) {
  headlines.push_back({std::move(label), std::move(value), std::move(note)});
}

void Report::plot(Chart chart) { parts.push_back({std::move(chart), Medium::html}); }
void Report::draw_lanes(Lanes lanes) { parts.push_back({std::move(lanes), Medium::html}); }

}  // namespace steptime::inline core
