#include "sim/network/partition.hpp"

#include <algorithm>
#include <numeric>
#include <span>
#include <unordered_map>

#include "core/hashing.hpp"

namespace steptime::sim {

std::vector<int> Partition::classes_of(std::vector<int> members) const {
  for (int& member : members) member = class_of[member];
  std::ranges::sort(members);
  members.erase(std::unique(members.begin(), members.end()), members.end());
  return members;
}

Partition partition_by(std::span<const int> colours) {
  Partition classes;
  if (colours.empty()) return classes;
  classes.class_of.reserve(colours.size());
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

namespace {

struct Neighbour {
  int vertex_or_colour;
  int label;
  Count weight;

  bool is_like(const Neighbour& other) const {
    return vertex_or_colour == other.vertex_or_colour && label == other.label;
  }
  auto operator<=>(const Neighbour&) const = default;
};

/// A vertex's own colour, and then the sorted colours around it.
using Signature = std::vector<Neighbour>;

struct SignatureHash {
  std::size_t operator()(const Signature& signature) const {
    std::uint64_t hash = 0;
    for (const auto& [colour, label, weight] : signature)
      hash = hash_of(hash + (Count{colour} << 32U) + label) + weight;
    return hash;
  }
};

void describe(int vertex, std::span<const Neighbour> around, const std::vector<int>& colours, Signature& signature) {
  signature.assign(1, {colours[vertex], -1, 0});
  const auto add = [&](std::size_t& size, const Neighbour& next) {
    if (signature[size - 1].is_like(next)) {
      signature[size - 1].weight += next.weight;
    } else {
      signature[size++] = next;
    }
  };
  signature.resize(1 + around.size());
  std::size_t size = 1;
  for (const auto& [neighbour, label, weight] : around) add(size, {colours[neighbour], label, weight});
  const std::span unsorted = std::span(signature).first(size).subspan(1);
  std::ranges::sort(unsorted);
  size = 1;
  for (const Neighbour next : unsorted) add(size, next);
  signature.resize(size);
}

}  // namespace

std::vector<int> refine_colours(std::vector<int> colours, const std::vector<LabelledEdge>& edges) {
  std::vector<std::size_t> starts(colours.size() + 1);
  for (const LabelledEdge& edge : edges) {
    ++starts[edge.first];
    ++starts[edge.second];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Neighbour> neighbours(2 * edges.size());
  for (const LabelledEdge& edge : edges) {
    neighbours[--starts[edge.first]] = {edge.second, edge.label, 0};
    neighbours[--starts[edge.second]] = {edge.first, edge.label, edge.weight};
  }

  // Only a class that has a neighbour in a class which has just split can split in its turn.
  Partition classes = partition_by(colours);
  std::vector<bool> may_split(classes.count(), true);
  Signature signature;
  while (true) {
    std::unordered_map<Signature, int, SignatureHash> known;
    for (int vertex = 0; vertex < length(colours); ++vertex) {
      const int own = colours[vertex] = classes.class_of[vertex];
      if (!may_split[own] || classes.sizes[own] == 1) continue;
      describe(vertex, std::span(neighbours).subspan(starts[vertex], starts[vertex + 1] - starts[vertex]),
               classes.class_of, signature);
      const int colour = vertex == classes.representatives[own] ? own : classes.count() + length(known);
      colours[vertex] = known.try_emplace(signature, colour).first->second;
    }
    Partition refined = partition_by(colours);
    if (refined.count() == classes.count()) return std::move(classes.class_of);
    may_split.assign(refined.count(), false);
    for (int vertex = 0; vertex < length(colours); ++vertex) {
      if (colours[vertex] == classes.class_of[vertex]) continue;
      for (std::size_t index = starts[vertex]; index < starts[vertex + 1]; ++index)
        may_split[refined.class_of[neighbours[index].vertex_or_colour]] = true;
    }
    classes = std::move(refined);
  }
}

}  // namespace steptime::sim
