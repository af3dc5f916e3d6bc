// What a lesson writes.
#pragma once

#include <string>
#include <vector>

#include "core/json.hpp"
#include "report/layout.hpp"

namespace steptime {

class Page {
 public:
  void say(std::string text) { parts_.push_back({std::move(text)}); }
  /// Text that keeps its lines, such as a formula or a timeline.
  void show(std::string lines) { parts_.push_back({std::move(lines), true}); }
  /// The first row is the heading.
  void tabulate(std::vector<Row> rows) { parts_.push_back({.rows = std::move(rows)}); }

  std::string text() const;
  Json json() const;

 private:
  struct Part {
    std::string text;
    bool keeps_lines = false;
    std::vector<Row> rows;
  };

  std::vector<Part> parts_;
};

}  // namespace steptime
