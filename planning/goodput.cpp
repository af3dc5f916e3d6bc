#include "planning/goodput.hpp"

#include <cmath>

#include "core/statistics.hpp"

namespace steptime {
namespace {

/// Both are shares of the time between failures.
double best_interval(double checkpoint) {
  if (checkpoint == 0) return 0;
  const auto side_of = [&](double work) {
    return std::log1p(-work) + work + checkpoint > 0 ? Side::below : Side::above;
  };
  return bisect({1e-20, 1}, 1 + 1e-12, side_of).low;
}

}  // namespace

Goodput estimate_goodput(const Campaign& campaign, double nodes) {
  const double checkpoint = seconds(campaign.checkpoint_time);
  Goodput goodput;
  if (campaign.checkpoint_interval) goodput.checkpoint_interval = seconds(*campaign.checkpoint_interval);
  if (!campaign.node_mtbf) {
    if (goodput.checkpoint_interval) goodput.share = 1 / (1 + checkpoint / *goodput.checkpoint_interval);
    return goodput;
  }
  const double mean = goodput.between_failures.emplace(seconds(*campaign.node_mtbf) / nodes);
  if (!goodput.checkpoint_interval) goodput.checkpoint_interval = mean * best_interval(checkpoint / mean);
  const double work = *goodput.checkpoint_interval;
  // Free checkpoints are taken all the time, and then no work is lost.
  const double between_restarts = work > 0 ? work / (mean * std::expm1((work + checkpoint) / mean)) : 1;
  goodput.share = between_restarts * std::exp(-seconds(campaign.restart_time) / mean);
  return goodput;
}

}  // namespace steptime
