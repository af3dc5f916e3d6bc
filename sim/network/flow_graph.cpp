#include "sim/network/flow_graph.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace steptime::sim {
namespace {

/// A collective of up to this size, such as a gradient norm, is all latency and takes no share of any link.
constexpr Bytes negligible_size(64);

class FlowGraphBuilder {
 public:
  explicit FlowGraphBuilder(CollectiveTuner& tuner)
      : tuner_(tuner), topology_(tuner.topology()), visitors_(topology_.chassis_count()) {
    for (const auto& [collective, plan] : tuner.plans()) {
      if (collective.size > negligible_size) loading_methods_.insert(plan.method);
    }
    std::map<int, std::vector<Method>> methods;
    for (const Method& method : tuner.methods()) methods[method.communicator].push_back(method);
    for (const auto& [communicator, own] : methods) {
      std::map<int, int> use_of_twins;
      for (int number = 0; number < tuner.group_count(communicator); ++number) {
        const auto [entry, is_new] =
            use_of_twins.try_emplace(tuner.footprints(communicator).twins[number], length(uses_));
        if (is_new) uses_.push_back(use_of(own, number));
        groups_.push_back({communicator, number, entry->second});
        for_each_visit(groups_.back(), [&](topologies::ChassisId chassis, int /*position*/) { ++visitors_[chassis]; });
      }
    }
  }

  FlowGraph build(const std::vector<int>& roles) && {
    const int first_group = length(roles);
    const int first_chassis = first_group + length(groups_);
    const std::vector<int> colours =
        tuner_.settings().folding ? fold_groups(roles) : singletons(first_chassis + topology_.chassis_count()).class_of;
    graph_.ranks = partition_by(std::span(colours).first(first_group));
    const Partition groups = partition_by(std::span(colours).subspan(first_group, groups_.size()));
    const Partition chassis = partition_by(std::span(colours).subspan(first_chassis));

    std::vector<int> first_flows;
    for (const int group : groups.representatives) {
      first_flows.push_back(length(graph_.flows));
      add_group(groups_[group]);
    }
    std::vector<std::vector<Visit>> visits(chassis.count());
    for (int group = 0; group < length(groups_); ++group) {
      for_each_visit(groups_[group], [&](topologies::ChassisId visited, int position) {
        if (visitors_[visited] > 1 && chassis.representatives[chassis.class_of[visited]] == visited)
          visits[chassis.class_of[visited]].push_back({group, position, first_flows[groups.class_of[group]]});
      });
    }
    for (int index = 0; index < chassis.count(); ++index) add_links(chassis.representatives[index], visits[index]);
    return std::move(graph_);
  }

 private:
  static constexpr int harmless = -1;

  /// Pairs of a flow and its weight.
  using Users = std::vector<std::pair<int, Count>>;

  /// What the twins of one communicator run.
  struct Use {
    /// The first `loading` of these take shares of links.
    std::vector<std::pair<Method, const Pattern*>> patterns;
    int loading = 0;
    /// For each chassis of their footprint, a number for all their loads on it, or `harmless` if none can limit.
    std::vector<int> labels;
  };

  struct Group {
    int communicator;
    int number;
    int use;
  };

  /// A group's use of one chassis.
  struct Visit {
    int group;
    int position;
    /// The first flow of the group's class.
    int first_flow;
  };

  Use use_of(const std::vector<Method>& methods, int group) {
    Use use;
    for (const Method& method : methods) use.patterns.emplace_back(method, &tuner_.pattern(method, group));
    const auto is_loading = [&](const auto& entry) { return loading_methods_.contains(entry.first); };
    use.loading = static_cast<int>(std::stable_partition(use.patterns.begin(), use.patterns.end(), is_loading) -
                                   use.patterns.begin());
    const std::span<const topologies::ChassisId> footprint = tuner_.footprints(methods.front().communicator).of(group);
    std::map<std::vector<int>, int> labels;
    std::vector<int> key;
    for (int position = 0; position < length(footprint); ++position) {
      key.assign(1, topology_.kind_of(footprint[position]));
      for (const auto& [method, pattern] : std::span(use.patterns).first(use.loading))
        key.push_back(pattern->load_of_chassis[position]);
      const auto [entry, is_new] = labels.try_emplace(key, harmless);
      for (int index = 0; is_new && index < use.loading; ++index) {
        for (const LinkLoad& load : use.patterns[index].second->loads[key[index + 1]]) {
          if (topology_.cable(topology_.link_at(footprint[position], load.link)).can_limit) entry->second = position;
        }
      }
      use.labels.push_back(entry->second);
    }
    return use;
  }

  template <class Visitor>
  void for_each_visit(const Group& group, Visitor visit) const {
    const std::span<const topologies::ChassisId> footprint = tuner_.footprints(group.communicator).of(group.number);
    for (int position = 0; position < length(footprint); ++position) {
      if (uses_[group.use].labels[position] != harmless) visit(footprint[position], position);
    }
  }

