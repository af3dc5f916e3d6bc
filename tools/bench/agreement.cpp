#include "tests/agreement.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "report/layout.hpp"
#include "tools/bench/benchmarks.hpp"

namespace steptime::bench {
namespace {

using testing::Sizes;

constexpr int cases = 200;
constexpr int max_ranks = 64;

template <class Gap>
Row summarise(std::string name, Gap gap_of) {
  std::vector<double> gaps(cases);
  for (int seed = 0; seed < cases; ++seed) gaps[seed] = gap_of(seed);
  std::ranges::sort(gaps, {}, [](double gap) { return std::abs(gap); });
  const auto within = [&](double limit) {
    return fmt::format(
        "{:.1f}%", 100 * real(std::ranges::count_if(gaps, [&](double gap) { return std::abs(gap) <= limit; })) / cases);
  };
  return {std::move(name), within(0.02), within(0.05), fmt::format("{:.2f}%", 100 * std::abs(gaps[cases / 2])),
          fmt::format("{:+.1f}%", 100 * gaps.back())};
}

}  // namespace

std::string agreement() {
  std::vector<Row> rows{{"case", "within 2%", "within 5%", "median", "worst"}};
  for (const Sizes sizes : {Sizes::large, Sizes::any}) {
    const char* suffix = sizes == Sizes::large ? ", large" : ", any size";
    for (const std::string_view name : algorithms.names()) {
      const Algorithm algorithm = algorithms.parse(name);
      // NVLS becomes this across nodes.
      if (algorithm == nvls_tree_algorithm()) continue;
      rows.push_back(summarise(fmt::format("{}{}", algorithm->name, suffix), [&](int seed) {
        return testing::lone_collective_gap(seed, max_ranks, algorithm, sizes);
      }));
    }
    rows.push_back(summarise(fmt::format("concurrent rings{}", suffix),
                             [&](int seed) { return testing::concurrent_rings_gap(seed, max_ranks, sizes); }));
  }
  rows.push_back(summarise("concurrent rings, far larger than the slots, on up to 32 ranks",
                           [](int seed) { return testing::concurrent_rings_gap(seed, max_ranks / 2, Sizes::sliced); }));
  rows.push_back(summarise("whole steps", testing::whole_step_gap));
  return fmt::format("flow against message, in {} seeded random cases a row\n", cases) + table(rows, "<>>>>");
}

}  // namespace steptime::bench
