#include "apps/cli/common/signals.hpp"

#include <csignal>
#include <string_view>

#include <unistd.h>

namespace steptime::cli {
namespace {

void end_on_interrupt(int number) {
  constexpr std::string_view message = "\nsteptime: interrupted\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message.data(), message.size());
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

void handle_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // A shell starts background jobs with SIGINT ignored, and it should stay so.
  if (std::signal(SIGINT, end_on_interrupt) == SIG_IGN) std::signal(SIGINT, SIG_IGN);
}

}  // namespace steptime::cli
