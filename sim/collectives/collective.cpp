#include "sim/collectives/collective.hpp"

#include <algorithm>
#include <numeric>

namespace steptime::sim {
namespace {

std::vector<Rank> ranks_below(int count) {
  std::vector<Rank> ranks(count);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

}  // namespace

Communicator::Communicator(std::string name, int size, std::vector<Rank> members)
    : name_(std::move(name)), size_(size), members_(std::move(members)) {
  const auto [lowest, highest] = std::ranges::minmax(members_);
  lowest_ = lowest;
  positions_.resize(highest - lowest + 1);
  for (int position = 0; position < length(members_); ++position) positions_[members_[position] - lowest] = position;
}

Communicator::Communicator(std::string name, int size) : Communicator(std::move(name), size, ranks_below(size)) {}

}  // namespace steptime::sim
