#include "report/link_report.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/unit_text.hpp"
#include "report/layout.hpp"

namespace steptime {

double utilisation(const LinkTraffic& link, Duration period) {
  return period > Duration() ? std::min(1.0, link.busy / period) : 0;
}

std::string links_text(const Traffic& traffic, Duration period) {
  std::vector<Row> rows{{"link", "nameplate", "delivers", "payload", "utilisation"}};
  for (const LinkTraffic& link : traffic.links) {
    rows.push_back({link.name, to_text(link.nameplate), to_text(link.rate), to_text(link.payload),
                    fmt::format("{:.1f}%", 100 * utilisation(link, period)), bar(utilisation(link, period))});
  }
  return fmt::format("The busiest {} of {} in use\n", grouped_count(length(traffic.links)),
                     counted(traffic.links_in_use, "link")) +
         table(rows, "<>>>><", "  ");
}

Json links_json(const Traffic& traffic, Duration period) {
  Json links = Json::array();
  for (const LinkTraffic& link : traffic.links) {
    links.push_back({{"name", link.name},
                     {"nameplate_bytes_per_s", link.nameplate.count()},
                     {"rate_bytes_per_s", link.rate.count()},
                     {"bytes", link.payload.count()},
                     {"utilisation", utilisation(link, period)}});
  }
  return links;
}

}  // namespace steptime