  /// Returns the colours of the ranks, then the groups, and then the chassis.
  std::vector<int> fold_groups(const std::vector<int>& roles) const {
    std::vector<int> colours = partition_by(roles).class_of;
    const int first_group = length(colours);
    for (const Group& group : groups_) colours.push_back(first_group + group.use);
    const int first_chassis = length(colours);
    for (topologies::ChassisId chassis = 0; chassis < topology_.chassis_count(); ++chassis)
      colours.push_back(first_chassis + topology_.kind_of(chassis));

    std::vector<LabelledEdge> edges;
    std::size_t max_edges = 0;
    for (const Group& group : groups_)
      max_edges += tuner_.communicators()[group.communicator].size() + uses_[group.use].labels.size();
    edges.reserve(max_edges);
    for (int index = 0; index < length(groups_); ++index) {
      const Group& group = groups_[index];
      for (const Rank rank : tuner_.communicators()[group.communicator].members(group.number))
        edges.push_back({rank, first_group + index});
      for_each_visit(group, [&](topologies::ChassisId chassis, int position) {
        if (visitors_[chassis] > 1)
          edges.push_back({first_group + index, first_chassis + chassis, uses_[group.use].labels[position], 1});
      });
    }
    return refine_colours(std::move(colours), edges);
  }

  void add_group(const Group& group) {
    for (const auto& [method, pattern] : uses_[group.use].patterns) {
      for (const FlowPattern& flow : pattern->flows) {
        graph_.flows.push_back({.group = length(graph_.groups),
                                .method = method,
                                .phase = flow.phase,
                                .pace = flow.pace,
                                .heaviest_share = real(flow.heaviest) / real(pattern->chunks)});
      }
    }
    graph_.groups.push_back(
        {group.communicator,
         graph_.ranks.classes_of(tuner_.communicators()[group.communicator].members(group.number))});
  }

  /// Adds the links of `chassis` that several groups share.
  void add_links(topologies::ChassisId chassis, const std::vector<Visit>& visits) {
    struct Sharing {
      /// In the order of the visits.
      std::vector<int> groups;
      Users users;
    };
    std::vector<Sharing> links;
    for (const Visit& visit : visits) {
      int first_flow = visit.first_flow;
      const Use& use = uses_[groups_[visit.group].use];
      for (const auto& [method, pattern] : std::span(use.patterns).first(use.loading)) {
        for (const LinkLoad& load : pattern->loads[pattern->load_of_chassis[visit.position]]) {
          const topologies::Cable& cable = topology_.cable(topology_.link_at(chassis, load.link));
          if (!cable.can_limit) continue;
          if (load.link >= length(links)) links.resize(load.link + 1);
          Sharing& link = links[load.link];
          if (link.groups.empty() || link.groups.back() != visit.group) link.groups.push_back(visit.group);
          const double connections = real(load.volume) / real(pattern->flows[load.flow].heaviest);
          const auto weight = static_cast<Count>(unit_weight * connections / pattern->shares[cable.plane]);
          link.users.emplace_back(first_flow + load.flow, std::max<Count>(1, weight));
        }
        first_flow += length(pattern->flows);
      }
    }
    for (int number = 0; number < length(links); ++number) {
      if (links[number].groups.size() < 2) continue;
      const topologies::LinkId link = topology_.link_at(chassis, number);
      add_rivals(link, links[number].groups, links[number].users);
      add_link(topology_.cable(link).rate, std::move(links[number].users));
    }
  }

  void add_rivals(topologies::LinkId link, const std::vector<int>& groups, const Users& users) {
    // GPUs come first among the devices, and are numbered by rank.
    const auto [from, to] = topology_.ends(link);
    const topologies::DeviceId owner = std::min(from, to);
    const bool is_private = std::ranges::all_of(groups, [&](int group) {
      return tuner_.communicators()[groups_[group].communicator].has(groups_[group].number, owner);
    });
    for (const auto& [index, weight] : users) {
      FlowGraph::Flow& flow = graph_.flows[index];
      if (!is_private) {
        flow.rivals = ~CommunicatorMask();
        continue;
      }
      for (const int group : groups) {
        if (const int other = groups_[group].communicator; other != flow.method.communicator)
          flow.rivals |= mask_of(other);
      }
    }
  }

  void add_link(Bandwidth rate, Users listed) {
    std::ranges::sort(listed);
    Users users;
    for (const auto& [flow, weight] : listed) {
      if (users.empty() || users.back().first != flow) users.emplace_back(flow, 0);
      users.back().second += weight;
    }
    const auto [entry, is_new] = kept_links_.try_emplace(std::move(users), length(graph_.links));
    if (is_new) {
      graph_.links.push_back(rate);
      for (const auto& [flow, weight] : entry->first) graph_.flows[flow].uses.push_back({entry->second, weight});
    }
    graph_.links[entry->second] = std::min(graph_.links[entry->second], rate);
  }

  CollectiveTuner& tuner_;
  const topologies::Topology& topology_;
  std::set<Method> loading_methods_;
  std::vector<Use> uses_;
  std::vector<Group> groups_;
  /// For each chassis, how many groups load a link of it that can limit.
  std::vector<int> visitors_;
  std::map<Users, int> kept_links_;
  FlowGraph graph_;
};

}  // namespace

FlowGraph build_flow_graph(CollectiveTuner& tuner, const std::vector<int>& roles) {
  FlowGraph graph = FlowGraphBuilder(tuner).build(roles);
  if (tuner.settings().folding) return fold(graph, roles);
  return graph;
}

}  // namespace steptime::sim
