#include "apps/cli/progress_bar.hpp"

#include <ostream>
#include <utility>

#include <fmt/format.h>

namespace steptime {

ProgressBar::~ProgressBar() {
  if (shown_ >= 0) console_.errors << "\r\033[K" << std::flush;
}

Workers ProgressBar::workers() {
  if (!console_.is_terminal) return {threads_};
  return {threads_, [this](int done, int all) {
            const int share = 100 * done / all;
            if (std::exchange(shown_, share) != share)
              console_.errors << fmt::format("\r[{:<50}] {:>3}%", std::string(share / 2, '#'), share) << std::flush;
          }};
}

}  // namespace steptime
