#include "sim/network/partition.hpp"

#include <algorithm>
#include <numeric>
#include <span>
#include <unordered_map>

#include "core/hashing.hpp"
#include "sim/network/partition.hpp"

namespace steptime::sim {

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

namespace {

struct Neighbour {
  Count label;
  int vertex_or_colour;

  auto operator<=>(const Neighbour&) const = default;
};

struct Signature {
  int colour;
  std::span<const Neighbour> neighbours;

  bool operator==(const Signature& other) const {
    return colour == other.colour && std::ranges::equal(neighbours, other.neighbours);
  }
};

struct SignatureHash {
  std::size_t operator()(const Signature& signature) const {
    std::uint64_t hash = hash_of(signature.colour);
    for (const Neighbour& entry : signature.neighbours) hash += hash_of(entry.label, entry.vertex_or_colour);
    return hash;
  }
};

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
    neighbours[--starts[edge.first]] = {edge.label, edge.second};
    neighbours[--starts[edge.second]] = {edge.label, edge.first};
  }

  std::vector<Neighbour> coloured(neighbours.size());
  for (std::size_t class_count = 0;;) {
    for (std::size_t index = 0; index < neighbours.size(); ++index) {
      coloured[index] = {neighbours[index].label, colours[neighbours[index].vertex_or_colour]};
    }
    std::unordered_map<Signature, int, SignatureHash> classes;
    for (std::size_t vertex = 0; vertex < colours.size(); ++vertex) {
      const std::span around = std::span(coloured).subspan(starts[vertex], starts[vertex + 1] - starts[vertex]);
      if (!std::ranges::is_sorted(around)) std::ranges::sort(around);
      colours[vertex] = classes.try_emplace({colours[vertex], around}, length(classes)).first->second;
    }
    if (classes.size() == class_count) return colours;
    class_count = classes.size();
  }
}

}  // namespace steptime::sim
