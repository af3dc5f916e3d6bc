#include <filesystem>
#include <iostream>

#include "core/spelling.hpp"
#include "tools/bench/benchmarks.hpp"

int main(int count, char** words) try {
  using namespace steptime;
  using namespace steptime::testing;
  const Names names{"scale", "growth", "simgrid", "agreement", "sweeps", "calibration"};
  const std::array benchmarks{bench::scale,     bench::growth, bench::simgrid,
                              bench::agreement, bench::sweeps, bench::calibration};
  std::filesystem::current_path(STEPTIME_ROOT);
  for (const std::string_view name : count > 1 ? Names(words + 1, words + count) : names) {
    std::cout << benchmarks.at(index_of_name("benchmark", name, names))() << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << "steptime-bench: " << error.what() << '\n';
  return 1;
}
