#include "report/page.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

namespace steptime {
namespace {

constexpr std::size_t label_width = 12;

template <class... Cases>
struct Overloads : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloads(Cases...) -> Overloads<Cases...>;

Json chart_json(const Chart& chart) {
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

}  // namespace

Chart::Series& Chart::series_named(const std::string& name) {
  const auto found = std::ranges::find(series, name, &Series::name);
  return found != series.end() ? *found : series.emplace_back(Series{name});
}

void Page::tabulate(std::vector<Row> rows, std::string alignment) {
  if (alignment.empty()) alignment = '<' + std::string(rows.front().size() - 1, '>');
  parts_.emplace_back(Table{std::move(rows), std::move(alignment)});
}

std::string Page::text() const {
  std::string result;
  bool follows_label = false;
  for (const auto& part : parts_) {
    const std::string text = std::visit(
        Overloads{
            [](const Words& words) {
              return paragraph(words.label, words.text, words.label.empty() ? 0 : label_width);
            },
            [](const Figure& figure) { return figure.lines.ends_with('\n') ? figure.lines : figure.lines + '\n'; },
            [](const Table& grid) { return table(grid.rows, grid.alignment, "  "); },
            [](const auto& /*picture*/) { return std::string(); }},
        part);
    if (text.empty()) continue;
    const bool has_label = std::holds_alternative<Words>(part) && !std::get<Words>(part).label.empty();
    result += (result.empty() || (has_label && follows_label) ? "" : "\n") + text;
    follows_label = has_label;
  }
  return result;
}

Json Page::json() const {
  Json list = Json::array();
  for (const auto& part : parts_) {
    list.push_back(std::visit(
        Overloads{
            [](const Words& words) {
              return words.label.empty() ? Json{{"text", words.text}}
                                         : Json{{"text", words.text}, {"label", words.label}};
            },
            [](const Figure& figure) {
              return Json{{"figure", figure.lines}};
            },
            [](const Table& grid) {
              return Json{{"table", Json::array_t(grid.rows.begin(), grid.rows.end())}, {"alignment", grid.alignment}};
            },
            [](const Heading& heading) {
              return Json{{"heading", heading.text}, {"wide", heading.is_wide}};
            },
            [](const Chart& chart) { return chart_json(chart); },
            [](const Lanes& lanes) {
              return Json{{"lanes", lanes.rows}, {"seconds", lanes.seconds}};
            }},
        part));
  }
  return {{"title", title_}, {"subtitle", subtitle_}, {"headlines", headlines_}, {"parts", list}};
}

}  // namespace steptime
