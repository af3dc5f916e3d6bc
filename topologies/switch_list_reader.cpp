#include <algorithm>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "topologies/host_list.hpp"
#include "topologies/part_readers.hpp"

namespace steptime::topologies {
namespace {

constexpr int max_levels = 8;

class SwitchListReader {
 public:
  SwitchListReader(const Section& owner, const Value& list, Network& network)
      : list_(list), entries_(list.elements()), network_(network) {
    for (const Value& entry : entries_) declare(owner.entry(keys_, entry));
    for (int index = 0; index < length(entries_); ++index) attach_below(index);
    const std::vector<int> roots = find_roots();
    size_uplinks(roots.front(), 1);
    if (sized_ < length(entries_)) list_.fail("some switches are below each other in a circle; expected a tree");
  }

  void place(std::vector<std::string>& hosts) {
    if (hosts.empty()) hosts = listed_hosts_;
    for (const std::string& host : hosts) {
      const auto found = leaf_of_host_.find(host);
      if (found == leaf_of_host_.end()) list_.fail(fmt::format(R"(no switch has the host "{}")", host));
      network_.leaf_of_slot.push_back(found->second);
    }
  }

 private:
  void declare(Section section) {
    const Value name = section.get(keys_.name);
    if (!index_of_.try_emplace(name.text(), length(network_.switches)).second)
      name.fail("another switch has this name");
    if (!section.peek(keys_.hosts) && !section.peek(keys_.switches)) section.require(keys_.hosts, R"("gpu[01-16]")");
    network_.switches.push_back({name.text()});
    below_.emplace_back();
    host_counts_.push_back(0);
  }

  void attach_below(int index) {
    if (const std::optional<Value> hosts = entries_[index].member(keys_.hosts)) {
      for (const std::string& host : read_hosts(*hosts)) {
        const auto [entry, is_new] = leaf_of_host_.try_emplace(host, index);
        if (!is_new) hosts->fail(fmt::format(R"("{}" is also below {})", host, network_.switches[entry->second].name));
        hosts->located([&] { check_host_count(length(listed_hosts_) + 1); });
        listed_hosts_.push_back(host);
        ++host_counts_[index];
      }
    }
    const std::optional<Value> switches = entries_[index].member(keys_.switches);
    if (!switches) return;
    for (const std::string& name : read_hosts(*switches)) {
      const auto child = index_of_.find(name);
      if (child == index_of_.end()) switches->fail(fmt::format(R"(no switch is named "{}")", name));
      if (std::exchange(network_.switches[child->second].parent, index)) {
        switches->fail(fmt::format(R"("{}" is already below a switch; list a tier of spines as one switch)", name));
      }
      below_[index].push_back(child->second);
    }
  }

  std::vector<int> find_roots() const {
    std::vector<int> roots;
    for (int index = 0; index < length(entries_); ++index) {
      if (!network_.switches[index].parent) roots.push_back(index);
    }
    if (roots.size() != 1) list_.fail(fmt::format("expected one switch above all the others; found {}", roots.size()));
    return roots;
  }

  double size_uplinks(int index, int depth) {
    if (depth > max_levels) list_.fail(fmt::format("more levels than the limit of {}", max_levels));
    double downlinks = real(host_counts_[index]) * network_.nics_per_node;
    for (const int child : below_[index]) downlinks += size_uplinks(child, depth + 1);
    const std::optional<Value> stated = entries_[index].member(keys_.oversubscription);
    const double usual = below_[index].empty() ? network_.oversubscription : network_.core_oversubscription;
    ++sized_;
    return network_.switches[index].uplinks = downlinks / (stated ? keys_.oversubscription.parse(*stated) : usual);
  }

  const SwitchKeys& keys_ = cluster_keys().network.switches;
  const Value& list_;
  std::vector<Value> entries_;
  Network& network_;
  std::map<std::string, int> index_of_;
  std::map<std::string, int> leaf_of_host_;
  std::vector<std::string> listed_hosts_;
  std::vector<std::vector<int>> below_;
  std::vector<Count> host_counts_;
  int sized_ = 0;
};

}  // namespace

void read_switches(const Section& section, const Value& list, std::vector<std::string>& hosts, Network& network) {
  SwitchListReader(section, list, network).place(hosts);
}

}  // namespace steptime::topologies
