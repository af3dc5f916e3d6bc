// A report that is written once, and shown in a terminal or as HTML.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/json.hpp"
#include "report/layout.hpp"

namespace steptime {

struct Chart {
  enum class Kind {
    bars,   ///< One for each label, lying down, in which the series are stacked.
    lines,  ///< Over the labels.
    areas,  ///< Stacked, over x.
    points
  };
  struct Point {
    double x = 0;
    /// NaN leaves a gap.
    double y = 0;
    std::string note;
  };
  struct Series {
    std::string name;
    std::vector<Point> points;
    /// A dashed line, for a limit or an ideal.
    bool is_guide = false;
  };

  Kind kind = Kind::lines;
  std::string x_title;
  std::string y_title;
  std::vector<std::string> labels;
  std::vector<Series> series;
  bool is_logarithmic = false;

  /// The one of that name, which is added if need be.
  Series& series_named(const std::string& name);
};

class Page {
 public:
  Page() = default;
  Page(std::string title, std::string subtitle) : title_(std::move(title)), subtitle_(std::move(subtitle)) {}

  void say(std::string text) { say({}, std::move(text)); }
  void say(std::string label, std::string text) { parts_.emplace_back(Words{std::move(label), std::move(text)}); }
  /// Text that keeps its lines, such as a formula.
  void show(std::string lines) { parts_.emplace_back(Figure{std::move(lines)}); }
  /// The first row is the heading. By default, all columns but the first align to the right.
  void tabulate(std::vector<Row> rows, std::string alignment = {});

  // These appear only in HTML.
  void headline(std::string label, std::string value, std::string note = {}) {
    headlines_.push_back({std::move(label), std::move(value), std::move(note)});
  }
  /// Begins a panel.
  void open(std::string heading, bool is_wide = true) { parts_.emplace_back(Heading{std::move(heading), is_wide}); }
  void plot(Chart chart) { parts_.emplace_back(std::move(chart)); }
  /// Each row is a name, and a letter from report/lanes.hpp for each equal stretch of the time.
  void draw_lanes(std::vector<Row> lanes, double seconds) { parts_.emplace_back(Lanes{std::move(lanes), seconds}); }

  std::string text() const;
  Json json() const;

 private:
  struct Words {
    std::string label;
    std::string text;
  };
  struct Figure {
    std::string lines;
  };
  struct Table {
    std::vector<Row> rows;
    std::string alignment;
  };
  struct Heading {
    std::string text;
    bool is_wide;
  };
  struct Lanes {
    std::vector<Row> rows;
    double seconds;
  };

  std::string title_;
  std::string subtitle_;
  std::vector<Row> headlines_;
  std::vector<std::variant<Words, Figure, Table, Heading, Chart, Lanes>> parts_;
};

}  // namespace steptime
