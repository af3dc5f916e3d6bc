// Every connection of every group, as the `message` fidelity needs them: who waits for whom, and which links are
// shared.
//
// A link that only one connection can ever be on becomes a cap on its rate, and a connection with no other kind of link
// needs no sharing at all.
#pragma once

#include <map>
#include <vector>

#include "sim/network/shared_links.hpp"
#include "sim/network/tuner.hpp"

namespace steptime::sim {

/// One Method on one group. A station is a peer on one channel.
struct MessageLayout {
  static constexpr int none = -1;

  struct Line {
    Connection connection;
    int sender;
    int receiver;
    /// The junction that the line waits for, if any, and the junction that it feeds.
    int awaited;
    int fed;
    Latency latency;
    Bandwidth cap;
    /// The line's flow in SharedLinks, or `none` if the line has no shared link.
    int flow = none;
  };

  /// Where the lines of one phase and stage arrive at one station.
  struct Junction {
    std::vector<int> feeding;
    std::vector<int> waiting;
  };

  struct Station {
    /// The position of the station's rank in the group, or `none` for a switch.
    int member;
    std::vector<int> outgoing;
    std::vector<int> incoming;
  };

  /// The number of chunks in all channels together.
  Count chunks = 1;
  int phases = 1;
  std::vector<Line> lines;
  std::vector<Junction> junctions;
  std::vector<Station> stations;
  std::vector<std::vector<int>> stations_of_member;
};

/// The layout of each Method on each group.
using MessageLayouts = std::map<std::pair<Method, int>, MessageLayout>;

/// Lays out every collective that the tuner has planned. Adds the shared links and their flows to `links`.
MessageLayouts lay_out_messages(const CollectiveTuner& tuner, SharedLinks& links);

}  // namespace steptime::sim
