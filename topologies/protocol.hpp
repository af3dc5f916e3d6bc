#pragma once

#include <array>

#include "core/spelling.hpp"
#include "core/units.hpp"

namespace steptime::topologies {

/// NCCL's protocols, from the lowest latency to the highest bandwidth.
enum class Protocol { ll, ll128, simple };
inline constexpr auto protocols = vocabulary<Protocol>("protocol", "ll", "ll128", "simple");
inline constexpr std::array all_protocols{Protocol::ll, Protocol::ll128, Protocol::simple};

template <class Item>
struct PerProtocol {
  std::array<Item, all_protocols.size()> items{};

  Item& operator[](Protocol protocol) { return items[static_cast<std::size_t>(protocol)]; }
  const Item& operator[](Protocol protocol) const { return items[static_cast<std::size_t>(protocol)]; }
  auto operator<=>(const PerProtocol&) const = default;
};

}  // namespace steptime::topologies
