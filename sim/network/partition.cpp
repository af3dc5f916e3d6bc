#include "sim/network/partition.hpp"

#include <algorithm>
#include <numeric>

namespace steptime {

Partition partition_by(std::span<const int> colours) {
  Partition classes;
  if (colours.empty()) return classes;
  constexpr int unseen = -1;
  std::vector<int> class_of_colour(*std::ranges::max_element(colours) + 1, unseen);
  for (int member = 0; member < length(colours); ++member) {
    int& known = class_of_colour[colours[member]];
    if (known == unseen) {
      known = classes.count();
      classes.representatives.push_back(member);
      classes.sizes.push_back(0);
    }
    classes.class_of.push_back(known);
    ++classes.sizes[known];
  }
  return classes;
}

Partition singletons(int count) {
  std::vector<int> colours(count);
  std::iota(colours.begin(), colours.end(), 0);
  return partition_by(colours);
}

}  // namespace steptime
