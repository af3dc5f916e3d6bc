#include "sim/collectives/fabric_rings.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "topologies/wiring.hpp"

namespace steptime::sim {
namespace {

FabricRing in_order(int size) {
  FabricRing ring(size);
  std::iota(ring.begin(), ring.end(), 0);
  return ring;
}

/// Walecki's construction: a hub and a zigzag through the others, at every rotation. Taken both ways round, these use
/// each direction of each cable exactly twice.
std::vector<FabricRing> mesh_rings(int size) {
  const int rim = size - 1;
  std::vector<FabricRing> rings;
  for (int rotation = 0; rotation < rim; ++rotation) {
    FabricRing ring{0};
    for (int step = 0; step < rim; ++step) {
      ring.push_back(1 + (rotation + rim + (step % 2 == 1 ? (step + 1) / 2 : -step / 2)) % rim);
    }
    rings.push_back(ring);
    rings.emplace_back(ring.rbegin(), ring.rend());
  }
  return rings;
}

/// Finds the most rings that each have one link of their own on every hop, as NCCL's search does.
class CubeMeshSearch {
 public:
  explicit CubeMeshSearch(const std::vector<int>& gpus) {
    for (int from = 0; from < length(gpus); ++from) {
      for (int to = 0; to < length(gpus); ++to) spare_[from][to] = topologies::cube_mesh_links(gpus[from], gpus[to]);
      max_ = std::min(max_, std::accumulate(spare_[from].begin(), spare_[from].end(), 0));
    }
    FabricRing ring = in_order(length(gpus));
    do {
      if (fits(ring)) candidates_.push_back(ring);
    } while (std::next_permutation(ring.begin() + 1, ring.end()));
    extend(0);
  }

  const std::vector<FabricRing>& best() const { return best_; }

 private:
  int& spare(const FabricRing& ring, std::size_t hop) { return spare_[ring[hop]][ring[(hop + 1) % ring.size()]]; }

  bool fits(const FabricRing& ring) {
    for (std::size_t hop = 0; hop < ring.size(); ++hop) {
      if (spare(ring, hop) == 0) return false;
    }
    return true;
  }

  void extend(std::size_t first_candidate) {
    if (chosen_.size() > best_.size()) best_ = chosen_;
    for (std::size_t index = first_candidate; index < candidates_.size() && length(best_) < max_; ++index) {
      const FabricRing& ring = candidates_[index];
      if (!fits(ring)) continue;
      for (std::size_t hop = 0; hop < ring.size(); ++hop) --spare(ring, hop);
      chosen_.push_back(ring);
      extend(index);
      chosen_.pop_back();
      for (std::size_t hop = 0; hop < ring.size(); ++hop) ++spare(ring, hop);
    }
  }

  std::array<std::array<int, topologies::cube_mesh_gpus>, topologies::cube_mesh_gpus> spare_{};
  int max_ = topologies::cube_mesh_ports;
  std::vector<FabricRing> candidates_;
  std::vector<FabricRing> chosen_;
  std::vector<FabricRing> best_;
};

}  // namespace

std::vector<FabricRing> fabric_rings(topologies::FabricKind kind, const std::vector<int>& gpus) {
  if (gpus.size() > 2 && kind == topologies::FabricKind::mesh) return mesh_rings(length(gpus));
  if (gpus.size() > 2 && kind == topologies::FabricKind::cube_mesh) {
    if (const CubeMeshSearch search(gpus); !search.best().empty()) return search.best();
  }
  return {in_order(length(gpus))};
}

}  // namespace steptime::sim
