// Rank 0's record of a run: a table as it goes, and measurement lines appended to a file.
#pragma once

#include <fstream>

#include "apps/cli/common/console.hpp"
#include "validate/runner/experiments.hpp"

namespace steptime::cli {

class Journal : public validate::Observer {
 public:
  /// `file` may be empty. With `prints_lines`, the measurement lines are printed instead of the table. Throws
  /// InputError.
  Journal(const Console& console, std::string file, bool prints_lines);
  /// Removes the file if this journal created it and never wrote to it.
  ~Journal() override;

  void observe(const validate::Observation& observation) override;
  void note(const std::string& message) override { console_.report({message}, "note"); }
  void record(const Json& line) override;

  /// Prints how many results there were, and where they were saved.
  void conclude() const;

 private:
  const Console& console_;
  std::string path_;
  std::ofstream file_;
  bool made_file_ = false;
  bool prints_lines_;
  int observations_ = 0;
  int lines_ = 0;
};

}  // namespace steptime::cli
