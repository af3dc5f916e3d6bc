#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_map>

#include <fmt/format.h>

#include "topologies/host_list.hpp"
#include "topologies/part_readers.hpp"

namespace steptime::topologies {
namespace {

std::vector<Value> one_or_many(const Value& value) { return value.is_list() ? value.elements() : std::vector{value}; }

std::vector<std::string> expand(const Value& value) {
  const std::string text = value.text();
  return value.located([&] { return expand_host_list(text); });
}

std::vector<int> read_listed_slots(const Value& list, const std::vector<std::string>& hosts) {
  std::vector<int> slots = read_indices(list, hosts, hosts.empty() ? max_hosts : length(hosts));
  if (slots.empty()) list.fail("expected at least one node");
  if (std::set(slots.begin(), slots.end()).size() < slots.size()) list.fail("a node is listed twice");
  return slots;
}

}  // namespace

std::vector<std::string> read_hosts(const Value& value) {
  std::vector<std::string> hosts;
  std::set<std::string> seen;
  for (const Value& entry : one_or_many(value)) {
    for (std::string& host : expand(entry)) {
      if (!seen.insert(host).second) entry.fail(fmt::format(R"("{}" is listed twice)", host));
      hosts.push_back(std::move(host));
    }
    value.located([&] { check_host_count(length(hosts)); });
  }
  if (hosts.empty()) value.fail("expected at least one name");
  return hosts;
}

std::vector<int> read_indices(const Value& value, const std::vector<std::string>& names, int count) {
  std::unordered_map<std::string_view, int> index_of;
  std::vector<int> indices;
  for (const Value& entry : one_or_many(value)) {
    if (!entry.is_text() || names.empty()) {
      indices.push_back(static_cast<int>(entry.integer(0, count - 1)));
      continue;
    }
    for (int index = length(index_of); index < length(names); ++index) index_of.emplace(names[index], index);
    for (const std::string& host : expand(entry)) {
      const auto found = index_of.find(host);
      if (found == index_of.end())
        entry.fail(fmt::format(R"("{}" is not among the {} here, the first of which is "{}")", host,
                               counted(length(names), "host"), names.front()));
      indices.push_back(found->second);
    }
    value.located([&] { check_host_count(length(indices)); });
  }
  return indices;
}

std::vector<int> read_placement(Section& cluster, const std::vector<std::string>& hosts, Seed seed) {
  const ClusterKeys& keys = cluster_keys();
  const Value placement = cluster.get(keys.placement);
  std::vector<int> slots = placement.is_list() ? read_listed_slots(placement, hosts) : std::vector<int>(hosts.size());
  const Value nodes = cluster.get(keys.nodes, Count{std::max(1, length(slots))});
  const Count count = keys.nodes.parse(nodes);
  if (!slots.empty() && count > length(slots)) {
    nodes.fail(fmt::format("{} is more than the {} that {} lists; lower it, or make it null", count,
                           counted(length(slots), "host"), placement.is_list() ? "placement" : "the cluster"));
  }
  if (!placement.is_list()) {
    slots.resize(std::max<Count>(count, length(slots)));
    std::iota(slots.begin(), slots.end(), 0);
    if (placement.spelling().find('[') != std::string::npos)
      placement.fail_expecting("a list in square brackets, with the host list in quotes inside it");
    if (placement.choice(vocabulary<bool>("placement", "packed", "scattered"))) {
      std::ranges::stable_sort(slots, {}, [&](int slot) { return hash_of(seed, slot); });
    }
  }
  slots.resize(count);
  return slots;
}

}  // namespace steptime::topologies
