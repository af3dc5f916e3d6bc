// What each command does, once its arguments are parsed.
#pragma once

#include <iosfwd>
#include <string>
#include <vector>

namespace steptime {

struct Console {
  std::istream& input;
  std::ostream& output;
  std::ostream& errors;
};

/// Each command reads those that it offers.
struct Arguments {
  /// A scenario, a model or a kind of preset.
  std::string subject;
  std::vector<std::string> files;
  std::vector<std::string> assignments;
  bool json = false;
  bool resolved = false;
  bool collectives = false;
  bool links = false;
  int most_links = 10;
  bool steps = false;
  bool graphviz = false;
  std::string trace;
  std::string output;
  std::string operation = "all_reduce";
  std::vector<std::string> sizes;
};

void run_command(const Arguments& arguments, const Console& console);
void model_command(const Arguments& arguments, const Console& console);
void collective_command(const Arguments& arguments, const Console& console);
void topology_command(const Arguments& arguments, const Console& console);
void list_command(const Arguments& arguments, const Console& console);

}  // namespace steptime
