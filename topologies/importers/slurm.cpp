#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/plain_text.hpp"
#include "core/spelling.hpp"
#include "core/unit_text.hpp"
#include "topologies/host_list.hpp"
#include "topologies/importers/importers.hpp"

namespace steptime::topologies {
namespace {

using Members = std::vector<std::string>;

struct Switch {
  std::string name;
  Members hosts;
  Members switches;
};

class SlurmImporter {
 public:
  explicit SlurmImporter(std::string_view text) {
    const std::vector<std::string> lines = lines_of(text);
    std::string statement;
    for (int number = 1; number <= length(lines); ++number) {
      const std::string& line = lines[number - 1];
      statement += trimmed(std::string_view(line).substr(0, line.find('#')));
      if (statement.ends_with('\\')) {
        statement.pop_back();
        if (number < length(lines)) continue;
      }
      at_place(fmt::format("line {}", number), [&] { read_statement(std::exchange(statement, {})); });
    }
    if (switches_.empty()) throw InputError("expected lines that begin with SwitchName= or BlockName=");
  }

  Findings findings() && {
    merge_tiers();
    keep_first_parent(&Switch::hosts);
    keep_first_parent(&Switch::switches);
    add_root();

    Json list = Json::array();

    for (const Switch& each : switches_) {
      Json& entry = list.emplace_back(Json{{"name", each.name}});
      if (!each.hosts.empty()) entry["hosts"] = each.hosts;
      if (!each.switches.empty()) entry["switches"] = each.switches;
    }
    return {{{"network", {{"layout", "listed"}, {"switches", list}}}}, notes_};
  }

 private:
  enum class Key { switch_name, block_name, nodes, switches, link_speed, block_sizes, level, block_index, block_size };
  static constexpr auto keys = vocabulary<Key>("key", "SwitchName", "BlockName", "Nodes", "Switches", "LinkSpeed",
                                               "BlockSizes", "Level", "BlockIndex", "BlockSize");

  void note(std::string text) {
    if (std::ranges::count(notes_, text) == 0) notes_.push_back(std::move(text));
  }

  static std::map<Key, std::string> settings_of(const std::string& statement) {
    std::string tight;
    for (const std::string& word : words_of(statement)) {
      tight += tight.empty() || tight.back() == '=' || word.front() == '=' ? word : ' ' + word;
    }
    std::erase(tight, '"');
    std::map<Key, std::string> settings;
    for (const std::string& word : words_of(tight)) {
      const std::size_t equals = word.find('=');
      if (equals == std::string::npos)
        throw InputError(fmt::format(R"(expected Key=value; found "{}")", excerpt(word)));
      if (!settings.try_emplace(keys.parse(word.substr(0, equals)), word.substr(equals + 1)).second) {
        throw InputError(word.substr(0, equals) + " is repeated");
      }
    }
    return settings;
  }

  void read_statement(const std::string& statement) {
    if (const Members words = words_of(statement); !words.empty() && same_name(words.front(), "include")) {
      throw InputError("Include is not followed; join the files, or use the output of `scontrol show topology`");
    }
    // scontrol repeats the blocks' nodes in the larger blocks that they make up.
    if (statement.starts_with("AggregatedBlock=")) return;
    std::map<Key, std::string> settings = settings_of(statement);
    // scontrol repeats, for each higher switch, all the hosts below it.
    if (settings.contains(Key::level) && settings.contains(Key::switches)) settings.erase(Key::nodes);
    if (settings.empty() || (settings.size() == 1 && settings.contains(Key::block_sizes))) return;
    // scontrol lists blocks that have no nodes too.
    const bool is_block = settings.contains(Key::block_name);
    const bool has_nodes = !settings[Key::nodes].empty() && settings[Key::nodes] != "(null)";
    if (is_block && !has_nodes) return;
    if (settings.contains(Key::link_speed)) note("LinkSpeed has no unit, and is left out");
    if (is_block)
      note(
          "each block is read as a leaf switch; if blocks are NVLink domains, set cluster.fabric.domain to their GPUs");
    const auto name = settings.find(is_block ? Key::block_name : Key::switch_name);
    if (name == settings.end() || name->second.empty()) throw InputError("expected SwitchName= or BlockName=");
    if (!names_.insert(name->second).second) throw InputError(fmt::format("{} is defined twice", name->second));

    const auto members = [&](Key key) {
      Members names = settings[key].empty() ? Members() : expand_host_list(settings[key]);
      listed_ += names.size();
      if (listed_ > std::size_t{4} * max_hosts)
        throw InputError("more hosts than the limit of " + grouped_count(max_hosts));
      return names;
    };
    switches_.push_back({name->second, members(Key::nodes), members(Key::switches)});
    if (switches_.back().hosts.empty() && switches_.back().switches.empty())
      throw InputError("expected Nodes= or Switches=");
  }

