#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <iosfwd>
#include <mutex>
#include <string>
#include <thread>

namespace steptime::cli {

/// One line on a terminal, with the stage of the work, how far it has got, and the time so far. It appears once the
/// work has taken `patience`, and is drawn by a thread of its own, so it moves even while the work reports nothing.
class ProgressBar {
 public:
  /// The default terminal is standard error.
  ProgressBar();
  explicit ProgressBar(std::ostream& terminal, std::chrono::milliseconds patience = std::chrono::seconds(1));
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  /// Erases the line.
  ~ProgressBar();

  /// A share of zero begins a stage, within which the bar never goes back.
  void show(std::string_view stage, double share);
  /// Erases the line, and keeps it away while `write` uses the terminal.
  void make_way(const std::function<void()>& write);

 private:
  void keep_drawing(std::chrono::milliseconds patience);
  void erase();

  std::ostream& terminal_;
  std::mutex mutex_;
  std::condition_variable ended_;
  bool has_ended_ = false;
  bool is_drawn_ = false;
  std::string stage_ = "preparing";
  double share_ = 0;
  std::thread drawer_;
};

}  // namespace steptime::cli
