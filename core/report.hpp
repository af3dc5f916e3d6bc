// The content of a command's answer, written once. report/render.hpp shows it as text, as HTML and as JSON.
#pragma once

#include <map>
#include <variant>

#include <nlohmann/json.hpp>

#include "core/value.hpp"

namespace steptime::inline core {

using Row = std::vector<std::string>;

struct Chart {
  enum class Kind {
    bars,   ///< One horizontal bar per label, in which the series are stacked.
    lines,  ///< One line per series, with the labels along the x axis.
    areas,  ///< One area per series, stacked over a numeric x axis.
    points
  };
  struct Point {
    double x = 0;
    /// A y of NaN leaves a gap in the series.
    double y = 0;
    std::string note;
    // These two are the ends of error bars.
    std::optional<std::array<double, 2>> x_range;
    std::optional<std::array<double, 2>> y_range;
    /// The text that stands beside the point.
    std::string label;
    bool is_marked = false;
  };
  /// A line across the chart, beyond which points are too late or too costly.
  struct Limit {
    std::string name;
    bool is_on_x = true;
    double value = 0;
  };
  struct Series {
    std::string name;
    std::vector<Point> points;
    /// The series is drawn as a dashed line, to mark a limit or an ideal.
    bool is_guide = false;
  };

  Kind kind = Kind::lines;
  std::string x_title;
  std::string y_title;
  std::vector<std::string> labels;
  std::vector<Series> series;
  bool is_logarithmic = false;
  std::vector<Limit> limits;
  /// The end of the bars' axis, if their values have a natural one.
  std::optional<double> full_scale;

  /// Returns the series with this name, and adds it first if there is none.
  Series& series_named(const std::string& name);
};

/// A value as JSON has it, and as people read it.
struct FigureValue {
  FigureValue(Json value, std::string words) : json(std::move(value)), text(std::move(words)) {}
  /// A duration goes into JSON as seconds.
  FigureValue(Duration time) : FigureValue(seconds(time), to_text(time)) {}
  FigureValue(Bytes size) : FigureValue(size.count(), to_text(size)) {}
  FigureValue(Count count) : FigureValue(count, grouped_count(count)) {}

  Json json;
  std::string text;
};

class Report {
 public:
  enum class Status { answered, hung, over_tolerance };
  /// The outputs that show a part. A terminal cannot show a chart, and a page with charts can do without some tables.
  enum class Medium { all, text, html };
  /// Whether something is good news, which a page shows in colour.
  enum class Tone { plain, good, risky, bad };

  /// The answer and what could make it wrong, which a page has before all else.
  struct Decision {
    std::string text;
    std::vector<std::string> risks;
    Tone tone = Tone::plain;
  };
  struct Paragraph {
    std::string label;
    std::string text;
  };
  /// Text that keeps its lines, such as a formula.
  struct Listing {
    std::string lines;
  };
  struct Table {
    std::vector<Row> rows;
    /// One character per column: '<' aligns it left, and '>' right.
    std::string alignment;
    /// The tones of the rows below the heading. It may be empty.
    std::vector<Tone> tones;
  };
  /// Begins a panel of the page, and a block of the text.
  struct Heading {
    /// Where the page puts the panel. Text keeps the order in which the parts were added.
    enum class Place { first, in_order, last };

    std::string text;
    bool is_wide = true;
    Place place = Place::in_order;
  };
  /// One task on a timeline, or several of one kind that lie close together. Its times are in seconds.
  struct Stretch {
    double start = 0;
    double end = 0;
    /// The time that its tasks fill.
    double busy = 0;
    /// The tasks' kind, as a letter from report/lanes.hpp.
    char letter = ' ';
    /// The first task and the last, as indices into Lanes::task_names.
    int first = 0;
    int last = 0;
  };
  struct Lanes {
    std::vector<std::pair<std::string, std::vector<Stretch>>> lanes;
    std::vector<std::string> task_names;
    double seconds = 0;
  };
  /// Asks the reader to predict. A page hides all later parts until it is answered, and a terminal waits.
  struct Question {
    std::string text;
    std::vector<std::string> choices;
    int right_choice = 0;
  };
  /// A collective that a page animates, chunk by chunk.
  struct Exchange {
    struct Send {
      int from = 0;
      int to = 0;
      int chunk = 0;
      bool adds = false;
    };
    struct Step {
      std::vector<Send> sends;
      /// For each rank and each of its chunks, the ranks whose data is in it after the step.
      std::vector<std::vector<std::vector<int>>> holdings;
    };
    /// The first step has no sends.
    std::vector<Step> steps;
  };
  struct Part {
    std::variant<Paragraph, Listing, Table, Heading, Chart, Lanes, Question, Exchange> content;
    Medium medium = Medium::all;
  };

  Report() = default;
  Report(std::string title_text, std::string subtitle_text)
      : title(std::move(title_text)), subtitle(std::move(subtitle_text)) {}

  /// Adds a figure to all three forms: under the dotted `key` in JSON, and as a labelled line in text and HTML.
  void figure(std::string_view key, std::string label, FigureValue value);
  /// Adds a value to the JSON alone, under the dotted `key`.
  void record(std::string_view key, Json value);

  void say(std::string text) { say({}, std::move(text)); }
  void say(std::string label, std::string text, Medium medium = Medium::all);
  void show(std::string lines, Medium medium = Medium::all);
  /// The first row is the heading. By default, all columns but the first align to the right.
  void tabulate(std::vector<Row> rows, std::string alignment = {}, Medium medium = Medium::all);
  void tabulate(Table table) { parts.push_back({std::move(table)}); }
  void open(std::string heading, bool is_wide = true);
  void open_lead(std::string heading);
  void open_appendix(std::string heading);

  // These three appear only in HTML.
  void headline(std::string label, std::string value, std::string note = {});
  void plot(Chart chart);
  void draw_lanes(Lanes lanes);

  std::string title;
  std::string subtitle;
  Decision decision;
  /// The cards at the top of the page, each with a label, a value and a note.
  std::vector<Row> headlines;
  std::vector<Part> parts;
  Json data = Json::object();
  std::vector<Diagnostic> diagnostics;
  Status status = Status::answered;
  /// The text of a file that comes with the answer, such as a timeline or a calibration. It is empty if there is none.
  std::string attachment;
  /// A memory snapshot, if one was asked for. It is not text.
  std::string snapshot;
};

}  // namespace steptime::inline core
