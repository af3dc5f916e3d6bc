#include "apps/cli/base/progress_bar.hpp"

#include <algorithm>
#include <iostream>
#include <utility>

#include <fmt/format.h>

namespace steptime::cli {

ProgressBar::ProgressBar() : ProgressBar(std::cerr) {}

ProgressBar::ProgressBar(std::ostream& terminal, std::chrono::milliseconds patience)
    : terminal_(terminal), drawer_([this, patience] { keep_drawing(patience); }) {}

ProgressBar::~ProgressBar() {
  make_way([&] { has_ended_ = true; });
  ended_.notify_one();
  drawer_.join();
}

void ProgressBar::show(std::string_view stage, double share) {
  const std::scoped_lock lock(mutex_);
  share_ = share > 0 ? std::max(share_, share) : share;
  stage_ = stage;
}

void ProgressBar::make_way(const std::function<void()>& write) {
  const std::scoped_lock lock(mutex_);
  erase();
  write();
}

void ProgressBar::erase() {
  if (std::exchange(is_drawn_, false)) terminal_ << "\r\033[K" << std::flush;
}

void ProgressBar::keep_drawing(std::chrono::milliseconds patience) {
  constexpr int width = 30;
  const auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  for (auto pause = patience; !ended_.wait_for(lock, pause, [&] { return has_ended_; });
       pause = std::chrono::milliseconds(200)) {
    const auto elapsed = std::chrono::duration_cast<std::chrono::seconds>(std::chrono::steady_clock::now() - start);
    const int percent = std::clamp(static_cast<int>(100 * share_), 0, 100);
    terminal_ << fmt::format("\r[{:<{}}] {:>3}% {}, {} s\033[K", std::string(percent * width / 100, '#'), width,
                             percent, stage_, elapsed.count())
              << std::flush;
    is_drawn_ = true;
  }
}

}  // namespace steptime::cli
