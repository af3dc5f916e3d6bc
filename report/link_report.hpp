#pragma once

#include <string>

#include "core/json.hpp"
#include "sim/network/traffic.hpp"

namespace steptime {

/// Utilisation is the share of `period` for which a link is full.
/// The share of the period for which it is full.
double utilisation(const LinkTraffic& link, Duration period);
std::string links_text(const Traffic& traffic, Duration period);
Json links_json(const Traffic& traffic, Duration period);

}  // namespace steptime
