// All that `check` has to say. It ranks the hosts or the ranks where the evidence allows, and else lists every error.
#pragma once

#include "report/page.hpp"
#include "validate/fit/host_ranking.hpp"
#include "validate/fit/rank_times.hpp"

namespace steptime {

class CheckAnswer {
 public:
  /// Keeps pointers into `evidence`. `tolerance` is a share. Throws InputError.
  CheckAnswer(const Evidence& evidence, std::optional<double> tolerance);

  /// Without a tolerance, anything does. With one, a file that could not be used fails the check too.
  bool passes() const { return !tolerance_ || (is_within_ && unused_files_ == 0); }
  std::vector<std::string> warnings() const;
  std::string text() const;
  Json json() const;
  Page page() const;

 private:
  std::string verdict() const;
  Page findings() const;

  std::optional<double> tolerance_;
  int unused_files_;
  std::vector<Comparison> comparisons_;
  std::optional<HostRanking> hosts_;
  std::optional<RankComparison> ranks_;
  bool is_within_ = true;
};

}  // namespace steptime
