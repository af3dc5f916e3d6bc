#pragma once

#include "apps/cli/common/console.hpp"
#include "core/parallel.hpp"

namespace steptime {

/// Shows how far some work is, on a terminal, for as long as it lasts.
class ProgressBar {
 public:
  ProgressBar(const Console& console, int threads) : console_(console), threads_(threads) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  Workers workers();

 private:
  const Console& console_;
  int threads_;
  int shown_ = -1;
};

}  // namespace steptime
