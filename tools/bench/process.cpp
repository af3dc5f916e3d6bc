#include "tools/bench/process.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <stdexcept>

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

namespace steptime::bench {

ProcessCost measure_child(const std::function<void()>& work) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) throw std::runtime_error("cannot make a pipe");

  const auto start = std::chrono::steady_clock::now();
  const pid_t child = fork();
  if (child == 0) {
    dup2(ends[1], STDOUT_FILENO);
    work();
    _exit(0);
  }
  close(ends[1]);
  ProcessCost cost;
  std::array<char, 4096> buffer{};
  for (ssize_t size = 0; (size = read(ends[0], buffer.data(), buffer.size())) > 0;)
    cost.output.append(buffer.data(), size);
  close(ends[0]);
  int status = 0;
  rusage usage{};
  if (child < 0 || wait4(child, &status, 0, &usage) < 0 || status != 0)
    throw std::runtime_error("a child process failed: " + cost.output);
  cost.wall_time = from_seconds(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  cost.peak_memory = kibibytes(usage.ru_maxrss);
  return cost;
}

ProcessCost measure_process(std::vector<std::string> words, int runs) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  std::vector<ProcessCost> costs(runs);
  for (ProcessCost& cost : costs) {
    cost = measure_child([&] {
      // The warnings of hundreds of runs would bury the table.
      dup2(STDOUT_FILENO, STDERR_FILENO);
      execv(pointers.front(), pointers.data());
      _exit(127);
    });
  }
  std::ranges::sort(costs, {}, &ProcessCost::wall_time);
  return costs[runs / 2];
}

}  // namespace steptime::bench
