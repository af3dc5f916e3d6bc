// All of steptime's C++ interface. Every function may be called from several threads at once.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace steptime {

/// The prediction for one steady-state step. Memory is that of the fullest rank.
struct Estimate {
  std::chrono::duration<double> step_time{};
  std::int64_t peak_allocated_bytes = 0;
  bool fits = false;
  /// What `steptime run --json` prints, which has everything else.
  std::string json;
  /// What `steptime run` prints.
  std::string report;
  std::vector<std::string> warnings;
};

/// `scenario` is JSON text, whose paths are relative to the working directory. Each of `settings` is as for --set.
/// Throws std::invalid_argument on bad input, and std::runtime_error, which says who waits for whom, if the job hangs.
Estimate estimate(std::string_view scenario, const std::vector<std::string>& settings = {});

struct Execution {
  /// The exit status that the `steptime` program would return.
  int status = 0;
  std::string output;
  /// Warnings and errors.
  std::string messages;
};

/// Runs any command of the `steptime` program in this process, such as {"plan", "-", "--json"}. The command reads
/// `input` as its standard input.
Execution execute(const std::vector<std::string>& arguments, std::string_view input = {});

}  // namespace steptime
#pragma GCC visibility pop