  /// Switches with the same children are a tier, which the cluster lists as one switch. Merging a tier can reveal
  /// another tier above it.
  void merge_tiers() {
    for (const Switch& each : switches_) {
      for (const std::string& child : each.switches) {
        if (!names_.contains(child))
          throw InputError(fmt::format("{} lists the switch {}, which is not defined", each.name, child));
      }
    }
    for (std::size_t before = 0; before != switches_.size();) {
      before = switches_.size();
      merge_alike();
    }
  }

  void merge_alike() {
    using Below = std::pair<std::set<std::string>, std::set<std::string>>;
    std::map<Below, std::size_t> known;
    std::map<std::string, std::size_t> merged_into;
    std::vector<Switch> tiers;
    for (const Switch& each : switches_) {
      const auto [entry, is_new] = known.try_emplace(
          {{each.hosts.begin(), each.hosts.end()}, {each.switches.begin(), each.switches.end()}}, tiers.size());
      merged_into[each.name] = entry->second;
      if (is_new) {
        tiers.push_back(each);
      } else if (std::string& name = tiers[entry->second].name; name.size() + each.name.size() < 200) {
        name += "+" + each.name;
      }
    }
    if (tiers.size() < switches_.size()) note("switches that have the same ones below them are joined into one tier");
    for (Switch& tier : tiers) {
      std::set<std::size_t> children;
      for (const std::string& child : std::exchange(tier.switches, {})) children.insert(merged_into.at(child));
      for (const std::size_t child : children) tier.switches.push_back(tiers[child].name);
    }
    switches_ = std::move(tiers);
  }

  void keep_first_parent(Members Switch::*members) {
    constexpr std::size_t max_shown = 5;
    std::map<std::string, std::string> parent_of;
    Members repeated;
    for (Switch& each : switches_) {
      std::erase_if(each.*members, [&](const std::string& member) {
        const auto [entry, is_new] = parent_of.try_emplace(member, each.name);
        if (!is_new) repeated.push_back(fmt::format("{} (below {} and {})", member, entry->second, each.name));
        return !is_new;
      });
    }
    if (!repeated.empty()) {
      const std::size_t more = repeated.size() - std::min(repeated.size(), max_shown);
      repeated.resize(repeated.size() - more);
      note(fmt::format("listed twice, and kept below the first: {}{}", fmt::join(repeated, ", "),
                       more > 0 ? fmt::format(" and {} more", more) : ""));
    }
    drop_empty_switches();
  }

  void drop_empty_switches() {
    for (std::set<std::string> dropped{""}; !dropped.empty();) {
      dropped.clear();
      std::erase_if(switches_, [&](const Switch& each) {
        return each.hosts.empty() && each.switches.empty() && dropped.insert(each.name).second;
      });
      for (Switch& each : switches_)
        std::erase_if(each.switches, [&](const std::string& child) { return dropped.contains(child); });
    }
  }

  void add_root() {
    std::set<std::string> children;
    for (const Switch& each : switches_) children.insert(each.switches.begin(), each.switches.end());
    Switch root{"assumed-root"};
    for (const Switch& each : switches_) {
      if (!children.contains(each.name)) root.switches.push_back(each.name);
    }
    if (root.switches.empty()) throw InputError("the switches are below each other in a circle");
    if (root.switches.size() == 1) return;
    note(fmt::format("nothing joins the {} topmost switches, so one is assumed above them", root.switches.size()));
    switches_.push_back(std::move(root));
  }

  std::vector<Switch> switches_;
  std::set<std::string> names_;
  std::size_t listed_ = 0;
  std::vector<std::string> notes_;
};

}  // namespace

Findings import_slurm(std::string_view text) { return SlurmImporter(text).findings(); }

}  // namespace steptime::topologies
